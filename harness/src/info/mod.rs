//! All that the generator and the judge know of a subject.

mod declare;
mod fit;
mod ranges;
mod real_time;
mod service;

use ratetwin_mock::Fault;
pub(crate) use service::{Pinned, ServiceClock, ServiceInfo};

use crate::scenario::{Op, Step};
use crate::{Ability, Algorithm, Anchor, KeyKind, Profile};

/// A late reply is waited for in real time, and a longer wait would be taken for a hang.
pub(crate) const LONGEST_REPLY_TIMEOUT_MS: u64 = 2_000;
/// On virtual timers waiting is free, so a call has this long, beyond its faults' delays.
pub(crate) const VIRTUAL_TIMEOUT_MS: u64 = 600_000;

/// A change to what a subject declares, made before it is started.
pub(crate) type Amend<'a> = dyn Fn(&mut SubjectInfo) -> Result<(), String> + 'a;

/// A backend that the harness supplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backend {
    DynamoDb,
    Redis,
    /// A proxy that knows no protocol, before the user's own server.
    Tcp,
}

/// How calls reach the subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Driver {
    /// Plain function calls. Overlapping ones run on real threads.
    Blocking,
    /// Futures, which the schedule polls and can drop.
    Futures,
    /// Lines to another process. Overlapping calls go as one burst.
    Adapter,
    /// Requests to a service. Overlapping ones each have a connection.
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    Http,
}

/// What a subject declares, and how it is reached.
#[derive(Clone, Debug)]
pub(crate) struct SubjectInfo {
    pub(crate) name: String,
    pub(crate) profile: Profile,
    pub(crate) driver: Driver,
    pub(crate) backend: Option<Backend>,
    /// The server behind a TCP backend, as the user named it.
    pub(crate) server: Option<String>,
    pub(crate) default_cases: Option<u64>,
    pub(crate) largest_case: Option<u32>,
    pub(crate) abilities: u32,
    /// The profile's, which cannot hold an adapter's since it is `Copy`.
    pub(crate) other_prefixes: Vec<String>,
    /// What its greeting said that was not understood.
    pub(crate) warnings: Vec<String>,
    /// Whether an adapter has work to do at the end of its input.
    pub(crate) cleans_up: bool,
    pub(crate) service: Option<ServiceInfo>,
    pub(crate) pinned: Option<Pinned>,
    /// The longest rest of a key that a search waits out in real time.
    pub(crate) longest_wait_ms: u64,
}

impl SubjectInfo {
    pub(crate) fn new(name: impl Into<String>, driver: Driver) -> Self {
        Self {
            name: name.into(),
            profile: Profile::new(),
            driver,
            backend: None,
            server: None,
            default_cases: None,
            largest_case: None,
            abilities: 0,
            other_prefixes: Vec::new(),
            warnings: Vec::new(),
            cleans_up: false,
            service: None,
            pinned: None,
            longest_wait_ms: real_time::LONGEST_WAIT_MS,
        }
    }

    pub(crate) fn offer(&mut self, ability: Ability) {
        self.abilities |= 1 << ability as u32;
    }

    #[inline]
    pub(crate) fn offers(&self, ability: Ability) -> bool {
        self.abilities & 1 << ability as u32 != 0
    }

    /// Whether it offers the ability, and that applies to it.
    #[inline]
    pub(crate) fn can(&self, ability: Ability) -> bool {
        let (offered, has_policy) = (self.offers(ability), self.offers(Ability::Policy));
        match ability {
            // These speak of one window, and a policy has several.
            Ability::Cost | Ability::BucketSize | Ability::Block => offered && !has_policy,
            Ability::Peek => offered && !has_policy && self.has_count(),
            Ability::Refund => offered && !has_policy && self.has_plain_windows(),
            // The protocol's burst carries only hits.
            Ability::Burst => offered && !(has_policy && self.driver == Driver::Adapter),
            Ability::Overlap => offered && self.can(Ability::Burst) && self.has_other_calls_on_keys(),
            _ => offered,
        }
    }

    /// Whether its twin has one right answer, from windows whose ends are known. Other twins give bounds.
    #[inline]
    pub(crate) fn has_plain_windows(&self) -> bool {
        self.profile.is_fixed_window() && self.profile.anchor != Anchor::PerKey && !self.can(Ability::Block)
    }

    /// Whether every library of its algorithm means the same by `count`.
    pub(crate) fn has_count(&self) -> bool {
        matches!(self.profile.algorithm, Algorithm::FixedWindow | Algorithm::SlidingLog)
    }

    /// Whether an answer to a hit must say `allowed`, since nothing else tells what was charged.
    #[inline]
    pub(crate) fn needs_verdict(&self) -> bool {
        !self.profile.is_fixed_window() || self.can(Ability::Block)
    }

    /// Whether there is anything for `overlap` to add to a burst.
    pub(crate) fn has_other_calls_on_keys(&self) -> bool {
        [Ability::Peek, Ability::Refund, Ability::Forget].into_iter().any(|ability| self.can(ability))
    }

    /// Whether this call may be made while others are in flight.
    pub(crate) fn may_overlap(&self, op: Op) -> bool {
        self.can(if op.is_attempt() { Ability::Burst } else { Ability::Overlap }) && op.takes_key()
    }

    /// Whether calls that overlap take the same turns each time that a scenario is run.
    pub(crate) fn schedules_races(&self) -> bool {
        self.driver == Driver::Futures && !matches!(self.backend, Some(Backend::Redis | Backend::Tcp))
    }

    /// Whether its backend shows only that bytes passed: not what they meant, nor when the server acted on them.
    pub(crate) fn has_opaque_backend(&self) -> bool {
        self.backend == Some(Backend::Tcp)
    }

    /// Whether a call can be made before the timers that have fallen due.
    pub(crate) fn has_late_timers(&self) -> bool {
        matches!(self.driver, Driver::Futures | Driver::Adapter)
    }

    /// Whether it is reached from outside, and so declares its profile as JSON.
    pub(crate) fn is_external(&self) -> bool {
        matches!(self.driver, Driver::Adapter | Driver::Http)
    }

    /// The call that counts an attempt.
    pub(crate) fn attempt(&self) -> Op {
        if self.can(Ability::Policy) { Op::Check } else { Op::Hit }
    }

    /// Whether the subject's own timers run on the virtual clock, which makes its retries free.
    pub(crate) fn has_virtual_timers(&self) -> bool {
        self.backend == Some(Backend::DynamoDb) && self.driver == Driver::Futures
    }

    /// How late a request may be. Nothing can be late on a clock that stands still.
    pub(crate) fn late_ms(&self) -> u64 {
        if self.profile.real_clock { 0 } else { self.profile.late_ms }
    }

    /// The real time after which its client gives up on a reply, if replies can be held past that.
    pub(crate) fn reply_timeout_ms(&self) -> Option<u64> {
        let has_sockets = self.backend.is_some() && !self.has_virtual_timers();
        self.profile.reply_timeout_ms.filter(|&ms| has_sockets && ms <= LONGEST_REPLY_TIMEOUT_MS)
    }

    /// Whether the fault holds a reply until the client has given up. That takes real time, and no virtual time.
    pub(crate) fn is_late_reply(&self, fault: &Fault) -> bool {
        matches!(*fault, Fault::SlowReply { ms } if self.reply_timeout_ms().is_some_and(|most| ms > most))
    }

    /// The longest that a step's faults can hold up one call.
    pub(crate) fn lateness_ms(&self, step: &Step) -> u64 {
        let delaying = step.faults.iter().filter(|injection| !self.is_late_reply(&injection.fault));
        delaying.map(|injection| injection.lateness_ms()).fold(0, u64::saturating_add)
    }

    /// Whether a forced conditional failure is fair: elsewhere it is a lie that a correct store may believe.
    pub(crate) fn takes_forced_failures(&self) -> bool {
        self.profile.flood_aware && self.can(Ability::Policy)
    }

    /// The default budget for a subject of this kind.
    pub(crate) fn cases(&self) -> u64 {
        self.default_cases.unwrap_or(match self.backend {
            // Once through its scripts.
            None if self.has_clock(ServiceClock::Real) => {
                if self.profile.keys == KeyKind::One {
                    3
                } else {
                    9
                }
            }
            None if self.service.is_some() => 300,
            None => 2_048,
            Some(_) if self.has_virtual_timers() => 1_000,
            Some(Backend::Redis) => 400,
            Some(Backend::DynamoDb | Backend::Tcp) => 200,
        })
    }

    /// The most calls that one generated flood or run makes.
    pub(crate) fn largest_bulk(&self) -> u32 {
        self.largest_case.unwrap_or(match self.backend {
            None => u32::MAX,
            Some(_) if self.has_virtual_timers() => 300,
            Some(_) => 40,
        })
    }
}

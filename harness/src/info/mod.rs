//! All that the generator and the judge know of a subject.

mod fit;

use crate::scenario::Op;
use crate::{Ability, Profile};

/// A backend that the harness supplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backend {
    DynamoDb,
    Redis,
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
}

/// What a subject declares, and how it is reached.
#[derive(Clone, Debug)]
pub(crate) struct SubjectInfo {
    pub(crate) name: String,
    pub(crate) profile: Profile,
    pub(crate) driver: Driver,
    pub(crate) backend: Option<Backend>,
    pub(crate) default_cases: Option<u64>,
    pub(crate) largest_case: Option<u32>,
    pub(crate) abilities: u32,
}

impl SubjectInfo {
    pub(crate) fn new(name: impl Into<String>, driver: Driver) -> Self {
        let (name, profile) = (name.into(), Profile::new());
        Self { name, profile, driver, backend: None, default_cases: None, largest_case: None, abilities: 0 }
    }

    pub(crate) fn offer(&mut self, ability: Ability) {
        self.abilities |= 1 << ability as u32;
    }

    pub(crate) fn can(&self, ability: Ability) -> bool {
        let offered = self.abilities & 1 << ability as u32 != 0;
        let has_policy = self.abilities & 1 << Ability::Policy as u32 != 0;
        match ability {
            // These speak of one window, and a policy has several.
            Ability::Peek | Ability::Refund | Ability::Cost => offered && !has_policy,
            // The protocol's burst carries only hits.
            Ability::Burst => offered && !(has_policy && self.driver == Driver::Adapter),
            _ => offered,
        }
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

    /// Whether a forced conditional failure is fair: elsewhere it is a lie that a correct store may believe.
    pub(crate) fn takes_forced_failures(&self) -> bool {
        self.profile.flood_aware && self.can(Ability::Policy)
    }

    /// The default budget, sized to about ten seconds at most for a subject of this kind.
    pub(crate) fn cases(&self) -> u64 {
        self.default_cases.unwrap_or(match self.backend {
            None => 2_048,
            Some(_) if self.has_virtual_timers() => 1_000,
            Some(Backend::Redis) => 400,
            Some(Backend::DynamoDb) => 120,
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

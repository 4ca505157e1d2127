//! An imitation of the DynamoDB limiter with a switch for each way to get it wrong, so that the
//! production one needs none.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::join_all;
use ratetwin::{Clock, ManualClock, Policy, Setup, Window};
use ratetwin_limiter::{AsyncLimiter, Decision, Error, ErrorKind, Refusal};
use ratetwin_mock::dynamodb::{Added, Counters, CountersError, Stored};
use ratetwin_mock::{Fault, Shortage};
use tokio::time::{Instant, timeout_at};

use super::end_of_window;

const MEMORY_MS: u64 = 5_000;
const DEADLINE: Duration = Duration::from_secs(2);
const NEVER: Duration = Duration::from_secs(86_400);

/// Each is described where its subject is listed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flaw {
    None,
    AnyThrottle,
    FirstReason,
    StaleReads,
    ReadsOne,
    ReadsEarlier,
    OnlyOverCap,
    NamesLargest,
    WaitsForEnd,
    RefusesNeighbour,
    AllowsUnreadable,
    ForgetsFlood,
    FloodNeverExpires,
    FloodIgnoresCap,
    FloodIgnoresStart,
    FloodIgnoresKey,
    ForgetsMark,
    MarkNeverExpires,
    MarkReplacesFlood,
    MarkNeedsReason,
    DeniesCounting,
    NoDeadline,
    NoReadDeadline,
    WallClockOnly,
    FloodFromStart,
    ForgetsFull,
    FullAnyWindow,
    FullIgnoresCap,
    AssumesFull,
    TrustsCount,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Fact {
    /// A count at its cap, read after a key-range throttle.
    Flood,
    /// A count at its cap, returned by a failed condition.
    Full,
    Unreadable,
}

/// One capped window of one check.
#[derive(Clone, Copy)]
struct Step<'a> {
    key: &'a str,
    window: Window,
    cap: u64,
    end: u64,
}

type Topic = (Fact, String, Window, u64);

/// A count, and when it was learnt on the wall clock and on the steady one.
type Memo = (u64, u64, Instant);

pub(super) struct Imitation {
    flaw: Flaw,
    table: Counters,
    clock: ManualClock,
    memory: Mutex<HashMap<Topic, Memo>>,
}

impl Step<'_> {
    fn item(self) -> (String, String) {
        (
            format!("RL#{}", self.key),
            format!("{}#{}", self.window, (self.end - self.window.length_ms()) / 1_000),
        )
    }

    fn refuse(self, now: u64, until: u64) -> Decision {
        Decision::Refused(Refusal::new(
            self.window,
            self.cap,
            until,
            Duration::from_millis(until.saturating_sub(now)),
        ))
    }
}

impl AsyncLimiter for Imitation {
    async fn check(&self, key: &str, policy: &Policy) -> Result<Decision, Error> {
        let (now, began) = (self.clock.now_ms(), Instant::now());
        let step = |(window, cap): (Window, u64)| Step {
            key,
            window,
            cap,
            end: end_of_window(now, window.length_ms()),
        };
        let steps: Vec<Step> = policy.caps().map(step).collect();
        if let Some(refusal) = self.refusal_from_memory(&steps, now) {
            return Ok(refusal);
        }
        for (index, &step) in steps.iter().enumerate() {
            let ((pk, sk), ttl) = (step.item(), (now + 2 * step.window.length_ms()) / 1_000);
            let deadline = began + if self.flaw == Flaw::NoDeadline { NEVER } else { DEADLINE };
            let added = timeout_at(deadline, self.table.add(&pk, &sk, step.cap, ttl)).await;
            let count = match added.unwrap_or(Err(CountersError::TimedOut)) {
                Ok(Added::Yes(Stored::Count(1..))) => continue,
                Ok(Added::Yes(_)) if self.flaw == Flaw::TrustsCount => continue,
                Ok(Added::No(Some(Stored::Count(count)))) => count,
                Ok(Added::No(None)) => 0,
                Ok(_) => return Err(Error::maybe_counted(ErrorKind::Malformed, "`count` is malformed")),
                Err(CountersError::Fault(fault @ Fault::Throttle { .. })) => {
                    let verdict =
                        if self.is_hot(&fault) { self.read(&steps, index, began).await } else { None };
                    let has_counted = index > 0 && self.flaw != Flaw::DeniesCounting;
                    let error = if has_counted { Error::maybe_counted } else { Error::not_counted };
                    return verdict.ok_or_else(|| error(ErrorKind::Throttled, "the write was throttled"));
                }
                Err(error) => return Err(Error::maybe_counted(ErrorKind::Backend, error.to_string())),
            };
            if count >= step.cap || self.flaw == Flaw::AssumesFull {
                self.remember(Fact::Full, step, count.max(step.cap), Instant::now());
            }
            return Ok(step.refuse(now, step.end));
        }
        Ok(Decision::Allowed)
    }
}

impl Imitation {
    pub(super) fn new(setup: &Setup, flaw: Flaw) -> Self {
        Self { flaw, table: setup.dynamodb_counters(), clock: setup.clock(), memory: Mutex::default() }
    }

    fn is_hot(&self, throttle: &Fault) -> bool {
        match (self.flaw, throttle) {
            (Flaw::AnyThrottle, _) => true,
            (Flaw::FirstReason, Fault::Throttle { reasons, .. }) => {
                reasons.first().is_some_and(|reason| reason.shortage() == Shortage::KeyRange)
            }
            _ => throttle.is_key_range_throttle(),
        }
    }

    /// Reads to see whether the key is the flood, after the write of `steps[throttled]` was throttled.
    async fn read(&self, steps: &[Step<'_>], throttled: usize, began: Instant) -> Option<Decision> {
        if self.recall(Fact::Unreadable, steps[throttled]).is_some() {
            return None;
        }
        let unread = match self.flaw {
            Flaw::ReadsOne => &steps[throttled..=throttled],
            Flaw::ReadsEarlier => steps,
            _ => &steps[throttled..],
        };
        let deadline = began + if self.flaw == Flaw::NoReadDeadline { NEVER } else { DEADLINE };
        let reads = join_all(unread.iter().map(async |step| {
            let (pk, sk) = step.item();
            timeout_at(deadline, self.table.read(&pk, &sk, self.flaw != Flaw::StaleReads)).await
        }));

        let (mut flooded, mut is_unreadable) = (Vec::new(), false);
        for (&step, read) in unread.iter().zip(reads.await) {
            match read {
                Ok(Ok(Some(Stored::Count(count))))
                    if count >= step.cap + u64::from(self.flaw == Flaw::OnlyOverCap) =>
                {
                    let since = if self.flaw == Flaw::FloodFromStart { began } else { Instant::now() };
                    self.remember(Fact::Flood, step, count, since);
                    flooded.push(step);
                }
                Ok(Err(CountersError::Fault(fault @ Fault::Throttle { .. }))) => {
                    is_unreadable |= self.flaw != Flaw::MarkNeedsReason || fault.is_key_range_throttle();
                }
                _ => {}
            }
        }
        let refusing = match self.flaw {
            Flaw::NamesLargest => flooded.last(),
            Flaw::RefusesNeighbour => flooded.first().or(unread.first()),
            _ => flooded.first(),
        };
        if refusing.is_none() && is_unreadable {
            if self.flaw == Flaw::AllowsUnreadable {
                return Some(Decision::Allowed);
            }
            self.remember(Fact::Unreadable, steps[throttled], 0, Instant::now());
        }
        refusing.map(|&step| self.refuse_flood(step))
    }

    fn refuse_flood(&self, step: Step<'_>) -> Decision {
        let now = self.clock.now_ms();
        step.refuse(now, if self.flaw == Flaw::WaitsForEnd { step.end } else { now + MEMORY_MS })
    }

    fn refusal_from_memory(&self, steps: &[Step<'_>], now: u64) -> Option<Decision> {
        let first_at_cap = |steps: &[Step<'_>], fact: Fact, ignores_cap: Flaw| {
            let is_at_cap = |step: &Step| {
                self.recall(fact, *step).is_some_and(|count| count >= step.cap || self.flaw == ignores_cap)
            };
            steps.iter().position(is_at_cap)
        };
        if let Some(flooded) = first_at_cap(steps, Fact::Flood, Flaw::FloodIgnoresCap) {
            return Some(self.refuse_flood(steps[flooded]));
        }
        let trusted = if self.flaw == Flaw::FullAnyWindow { steps } else { steps.get(..1)? };
        first_at_cap(trusted, Fact::Full, Flaw::FullIgnoresCap)
            .map(|full| steps[full].refuse(now, steps[full].end))
    }

    fn topic(&self, fact: Fact, step: Step<'_>) -> Topic {
        match (fact, self.flaw) {
            (Fact::Flood, Flaw::FloodIgnoresKey) => (fact, String::new(), step.window, step.end),
            (Fact::Flood, Flaw::FloodIgnoresStart) => (fact, step.key.into(), step.window, 0),
            _ => (fact, step.key.into(), step.window, step.end),
        }
    }

    fn remember(&self, fact: Fact, step: Step<'_>, count: u64, since: Instant) {
        let mut memory = self.memory.lock().expect("nothing panics under the lock");
        match (fact, self.flaw) {
            (Fact::Flood, Flaw::ForgetsFlood)
            | (Fact::Full, Flaw::ForgetsFull)
            | (Fact::Unreadable, Flaw::ForgetsMark) => return,
            (Fact::Unreadable, Flaw::MarkReplacesFlood) => {
                memory.remove(&self.topic(Fact::Flood, step));
            }
            _ => {}
        }
        memory.insert(self.topic(fact, step), (count, self.clock.now_ms(), since));
    }

    fn recall(&self, fact: Fact, step: Step<'_>) -> Option<u64> {
        let memory = self.memory.lock().expect("nothing panics under the lock");
        let &(count, wall_ms, steady) = memory.get(&self.topic(fact, step))?;
        let is_fresh = match (fact, self.flaw) {
            (Fact::Flood, Flaw::FloodNeverExpires) | (Fact::Unreadable, Flaw::MarkNeverExpires) => true,
            (Fact::Flood, Flaw::WallClockOnly) => self.clock.now_ms() < wall_ms + MEMORY_MS,
            _ => steady.elapsed() < Duration::from_millis(MEMORY_MS),
        };
        is_fresh.then_some(count)
    }
}

//! Shrinking a failure, then seeing whether it repeats.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::search::Finding;
use crate::judge::judge;
use crate::lock;
use crate::reply::Outcome;
use crate::rule::Rules;
use crate::run::{Crew, Executor, Halt};
use crate::scenario::Scenario;
use crate::shrink::{Clues, Shrinker};
use crate::traits::{Driver, Traits};

/// A scenario that hangs costs a whole time-out, so shrinking one uses a fraction of it.
const TIMEOUT_FRACTION: u32 = 16;
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(100);
/// What opening a store costs, in calls.
const CALLS_AN_OPEN: u64 = 20;
const CONFIRMATIONS: u32 = 3;
/// How often a scenario whose calls race for real is run before it counts as passing.
const TRIES_OF_A_RACE: u32 = 4;

pub(super) struct Investigation {
    pub(super) traits: Traits,
    pub(super) muted: Rules,
    pub(super) timeout: Duration,
    pub(super) shrinks: bool,
}

pub(super) struct Conclusion {
    pub(super) finding: Finding,
    /// It did not fail every time that it was run again.
    pub(super) is_flaky: bool,
}

/// All that a fresh thread needs to take over when a scenario hangs.
struct Desk {
    shrinker: Option<Shrinker>,
    original: Option<Finding>,
    smallest: Option<Finding>,
    tries: u64,
    calls_left: u64,
    /// Set by the first hang, after which the clock bounds the work.
    deadline: Option<Instant>,
    confirmed: u32,
    is_flaky: bool,
}

impl Finding {
    fn has_hang(&self) -> bool {
        self.run.history.records.iter().any(|record| record.outcome == Outcome::Hung)
    }

    fn clues(&self) -> Clues {
        Clues::of(&self.run, self.violation.record)
    }
}

impl Desk {
    fn current(&self) -> &Finding {
        self.smallest.as_ref().or(self.original.as_ref()).expect("the original is kept to the end")
    }
}

impl Investigation {
    /// About twenty seconds' worth, counted in calls so that the result does not depend on the machine.
    fn budget_in_calls(&self) -> u64 {
        match (self.traits.backend, self.traits.driver) {
            (Some(_), _) if self.traits.has_virtual_timers() => 200_000,
            (Some(_), _) => 30_000,
            (None, Driver::Blocking) => 30_000_000,
            (None, Driver::Futures) => 3_000_000,
            (None, Driver::Adapter) => 2_000_000,
        }
    }

    /// `tick` is told the smallest size so far and the number of tries.
    pub(super) fn run(
        self,
        crew: &Arc<Crew>,
        finding: Finding,
        tick: &mut dyn FnMut(u64, u64),
    ) -> (Conclusion, Result<(), String>) {
        let desk = Arc::new(Mutex::new(Desk {
            shrinker: self
                .shrinks
                .then(|| Shrinker::new(Arc::clone(&finding.run.scenario), Some(finding.clues()))),
            deadline: self.waits_for_hangs(&finding).then(|| Instant::now() + self.timeout),
            original: Some(finding),
            smallest: None,
            tries: 0,
            calls_left: self.budget_in_calls(),
            confirmed: 0,
            is_flaky: false,
        }));
        crew.forget_hangs();
        let shared = Arc::clone(&desk);
        let work = move |_, executor: &mut Executor| {
            let _ = self.shrink(&shared, executor).and_then(|()| self.confirm(&shared, executor));
        };
        let supervised = crew.supervise(1, work, &mut || {
            let (calls, tries) = {
                let desk = lock(&desk);
                (desk.current().run.scenario.calls(), desk.tries)
            };
            tick(calls, tries);
        });
        let desk = &mut *lock(&desk);
        let finding = desk.smallest.take().or(desk.original.take()).expect("the original is kept to the end");
        (Conclusion { finding, is_flaky: desk.is_flaky }, supervised)
    }

    /// On virtual timers a call that waits for ever takes no real time.
    fn waits_for_hangs(&self, finding: &Finding) -> bool {
        finding.has_hang() && (!self.traits.has_virtual_timers() || finding.run.history.abandoned)
    }

    fn races(&self, scenario: &Scenario) -> bool {
        let is_scheduled = self.traits.driver == Driver::Futures || self.traits.backend.is_some();
        !is_scheduled && scenario.steps.iter().any(|step| step.overlap)
    }

    /// A breach of the protocol by a simpler scenario is no reason to lose the failure in hand.
    fn attempt(&self, executor: &mut Executor, scenario: &Arc<Scenario>) -> Result<Option<Finding>, Halt> {
        let run = match executor.run(Arc::clone(scenario)) {
            Err(Halt::Unusable(_)) => return Ok(None),
            other => other?,
        };
        let Some(violation) = judge(&run, &self.traits, self.muted).violations.into_iter().next() else {
            executor.recycle(run);
            return Ok(None);
        };
        Ok(Some(Finding { run, violation }))
    }

    fn shrink(&self, desk: &Mutex<Desk>, executor: &mut Executor) -> Result<(), Halt> {
        loop {
            let candidate = {
                let desk = &mut *lock(desk);
                let Some(shrinker) = &mut desk.shrinker else { return Ok(()) };
                let has_budget =
                    desk.calls_left > 0 && desk.deadline.is_none_or(|deadline| Instant::now() < deadline);
                let Some(candidate) = shrinker.candidate(&self.traits).filter(|_| has_budget) else {
                    desk.shrinker = None;
                    executor.forget_hangs();
                    return Ok(());
                };
                let shortened = (self.timeout / TIMEOUT_FRACTION).max(SHORTEST_TIMEOUT).min(self.timeout);
                executor.set_timeout(if desk.deadline.is_some() { shortened } else { self.timeout });
                Arc::new(candidate)
            };
            let (mut finding, mut tries) = (None, 0);
            while finding.is_none() && tries < if self.races(&candidate) { TRIES_OF_A_RACE } else { 1 } {
                (finding, tries) = (self.attempt(executor, &candidate)?, tries + 1);
            }

            let desk = &mut *lock(desk);
            desk.tries += 1;
            desk.calls_left =
                desk.calls_left.saturating_sub(u64::from(tries) * (candidate.calls() + CALLS_AN_OPEN));
            let shrinker = desk.shrinker.as_mut().expect("only this thread ends the shrinking");
            let Some(finding) = finding else {
                shrinker.reject();
                continue;
            };
            shrinker.accept(candidate, Some(finding.clues()));
            if self.waits_for_hangs(&finding) {
                desk.deadline.get_or_insert_with(|| Instant::now() + self.timeout);
            }
            desk.smallest = Some(finding);
        }
    }

    fn confirm(&self, desk: &Mutex<Desk>, executor: &mut Executor) -> Result<(), Halt> {
        executor.set_timeout(self.timeout);
        loop {
            let (scenario, is_hang) = {
                let desk = lock(desk);
                let is_hang = self.waits_for_hangs(desk.current());
                // A replayed hang has had its full time-out, and a second would tell little.
                let wanted = if is_hang { u32::from(self.shrinks) } else { CONFIRMATIONS };
                if desk.confirmed >= wanted || desk.is_flaky {
                    return Ok(());
                }
                (Arc::clone(&desk.current().run.scenario), is_hang)
            };
            let repeated = self.attempt(executor, &scenario)?.is_some();
            let desk = &mut *lock(desk);
            desk.confirmed += 1;
            desk.is_flaky = !repeated;
            // Under the short time-out, a slow call may have passed for a hang.
            if is_hang && !repeated {
                desk.smallest = None;
            }
        }
    }
}

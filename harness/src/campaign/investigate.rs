//! Shrinking a failure, then seeing whether it repeats.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::cases::Counterexample;
use crate::info::{Driver, SubjectInfo};
use crate::judge::judge;
use crate::lock;
use crate::reply::Outcome;
use crate::rule::Rules;
use crate::run::{Executor, Halt, WorkerPool};
use crate::scenario::Scenario;
use crate::shrink::{Clues, Shrinker};

/// A scenario that hangs costs a whole time-out, so shrinking one uses a fraction of it.
const TIMEOUT_FRACTION: u32 = 16;
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(100);
/// What opening a store costs, in calls.
const CALLS_AN_OPEN: u64 = 20;
const CONFIRMATIONS: u32 = 3;
/// How often a scenario whose calls race for real is run before it counts as passing.
const TRIES_OF_A_RACE: u32 = 4;

pub(super) struct Investigation {
    pub(super) info: SubjectInfo,
    pub(super) muted: Rules,
    pub(super) timeout: Duration,
    pub(super) shrinks: bool,
}

pub(super) struct Conclusion {
    pub(super) found: Counterexample,
    /// It did not fail every time that it was run again.
    pub(super) is_flaky: bool,
}

/// All that a fresh thread needs to take over when a scenario hangs.
struct ShrinkState {
    shrinker: Option<Shrinker>,
    original: Option<Counterexample>,
    smallest: Option<Counterexample>,
    tries: u64,
    calls_left: u64,
    /// Set by the first hang, after which the clock bounds the work.
    deadline: Option<Instant>,
    confirmed: u32,
    is_flaky: bool,
}

impl Counterexample {
    fn has_hang(&self) -> bool {
        self.run.history.records.iter().any(|record| record.outcome == Outcome::Hung)
    }

    fn clues(&self) -> Clues {
        Clues::of(&self.run, self.violation.record)
    }
}

impl ShrinkState {
    fn current(&self) -> &Counterexample {
        self.smallest.as_ref().or(self.original.as_ref()).expect("the original is kept to the end")
    }
}

impl Investigation {
    /// About twenty seconds' worth, counted in calls so that the result does not depend on the machine.
    fn budget_in_calls(&self) -> u64 {
        match (self.info.backend, self.info.driver) {
            (Some(_), _) if self.info.has_virtual_timers() => 200_000,
            (Some(_), _) => 30_000,
            (None, Driver::Blocking) => 30_000_000,
            (None, Driver::Futures) => 3_000_000,
            (None, Driver::Adapter) => 2_000_000,
        }
    }

    /// `tick` is told the smallest size so far and the number of tries.
    pub(super) fn run(
        self,
        pool: &Arc<WorkerPool>,
        found: Counterexample,
        tick: &mut dyn FnMut(u64, u64),
    ) -> (Conclusion, Result<(), String>) {
        let state = Arc::new(Mutex::new(ShrinkState {
            shrinker: self
                .shrinks
                .then(|| Shrinker::new(Arc::clone(&found.run.scenario), Some(found.clues()))),
            deadline: self.waits_for_hangs(&found).then(|| Instant::now() + self.timeout),
            original: Some(found),
            smallest: None,
            tries: 0,
            calls_left: self.budget_in_calls(),
            confirmed: 0,
            is_flaky: false,
        }));
        pool.forget_hangs();
        let shared = Arc::clone(&state);
        let work = move |_, executor: &mut Executor| {
            let _ = self.shrink(&shared, executor).and_then(|()| self.confirm(&shared, executor));
        };
        let supervised = pool.supervise(1, work, &mut || {
            let (calls, tries) = {
                let state = lock(&state);
                (state.current().run.scenario.calls(), state.tries)
            };
            tick(calls, tries);
        });
        let state = &mut *lock(&state);
        let found = state.smallest.take().or(state.original.take()).expect("the original is kept to the end");
        (Conclusion { found, is_flaky: state.is_flaky }, supervised)
    }

    /// On virtual timers a call that waits for ever takes no real time.
    fn waits_for_hangs(&self, found: &Counterexample) -> bool {
        found.has_hang() && (!self.info.has_virtual_timers() || found.run.history.abandoned)
    }

    fn races(&self, scenario: &Scenario) -> bool {
        let is_scheduled = self.info.driver == Driver::Futures || self.info.backend.is_some();
        !is_scheduled && scenario.steps.iter().any(|step| step.overlap)
    }

    /// A breach of the protocol by a simpler scenario is no reason to lose the failure in hand.
    fn attempt(
        &self,
        executor: &mut Executor,
        scenario: &Arc<Scenario>,
    ) -> Result<Option<Counterexample>, Halt> {
        let run = match executor.run(Arc::clone(scenario)) {
            Err(Halt::Unusable(_)) => return Ok(None),
            other => other?,
        };
        let Some(violation) = judge(&run, &self.info, self.muted).violation else {
            executor.recycle(run);
            return Ok(None);
        };
        Ok(Some(Counterexample { run, violation }))
    }

    fn shrink(&self, state: &Mutex<ShrinkState>, executor: &mut Executor) -> Result<(), Halt> {
        loop {
            let candidate = {
                let state = &mut *lock(state);
                let Some(shrinker) = &mut state.shrinker else { return Ok(()) };
                let has_budget =
                    state.calls_left > 0 && state.deadline.is_none_or(|deadline| Instant::now() < deadline);
                let Some(candidate) = shrinker.candidate(&self.info).filter(|_| has_budget) else {
                    state.shrinker = None;
                    executor.pool.forget_hangs();
                    return Ok(());
                };
                let shortened = (self.timeout / TIMEOUT_FRACTION).max(SHORTEST_TIMEOUT).min(self.timeout);
                executor.timeouts.timeout = if state.deadline.is_some() { shortened } else { self.timeout };
                Arc::new(candidate)
            };
            let (mut found, mut tries) = (None, 0);
            while found.is_none() && tries < if self.races(&candidate) { TRIES_OF_A_RACE } else { 1 } {
                (found, tries) = (self.attempt(executor, &candidate)?, tries + 1);
            }

            let state = &mut *lock(state);
            state.tries += 1;
            state.calls_left =
                state.calls_left.saturating_sub(u64::from(tries) * (candidate.calls() + CALLS_AN_OPEN));
            let shrinker = state.shrinker.as_mut().expect("only this thread ends the shrinking");
            let Some(found) = found else {
                shrinker.reject();
                continue;
            };
            shrinker.accept(candidate, Some(found.clues()));
            if self.waits_for_hangs(&found) {
                state.deadline.get_or_insert_with(|| Instant::now() + self.timeout);
            }
            state.smallest = Some(found);
        }
    }

    fn confirm(&self, state: &Mutex<ShrinkState>, executor: &mut Executor) -> Result<(), Halt> {
        executor.timeouts.timeout = self.timeout;
        loop {
            let (scenario, is_hang) = {
                let state = lock(state);
                let is_hang = self.waits_for_hangs(state.current());
                // A replayed hang has had its full time-out, and a second would tell little.
                let wanted = if is_hang { u32::from(self.shrinks) } else { CONFIRMATIONS };
                if state.confirmed >= wanted || state.is_flaky {
                    return Ok(());
                }
                (Arc::clone(&state.current().run.scenario), is_hang)
            };
            let repeated = self.attempt(executor, &scenario)?.is_some();
            let state = &mut *lock(state);
            state.confirmed += 1;
            state.is_flaky = !repeated;
            // Under the short time-out, a slow call may have passed for a hang.
            if is_hang && !repeated {
                state.smallest = None;
            }
        }
    }
}

//! Driving the shrinker on a subject.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::cases::Counterexample;
use super::known::Standard;
use super::trials::{Trials, attempt};
use crate::info::Driver;
use crate::lock;
use crate::run::{Executor, Halt};
use crate::scenario::Scenario;
use crate::shrink::{Clues, Shrinker};

/// A scenario that hangs costs a whole time-out, so shrinking one uses a fraction of it.
const TIMEOUT_FRACTION: u32 = 16;
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(100);
/// What opening a store costs, in calls.
const CALLS_AN_OPEN: u64 = 20;
/// How often a scenario whose calls race on real threads is run before it counts as passing.
const TRIES_OF_A_RACE: u64 = 4;

/// How to go about it.
#[derive(Clone, Copy, Default)]
pub(super) struct Manner {
    /// Each scenario is run in the present day, so that the early days' short numbers bring no fault of their own.
    pub(super) at_present: bool,
    /// Each is run in a new process.
    pub(super) afresh: bool,
    pub(super) without_last_resorts: bool,
}

pub(super) struct Shrunk {
    pub(super) smallest: Counterexample,
    /// Its scenario as the shrinker has it, before any move to the present.
    pub(super) plain: Arc<Scenario>,
    /// The shrinker ran out of things to try, and not out of time.
    pub(super) is_complete: bool,
}

/// All that a fresh thread needs to take over when a scenario hangs.
struct State {
    shrinker: Shrinker,
    smallest: Counterexample,
    tries: u64,
    calls_left: u64,
    /// Set by the first hang, after which the clock bounds the work.
    deadline: Option<Instant>,
    is_complete: bool,
}

/// Counted in calls, so that on a quick subject the result does not depend on the machine.
fn budget_in_calls(standard: &Standard) -> u64 {
    match (standard.info.backend, standard.info.driver) {
        (Some(_), _) if standard.info.has_virtual_timers() => 200_000,
        (Some(_), _) => 30_000,
        (None, Driver::Blocking) => 30_000_000,
        (None, Driver::Futures) => 3_000_000,
        (None, Driver::Adapter) => 2_000_000,
        (None, Driver::Http) => 20_000,
    }
}

/// `tick` is told the smallest size so far and the number of tries. An error is a panic of the harness's own.
pub(super) fn shrink(
    trials: Trials<'_>,
    found: &Counterexample,
    manner: Manner,
    tick: &mut dyn FnMut(u64, u64),
) -> Result<Shrunk, String> {
    let (standard, timeout, mut budget) = (trials.standard.clone(), trials.pool.timeout(), trials.budget());
    let shrinker =
        Shrinker::new(Arc::clone(&found.run.scenario), Some(Clues::of(&found.run, found.violation.record)));
    let state = Arc::new(Mutex::new(State {
        shrinker: if manner.without_last_resorts { shrinker.without_last_resorts() } else { shrinker },
        smallest: found.clone(),
        tries: 0,
        calls_left: budget_in_calls(&standard),
        deadline: found.waits_for_hang(&standard.info).then(|| Instant::now() + timeout),
        is_complete: false,
    }));
    trials.pool.forget_hangs();
    let (shared, out_of_time) = (Arc::clone(&state), budget.flag());
    let work = move |_, executor: &mut Executor| {
        executor.timeouts.out_of_time = Arc::clone(&out_of_time);
        while let Ok(true) = try_one(&shared, executor, &standard, manner, timeout) {}
    };
    trials.pool.supervise(1, Arc::new(work), &mut || {
        budget.update();
        let (calls, tries) = {
            let state = lock(&state);
            (state.smallest.run.scenario.calls(), state.tries)
        };
        tick(calls, tries);
    })?;
    trials.pool.forget_hangs();
    let state = lock(&state);
    let (smallest, plain) = (state.smallest.clone(), Arc::clone(state.shrinker.best()));
    Ok(Shrunk { smallest, plain, is_complete: state.is_complete })
}

/// False if there was nothing left to try.
fn try_one(
    state: &Mutex<State>,
    executor: &mut Executor,
    standard: &Standard,
    manner: Manner,
    timeout: Duration,
) -> Result<bool, Halt> {
    let (info, candidate) = (&standard.info, {
        let state = &mut *lock(state);
        let has_budget =
            state.calls_left > 0 && state.deadline.is_none_or(|deadline| Instant::now() < deadline);
        let mut candidate = state.shrinker.candidate(&standard.info);
        // Where calls take time, the shortest gap that fails would fail only now and then.
        let best = Arc::clone(state.shrinker.best());
        let only_retimes = |it: &Scenario| it.calls() == best.calls() && it.span_ms() < best.span_ms();
        while state.smallest.run.history.is_timed
            && candidate.as_ref().is_some_and(|it| only_retimes(it) && it.span_ms() > 0)
        {
            state.shrinker.reject();
            candidate = state.shrinker.candidate(&standard.info);
        }
        state.is_complete = candidate.is_none();
        let Some(candidate) = candidate.filter(|_| has_budget) else { return Ok(false) };
        let shortened = (timeout / TIMEOUT_FRACTION).max(SHORTEST_TIMEOUT).min(timeout);
        executor.timeouts.timeout = if state.deadline.is_some() { shortened } else { timeout };
        Arc::new(candidate)
    });
    let moved = manner.at_present.then(|| info.at_present(&candidate)).flatten();
    let scenario = moved.map_or_else(|| Arc::clone(&candidate), Arc::new);
    let races = scenario.has_overlap() && !info.schedules_races() && info.backend.is_none();
    if manner.afresh {
        executor.restart();
    }
    let (mut found, mut runs) = (None, 0);
    while found.is_none() && runs < if races { TRIES_OF_A_RACE } else { 1 } {
        (found, runs) = (attempt(executor, standard, &scenario)?, runs + 1);
    }

    // Where calls take time, one that was held up can make a scenario fail that seldom would again.
    if found.as_ref().is_some_and(|found| found.run.history.is_timed && !races && !found.waits_for_hang(info))
    {
        (found, runs) = (attempt(executor, standard, &scenario)?, runs + 1);
    }
    let state = &mut *lock(state);
    state.tries += 1;
    state.calls_left =
        state.calls_left.saturating_sub(runs * (scenario.calls_with_earlier() + CALLS_AN_OPEN));
    let Some(found) = found else {
        state.shrinker.reject();
        return Ok(true);
    };
    let clues =
        Clues::of(&found.run, found.violation.record).moved_back(scenario.start() - candidate.start());
    state.shrinker.accept(candidate, Some(clues));
    if found.waits_for_hang(info) {
        state.deadline.get_or_insert_with(|| Instant::now() + timeout);
    }
    state.smallest = found;
    Ok(true)
}

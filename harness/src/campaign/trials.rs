//! Running a few chosen scenarios, away from a search.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::budget::{Budget, allowance};
use super::cases::Counterexample;
use super::known::Standard;
use crate::history::Run;
use crate::info::SubjectInfo;
use crate::run::{Executor, Halt, WorkerPool};
use crate::scenario::Scenario;
use crate::{KeyKind, lock};

/// Over so many runs, a race that shows one time in a hundred is missed less often than that.
const RUNS_OF_A_RACE: u64 = 500;
/// A backend's gate holds requests until they meet, so there a race seldom fails to show.
const RUNS_OF_A_RACE_ON_A_BACKEND: u64 = 30;
const RUNS_THAT_WAIT: u64 = 2;
const FEWEST_RUNS_OF_A_RACE: u64 = 10;
const CALLS_FOR_A_RACE: u64 = 100_000;

/// How often a scenario must pass before that is believed.
pub(super) fn runs_to_pass(scenario: &Scenario, info: &SubjectInfo) -> u64 {
    if !scenario.flaky && (info.schedules_races() || !scenario.has_overlap()) {
        return 1;
    }
    if info.is_in_real_time(scenario)
        && (scenario.span_ms() >= scenario.window_ms / 2 || info.profile.keys == KeyKind::One)
    {
        return RUNS_THAT_WAIT;
    }
    let most = if info.backend.is_some() || info.service.is_some() {
        RUNS_OF_A_RACE_ON_A_BACKEND
    } else {
        RUNS_OF_A_RACE
    };
    (CALLS_FOR_A_RACE / scenario.calls()).clamp(FEWEST_RUNS_OF_A_RACE, most)
}

/// Runs and judges a scenario. A breach of the protocol is no reason to lose the failure in hand, so it
/// counts as a pass. One that time cuts short tells nothing, unless it has failed by then.
pub(super) fn attempt(
    executor: &mut Executor,
    standard: &Standard,
    scenario: &Arc<Scenario>,
) -> Result<Option<Counterexample>, Halt> {
    let (run, finding) = match standard.run(executor, scenario) {
        Err(Halt::Unusable(_)) => return Ok(None),
        other => other?,
    };
    match finding.violation {
        Some(violation) => Ok(Some(Counterexample { run, violation, passed_over: finding.passed_over })),
        None if run.history.cut_short => Err(Halt::Stopped),
        None => {
            executor.recycle(run);
            Ok(None)
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Trials<'a> {
    pub(super) pool: &'a Arc<WorkerPool>,
    pub(super) standard: &'a Standard,
    pub(super) deadline: Option<Instant>,
}

impl Trials<'_> {
    pub(super) fn budget(&self) -> Budget {
        Budget::new(self.deadline, Some(allowance(&self.standard.info)))
    }

    /// Does `work` on a worker, from its start again after a hang. `None` if it was stopped or ran out of time.
    pub(super) fn on_worker<T: Send + 'static>(
        &self,
        work: impl Fn(&mut Executor, &Standard) -> Result<T, Halt> + Send + Sync + 'static,
    ) -> Option<T> {
        let (result, mut budget) = (Arc::new(Mutex::new(None)), self.budget());
        let (shared, standard, out_of_time) = (Arc::clone(&result), self.standard.clone(), budget.flag());
        let work = move |_, executor: &mut Executor| {
            executor.timeouts.out_of_time = Arc::clone(&out_of_time);
            if let Ok(done) = work(executor, &standard) {
                *lock(&shared) = Some(done);
            }
        };
        budget.update();
        self.pool.supervise(1, Arc::new(work), &mut || _ = budget.update()).ok()?;
        lock(&result).take()
    }

    /// The whole run of a scenario, if it fits the subject.
    pub(super) fn run(&self, scenario: Scenario) -> Option<Run> {
        (scenario.validate().is_ok() && scenario.fits(&self.standard.info).is_ok()).then_some(())?;
        let scenario = Arc::new(scenario);
        self.on_worker(move |executor, _| executor.run(Arc::clone(&scenario)))
            .filter(|run| !run.history.cut_short)
    }

    /// How the scenario fails in a new process, if it does.
    pub(super) fn afresh(&self, scenario: Arc<Scenario>) -> Option<Counterexample> {
        let work = move |executor: &mut Executor, standard: &Standard| {
            executor.restart();
            let runs = 0..runs_to_pass(&scenario, &standard.info);
            runs.map(|_| attempt(executor, standard, &scenario)).find_map(Result::transpose).transpose()
        };
        self.on_worker(work).flatten()
    }
}

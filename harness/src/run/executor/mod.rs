//! One thread's means of running scenarios on a subject.

#[cfg(feature = "tcp")]
mod doubt;

use std::sync::Arc;

use ratetwin_limiter::{Clock, SystemClock};

use super::watch::Journal;
use super::{Job, RunError, Session, Timeline, Timeouts, Watch, WorkerPool, machine};
use crate::history::{History, Record, Run};
use crate::info::{Backend, Driver};
use crate::lock;
use crate::reply::Outcome;
use crate::scenario::{Keys, Op, PRESENT_MS, Scenario, Step};
use crate::text::{excerpt, with_log};

/// One call may clear away all that a flood left, so each so many calls of a case add a time-out.
const CALLS_A_TIMEOUT: u64 = 40_000;
/// A race that has shown once gets so many chances to show again.
const RERUNS_OF_A_RACE: u32 = 6;

/// Why there is no run to judge.
#[derive(Debug)]
pub(crate) enum Halt {
    /// The campaign was told to stop, or has gone on without this thread.
    Stopped,
    Unusable(String),
}

pub(crate) struct Executor {
    pub(crate) pool: Arc<WorkerPool>,
    watch: Arc<Watch>,
    pub(crate) timeouts: Timeouts,
    session: Option<Box<dyn Session>>,
    spare_records: Vec<Record>,
    spare_keys: Keys,
    /// The size of the last case, whose store is closed as this one's opens.
    last_calls: u64,
    is_warm: bool,
    is_patient: bool,
}

impl Executor {
    pub(crate) fn new(pool: Arc<WorkerPool>, watch: Arc<Watch>) -> Self {
        let (session, timeouts) = (lock(&pool.sessions).pop(), pool.timeouts.clone());
        let (spare_records, spare_keys) = Default::default();
        Self {
            pool,
            watch,
            timeouts,
            session,
            spare_records,
            spare_keys,
            last_calls: 0,
            is_warm: false,
            is_patient: false,
        }
    }

    /// Whether the campaign has gone on without this thread.
    pub(crate) fn is_abandoned(&self) -> bool {
        self.watch.journal().abandoned
    }

    /// Keeps a finished run's memory for the next, which spares fresh pages for every large case.
    pub(crate) fn recycle(&mut self, run: Run) {
        (self.spare_records, self.spare_keys) = (run.history.records, run.keys);
        self.spare_records.clear();
    }

    /// Runs a scenario that fits the subject.
    pub(crate) fn run(&mut self, scenario: Arc<Scenario>) -> Result<Run, Halt> {
        if !scenario.earlier.is_empty() {
            self.restart();
        }
        self.warm_up()?;
        for earlier in &scenario.earlier {
            let _ = self.history(&Arc::new(earlier.clone()), &Keys::of(earlier))?;
        }
        let mut keys = std::mem::take(&mut self.spare_keys);
        keys.list(&scenario);
        #[cfg(feature = "tcp")]
        let history = self.history_beyond_doubt(&scenario, &keys)?;
        #[cfg(not(feature = "tcp"))]
        let history = self.history(&scenario, &keys)?;
        let history = match history {
            Ok(history) => history,
            Err((outcome, log)) => self.blame_opening(&scenario, &keys, outcome, log)?,
        };
        self.check_machine(history.records.iter().map(|record| &record.outcome), &history.log)?;
        Ok(Run { scenario, keys, history })
    }

    /// Runs a scenario and judges it. `judge` gives its finding, and whether that is a failure.
    ///
    /// A service's timers run only as it wakes, and once however far its clock has jumped. Each of its cases begins
    /// with a jump, so one that fails must do so again with the clock moved in small steps.
    pub(crate) fn run_and_judge<T>(
        &mut self,
        scenario: &Arc<Scenario>,
        judge: impl Fn(&mut Run) -> (T, bool),
    ) -> Result<(Run, T), Halt> {
        let mut run = self.run(Arc::clone(scenario))?;
        let (mut finding, has_failed) = judge(&mut run);
        let is_doubtful = has_failed
            && self.session()?.info().service.as_ref().is_some_and(|service| service.may_lag)
            && run.history.records.iter().all(|record| record.outcome != Outcome::Hung);
        let reruns = if scenario.has_overlap() { RERUNS_OF_A_RACE } else { 1 };
        for _ in (0..reruns).filter(|_| is_doubtful) {
            self.is_patient = true;
            let again = self.run(Arc::clone(scenario));
            self.is_patient = false;
            run = again?;
            let fails_again;
            (finding, fails_again) = judge(&mut run);
            if fails_again {
                break;
            }
        }
        Ok((run, finding))
    }

    fn check_machine<'a>(
        &mut self,
        outcomes: impl Iterator<Item = &'a Outcome> + Clone,
        log: &'a str,
    ) -> Result<(), Halt> {
        machine::fault(outcomes, log, self.session()?.may_use_disk())
            .map_or(Ok(()), |cause| Err(Halt::Unusable(cause)))
    }

    /// Makes the next scenario the first that the subject's process sees, if it has a process of its own.
    pub(crate) fn restart(&mut self) {
        self.session.iter_mut().for_each(|session| session.restart());
        self.is_warm &= self.session.as_ref().is_some_and(|session| session.info().driver != Driver::Adapter);
    }

    /// Redis keeps scripts from case to case. Loading them first makes the first case like any other,
    /// so that a scenario's faults meet the same commands when it is replayed alone.
    fn warm_up(&mut self) -> Result<(), Halt> {
        if std::mem::replace(&mut self.is_warm, true)
            || self.session()?.info().backend != Some(Backend::Redis)
        {
            return Ok(());
        }
        let info = self.session()?.info();
        let mut scenario = info.ordinary_scenario();
        let others = [Op::Peek, Op::Refund, Op::Size, Op::Forget, Op::Reset]
            .into_iter()
            .filter(|op| op.ability().is_some_and(|ability| info.can(ability)));
        scenario.steps.extend(others.map(|op| Step::new(op, &"a".into(), PRESENT_MS)));
        let keys = Keys::of(&scenario);
        self.history(&Arc::new(scenario), &keys).map(drop)
    }

    fn session(&mut self) -> Result<&mut dyn Session, Halt> {
        let connect =
            || (self.pool.connect)(&self.pool.timeouts).map_err(|error| Halt::Unusable(error.to_string()));
        let session = self.session.take().map_or_else(connect, Ok)?;
        Ok(&mut **self.session.insert(session))
    }

    /// The history, or how opening the store failed and what it had logged.
    fn history(
        &mut self,
        scenario: &Arc<Scenario>,
        keys: &Keys,
    ) -> Result<Result<History, (Outcome, String)>, Halt> {
        if let Some(hung) =
            lock(&self.pool.hung_runs).iter().find(|hung| hung.scenario.as_ref() == Some(scenario))
        {
            return Ok(recover_history(hung.clone(), scenario, keys).ok_or((Outcome::Hung, String::new())));
        }
        let info = self.session()?.info();
        let (real_clock, waits) = (info.profile.real_clock, info.is_in_real_time(scenario));
        loop {
            let start_ms = if real_clock { SystemClock.now_ms() } else { scenario.start() };
            let attempt = self.attempt(scenario, keys, start_ms)?;
            if !real_clock || waits {
                return Ok(attempt);
            }
            // Every policy window ends on a whole minute.
            let window_ms = if scenario.steps.iter().any(|step| step.op == Op::Check) {
                60_000
            } else {
                scenario.window_ms
            };
            if SystemClock.now_ms() / window_ms == start_ms / window_ms {
                return Ok(attempt);
            }
            if SystemClock.now_ms() - start_ms > window_ms / 2 {
                return Err(Halt::Unusable("a case outlasted its window on the real clock".into()));
            }
        }
    }

    fn attempt(
        &mut self,
        scenario: &Arc<Scenario>,
        keys: &Keys,
        start_ms: u64,
    ) -> Result<Result<History, (Outcome, String)>, Halt> {
        let calls = scenario.calls();
        let multiple = 1 + calls.max(std::mem::replace(&mut self.last_calls, calls)) / CALLS_A_TIMEOUT;
        let timeout = self.timeouts.timeout.saturating_mul(multiple as u32);
        let timeouts = &Timeouts { timeout, ..self.timeouts.clone() };
        {
            let mut journal = self.watch.journal();
            self.spare_records.reserve(calls as usize);
            journal.history.records = std::mem::take(&mut self.spare_records);
            (journal.scenario, journal.opened) = (Some(Arc::clone(scenario)), false);
        }
        let job = Job { scenario, keys, start_ms, watch: &self.watch, timeouts, is_patient: self.is_patient };
        let result = self.session.as_mut().expect("the session was just made").run(&job);

        let mut journal = self.watch.journal();
        journal.allowance = None;
        let history = std::mem::take(&mut journal.history);
        if journal.abandoned || self.timeouts.is_stopped() {
            return Err(Halt::Stopped);
        }
        match result {
            Ok(()) => Ok(Ok(history)),
            Err(RunError::Open(outcome)) => Ok(Err((outcome, history.log))),
            Err(RunError::Unusable(cause)) => Err(Halt::Unusable(cause)),
        }
    }

    /// A store that opens with ordinary settings and not with these has a fault. One that never
    /// opens has not been checked.
    fn blame_opening(
        &mut self,
        scenario: &Scenario,
        keys: &Keys,
        outcome: Outcome,
        log: String,
    ) -> Result<History, Halt> {
        self.check_machine([&outcome].into_iter(), &log)?;
        let ordinary = Arc::new(self.session()?.info().ordinary_scenario());
        if let Err((outcome, log)) = self.history(&ordinary, &Keys::of(&ordinary))? {
            let cause = match &outcome {
                Outcome::Failed { message, .. } | Outcome::Crashed(message) => excerpt(message, 600),
                _ if self.session()?.info().driver == Driver::Adapter => {
                    "the adapter did not answer `open` in time; it must reply with {} and flush it".into()
                }
                _ => "it did not return in time".into(),
            };
            return Err(Halt::Unusable(with_log(format!("the store could not be opened: {cause}"), &log)));
        }
        let opening = |message: &str| format!("while opening the store: {message}").into();
        let outcome = match outcome {
            Outcome::Failed { message, .. } => {
                Outcome::Failed { message: opening(&message), may_have_applied: false }
            }
            Outcome::Crashed(message) => Outcome::Crashed(opening(&message)),
            other => other,
        };
        let records =
            planned_call(scenario, keys, 0).map(|record| Record { outcome, ..record }).into_iter().collect();
        Ok(History { records, log, ..History::default() })
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        if !self.is_abandoned() {
            lock(&self.pool.sessions).extend(self.session.take());
        }
    }
}

/// The scenario's `nth` call, as one that hung.
fn planned_call(scenario: &Scenario, keys: &Keys, nth: usize) -> Option<Record> {
    let mut timeline = Timeline::new(scenario, scenario.start());
    let calls =
        (0..scenario.steps.len()).flat_map(|step| keys.calls(scenario, step).map(move |call| (step, call)));
    let (step, (key, _)) = calls.take(nth + 1).inspect(|&(_, (_, at))| timeline.go_to(at)).last()?;
    Some(timeline.record(step, key, 2 * nth as u32..2 * nth as u32 + 1))
}

/// The history of a run whose thread got stuck, or `None` if that happened while opening.
fn recover_history(journal: Journal, scenario: &Scenario, keys: &Keys) -> Option<History> {
    let Journal { mut history, opened, .. } = journal;
    // A plain call is recorded only once it has returned. With all returned, dropping the store hung.
    if history.records.iter().all(|record| record.outcome != Outcome::Hung) {
        match history.records.last_mut() {
            Some(last) if last.ticks.end as u64 + 1 >= 2 * scenario.calls() => last.outcome = Outcome::Hung,
            _ => history.records.extend(planned_call(scenario, keys, history.records.len())),
        }
    }
    history.abandoned = true;
    opened.then_some(history)
}

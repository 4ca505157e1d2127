//! Noticing a subject that blocks its thread for ever, and carrying on without that thread.
//!
//! A thread cannot be stopped. So workers keep their history in a journal that others can read, and
//! their work is written to be taken up again by a fresh thread.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use super::{Connect, Executor, Session, Timeouts, catch_panic};
use crate::history::History;
use crate::info::SubjectInfo;
use crate::scenario::Scenario;
use crate::{Error, lock};

const LONGEST_NAP: Duration = Duration::from_millis(20);
/// Once told to stop, how long to wait for a subject that has a thread. The reports must not wait on a hang.
const TIME_TO_STOP: Duration = Duration::from_millis(500);

/// What a worker does, given its number.
type Work = dyn Fn(usize, &mut Executor) + Send + Sync;

#[derive(Clone, Default)]
pub(crate) struct Journal {
    pub(crate) scenario: Option<Arc<Scenario>>,
    pub(crate) history: History,
    pub(crate) opened: bool,
    pub(super) abandoned: bool,
    /// How long a standstill may last, while a subject has the thread.
    pub(super) allowance: Option<Duration>,
}

#[derive(Default)]
pub(crate) struct Watch {
    journal: Mutex<Journal>,
    beats: AtomicU64,
}

impl Watch {
    #[inline]
    pub(crate) fn journal(&self) -> MutexGuard<'_, Journal> {
        lock(&self.journal)
    }

    /// Shows progress that adds no record.
    pub(crate) fn beat(&self) {
        self.beats.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn arm(&self, allowance: Duration) {
        self.beat();
        self.journal().allowance = Some(allowance);
    }
}

struct Worker {
    watch: Arc<Watch>,
    last_progress: (u64, usize),
    since: Instant,
}

impl Worker {
    /// Gives up on the worker if it has stood still for too long.
    fn inspect(&mut self, is_stopped: bool) -> Option<Journal> {
        let mut journal = self.watch.journal();
        let progress = (self.watch.beats.load(Ordering::Relaxed), journal.history.records.len());
        if progress != self.last_progress {
            (self.last_progress, self.since) = (progress, Instant::now());
        }
        let allowance = journal.allowance.map(|allowance| if is_stopped { TIME_TO_STOP } else { allowance });
        journal.abandoned = allowance.is_some_and(|allowance| self.since.elapsed() >= allowance);
        journal.abandoned.then(|| journal.clone())
    }
}

/// Threads that run scenarios on one subject, and the sessions that they hand on to each other.
pub(crate) struct WorkerPool {
    pub(super) connect: Arc<Connect>,
    pub(super) timeouts: Timeouts,
    pub(super) sessions: Mutex<Vec<Box<dyn Session>>>,
    /// What each stuck thread had done.
    pub(super) hung_runs: Mutex<Vec<Journal>>,
}

impl WorkerPool {
    /// Starts the first session, and gives what the subject says of itself.
    pub(crate) fn start(
        connect: &Arc<Connect>,
        timeouts: Timeouts,
    ) -> Result<(Arc<Self>, SubjectInfo), Error> {
        let (session, connect) = (connect(&timeouts)?, Arc::clone(connect));
        let (info, sessions) = (session.info().clone(), Mutex::new(vec![session]));
        info.validate().map_err(Error::new)?;
        Ok((Arc::new(Self { connect, timeouts, sessions, hung_runs: Mutex::default() }), info))
    }

    /// How long one call may take.
    pub(crate) fn timeout(&self) -> Duration {
        self.timeouts.timeout
    }

    /// Makes the scenarios that hung really run again.
    pub(crate) fn forget_hangs(&self) {
        lock(&self.hung_runs).clear();
    }

    pub(crate) fn audit(&self) -> Result<(), String> {
        lock(&self.sessions).iter_mut().try_for_each(|session| session.audit())
    }

    /// Ends the idle sessions now. A stuck thread keeps the pool itself alive.
    pub(crate) fn close_sessions(&self) {
        drop(std::mem::take(&mut *lock(&self.sessions)));
    }

    /// Runs `work` once for each of `workers`, calling `tick` now and then until all have finished.
    ///
    /// When a subject hangs, `work` starts again with the same number. Its executor then answers the
    /// scenario that hung from the journal. An error is a panic of the harness's own.
    pub(crate) fn supervise(
        self: &Arc<Self>,
        workers: usize,
        work: Arc<Work>,
        tick: &mut dyn FnMut(),
    ) -> Result<(), String> {
        let (done, finished) = mpsc::channel();
        let spawn = |number: usize| {
            let watch = Arc::new(Watch::default());
            let (work, done) = (Arc::clone(&work), done.clone());
            let mut executor = Executor::new(Arc::clone(self), Arc::clone(&watch));
            let own_watch = Arc::clone(&watch);
            let body = move || {
                let result = catch_panic(|| work(number, &mut executor));
                drop(executor);
                if !own_watch.journal().abandoned {
                    let _ = done.send((number, result));
                }
            };
            let spawned = thread::Builder::new().name("ratetwin".into()).stack_size(8 << 20).spawn(body);
            spawned.map_err(|error| format!("cannot start a thread: {error}"))?;
            Ok::<_, String>(Some(Worker { watch, last_progress: (0, 0), since: Instant::now() }))
        };

        let mut running = (0..workers).map(spawn).collect::<Result<Vec<_>, _>>()?;
        let nap = LONGEST_NAP.min(self.timeouts.timeout / 8);
        let mut outcome = Ok(());
        while running.iter().any(Option::is_some) {
            if let Ok((number, result)) = finished.recv_timeout(nap) {
                running[number] = None;
                outcome = outcome.and(result.map_err(|panic| format!("ratetwin itself failed: {panic}")));
                continue;
            }
            tick();
            for (number, slot) in running.iter_mut().enumerate() {
                let is_stopped = self.timeouts.is_stopped();
                match slot.as_mut().and_then(|worker| worker.inspect(is_stopped)) {
                    Some(_) if is_stopped => *slot = None,
                    Some(hung) => {
                        lock(&self.hung_runs).push(hung);
                        *slot = spawn(number)?;
                    }
                    None => {}
                }
            }
        }
        outcome
    }
}

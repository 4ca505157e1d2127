//! Running scenarios on a subject in this process.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{LocalBoxFuture, join_all};

use super::instances::{AsyncClients, OnThreads, OpenAsync, OpenBlocking};
use crate::Error;
use crate::history::Record;
use crate::info::SubjectInfo;
use crate::reply::Outcome;
use crate::run::{self, Call, Job, Reconnection, RunError, Session, Setup, Supplied, Supply, Transport};

/// On virtual timers waiting is free, so a call has this long, beyond its faults' delays.
const VIRTUAL_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(super) enum Opener {
    Blocking(Arc<dyn OpenBlocking>),
    Async(Arc<dyn OpenAsync>),
}

pub(super) struct LocalSession {
    info: SubjectInfo,
    opener: Opener,
    supplied: Arc<Supplied>,
}

impl LocalSession {
    pub(super) fn start(
        mut info: SubjectInfo,
        supply: Supply,
        opener: Opener,
    ) -> Result<Box<dyn Session>, Error> {
        let supplied = Arc::new(Supplied::start(supply, &mut info)?);
        let opener = match opener {
            Opener::Blocking(blocking) if info.backend.is_some() => {
                Opener::Async(Arc::new(OnThreads(blocking)))
            }
            other => other,
        };
        Ok(Box::new(Self { info, opener, supplied }))
    }

    fn run_blocking(opener: &dyn OpenBlocking, setups: &[Setup], job: &Job<'_>) -> Result<(), RunError> {
        let mut clients = run::catch_panic(|| opener.open(setups))
            .map_err(|panic| RunError::Open(Outcome::Crashed(panic)))?;
        run::directly(job, setups, &mut *clients);
        Self::close(clients, job);
        Ok(())
    }

    fn run_async(&self, opener: &dyn OpenAsync, setups: &[Setup], job: &Job<'_>) -> Result<(), RunError> {
        let (mut builder, mut timeout) =
            (tokio::runtime::Builder::new_current_thread(), job.timeouts.timeout);
        if self.info.has_virtual_timers() {
            // The AWS SDK draws its back-off from this thread's generator.
            fastrand::seed(0);
            builder.enable_time().start_paused(true);
            timeout = VIRTUAL_TIMEOUT;
        } else {
            builder.enable_all();
        }
        // A runtime for each case ends the tasks that the last one left behind.
        let runtime = builder
            .build()
            .map_err(|error| RunError::Unusable(format!("cannot start a tokio runtime: {error}")))?;
        runtime.block_on(async {
            let opening = self.supplied.open(job, run::catch_future(opener.open(setups)));
            let opened =
                tokio::time::timeout(timeout, opening).await.map_err(|_| RunError::Open(Outcome::Hung))?;
            let clients = opened.map_err(|panic| RunError::Open(Outcome::Crashed(panic)))?;
            self.supplied
                .play(job, setups, &InProcess { clients: &*clients, job, info: &self.info, timeout })
                .await;
            Self::close(clients, job);
            Ok(())
        })?;
        self.supplied.check_health()
    }

    /// A panic while dropping the store is laid at its last call, so that it is not lost.
    fn close<T>(clients: T, job: &Job<'_>) {
        if let Err(panic) = run::catch_panic(|| drop(clients)) {
            let mut journal = job.watch.journal();
            if let Some(last) =
                journal.history.records.last_mut().filter(|last| last.outcome.answer().is_some())
            {
                last.outcome = Outcome::Crashed(format!("when dropped after this call: {panic}").into());
            }
        }
    }
}

impl Session for LocalSession {
    fn info(&self) -> &SubjectInfo {
        &self.info
    }

    fn run(&mut self, job: &Job<'_>) -> Result<(), RunError> {
        let setups = Setup::for_clients(job.scenario, &self.supplied, job.start_ms);
        match &self.opener {
            Opener::Blocking(opener) => {
                job.watch.arm(job.timeouts.timeout);
                Self::run_blocking(&**opener, &setups, job)
            }
            Opener::Async(opener) => {
                // The runner times waiting calls itself. The watch is for one that blocks the thread.
                job.watch.arm(job.timeouts.timeout.saturating_mul(3) / 2);
                self.run_async(&**opener, &setups, job)
            }
        }
    }
}

/// The transport of futures, and of closures that each have a thread.
struct InProcess<'a> {
    clients: &'a dyn AsyncClients,
    job: &'a Job<'a>,
    info: &'a SubjectInfo,
    timeout: Duration,
}

impl Transport for InProcess<'_> {
    fn send<'a>(&'a self, calls: &[Call<'a>]) -> LocalBoxFuture<'a, Vec<Outcome>> {
        Box::pin(join_all(calls.iter().map(|&call| self.clients.call(call))))
    }

    fn is_deterministic(&self) -> bool {
        self.info.has_virtual_timers()
    }

    fn timeout(&self, lateness: Duration) -> Duration {
        self.timeout + if self.is_deterministic() { lateness } else { Duration::ZERO }
    }

    fn settle(&self, _: usize, on_own_clients: bool) -> LocalBoxFuture<'_, ()> {
        Box::pin(tokio::time::sleep(if on_own_clients { run::LONG_SETTLING } else { run::SHORT_SETTLING }))
    }

    fn pause_after_cut(&self, unheard: Option<&Record>) -> Option<Duration> {
        Reconnection::default().pause(self.job, &self.info.profile, unheard)
    }
}

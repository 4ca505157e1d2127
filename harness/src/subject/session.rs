//! Running scenarios on a subject in this process.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{LocalBoxFuture, join_all};

use super::instances::{AsyncClients, OnThreads, OpenAsync, OpenBlocking};
use crate::Error;
use crate::history::Record;
use crate::info::{Driver, SubjectInfo, VIRTUAL_TIMEOUT_MS};
use crate::reply::Outcome;
use crate::run::{
    self, Call, Job, Reconnection, RunError, Session, Setup, Supplied, Supply, Timers, Transport,
};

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
        info: SubjectInfo,
        supply: Supply,
        opener: Opener,
    ) -> Result<Box<dyn Session>, Error> {
        let supplied = Arc::new(Supplied::start(supply, &info)?);
        let opener = match opener {
            Opener::Blocking(blocking) if info.backend.is_some() => {
                Opener::Async(Arc::new(OnThreads(blocking)))
            }
            other => other,
        };
        Ok(Box::new(Self { info, opener, supplied }))
    }

    fn run_blocking(
        &self,
        opener: &dyn OpenBlocking,
        setups: &[Setup],
        job: &Job<'_>,
    ) -> Result<(), RunError> {
        let mut clients = run::catch_panic(|| opener.open(setups))
            .map_err(|panic| RunError::Open(Outcome::Crashed(panic)))?;
        run::directly(job, &self.info, setups, &mut *clients);
        Self::close(clients, job);
        Ok(())
    }

    fn run_async(&self, opener: &dyn OpenAsync, setups: &[Setup], job: &Job<'_>) -> Result<(), RunError> {
        let (mut builder, mut timeout) =
            (tokio::runtime::Builder::new_current_thread(), job.timeouts.timeout);
        let timers = if self.info.has_virtual_timers() {
            // The AWS SDK draws its back-off from this thread's generator.
            fastrand::seed(0);
            builder.enable_time().start_paused(true);
            timeout = Duration::from_millis(VIRTUAL_TIMEOUT_MS);
            Timers::Virtual
        } else if self.info.driver == Driver::Futures && !self.info.profile.real_clock {
            builder.enable_all().start_paused(true);
            Timers::Paced
        } else {
            builder.enable_all();
            Timers::Own
        };
        // A runtime for each case ends the tasks that the last one left behind.
        let runtime = builder
            .build()
            .map_err(|error| RunError::Unusable(format!("cannot start a tokio runtime: {error}")))?;
        let _inside = runtime.enter();
        tokio::task::LocalSet::new().block_on(&runtime, async {
            let opening = self.supplied.open(job, run::catch_future(opener.open(setups)));
            let (opened, _) = timers.wait(job.watch, tokio::time::timeout(timeout, opening)).await;
            let opened = opened.map_err(|_| RunError::Open(Outcome::Hung))?;
            let clients = opened.map_err(|panic| RunError::Open(Outcome::Crashed(panic)))?;
            self.supplied
                .play(job, setups, &InProcess { clients: &*clients, job, info: &self.info, timers, timeout })
                .await;
            Self::close(clients, job);
            Ok(())
        })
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
        let result = match &self.opener {
            Opener::Blocking(opener) => {
                job.watch.arm(job.timeouts.timeout);
                self.run_blocking(&**opener, &setups, job)
            }
            Opener::Async(opener) => {
                // The runner times waiting calls itself. The watch is for one that blocks the thread.
                job.watch.arm(job.timeouts.timeout.saturating_mul(3) / 2);
                self.run_async(&**opener, &setups, job)
            }
        };
        self.supplied.check_health().and(result)
    }

    fn supplied(&self) -> &Supplied {
        &self.supplied
    }

    fn may_use_disk(&self) -> bool {
        self.supplied.has_scratch_dir()
    }
}

/// The transport of futures, and of closures that each have a thread.
struct InProcess<'a> {
    clients: &'a dyn AsyncClients,
    job: &'a Job<'a>,
    info: &'a SubjectInfo,
    timers: Timers,
    timeout: Duration,
}

impl Transport for InProcess<'_> {
    fn send<'a>(&'a self, calls: &[Call<'a>]) -> LocalBoxFuture<'a, Vec<Outcome>> {
        Box::pin(join_all(calls.iter().map(|&call| self.clients.call(call))))
    }

    fn info(&self) -> &SubjectInfo {
        self.info
    }

    fn timers(&self) -> Timers {
        self.timers
    }

    fn timeout(&self, lateness: Duration) -> Duration {
        self.timeout + if self.is_deterministic() { lateness } else { Duration::ZERO }
    }

    fn settle(&self, _: usize, on_own_clients: bool) -> LocalBoxFuture<'_, ()> {
        // Calls that share a pool take turns, and over a transaction's many requests long waits would add up to a hang.
        let will_send = on_own_clients && !self.info.has_opaque_backend();
        Box::pin(tokio::time::sleep(if will_send { run::LONG_SETTLING } else { run::SHORT_SETTLING }))
    }

    fn pause_after_cut(&self, unheard: Option<&Record>) -> Option<Duration> {
        Reconnection::default().pause(self.job, &self.info.profile, unheard)
    }
}

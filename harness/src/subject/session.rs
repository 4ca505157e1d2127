//! Running scenarios on a subject in this process.

use std::sync::Arc;

use super::instances::{OnThreads, OpenAsync, OpenBlocking};
use crate::Error;
use crate::info::SubjectInfo;
use crate::reply::Outcome;
use crate::run::{self, Job, RunError, Session, Setup, Supplied, Supply, catch_future, catch_panic};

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
        let mut clients =
            catch_panic(|| opener.open(setups)).map_err(|panic| RunError::Open(Outcome::Crashed(panic)))?;
        run::directly(job, setups, &mut *clients);
        Self::close(clients, job);
        Ok(())
    }

    fn run_async(&self, opener: &dyn OpenAsync, setups: &[Setup], job: &Job<'_>) -> Result<(), RunError> {
        let stage = self.supplied.stage(job, &self.info);
        // A runtime for each case ends the tasks that the last one left behind.
        stage.runtime()?.block_on(async {
            let opening = catch_future(opener.open(setups));
            let opened = stage.unscheduled(opening).await.ok_or(RunError::Open(Outcome::Hung))?;
            let clients = opened.map_err(|panic| RunError::Open(Outcome::Crashed(panic)))?;
            stage.play(setups, &*clients).await;
            Self::close(clients, job);
            Ok(())
        })?;
        self.supplied.check_health()
    }

    /// A panic while dropping the store is laid at its last call, so that it is not lost.
    fn close<T>(clients: T, job: &Job<'_>) {
        if let Err(panic) = catch_panic(|| drop(clients)) {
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

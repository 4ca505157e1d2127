//! Running scenarios on an adapter, and starting it again after it dies or hangs.

use std::ffi::OsString;

use tokio::runtime::{Builder, Runtime};

use super::ahead::write_ahead;
use super::greeting::greet;
use super::process::Process;
use super::reconnection::{LONGEST_PAUSE, Reconnection};
use super::talk::{Parting, Talk};
use super::{Pulse, wire, with_log};
use crate::Error;
use crate::history::History;
use crate::run::{Job, Patience, Session, Supplied, Supply, Trouble, new_namespace};
use crate::traits::Traits;

struct AdapterSession {
    command: Vec<OsString>,
    traits: Traits,
    // The process goes before its backend.
    process: Option<Process>,
    supplied: Supplied,
    pulse: Pulse,
    reconnection: Reconnection,
    timers: Timers,
}

/// A runtime that may be dropped inside another, where a plain one would panic.
struct Timers(Option<Runtime>);

impl Timers {
    fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.0.as_ref().expect("the runtime lasts until the drop").block_on(future)
    }
}

impl Drop for Timers {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

pub(crate) fn connect(command: &[OsString], patience: &Patience) -> Result<Box<dyn Session>, Error> {
    let runtime = Builder::new_current_thread().enable_time().build();
    let timers = Timers(Some(runtime.map_err(|error| Error::new(error.to_string()))?));
    // The caller's own thread may be inside another runtime, where blocking on this one would panic.
    let greeted =
        std::thread::scope(|scope| scope.spawn(|| timers.block_on(greet(command, patience))).join());
    let (process, mut traits) =
        greeted.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(Error::new)?;
    let supplied = Supplied::start(Supply::on_loopback(traits.backend)?, &mut traits)?;
    let (command, process, (pulse, reconnection)) = (command.to_vec(), Some(process), Default::default());
    Ok(Box::new(AdapterSession { command, traits, process, supplied, pulse, reconnection, timers }))
}

impl AdapterSession {
    fn run_once(&mut self, job: &Job<'_>) -> Result<(), Trouble> {
        let process = match self.process.take() {
            Some(process) => process,
            None => self.timers.block_on(greet(&self.command, job.patience)).map_err(Trouble::Unusable)?.0,
        };
        self.pulse.follow(process.id());
        let talk = Talk::new(process, job.patience, &self.pulse);
        let result = self.timers.block_on(self.converse(&talk, job));
        let Parting { process, breach, log } = talk.finish();
        (self.process, job.watch.journal().history.log) = (process, log);
        breach.map_or(result, |breach| Err(Trouble::Unusable(breach)))
    }

    async fn converse(&self, talk: &Talk<'_>, job: &Job<'_>) -> Result<(), Trouble> {
        let endpoint = self.supplied.endpoint();
        let open = wire::open(job.scenario, &new_namespace(), job.start_ms, endpoint.as_deref());
        if endpoint.is_none() {
            return write_ahead(talk, job, open).await;
        }
        let stage = self.supplied.stage(job, &self.traits).for_adapter(&self.pulse, self.reconnection.pause);
        talk.send(open);
        let opened = stage.admitting(talk.opened()).await;
        if opened.is_ok() {
            stage.play(&[], talk).await;
        }
        self.supplied.check_health().and(opened)
    }
}

impl Session for AdapterSession {
    fn traits(&self) -> &Traits {
        &self.traits
    }

    fn run(&mut self, job: &Job<'_>) -> Result<(), Trouble> {
        loop {
            let result = self.run_once(job);
            let goes_on = self.process.is_some() && !job.patience.is_stopped();
            if !goes_on || !self.reconnection.wants_rerun(job, result.is_ok(), &self.traits.profile) {
                return result;
            }
            job.watch.journal().history = History::default();
            std::thread::sleep(LONGEST_PAUSE);
        }
    }

    fn audit(&mut self) -> Result<(), String> {
        let Some(mut process) = self.process.take() else { return Ok(()) };
        let Some(line) = process.last_line_that(wire::looks_like_reply) else { return Ok(()) };
        Err(with_log(wire::surplus(&line), &process.bury(None).1))
    }
}

//! Running scenarios on an adapter, and starting it again after it dies or hangs.

use std::ffi::OsString;

use super::activity::Activity;
use super::ahead::write_ahead;
use super::connection::Connection;
use super::greeting::greet;
use super::process::Process;
use super::wire;
use crate::Error;
use crate::info::{Amend, SubjectInfo};
use crate::run::{
    Job, OwnRuntime, Reconnection, RunError, Session, Supplied, Supply, Timeouts, new_namespace,
};
use crate::text::with_log;

struct AdapterSession {
    command: Vec<OsString>,
    info: SubjectInfo,
    /// Whether the server is the one that each greeting names, and not one that the user put in its place.
    names_server: bool,
    // The process goes before its backend.
    process: Option<Process>,
    supplied: Supplied,
    activity: Activity,
    reconnection: Reconnection,
    runtime: OwnRuntime,
}

pub(crate) fn connect(
    command: &[OsString],
    timeouts: &Timeouts,
    amend: &Amend,
) -> Result<Box<dyn Session>, Error> {
    let runtime = OwnRuntime::new()?;
    let (process, mut info) =
        runtime.block_apart(async || greet(command, timeouts).await).map_err(Error::new)?;
    let named = info.server.clone();
    amend(&mut info).map_err(Error::new)?;
    let names_server = info.server == named;
    let supplied = Supplied::start(Supply::on_loopback(info.backend)?, &info)?;
    let (command, process, (activity, reconnection)) = (command.to_vec(), Some(process), Default::default());
    Ok(Box::new(AdapterSession {
        command,
        info,
        names_server,
        process,
        supplied,
        activity,
        reconnection,
        runtime,
    }))
}

impl AdapterSession {
    fn start_again(&self, timeouts: &Timeouts) -> Result<Process, RunError> {
        let (process, info) =
            self.runtime.block_on(greet(&self.command, timeouts)).map_err(RunError::Unusable)?;
        if let Some(server) = info.server.filter(|_| self.names_server) {
            self.supplied.redirect(&server)?;
        }
        Ok(process)
    }

    fn run_once(&mut self, job: &Job<'_>) -> Result<(), RunError> {
        let mut process = match self.process.take() {
            Some(process) => process,
            None => self.start_again(job.timeouts)?,
        };
        self.activity.follow(process.id());
        process.log.begin_case();
        let (info, activity, reconnection) = (&self.info, &self.activity, &self.reconnection);
        let (process, (breach, unknown_fields)) = (Some(process).into(), Default::default());
        let connection = Connection { process, job, info, activity, reconnection, breach, unknown_fields };
        let result = self.runtime.block_on(self.run_case(&connection));
        connection.finish();
        self.process = connection.process.take();
        connection.breach.take().map_or(result, |breach| Err(RunError::Unusable(breach)))
    }

    async fn run_case(&self, connection: &Connection<'_>) -> Result<(), RunError> {
        let (job, endpoint) = (connection.job, self.supplied.endpoint());
        let open = wire::open(job.scenario, &self.info, &new_namespace(), job.start_ms, endpoint.as_deref());
        if endpoint.is_none() && !self.info.is_in_real_time(job.scenario) {
            return write_ahead(connection, open).await;
        }
        let opening = async {
            connection.write(open);
            connection.opened().await
        };
        let opened = self.supplied.open(job, opening).await;
        if opened.is_ok() {
            self.supplied.play(job, &[], connection).await;
        }
        self.supplied.check_health().and(opened)
    }
}

impl Session for AdapterSession {
    fn info(&self) -> &SubjectInfo {
        &self.info
    }

    fn run(&mut self, job: &Job<'_>) -> Result<(), RunError> {
        loop {
            let result = self.run_once(job);
            let goes_on = self.process.is_some() && !job.timeouts.is_stopped();
            if !goes_on || !self.reconnection.prepare_rerun(job, &self.info.profile, result.is_ok()) {
                return result;
            }
        }
    }

    fn restart(&mut self) {
        self.process.take_if(|process| process.has_opened);
    }

    fn supplied(&self) -> &Supplied {
        &self.supplied
    }

    fn may_use_disk(&self) -> bool {
        true
    }

    fn audit(&mut self) -> Result<(), String> {
        let Some(mut process) = self.process.take() else { return Ok(()) };
        let Some(line) = process.last_line_that(wire::looks_like_reply) else { return Ok(()) };
        Err(with_log(wire::surplus(&line), &process.terminate(None).1))
    }
}

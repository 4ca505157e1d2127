//! Requests and replies during one case. It ends at the first crash, hang or breach of the protocol.

use std::cell::RefCell;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use super::lines::{Silence, line_too_long};
use super::process::Process;
use super::{Activity, wire};
use crate::Call;
use crate::reply::Outcome;
use crate::run::{AsyncClients, DEFAULT_TIMEOUT, RunError, Timeouts};
use crate::scenario::Op;
use crate::text::with_log;

/// A burst gets one time-out, and one more for each so many hits, which may have to take turns.
const HITS_A_TIMEOUT: u32 = 16;

pub(super) struct Connection<'a> {
    process: RefCell<Option<Process>>,
    timeouts: &'a Timeouts,
    activity: &'a Activity,
    breach: RefCell<Option<String>>,
    last_log: RefCell<String>,
}

/// What is left of a connection.
pub(super) struct Closed {
    /// `None` if it had to be ended.
    pub(super) process: Option<Process>,
    pub(super) breach: Option<String>,
    pub(super) log: String,
}

/// Starting an interpreter and loading libraries is no call, so a short time-out does not cut it short.
pub(super) fn start_up_timeout(timeouts: &Timeouts) -> Duration {
    timeouts.timeout.max(DEFAULT_TIMEOUT)
}

impl<'a> Connection<'a> {
    pub(super) fn new(mut process: Process, timeouts: &'a Timeouts, activity: &'a Activity) -> Self {
        process.log.begin_case();
        let (breach, last_log) = Default::default();
        Self { process: RefCell::new(Some(process)), timeouts, activity, breach, last_log }
    }

    pub(super) fn is_over(&self) -> bool {
        self.process.borrow().is_none()
    }

    pub(super) fn is_first_case(&self) -> bool {
        self.process.borrow().as_ref().is_some_and(|process| !process.has_opened)
    }

    pub(super) fn send(&self, lines: Vec<u8>) {
        if let Some(process) = &*self.process.borrow() {
            process.send(lines);
        }
    }

    /// Ends the process, whose replies to the requests that it still has are not wanted.
    pub(super) fn break_off(&self) {
        if let Some(process) = self.process.take() {
            self.end(process, None, None);
        }
    }

    /// Says how the process ended.
    fn end(&self, process: Process, silence: Option<Silence>, breach: Option<String>) -> String {
        let (end, log) = process.terminate(silence);
        self.breach.replace(breach.map(|breach| with_log(breach, &log)));
        self.last_log.replace(log);
        end
    }

    /// The next reply, or the outcome that stands in for it. A wait that is dropped ends the process.
    async fn reply<T>(
        &self,
        timeout: Duration,
        read: impl FnOnce(&[u8]) -> Result<T, String>,
    ) -> Result<T, Outcome> {
        let mut process = self.process.take().ok_or(Outcome::Cancelled)?;
        let held_before = self.activity.held_up();
        let timeout = || timeout + (self.activity.held_up() - held_before);
        let (silence, breach) = match process.line(timeout, self.timeouts).await.map(|line| read(&line)) {
            Ok(Ok(reply)) => {
                self.process.replace(Some(process));
                return Ok(reply);
            }
            Ok(Err(breach)) => (None, Some(breach)),
            Err(silence) => (Some(silence), (silence == Silence::LineTooLong).then(line_too_long)),
        };
        let end = self.end(process, silence, breach);
        Err(match silence {
            Some(Silence::TimedOut) => Outcome::Hung,
            _ => Outcome::Crashed(format!("the adapter {end}").into()),
        })
    }

    pub(super) async fn opened(&self) -> Result<(), RunError> {
        let timeout =
            if self.is_first_case() { start_up_timeout(self.timeouts) } else { self.timeouts.timeout };
        match self.reply(timeout, |line| wire::read_reply(None, line)).await {
            Ok(Outcome::Answered(_)) => {
                self.process.borrow_mut().iter_mut().for_each(Process::note_opened);
                Ok(())
            }
            Ok(outcome) | Err(outcome) => Err(RunError::Open(outcome)),
        }
    }

    pub(super) async fn outcome(&self, op: Op) -> Outcome {
        let reply = self.reply(self.timeouts.timeout, |line| wire::read_reply(Some(op), line));
        reply.await.unwrap_or_else(|outcome| outcome)
    }

    pub(super) async fn burst_outcomes(&self, hits: usize) -> Vec<Outcome> {
        let timeout = self.timeouts.timeout.saturating_mul(1 + hits as u32 / HITS_A_TIMEOUT);
        let replies = self.reply(timeout, |line| wire::read_burst(hits, line));
        replies.await.unwrap_or_else(|outcome| vec![outcome; hits])
    }

    pub(super) fn finish(self) -> Closed {
        if let Some(mut process) = self.process.take() {
            match process.unasked_line() {
                Some(line) => drop(self.end(process, None, Some(wire::surplus(&line)))),
                None => return Closed { log: process.log.text(), process: Some(process), breach: None },
            }
        }
        Closed { process: None, breach: self.breach.into_inner(), log: self.last_log.into_inner() }
    }
}

impl AsyncClients for Connection<'_> {
    fn call<'a>(&'a self, call: Call<'a>) -> LocalBoxFuture<'a, Outcome> {
        let mut line = Vec::new();
        wire::write_call(&mut line, call);
        self.send(line);
        Box::pin(self.outcome(call.op()))
    }

    fn burst<'a>(&'a self, calls: Vec<Call<'a>>) -> LocalBoxFuture<'a, Vec<Outcome>> {
        let mut line = Vec::new();
        wire::write_burst(&mut line, &calls);
        self.send(line);
        Box::pin(self.burst_outcomes(calls.len()))
    }
}

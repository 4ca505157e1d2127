//! Requests and replies during one case. It ends at the first crash, hang or breach of the protocol.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use super::activity::Activity;
use super::lines::{Silence, line_too_long};
use super::process::Process;
use super::wire;
use crate::Ability;
use crate::history::Record;
use crate::info::SubjectInfo;
use crate::reply::Outcome;
use crate::run::{
    Burst, Call, DEFAULT_TIMEOUT, Job, Reconnection, RunError, Timeouts, Timers, Transport, bursts,
};
use crate::scenario::Op;
use crate::text::with_log;

/// A burst gets one time-out, and one more for each so many hits, which may have to take turns.
const HITS_A_TIMEOUT: u32 = 16;

pub(super) struct Connection<'a> {
    /// `None` once it has had to be ended.
    pub(super) process: RefCell<Option<Process>>,
    pub(super) job: &'a Job<'a>,
    pub(super) info: &'a SubjectInfo,
    pub(super) activity: &'a Activity,
    pub(super) reconnection: &'a Reconnection,
    pub(super) breach: RefCell<Option<String>>,
    pub(super) unknown_fields: RefCell<BTreeSet<String>>,
}

/// Starting an interpreter and loading libraries is no call, so a short time-out does not cut it short.
pub(super) fn start_up_timeout(timeouts: &Timeouts) -> Duration {
    timeouts.timeout.max(DEFAULT_TIMEOUT)
}

impl Connection<'_> {
    pub(super) fn is_over(&self) -> bool {
        self.process.borrow().is_none()
    }

    pub(super) fn is_first_case(&self) -> bool {
        self.process.borrow().as_ref().is_some_and(|process| !process.has_opened)
    }

    pub(super) fn write(&self, lines: Vec<u8>) {
        if let Some(process) = &mut *self.process.borrow_mut() {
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
        self.job.watch.journal().history.log = log;
        end
    }

    /// The next reply, or the outcome that stands in for it. A wait that is dropped ends the process.
    async fn reply<T>(
        &self,
        timeout: Duration,
        read: impl FnOnce(&[u8]) -> Result<T, String>,
    ) -> Result<T, Outcome> {
        let mut process = self.process.take().ok_or(Outcome::Cancelled)?;
        let held_before = self.activity.held_up.get();
        let timeout = || timeout + (self.activity.held_up.get() - held_before);
        let (silence, breach) = match process.line(timeout, self.job.timeouts).await.map(|line| read(&line)) {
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
        let timeout = if self.is_first_case() {
            start_up_timeout(self.job.timeouts)
        } else {
            self.job.timeouts.timeout
        };
        match self.reply(timeout, |line| wire::read_reply(None, line, &mut BTreeSet::new())).await {
            Ok(Outcome::Answered(_)) => {
                self.process.borrow_mut().iter_mut().for_each(Process::note_opened);
                Ok(())
            }
            Ok(outcome) | Err(outcome) => Err(RunError::Open(outcome)),
        }
    }

    /// The outcomes of the next request, which had these calls.
    pub(super) async fn outcomes(&self, ops: &[Op]) -> Vec<Outcome> {
        let calls = ops.len();
        let timeout = self.job.timeouts.timeout.saturating_mul(1 + calls as u32 / HITS_A_TIMEOUT);
        let read = |line: &[u8]| match (ops, &mut *self.unknown_fields.borrow_mut()) {
            (&[op], unknown) => wire::read_reply(Some(op), line, unknown).map(|outcome| vec![outcome]),
            (_, unknown) => wire::read_burst(ops, line, unknown),
        };
        self.reply(timeout, read).await.unwrap_or_else(|outcome| vec![outcome; calls])
    }

    /// Ends the case, and files the adapter's log.
    pub(super) fn finish(&self) {
        self.job.watch.journal().history.unknown_fields = self.unknown_fields.take();
        let Some(mut process) = self.process.take() else { return };
        if let Some(line) = process.unasked_line() {
            return drop(self.end(process, None, Some(wire::surplus(&line))));
        }
        self.job.watch.journal().history.log = process.log.text();
        self.process.replace(Some(process));
    }
}

impl Transport for Connection<'_> {
    fn send<'a>(&'a self, calls: &[Call<'a>]) -> LocalBoxFuture<'a, Vec<Outcome>> {
        let mut line = Vec::new();
        wire::write_request(&mut line, calls, self.info.can(Ability::Overlap));
        self.write(line);
        let ops = Vec::from_iter(calls.iter().map(Call::op));
        Box::pin(async move { self.outcomes(&ops).await })
    }

    fn bursts(&self, steps: Range<usize>) -> Option<Vec<Burst>> {
        Some(bursts(self.job, steps))
    }

    fn info(&self) -> &SubjectInfo {
        self.info
    }

    fn timers(&self) -> Timers {
        Timers::Own
    }

    /// It times its own replies, and knows how to end a process that is stuck.
    fn timeout(&self, _: Duration) -> Duration {
        self.job.timeouts.timeout.saturating_mul(1_000)
    }

    /// Until some call has sent a request, there is nothing to choose between.
    fn settle(&self, sent: usize, _: bool) -> LocalBoxFuture<'_, ()> {
        if sent == 0 { Box::pin(async {}) } else { Box::pin(self.activity.rest()) }
    }

    fn pause_after_cut(&self, unheard: Option<&Record>) -> Option<Duration> {
        self.reconnection.pause(self.job, &self.info.profile, unheard)
    }
}

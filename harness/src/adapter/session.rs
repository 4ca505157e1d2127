//! Running scenarios on an adapter, and starting it again after it dies or hangs.

use std::cell::RefCell;
use std::ffi::OsString;
use std::ops::Range;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use tokio::runtime::{Builder, Runtime};

use super::greeting::read_greeting;
use super::process::{MAX_LINE_BYTES, Process, Silence};
use super::{wire, with_log};
use crate::history::Record;
use crate::reply::Outcome;
use crate::run::{
    AsyncClients, DEFAULT_TIMEOUT, Job, Patience, Session, Supplied, Supply, Timeline, Trouble, burst_order,
    new_namespace,
};
use crate::scenario::Op;
use crate::text::excerpt;
use crate::traits::Traits;
use crate::{Call, Error};

/// A burst gets one time-out, and one more for each so many hits.
const HITS_A_TIMEOUT: u32 = 1_000;

struct AdapterSession {
    command: Vec<OsString>,
    traits: Traits,
    process: Option<Process>,
    supplied: Supplied,
    runtime: Option<Runtime>,
}

pub(crate) fn connect(command: &[OsString], patience: &Patience) -> Result<Box<dyn Session>, Error> {
    let runtime =
        Builder::new_current_thread().enable_time().build().map_err(|error| Error::new(error.to_string()))?;
    // The caller's own thread may be inside another runtime, where blocking on this one would panic.
    let greeted =
        std::thread::scope(|scope| scope.spawn(|| runtime.block_on(greet(command, patience))).join());
    let mut session = AdapterSession {
        command: command.to_vec(),
        traits: Traits::new("", crate::traits::Driver::Adapter),
        process: None,
        supplied: Supplied::default(),
        runtime: Some(runtime),
    };
    let (process, traits) =
        greeted.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(Error::new)?;
    (session.process, session.traits) = (Some(process), traits);
    session.supplied = Supplied::start(Supply::on_loopback(session.traits.backend)?, &mut session.traits)?;
    Ok(Box::new(session))
}

async fn greet(command: &[OsString], patience: &Patience) -> Result<(Process, Traits), String> {
    let program = command.first().map(|program| program.to_string_lossy()).unwrap_or_default();
    let mut process = Process::spawn(command).map_err(|error| {
        format!("cannot start `{}`: {error}; check the command after `--`", excerpt(&program, 200))
    })?;
    process.send(wire::hello());
    // Starting an interpreter is no call, so a short time-out for calls does not cut it short.
    let timeout = patience.timeout.max(DEFAULT_TIMEOUT);
    let line = process.line(timeout, patience).await;
    let silence = line.as_ref().err().copied();
    let greeting = line.map_err(|_| String::new()).and_then(|line| read_greeting(&line, &program));
    let problem = match greeting {
        Ok(traits) => return Ok((process, traits)),
        Err(problem) => problem,
    };
    let (end, log) = process.bury(silence);
    let cause = match silence {
        None => problem,
        Some(Silence::Ended) => {
            format!("the adapter {end} before it answered `hello`; run the command by itself to see why")
        }
        Some(Silence::TimedOut) => format!(
            "the adapter did not answer `hello` within {timeout:?}; it must write one line for each request, \
             end it with a newline and flush it (if it is only slow to start, raise --timeout)"
        ),
        Some(Silence::LineTooLong) => line_too_long(),
    };
    Err(with_log(cause, &log))
}

fn line_too_long() -> String {
    format!("the adapter wrote a line over {} MiB; end each reply with a newline", MAX_LINE_BYTES >> 20)
}

/// The talk with the adapter during one case. It ends at the first crash, hang or breach of the protocol.
struct Talk<'a> {
    process: RefCell<Option<Process>>,
    patience: &'a Patience,
    breach: RefCell<Option<String>>,
    last_words: RefCell<String>,
}

impl Talk<'_> {
    fn send(&self, lines: Vec<u8>) {
        self.process.borrow().iter().zip([lines]).for_each(|(process, lines)| process.send(lines));
    }

    /// The next reply, or the outcome that stands in for it. A wait that is dropped ends the process.
    async fn reply<T>(
        &self,
        timeout: Duration,
        read: impl FnOnce(&[u8]) -> Result<T, String>,
    ) -> Result<T, Outcome> {
        let mut process = self.process.take().ok_or(Outcome::Cancelled)?;
        let (silence, breach) = match process.line(timeout, self.patience).await.map(|line| read(&line)) {
            Ok(Ok(reply)) => {
                self.process.replace(Some(process));
                return Ok(reply);
            }
            Ok(Err(breach)) => (None, Some(breach)),
            Err(silence) => (Some(silence), (silence == Silence::LineTooLong).then(line_too_long)),
        };
        let (end, log) = process.bury(silence);
        self.breach.replace(breach.map(|breach| with_log(breach, &log)));
        self.last_words.replace(log);
        Err(if silence == Some(Silence::TimedOut) {
            Outcome::Hung
        } else {
            Outcome::Crashed(format!("the adapter {end}").into())
        })
    }

    async fn outcome(&self, op: Option<Op>) -> Outcome {
        self.reply(self.patience.timeout, |line| wire::read_reply(op, line))
            .await
            .unwrap_or_else(|outcome| outcome)
    }

    async fn burst_outcomes(&self, hits: usize) -> Vec<Outcome> {
        let timeout = self.patience.timeout.saturating_mul(1 + hits as u32 / HITS_A_TIMEOUT);
        self.reply(timeout, |line| wire::read_burst(hits, line))
            .await
            .unwrap_or_else(|outcome| vec![outcome; hits])
    }

    async fn opened(&self) -> Result<(), Trouble> {
        match self.outcome(None).await {
            Outcome::Answered(_) => Ok(()),
            other => Err(Trouble::Open(other)),
        }
    }

    /// Sends the whole case at once, so that it costs one round trip.
    async fn write_ahead(&self, job: &Job<'_>, mut lines: Vec<u8>) -> Result<(), Trouble> {
        let (mut records, requests) = plan(job, &mut lines);
        self.send(lines);
        if let Err(trouble) = self.opened().await {
            // The calls behind a failed `open` are still on their way, and their replies mean nothing.
            let log = self.process.take().map(|process| process.bury(None).1);
            log.into_iter().for_each(|log| drop(self.last_words.replace(log)));
            return Err(trouble);
        }
        for calls in requests {
            let end = calls.end;
            match &mut records[calls] {
                [only] => only.outcome = self.outcome(Some(job.scenario.steps[only.step as usize].op)).await,
                burst => {
                    let outcomes = self.burst_outcomes(burst.len()).await;
                    burst.iter_mut().zip(outcomes).for_each(|(record, outcome)| record.outcome = outcome);
                }
            }
            if self.process.borrow().is_none() {
                records.truncate(end);
                break;
            }
        }
        job.watch.journal().history.records = records;
        Ok(())
    }
}

/// Writes every request of the case. Gives the records, and which of them each request answers.
fn plan(job: &Job<'_>, lines: &mut Vec<u8>) -> (Vec<Record>, Vec<Range<usize>>) {
    let mut timeline = Timeline::new(job.scenario, job.start_ms);
    let (mut records, mut requests) = (std::mem::take(&mut job.watch.journal().history.records), Vec::new());
    let call_of = |record: &Record| job.call(record.step as usize, record.key, record.now);
    for group in job.scenario.groups() {
        if group.len() == 1 {
            for (key, at) in job.keys.calls(job.scenario, group.start) {
                let record = timeline.instant_call(group.start, key, at);
                wire::write_call(lines, call_of(&record));
                requests.push(records.len()..records.len() + 1);
                records.push(record);
            }
            continue;
        }
        timeline.go_to(job.scenario.steps[group.start].at);
        let (calls, first) = (burst_order(job, group), records.len());
        let hits = calls.len() as u32;
        let ticks = timeline.tick(2 * hits)..;
        records.extend(
            ticks.zip(calls).map(|(tick, (step, key))| timeline.record(step, key, tick..tick + hits)),
        );
        wire::write_burst(lines, &records[first..].iter().map(call_of).collect::<Vec<_>>());
        requests.push(first..records.len());
    }
    (records, requests)
}

impl AsyncClients for Talk<'_> {
    fn call<'a>(&'a self, call: Call<'a>) -> LocalBoxFuture<'a, Outcome> {
        let mut line = Vec::new();
        wire::write_call(&mut line, call);
        self.send(line);
        Box::pin(self.outcome(Some(call.op())))
    }

    fn burst<'a>(&'a self, calls: Vec<Call<'a>>) -> LocalBoxFuture<'a, Vec<Outcome>> {
        let mut line = Vec::new();
        wire::write_burst(&mut line, &calls);
        self.send(line);
        Box::pin(self.burst_outcomes(calls.len()))
    }
}

impl AdapterSession {
    async fn converse(&self, talk: &Talk<'_>, job: &Job<'_>) -> Result<(), Trouble> {
        let endpoint = self.supplied.endpoint();
        let open = wire::open(job.scenario, &new_namespace(), job.start_ms, endpoint.as_deref());
        if endpoint.is_none() {
            return talk.write_ahead(job, open).await;
        }
        let stage = self.supplied.stage(job, &self.traits);
        talk.send(open);
        stage.unscheduled(talk.opened()).await.unwrap_or(Err(Trouble::Open(Outcome::Hung)))?;
        stage.play(&[], talk).await;
        self.supplied.check_health()
    }
}

impl Session for AdapterSession {
    fn traits(&self) -> &Traits {
        &self.traits
    }

    fn run(&mut self, job: &Job<'_>) -> Result<(), Trouble> {
        let process = self.process.take();
        let runtime = self.runtime.as_ref().expect("the runtime lasts as long as the session");
        let process = match process {
            Some(process) => process,
            None => runtime.block_on(greet(&self.command, job.patience)).map_err(Trouble::Unusable)?.0,
        };
        process.clear_log();
        let talk = Talk {
            process: RefCell::new(Some(process)),
            patience: job.patience,
            breach: RefCell::default(),
            last_words: RefCell::default(),
        };
        let result = runtime.block_on(self.converse(&talk, job));
        self.process = talk.process.into_inner();
        job.watch.journal().history.log =
            self.process.as_ref().map_or(talk.last_words.into_inner(), Process::log);
        talk.breach.into_inner().map_or(result, |breach| Err(Trouble::Unusable(breach)))
    }
}

impl Drop for AdapterSession {
    fn drop(&mut self) {
        // The process goes before its backend. A plain drop of a runtime panics inside another.
        self.process = None;
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

//! What happened when a scenario ran.

use std::collections::BTreeSet;
use std::ops::Range;

use ratetwin_mock::{Access, Exchange};

use crate::message::Message;
use crate::number::Number;
use crate::reply::Outcome;
use crate::scenario::{KeyId, Keys, Scenario};

/// One call and how it ended.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Record {
    pub(crate) step: u32,
    pub(crate) key: KeyId,
    /// The caller's clock when the call began.
    pub(crate) now: u64,
    /// The latest time that the clock had shown by then, which is `now` unless it has stepped back.
    pub(crate) latest: u64,
    /// Virtual time since the scenario began, which never goes back.
    pub(crate) began_ms: u64,
    pub(crate) ended_ms: u64,
    /// The call's start and end in the order of all starts and ends.
    pub(crate) ticks: Range<u32>,
    /// How many backend requests had run at its start and at its end.
    pub(crate) applied: Range<u32>,
    pub(crate) outcome: Outcome,
}

impl Record {
    pub(crate) fn duration_ms(&self) -> u64 {
        self.ended_ms - self.began_ms
    }

    /// The caller's clock as the call began and as it ended.
    pub(crate) fn clock(&self) -> Range<u64> {
        self.now..self.now + self.duration_ms()
    }
}

/// A backend request, and whose it was.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Request {
    /// The records that may have sent it: one where that is known, all of a burst where it is not,
    /// and none for a subject's background work.
    pub(crate) senders: Range<usize>,
    pub(crate) exchange: Exchange,
}

/// Whether the request changed the backend's data, or went to a server that does not show whether it did.
pub(crate) fn may_have_written(exchange: &Exchange) -> bool {
    !exchange.changes.is_empty() || exchange.outcome == ratetwin_mock::Outcome::Forwarded
}

/// A point at which the schedule decided what went next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Turn {
    /// The step whose schedule decided, and how many turns that step had taken.
    pub(crate) step: usize,
    pub(crate) position: usize,
    /// How many things were waiting.
    pub(crate) width: usize,
    pub(crate) taken: Taken,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Taken {
    /// The next, overlapping step started.
    NextStep,
    /// A call with no backend ran on to its next wait.
    Poll,
    /// A step's request went through, after so many of its call's with the same access.
    Request { step: usize, access: Access, nth_alike: u32 },
}

#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    /// In the order in which the calls began. A crash or hang cuts it short.
    pub(crate) records: Vec<Record>,
    pub(crate) requests: Vec<Request>,
    pub(crate) turns: Vec<Turn>,
    /// The run was abandoned on a stuck thread, and its requests with it.
    pub(crate) abandoned: bool,
    /// The campaign's time ran out, and its later calls were not made.
    pub(crate) cut_short: bool,
    /// The calls that failed after waiting out their client's real time-out, as a busy machine can make any do.
    pub(crate) timed_out: Vec<usize>,
    /// The fields of an adapter's replies that the protocol does not have.
    pub(crate) unknown_fields: BTreeSet<String>,
    /// Time passed by itself, so each call happened at some moment between its start and its end.
    pub(crate) is_timed: bool,
    /// For a service, one for each record.
    pub(crate) messages: Vec<Message>,
    /// What is likely a mistake, and breaks no rule.
    pub(crate) warnings: BTreeSet<&'static str>,
    /// The end of an adapter's standard error, or of all that a service wrote.
    pub(crate) log: String,
}

/// A scenario and what came of it: all that judging and reporting look at.
#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub(crate) scenario: std::sync::Arc<Scenario>,
    pub(crate) keys: Keys,
    pub(crate) history: History,
}

impl Run {
    #[inline]
    pub(crate) fn step(&self, record: &Record) -> &crate::scenario::Step {
        &self.scenario.steps[record.step as usize]
    }

    /// A fingerprint of the calls, their answers and their requests, the same in every process.
    pub(crate) fn digest(&self) -> u64 {
        let bits = |number: Option<Number>| number.map_or(0, Number::fingerprint);
        let calls = self.history.records.iter().map(|record| {
            let said = match &record.outcome {
                Outcome::Answered(answer) => {
                    let window =
                        answer.refusal.and_then(|named| named.window).map_or(0, |window| window.length_ms());
                    bits(answer.count)
                        ^ bits(answer.remaining).rotate_left(21)
                        ^ bits(answer.reset_at).rotate_left(42)
                        ^ bits(answer.retry_after_ms).rotate_left(53)
                        ^ (window + answer.allowed.map_or(0, |allowed| 2 + 2 * u64::from(allowed)))
                }
                Outcome::Failed { may_have_applied, .. } => 8 + u64::from(*may_have_applied),
                Outcome::Crashed(_) => 10,
                Outcome::Hung => 11,
                Outcome::Cancelled => 12,
            };
            said ^ record.now.rotate_left(7) ^ record.ended_ms.rotate_left(13) ^ u64::from(record.key) << 32
        });
        let requests = self.history.requests.iter().map(|Request { senders, exchange }| {
            let order = exchange.applied.map_or(0, |applied| applied.order + 1);
            order << 32
                ^ (senders.start as u64) << 8
                ^ (exchange.outcome as u64) << 1
                ^ exchange.access as u64
        });
        calls
            .chain(requests)
            .fold(0, |digest: u64, item| (digest.rotate_left(5) ^ item).wrapping_mul(0x517c_c1b7_2722_0a95))
    }
}

//! Causes that lie in a store's client or its adapter, and that no setting should excuse.

use ratetwin_limiter::{Clock, SystemClock};

use super::holds;
use super::probes::Bench;
use crate::Rule;
use crate::campaign::cases::Counterexample;
use crate::campaign::trials::Trials;
use crate::history::Request;
use crate::info::{Backend, Driver, SubjectInfo};
use crate::judge::Symptom;
use crate::scenario::{PRESENT_MS, Step, loses_reply};
use crate::text::excerpt;

const YEAR_MS: u64 = 365 * 86_400_000;

/// The log itself shows a write that applied, lost its reply, and was sent and applied again.
pub(super) fn resend(found: &Counterexample, info: &SubjectInfo) -> Option<String> {
    let requests = &found.run.history.requests;
    let writes = || requests.iter().filter(|request| !request.exchange.changes.is_empty()).enumerate();
    let is_lost = |request: &Request| {
        request.exchange.fault.as_ref().is_some_and(|fault| loses_reply(fault) || info.is_late_reply(fault))
    };
    let is_again = |lost: &Request, again: &Request| {
        (&lost.senders, &lost.exchange.operation, &lost.exchange.entries)
            == (&again.senders, &again.exchange.operation, &again.exchange.entries)
    };
    if info.has_opaque_backend() {
        return unseen_resend(found, is_lost);
    }
    let (_, lost) = writes().find(|&(nth, lost)| {
        is_lost(lost)
            && lost.senders.len() == 1
            && writes().skip(nth + 1).any(|(_, again)| is_again(lost, again))
    })?;
    let remedy = match info.backend {
        Some(Backend::Redis) => "redis-py, ioredis and go-redis all do by default",
        _ => "the AWS SDKs do unless they are set to one attempt",
    };
    (found.symptom() == Symptom::Count).then(|| {
        format!(
            "call {} sent {} again after its reply was lost, and both applied. If the store has no such retry of its \
             own, its client resends, as {remedy}: turn off the client's retries, or make the write safe to repeat",
            lost.senders.start + 1,
            excerpt(&lost.exchange.operation, 40)
        )
    })
}

/// The answers show a count that only a repeat explains, and the log a call that went on after a lost reply.
fn unseen_resend(found: &Counterexample, is_lost: impl Fn(&Request) -> bool) -> Option<String> {
    let requests = &found.run.history.requests;
    let went_on = |&(nth, lost): &(usize, &Request)| {
        let is_again = |again: &Request| again.senders == lost.senders && again.exchange.applied.is_some();
        is_lost(lost) && lost.senders.len() == 1 && requests[nth + 1..].iter().any(is_again)
    };
    let (_, lost) = requests.iter().enumerate().find(went_on)?;
    (found.violation.rule == Rule::AtMostOnce).then(|| {
        format!(
            "call {} sent more after a reply was lost, and seems to have counted twice. If the store has no such \
             retry of its own, its client or its pool resends: turn off those retries, or make the write safe to repeat",
            lost.senders.start + 1
        )
    })
}

pub(super) fn escaped_clock(found: &Counterexample, trials: Trials<'_>) -> Option<String> {
    let (info, record) = (&trials.standard.info, &found.run.history.records[found.violation.record]);
    let answer = record.outcome.answer().filter(|_| !info.profile.real_clock)?;
    let has_escaped =
        if answer.reset_at.is_some() { resets_by_real_clock(trials) } else { counts_by_real_clock(trials) };
    let remedy = match info.driver {
        Driver::Adapter => {
            "Read the time in each call, from its `now` or through the helper, and not at import"
        }
        _ => "Give it `call.now()` or `setup.clock()`",
    };
    has_escaped.then(|| {
        format!(
            "the store's clock has escaped the scenario's: it goes by the real time. {remedy}. If its clock cannot \
             be set, declare `real_clock` in the profile"
        )
    })
}

/// At dates far from today, a window ends today, or off by as much as today is from the epoch.
fn resets_by_real_clock(trials: Trials<'_>) -> bool {
    let (bench, real) = (Bench::new(&trials.standard.info), SystemClock.now_ms() as f64);
    [YEAR_MS, PRESENT_MS + 200 * YEAR_MS].into_iter().all(|at| {
        // A refusal is all that tells a limiter's `reset_at`.
        let run = trials.run(bench.of([Step { at, times: 2, ..bench.attempt("a", 0) }]));
        let reset_at = run.and_then(|run| run.history.records.last()?.outcome.answer()?.reset_at);
        reset_at.is_some_and(|reset_at| {
            let is_real = |time: f64| (time.abs() - real).abs() < 5.0 * YEAR_MS as f64;
            is_real(reset_at.get()) || is_real(reset_at.get() - at as f64)
        })
    })
}

/// Its windows do not end when the scenario's clock moves, and short ones end while that stands still.
fn counts_by_real_clock(trials: Trials<'_>) -> bool {
    let (standard, bench) = (trials.standard, Bench::new(&trials.standard.info));
    let passes = |scenario| trials.run(scenario).map(|run| holds(standard, &run));
    // Enough calls to take a millisecond or two.
    let times = if standard.info.driver == Driver::Adapter || standard.info.backend.is_some() {
        1_000
    } else {
        100_000
    };
    let standing_still = |bench: Bench<'_>| bench.of([Step { times, ..bench.attempt("a", 0) }]);
    passes(bench.hits(&[1, 10 * bench.window_ms + 1])) == Some(false)
        && passes(standing_still(Bench::with_window(&standard.info, 1))) == Some(false)
        && passes(standing_still(Bench::with_window(&standard.info, 30 * 86_400_000))) == Some(true)
}

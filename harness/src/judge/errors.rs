//! No unprovoked error, and the deadline.

use ratetwin_mock::{Exchange, Fault, Outcome as Served};

use super::ceiling::Occupancy;
use super::recovery::RECOVERY_MS;
use super::{Evidence, Problem, Ruling};
use crate::history::Record;
use crate::info::{Driver, VIRTUAL_TIMEOUT_MS};
use crate::reply::Outcome;
use crate::scenario::cuts_connection;

pub(super) fn check(evidence: &Evidence<'_>) -> Ruling {
    if evidence.records.iter().all(|record| record.outcome.answer().is_some()) {
        return Ruling::Held;
    }
    let has_breaker = evidence.profile.cooldown_ms > 0;
    let (mut last_fault, mut dead_connections_found) = (None::<&Record>, 0);
    let mut occupancy = Occupancy::default();
    for (index, record) in evidence.records.iter().enumerate() {
        if occupancy.turns_away(evidence, index) && !evidence.met_fault(index) {
            continue;
        }
        let is_answered = matches!(record.outcome, Outcome::Answered(_));
        let met_trouble = if is_answered {
            has_breaker && evidence.met_fault(index)
        } else {
            record.outcome == Outcome::Cancelled || is_excused(evidence, index)
        };
        if met_trouble {
            last_fault = last_fault.filter(|last| last.ended_ms > record.ended_ms).or(Some(record));
        } else if !is_answered && !last_fault.is_some_and(|fault| is_cooling_down(evidence, index, fault)) {
            dead_connections_found += 1;
            if dead_connections_found > dead_connections(evidence, index) {
                return Ruling::Broken(index, Problem::Unanswered);
            }
            last_fault = last_fault.filter(|last| last.ended_ms > record.ended_ms).or(Some(record));
        }
    }
    Ruling::Held
}

/// How many cut connections may have been left in a pool by the end of this call. Each may fail one more call.
///
/// Where the protocol is unknown, a cut can fall on a request that no call was waiting for, such as a pool's
/// own handshake. The call that finds it may come much later, and have sent requests on other connections.
fn dead_connections(evidence: &Evidence<'_>, index: usize) -> usize {
    let (records, requests) = (evidence.records, evidence.run.history.requests.iter());
    let cuts =
        requests.filter(|request| evidence.info.has_opaque_backend() && is_cut(evidence, &request.exchange));
    let senders = cuts.filter_map(|request| records.get(request.senders.start));
    senders.filter(|sender| sender.ticks.start < records[index].ticks.end).count()
}

fn is_cut(evidence: &Evidence<'_>, exchange: &Exchange) -> bool {
    exchange.fault.as_ref().is_some_and(|fault| cuts_connection(fault) || evidence.info.is_late_reply(fault))
}

/// Whether the call failed having counted nothing, while a breaker that `fault` opened could still be open.
fn is_cooling_down(evidence: &Evidence<'_>, index: usize, fault: &Record) -> bool {
    let (record, cooldown_ms) = (&evidence.records[index], evidence.profile.cooldown_ms);
    // A breaker may go by a clock that has stepped back, or that another client's is ahead of.
    let is_soon = record.began_ms <= fault.ended_ms.saturating_add(cooldown_ms)
        || record.now <= fault.clock().end.saturating_add(cooldown_ms);
    let has_counted =
        evidence.knows_requests(index) && evidence.writes(index).any(|write| !write.changes.is_empty());
    cooldown_ms > 0
        && matches!(record.outcome, Outcome::Failed { .. })
        && !has_counted
        && (is_soon || waits_for_probe(evidence, index, fault))
}

/// A breaker is half open until the first call after `fault` is answered, and may fail those that overlap it.
fn waits_for_probe(evidence: &Evidence<'_>, index: usize, fault: &Record) -> bool {
    let record = &evidence.records[index];
    let has_closed_it = |other: &Record| {
        other.outcome.answer().is_some()
            && other.ticks.end < record.ticks.start
            && evidence.same_client(record, other)
    };
    let is_probe = |other: usize| {
        evidence.records[other].outcome.answer().is_some() || evidence.requests(other).next().is_some()
    };
    let mut since = evidence
        .before(index)
        .map(|(_, other)| other)
        .take_while(|other| other.ticks.start > fault.ticks.end);
    evidence.overlapping(index).any(is_probe) && !since.any(has_closed_it)
}

fn is_excused(evidence: &Evidence<'_>, index: usize) -> bool {
    let key_is_too_long =
        |index: usize| evidence.profile.is_too_long(evidence.run.keys.text(evidence.records[index].key));
    // One error or crash can stand for a whole burst.
    let shares_its_end = |other: &usize| evidence.records[*other].outcome == evidence.records[index].outcome;
    key_is_too_long(index)
        || refuses_oversized_cost(evidence, index)
        || evidence.met_fault(index)
        || was_kept_waiting(evidence, index)
        || found_connection_cut(evidence, index)
        || found_script_missing(evidence, index)
        || (evidence.profile.key_max_bytes.is_some()
            && evidence.overlapping(index).filter(shares_its_end).any(key_is_too_long))
}

/// A bucket or a log may answer a cost that it could never allow with an error, if that counts nothing.
fn refuses_oversized_cost(evidence: &Evidence<'_>, index: usize) -> bool {
    let counted_nothing =
        matches!(evidence.records[index].outcome, Outcome::Failed { may_have_applied: false, .. });
    counted_nothing && !evidence.profile.is_fixed_window() && evidence.is_oversized(index)
}

/// A call's own time-out may end it, when the scenario or a busy machine has held it up.
fn was_kept_waiting(evidence: &Evidence<'_>, index: usize) -> bool {
    let (record, info) = (&evidence.records[index], evidence.info);
    let was_held = info.driver == Driver::Futures && !info.has_virtual_timers() && record.duration_ms() > 0;
    matches!(record.outcome, Outcome::Failed { .. })
        && (was_held || evidence.run.history.timed_out.contains(&index))
}

/// A connection that a fault cut may fail the calls that find it so: the client's next, and any
/// within the time that it has to recover.
fn found_connection_cut(evidence: &Evidence<'_>, index: usize) -> bool {
    let record = &evidence.records[index];
    if evidence.info.has_virtual_timers()
        || (evidence.knows_requests(index) && evidence.requests(index).next().is_some())
    {
        return false;
    }
    let mut failures_since = 0;
    // Clients of one process may share a connection.
    for (earlier, other) in evidence.before(index) {
        if evidence.requests(earlier).any(|exchange| is_cut(evidence, exchange)) {
            return failures_since == 0 || record.began_ms.saturating_sub(other.ended_ms) < RECOVERY_MS;
        }
        if evidence.same_client(record, other) && other.ticks.end < record.ticks.start {
            if evidence.requests(earlier).next().is_some() {
                return false;
            }
            failures_since += usize::from(other.outcome.answer().is_none());
        }
    }
    false
}

/// A flush of scripts is met by the first call of each kind, on each client, to miss its script.
fn found_script_missing(evidence: &Evidence<'_>, index: usize) -> bool {
    let misses = |index| evidence.requests(index).any(|exchange| exchange.outcome == Served::ScriptMissing);
    let flushes =
        |index| evidence.requests(index).any(|exchange| exchange.fault == Some(Fault::FlushScripts));
    let record = &evidence.records[index];
    for (earlier, other) in evidence.before(index).take_while(|_| misses(index)) {
        let is_alike = evidence.same_client(record, other)
            && evidence.run.step(record).op == evidence.run.step(other).op;
        if is_alike && other.ticks.end < record.ticks.start && misses(earlier) {
            return false;
        }
        if flushes(earlier) {
            return true;
        }
    }
    misses(index) && evidence.overlapping(index).any(flushes)
}

pub(super) fn check_deadline(evidence: &Evidence<'_>) -> Ruling {
    match evidence.profile.deadline_ms {
        None => Ruling::not_for_subject("it declares no `deadline_ms`"),
        Some(_) if !evidence.info.has_virtual_timers() => {
            Ruling::not_for_subject("its timers are not on the virtual clock")
        }
        Some(deadline_ms) if deadline_ms >= VIRTUAL_TIMEOUT_MS.saturating_add(evidence.info.late_ms()) => {
            Ruling::not_for_subject("no call is left to run for as long as its `deadline_ms`")
        }
        Some(deadline_ms) => (evidence.records.iter().position(|record| record.duration_ms() > deadline_ms))
            .map_or(Ruling::Held, |index| Ruling::Broken(index, Problem::PastDeadline(deadline_ms))),
    }
}

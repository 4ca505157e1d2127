//! Quiet when remembered: what is remembered spares the table, and only for five seconds.

use ratetwin_mock::{Exchange, Outcome as Served};

use super::{
    MEMORY_MS, NOT_FLOOD_AWARE, RefusalCause, applies, cause, is_key_range_throttled, longest_memory_ms,
    rounding_ms, throttled_limit, unreadable_limit,
};
use crate::history::Record;
use crate::judge::evidence::heard;
use crate::judge::{Evidence, Problem, Ruling};
use crate::reply::Outcome;
use crate::twin::Limit;

/// With more keys than this, six windows each could overflow a memory of 10,000 entries.
const KEYS_THAT_ALWAYS_FIT: usize = 800;
const LONGEST_CALL_MS: u64 = 120_000;

pub(in crate::judge) fn check(evidence: &Evidence<'_>) -> Ruling {
    if !applies(evidence) {
        return NOT_FLOOD_AWARE;
    }
    // The calls so far from which a subject may have learnt something to remember.
    let (mut sources, mut looked) = (Vec::new(), false);
    for index in (0..evidence.records.len()).filter(|&index| evidence.knows_requests(index)) {
        let refused = evidence.refusing_limit(&evidence.records[index]).is_some();
        if evidence.requests(index).next().is_none() {
            let asked = |other: usize| evidence.requests(other).any(|exchange| heard(exchange).is_some());
            let others =
                recent(evidence, index, longest_memory_ms(evidence), 0..index).map(|(other, _)| other);
            if refused && !others.chain(evidence.overlapping(index)).any(asked) {
                return Ruling::Broken(index, Problem::RememberedTooLong);
            }
            looked |= refused;
        } else if evidence.run.keys.len() <= KEYS_THAT_ALWAYS_FIT {
            let mut learnt = recent(evidence, index, MEMORY_MS, sources.iter().copied());
            if let Some(problem) = learnt.find_map(|(source, _)| forgot(evidence, source, index)) {
                return Ruling::Broken(index, problem);
            }
            drop(learnt);
            sources.extend((refused || unreadable_limit(evidence, index).is_some()).then_some(index));
        }
    }
    Ruling::held_if(looked, "no call was refused from memory")
}

/// Those of the `earlier` calls, latest first, that the same client made on the same key, and that ended
/// within `ms` before this one began or later.
fn recent<'a>(
    evidence: &Evidence<'a>,
    index: usize,
    ms: u64,
    earlier: impl DoubleEndedIterator<Item = usize>,
) -> impl Iterator<Item = (usize, &'a Record)> {
    let record = &evidence.records[index];
    (earlier.rev().map(|other| (other, &evidence.records[other])))
        .take_while(move |(_, other)| other.began_ms + ms + LONGEST_CALL_MS >= record.began_ms)
        .filter(move |(_, other)| {
            other.key == record.key
                && other.ended_ms + ms >= record.began_ms
                && evidence.same_client(record, other)
        })
}

/// Whether the call made a request that what `source` had learnt should have spared.
fn forgot(evidence: &Evidence<'_>, source: usize, index: usize) -> Option<Problem> {
    let (earlier, record) = (&evidence.records[source], &evidence.records[index]);
    let clock_ran_on = record.now.wrapping_sub(earlier.now) == record.began_ms - earlier.began_ms;
    (clock_ran_on && earlier.ticks.end < record.ticks.start).then_some(())?;
    let kept_until_ms = remembered_from_ms(evidence, source)? + MEMORY_MS - rounding_ms(evidence);
    let (limit, was_full) = match earlier.outcome {
        Outcome::Failed { .. } => (forgot_unreadable(evidence, source, index, kept_until_ms)?, false),
        _ => (forgot_full(evidence, source, index).filter(|_| record.began_ms < kept_until_ms)?, true),
    };
    // Any other kind of call may have cleared its memory.
    let only_attempts =
        evidence.records[source..=index].iter().all(|call| evidence.run.step(call).op.is_attempt());
    only_attempts.then_some(Problem::Forgot { source, limit, was_full })
}

/// The earliest that the call's five seconds may start. Only a `hardened` limiter must read its clock again.
fn remembered_from_ms(evidence: &Evidence<'_>, source: usize) -> Option<u64> {
    if !evidence.profile.hardened {
        return Some(evidence.records[source].began_ms);
    }
    let answered_ms = |exchange: &Exchange| exchange.answered.map(|answered| answered.elapsed_ms);
    let first_read_ms = evidence.reads(source).filter_map(answered_ms).min();
    first_read_ms.or(evidence.writes(source).filter_map(answered_ms).max())
}

/// The limit that refused `source`, if that should have refused this call too.
fn forgot_full(evidence: &Evidence<'_>, source: usize, index: usize) -> Option<Limit> {
    let (earlier, record) = (&evidence.records[source], &evidence.records[index]);
    let (_, full) = evidence.refusing_limit(earlier)?;
    let met_cap = |write: &Exchange| heard(write) == Some(Served::ConditionFailed) && !write.met_malformed;
    // An ordinary refusal is remembered only if it is hardened, and then only spares a call's first write.
    let spared = match cause(evidence, source) {
        Some(RefusalCause::Throttled(_)) => usize::MAX,
        None if evidence.profile.hardened && evidence.writes(source).next_back().is_some_and(met_cap) => 1,
        _ => return None,
    };
    let part = full.part(earlier.now);
    evidence
        .limits(record)
        .take(spared)
        .find(|limit| limit.part(record.now) == part && limit.cap <= full.cap)?;
    // To a call with a higher cap the count was not at its cap, so "unreadable" may have replaced it.
    let is_replaced = recent(evidence, index, MEMORY_MS, 0..index).any(|(other, call)| {
        call.ticks.end > earlier.ticks.start
            && unreadable_limit(evidence, other)
                .is_some_and(|limit| limit.part(call.now) == part && limit.cap > full.cap)
    });
    // Unless it is hardened, whichever of two racing calls reads last may overwrite what the other learnt.
    let is_overwritten = !evidence.profile.hardened
        && evidence.overlapping(source).any(|other| {
            let call = &evidence.records[other];
            call.key == earlier.key
                && evidence.same_client(earlier, call)
                && evidence.reads(other).next().is_some()
        });
    (!is_replaced && !is_overwritten).then_some(full)
}

/// The limit that `source` could not read, if this call tried to read it again too soon.
fn forgot_unreadable(
    evidence: &Evidence<'_>,
    source: usize,
    index: usize,
    kept_until_ms: u64,
) -> Option<Limit> {
    let unreadable = throttled_limit(evidence, source).and(unreadable_limit(evidence, source))?;
    // A hot partition can throttle a read and give no reason. Only a hardened limiter must allow for that.
    (evidence.profile.hardened || evidence.reads(source).any(is_key_range_throttled)).then_some(())?;
    let (_, throttled) = throttled_limit(evidence, index)?;
    let is_same =
        unreadable.part(evidence.records[source].now) == throttled.part(evidence.records[index].now);
    let read_again = evidence.reads(index).any(|read| read.sent.elapsed_ms < kept_until_ms);
    // A count that is remembered takes the place of "unreadable".
    let knows_a_count = recent(evidence, index, 2 * MEMORY_MS, 0..index)
        .any(|(other, _)| matches!(cause(evidence, other), Some(RefusalCause::Throttled(_))));
    let is_alone = evidence.overlapping(index).chain(evidence.overlapping(source)).next().is_none();
    (is_same && read_again && !knows_a_count && is_alone).then_some(unreadable)
}

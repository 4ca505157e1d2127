//! Flood refused: under a key-range throttle, a key that can be read to be at its cap is refused.

use ratetwin_mock::Outcome as Served;
use ratetwin_reference::model::{Answer, Model, Op};

use super::{
    NOT_FLOOD_AWARE, RefusalCause, applies, cause, longest_memory_ms, throttled_limit, unreadable_limit,
};
use crate::judge::evidence::{heard, is_troubled};
use crate::judge::stored_counts::StoredCounts;
use crate::judge::{Evidence, Problem, Ruling};
use crate::reply::Outcome;
use crate::twin::Limit;

const CONTRACT_DEADLINE_MS: u64 = 2_000;

pub(in crate::judge) fn check(evidence: &Evidence<'_>) -> Ruling {
    if !applies(evidence) {
        return NOT_FLOOD_AWARE;
    }
    let mut looked = false;
    for (index, record) in evidence.records.iter().enumerate() {
        let Some((counted, throttled)) = throttled_limit(evidence, index) else { continue };
        let refusing = match (&record.outcome, cause(evidence, index), evidence.refusing_limit(record)) {
            (_, Some(RefusalCause::Throttled(_)), Some((refusing, _))) => refusing,
            (_, Some(RefusalCause::Throttled(_)), None) => continue,
            (Outcome::Answered(_) | Outcome::Failed { .. }, ..) => usize::MAX,
            _ => continue,
        };
        // A subject that gives up on all its reads when one fails has not read them.
        let gave_up = evidence.reads(index).any(is_troubled)
            && evidence.reads(index).any(|read| read.answered.is_none());
        if gave_up || record.duration_ms() >= evidence.profile.deadline_ms.unwrap_or(CONTRACT_DEADLINE_MS) {
            continue;
        }
        let counts = match evidence.stored_counts() {
            Ok(counts) => counts,
            Err(reason) => return Ruling::NotApplicable(*reason),
        };
        let mut passed_over = evidence.limits(record).take(refusing).skip(counted);
        match passed_over.find_map(|limit| Some((limit, full_count(evidence, counts, index, &limit)?))) {
            Some(_) if may_remember_as_unreadable(evidence, index, &throttled) => {}
            Some((limit, count)) => return Ruling::Broken(index, Problem::NotRefused { limit, count }),
            None => looked = true,
        }
    }
    Ruling::held_if(looked, "no call met a key-range throttle with time to read")
}

/// The count that the call's read of this limit found or would have found, if it leaves no room.
fn full_count(
    evidence: &Evidence<'_>,
    counts: &StoredCounts<'_>,
    index: usize,
    limit: &Limit,
) -> Option<u64> {
    let record = &evidence.records[index];
    let entry = counts.entry(record, limit)?;
    let mut reads = evidence.reads(index).filter(|read| read.entries.iter().any(|read| **read == *entry));
    let first_order = reads.clone().filter_map(|read| Some(read.applied?.order)).min();
    let (count, mut state) =
        counts.held(record, limit, first_order.unwrap_or(record.applied.start.into()))?;
    let read_failed =
        reads.any(|read| read.fault.is_some() && (heard(read) != Some(Served::Done) || read.met_malformed));
    let has_room =
        limit.twin.step(&mut state, &evidence.call(index, Op::Peek, Answer::verdict(true)), &mut drop);
    (!has_room && !read_failed).then_some(count)
}

/// Whether the call may have skipped its reads because a recent one of the same client was throttled.
fn may_remember_as_unreadable(evidence: &Evidence<'_>, index: usize, throttled: &Limit) -> bool {
    let record = &evidence.records[index];
    evidence.reads(index).next().is_none()
        && (0..index).rev().chain(evidence.overlapping(index)).any(|source| {
            let other = &evidence.records[source];
            let is_same = |limit: Limit| limit.part(other.now) == throttled.part(record.now);
            other.key == record.key
                && record.began_ms <= other.ended_ms + longest_memory_ms(evidence)
                && evidence.same_client(record, other)
                && (!evidence.knows_requests(source)
                    || unreadable_limit(evidence, source).is_some_and(is_same))
        })
}

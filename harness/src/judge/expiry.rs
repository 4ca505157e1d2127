//! Expiry: every entry that a call leaves behind lasts until its key is as new, and not much longer.

use std::cell::LazyCell;

use ahash::AHashMap;
use ratetwin_mock::{Change, Expiry};
use ratetwin_reference::model::{Answer, Call, Model, Op};

use super::evidence::Evidence;
use super::{Problem, Ruling};
use crate::history::Request;
use crate::scenario::KeyId;
use crate::twin::Limit;

const ALLOWANCE_MS: u64 = 60_000;
/// An entry is gone only after the instant or second that it names.
const ROUNDING_MS: u64 = 1_000;

pub(super) fn check(evidence: &Evidence<'_>) -> Ruling {
    if let Some(skipped) = evidence.skip_untimed() {
        return skipped;
    }
    let requests = evidence.run.history.requests.iter().filter(|request| !request.senders.is_empty());
    let mut writes: Vec<(&Request, &Change)> = requests
        .flat_map(|request| request.exchange.changes.iter().map(move |change| (request, change)))
        .collect();
    writes.sort_by_key(|(request, _)| request.exchange.applied.map(|applied| applied.order));

    // An entry is looked at as calls leave it, since one may set its expiry in a second request.
    let mut next_writer = AHashMap::<&str, usize>::with_capacity(writes.len());
    let mut left_behind = Vec::with_capacity(writes.len());
    for &(request, change) in writes.iter().rev() {
        let writer = request.senders.start;
        let next = next_writer.insert(&change.entry, writer);
        if next.is_none_or(|next| next != writer && evidence.overlapping(writer).all(|other| other != next)) {
            left_behind.push((request, change));
        }
    }

    let longest_limits = LazyCell::new(|| longest_limits(evidence));
    let longest_on = |key| longest_limits.get(&key).copied();
    let mut expiries = AHashMap::<&str, Expiry>::with_capacity(next_writer.len());
    let mut ruling = Ruling::held_if(false, "no call left an entry behind");
    for (request, change) in left_behind.into_iter().rev() {
        let is_new = expiries.insert(&change.entry, change.expiry) != Some(change.expiry);
        let at = match change.expiry {
            Expiry::At(at) => Some(at),
            Expiry::Never => None,
            Expiry::Unknown if !matches!(ruling, Ruling::Held) => {
                ruling = Ruling::not_for_subject("its table has no TTL attribute");
                continue;
            }
            _ => continue,
        };
        let senders = request.senders.clone();
        let bounds =
            senders.filter_map(|sender| bounds(evidence, sender, request, &change.entry, longest_on));
        let Some((earliest, latest)) = bounds.reduce(|one, other| (one.0.min(other.0), one.1.max(other.1)))
        else {
            continue;
        };
        let has_risen = change.numbers.iter().any(|number| number.after > number.before);
        if at.is_none_or(|at| (at < earliest && (is_new || has_risen)) || (at > latest && is_new)) {
            let problem = Problem::Expiry { entry: change.entry.to_string(), at, allowed: earliest..=latest };
            return Ruling::Broken(request.senders.start, problem);
        }
        ruling = Ruling::Held;
    }
    ruling
}

/// Each key's longest limit, under any policy that it has had.
fn longest_limits(evidence: &Evidence<'_>) -> AHashMap<KeyId, Limit> {
    let mut longest = AHashMap::<KeyId, Limit>::new();
    for record in evidence.records {
        for limit in evidence.limits(record) {
            if longest.get(&record.key).is_none_or(|other| limit.length_ms >= other.length_ms) {
                longest.insert(record.key, limit);
            }
        }
    }
    longest
}

/// The earliest and the latest right expiry of an entry that this call wrote.
fn bounds(
    evidence: &Evidence<'_>,
    index: usize,
    request: &Request,
    entry: &str,
    longest_on: impl Fn(KeyId) -> Option<Limit>,
) -> Option<(u64, u64)> {
    let (record, limits) = (&evidence.records[index], evidence.limits(&evidence.records[index]));
    let first = limits.clone().next()?;
    // A call that failed after one write may have put all of its limits there.
    let counts =
        first.window.and(record.outcome.answer()).and_then(|_| evidence.stored_counts().as_ref().ok());
    let known =
        counts.and_then(|counts| limits.clone().find(|limit| counts.entry(record, limit) == Some(entry)));
    // Unless its limit is known, one entry may hold all of a key's.
    let longest =
        known.or(Some(first).filter(|first| first.window.is_none())).or_else(|| longest_on(record.key))?;

    let said = record.outcome.answer().filter(|_| first.window.is_none());
    let hit = evidence.call(index, Op::Hit, said.map_or_else(Answer::default, |said| said.for_twin()));
    let candidates = limits.clone().filter(|limit| known.is_none_or(|known| known == *limit));
    let earliest = candidates.map(|limit| *limit.twin.rests_at(&hit).start()).min()?;
    // A week can end after the month that it began in.
    let rests_by = |limit: Limit| *limit.twin.rests_at(&Call::hit_at(record.now)).end();
    let latest =
        limits.filter(|limit| limit.length_ms <= longest.length_ms).chain([longest]).map(rests_by).max()?;
    let allowance =
        longest.rest_ms().max(longest.length_ms).saturating_mul(evidence.profile.expiry_max_windows);

    // An expiry counts from the writer's clock or from the backend's, and they may differ.
    let wall_ms = request.exchange.applied?.at.wall_ms;
    let (behind, ahead) = (record.now.saturating_sub(wall_ms), wall_ms.saturating_sub(record.now));
    let earliest = if evidence.run.step(record).op.is_attempt() { earliest } else { 0 };
    Some((
        earliest.saturating_sub(behind.max(evidence.skew_ms)),
        latest
            .saturating_add(ALLOWANCE_MS + ahead + evidence.skew_ms + ROUNDING_MS)
            .saturating_add(allowance),
    ))
}

//! Expiry: every entry that a call leaves behind outlives its window, and not by too much.

use ahash::AHashMap;
use ratetwin_mock::{Change, Expiry};
use ratetwin_reference::Anchor;

use super::Violation;
use super::evidence::{Evidence, Slot};
use crate::Rule;
use crate::history::Request;
use crate::text::excerpt;

const ALLOWANCE_MS: u64 = 60_000;

pub(super) fn check(evidence: &Evidence<'_>) -> Option<Violation> {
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

    let mut expiries = AHashMap::<&str, Expiry>::with_capacity(next_writer.len());
    left_behind.into_iter().rev().find_map(|(request, change)| {
        let is_new = expiries.insert(&change.entry, change.expiry) != Some(change.expiry);
        check_entry(evidence, request, change, is_new)
    })
}

/// `is_new` says that the expiry is not the one that the entry had before.
fn check_entry(
    evidence: &Evidence<'_>,
    request: &Request,
    change: &Change,
    is_new: bool,
) -> Option<Violation> {
    let bounds = request.senders.clone().filter_map(|sender| bounds(evidence, sender, request, change));
    let (earliest, latest) = bounds.reduce(|one, other| (one.0.min(other.0), one.1.max(other.1)))?;
    let has_risen = change.numbers.iter().any(|number| number.after > number.before);
    let fate = match change.expiry {
        Expiry::Never => "with no expiry, so it stays for ever".into(),
        Expiry::At(at) if at < earliest && (is_new || has_risen) => {
            format!("to expire at {at}, {} ms before its window ends", earliest - at)
        }
        Expiry::At(at) if at > latest && is_new => {
            format!("to expire at {at}, {} ms later than the profile allows", at - latest)
        }
        _ => return None,
    };
    let complaint = format!("left the entry {} {fate}", excerpt(&change.entry, 80));
    Some(Violation::new(
        Rule::Expiry,
        request.senders.start,
        complaint,
        format!("an expiry from {earliest} to {latest}"),
    ))
}

/// The earliest and the latest right expiry of an entry that this call wrote.
fn bounds(evidence: &Evidence<'_>, index: usize, request: &Request, change: &Change) -> Option<(u64, u64)> {
    let (record, profile) = (&evidence.records[index], evidence.profile);
    let (first_to_end, longest) = windows_of(evidence, index, &change.entry)?;
    let end = match profile.anchor {
        _ if !evidence.run.step(record).op.is_attempt() => 0,
        Anchor::Epoch => first_to_end.counting.fresh(record.now).end,
        // Only the store knows when a first-hit window ends. If it is wrong, its answers show it.
        _ => (record.outcome.answer().and_then(|answer| Some(answer.reset_at?.get())))
            .filter(|_| first_to_end.window.is_none())
            .map_or(0, |reset_at| (reset_at as u64).saturating_sub(evidence.reset_slack_ms(record))),
    };
    let allowance = longest.length_ms.saturating_mul(profile.expiry_max_windows).saturating_add(ALLOWANCE_MS);
    // A week can end after the month that it began in.
    let ends = evidence.slots(record).filter(|slot| slot.length_ms <= longest.length_ms).chain([longest]);
    let last_end = ends.map(|slot| slot.counting.fresh(record.now + 1).end).max()?;
    // An expiry counts from the writer's clock or from the backend's, and they may differ.
    let wall_ms = request.exchange.applied?.at.wall_ms;
    let (behind, ahead) = (record.now.saturating_sub(wall_ms), wall_ms.saturating_sub(record.now));
    let skew = evidence.run.scenario.skew_spread_ms();
    // An entry is gone only after the instant or second that it names.
    let rounding = 1_000;
    Some((
        end.saturating_sub(behind.max(skew)),
        last_end.saturating_add(allowance).saturating_add(ahead + skew + rounding),
    ))
}

/// Of the windows that the entry may belong to, the first to end and the longest.
fn windows_of(evidence: &Evidence<'_>, index: usize, entry: &str) -> Option<(Slot, Slot)> {
    let record = &evidence.records[index];
    let slots = evidence.slots(record);
    let first_to_end = slots.clone().min_by_key(|slot| slot.counting.fresh(record.now).end)?;
    if first_to_end.window.is_none() {
        return Some((first_to_end, first_to_end));
    }
    if let Some(slot) = evidence
        .ledger()
        .and_then(|ledger| slots.clone().find(|&slot| ledger.entry(record, slot) == Some(entry)))
    {
        return Some((slot, slot));
    }
    // One entry may hold all of a key's windows, under any policy that it has had.
    let on_key = evidence.records.iter().filter(|other| other.key == record.key);
    Some((first_to_end, on_key.flat_map(|other| evidence.slots(other)).max_by_key(|slot| slot.length_ms)?))
}

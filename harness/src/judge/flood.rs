//! Flood refused, and what a hardened limiter owes a malformed item.

use ratetwin_mock::{Exchange, Fault, Outcome as Served};

use super::evidence::{Course, Evidence, Slot, heard, is_troubled};
use super::{FIVE_SECONDS, Violation};
use crate::Rule;
use crate::reply::Outcome;

const CONTRACT_DEADLINE_MS: u64 = 2_000;

pub(super) fn check(evidence: &Evidence<'_>) -> Option<Violation> {
    (0..evidence.records.len()).find_map(|index| check_call(evidence, index))
}

fn check_call(evidence: &Evidence<'_>, index: usize) -> Option<Violation> {
    let (record, throttled) = (&evidence.records[index], evidence.throttled_window(index)?);
    let refused_by = match (&record.outcome, evidence.course(index)) {
        (Outcome::Answered(_), Course::Throttled(_)) => Some(evidence.refusing_window(record)?),
        (Outcome::Answered(_) | Outcome::Failed { .. }, _) => None,
        _ => return None,
    };
    let is_out_of_time = record.duration_ms() >= evidence.profile.deadline_ms.unwrap_or(CONTRACT_DEADLINE_MS);
    if is_out_of_time {
        return None;
    }

    let ledger = evidence.ledger()?;
    let mut unread =
        evidence.slots(record).enumerate().take(refused_by.unwrap_or(usize::MAX)).skip(throttled);
    let (slot, count) = unread.find_map(|(_, slot)| {
        let entry = ledger.entry(record, slot)?;
        let mut reads = evidence.reads(index).filter(|read| read.entries.iter().any(|read| **read == *entry));
        let first_order = reads.clone().filter_map(|read| Some(read.applied?.order)).min();
        let count = ledger.held(record, slot, first_order.unwrap_or(record.applied.start.into()))?;
        let read_failed = reads
            .any(|read| read.fault.is_some() && (heard(read) != Some(Served::Done) || read.met_malformed));
        (count + evidence.run.step(record).cost > slot.cap && !read_failed).then_some((slot, count))
    })?;
    // A subject that gives up on all its reads when one fails has not read this window.
    let gave_up =
        evidence.reads(index).any(is_troubled) && evidence.reads(index).any(|read| read.answered.is_none());
    if gave_up || may_be_marked_unreadable(evidence, index, throttled) {
        return None;
    }
    let (name, cap) = (slot.name(), slot.cap);
    let complaint =
        format!("met a key-range throttle while {name} held {count} of {cap}, and was not refused by it");
    Some(Violation::new(Rule::FloodRefused, index, complaint, format!("refused by {name} for 5 s")))
}

fn is_throttled(exchange: &Exchange) -> bool {
    exchange.answered.is_some() && matches!(exchange.fault, Some(Fault::Throttle { .. }))
}

/// The window whose write a key-range throttle stopped, if a read was then throttled too.
pub(super) fn unreadable_window(evidence: &Evidence<'_>, index: usize) -> Option<Slot> {
    evidence.reads(index).any(is_throttled).then_some(())?;
    let throttled = evidence.throttled_window(index)?;
    evidence.slots(&evidence.records[index]).nth(throttled)
}

/// The window that the call had reason to mark as unreadable, by the widest reading.
pub(super) fn markable_window(evidence: &Evidence<'_>, index: usize) -> Option<Slot> {
    evidence.reads(index).any(is_throttled).then_some(())?;
    evidence.slots(&evidence.records[index]).nth(evidence.once_throttled_window(index)?)
}

fn may_be_marked_unreadable(evidence: &Evidence<'_>, index: usize, throttled: usize) -> bool {
    let record = &evidence.records[index];
    let place = evidence.slots(record).nth(throttled).map(|slot| slot.place(record.now));
    let others = evidence.before(index).map(|(other, _)| other).chain(evidence.overlapping(index));
    evidence.reads(index).next().is_none()
        && others.into_iter().any(|marker| {
            let other = &evidence.records[marker];
            other.key == record.key
                && record.began_ms <= other.ended_ms + FIVE_SECONDS
                && evidence.same_client(record, other)
                && (!evidence.knows_requests(marker)
                    || markable_window(evidence, marker).map(|slot| slot.place(other.now)) == place)
        })
}

pub(super) fn check_malformed(evidence: &Evidence<'_>) -> Option<Violation> {
    evidence.profile.hardened.then_some(())?;
    let index = evidence.records.iter().enumerate().position(|(index, record)| {
        let is_wrong =
            matches!(record.outcome, Outcome::Answered(_) | Outcome::Failed { may_have_applied: false, .. });
        is_wrong
            && evidence.writes(index).any(|write| write.met_malformed && heard(write).is_some())
            && evidence.knows_requests(index)
    })?;
    let complaint =
        "wrote to an item whose count is malformed, and did not report an error that may have counted";
    Some(Violation::new(Rule::Agreement, index, complaint, "an error that may have counted"))
}

//! Bounded memory: `size` counts only keys of windows that the store may still hold.

use ratetwin_reference::{Anchor, Boundary};

use super::Violation;
use super::evidence::{Evidence, Slot};
use crate::Rule;
use crate::history::Record;
use crate::number::Number;
use crate::report::number;
use crate::scenario::Op;

/// A store's window and the six of a policy.
const KINDS_OF_WINDOW: usize = 7;
const NOT_SEEN: u64 = u64::MAX;

pub(super) fn check(evidence: &Evidence<'_>) -> Option<Violation> {
    evidence.run.scenario.steps.iter().find(|step| step.op == Op::Size)?;
    evidence.records.iter().enumerate().find_map(|(index, record)| {
        (evidence.run.step(record).op == Op::Size).then_some(())?;
        let size = record.outcome.answer()?.count.map_or(f64::NAN, Number::get);
        let is_a_size = size >= 0.0 && size.fract() == 0.0;
        let most = may_hold(evidence, index, if is_a_size { size as u64 } else { u64::MAX });
        (!is_a_size || size > most as f64).then(|| {
            let complaint = format!(
                "reported a size of {}, but only {most} of its entries can still matter",
                number(size)
            );
            Violation::new(Rule::BoundedMemory, index, complaint, format!("size {most} at most"))
        })
    })
}

fn kind(slot: Slot) -> usize {
    slot.window.map_or(0, |window| window as usize + 1)
}

/// Counts the entries that the store may hold, from the latest call back, and stops at `enough`.
fn may_hold(evidence: &Evidence<'_>, index: usize, enough: u64) -> u64 {
    let (run, profile) = (evidence.run, evidence.profile);
    let kinds = if evidence.info.attempt() == Op::Check { KINDS_OF_WINDOW } else { 1 };
    // For each key and kind of window, which window was counted last.
    let mut counted = vec![NOT_SEEN; if enough > 0 { run.keys.len() * kinds } else { 0 }];
    let mut forgotten = Vec::new();
    let (swept_at, mut held) = (last_sweeps(evidence, index), 0);
    for (_, record) in evidence.before(index) {
        let (op, succeeded) = (run.step(record).op, record.outcome.answer().is_some());
        match op {
            _ if held >= enough => break,
            Op::Reset if succeeded && run.history.requests.is_empty() => break,
            Op::Forget if succeeded && run.history.requests.is_empty() => forgotten.push(record.key),
            Op::Hit | Op::Check | Op::Refund if !forgotten.contains(&record.key) => {
                for slot in evidence
                    .slots(record)
                    .filter(|&slot| may_linger(evidence, record, slot, swept_at[kind(slot)]))
                {
                    let has_one_window = profile.anchor != Anchor::Epoch
                        && profile.retain_ms == 0
                        && record.latest == record.now;
                    let window = if has_one_window { 0 } else { slot.counting.fresh(record.now).end };
                    let last =
                        std::mem::replace(&mut counted[record.key as usize * kinds + kind(slot)], window);
                    held += u64::from(last != window);
                }
            }
            _ => {}
        }
    }
    held
}

/// For each kind of window, the time of the last attempt that gave the store a chance to clean up.
fn last_sweeps(evidence: &Evidence<'_>, index: usize) -> [Option<u64>; KINDS_OF_WINDOW] {
    let mut swept_at = [None; KINDS_OF_WINDOW];
    for (_, record) in
        evidence.before(index).filter(|(_, other)| evidence.same_client(other, &evidence.records[index]))
    {
        let step = evidence.run.step(record);
        let Some(answer) = record.outcome.answer().filter(|_| step.op.is_attempt()) else { continue };
        for slot in evidence.slots(record).take(if answer.allowed == Some(false) { 1 } else { usize::MAX }) {
            swept_at[kind(slot)].get_or_insert(record.now);
        }
        if step.op == Op::Hit {
            break;
        }
    }
    swept_at
}

fn may_linger(evidence: &Evidence<'_>, record: &Record, slot: Slot, swept_at: Option<u64>) -> bool {
    let profile = evidence.profile;
    let starts_next = profile.anchor == Anchor::Epoch && profile.boundary == Boundary::Old;
    let counter = slot.counting.fresh(record.latest + record.duration_ms() + u64::from(starts_next));
    let grace_ms = profile.retain_ms.saturating_add(evidence.run.scenario.skew_spread_ms());
    // Nothing says when the spare window of a clock that stepped back must go.
    Evidence::is_earlier(record, slot)
        || swept_at
            .and_then(|swept_at| swept_at.checked_sub(grace_ms))
            .is_none_or(|now| !slot.counting.has_ended(counter, now))
}

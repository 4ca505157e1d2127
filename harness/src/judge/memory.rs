//! Bounded memory: `size` counts only keys that are not yet as new.

use ratetwin_reference::model::{self, Answer, Model};

use super::{Evidence, Problem, Ruling};
use crate::Ability;
use crate::number::Number;
use crate::scenario::{Op, Step};
use crate::twin::LIMITS;

const NOT_SEEN: u64 = u64::MAX;

pub(super) fn check(evidence: &Evidence<'_>) -> Ruling {
    if !evidence.info.can(Ability::Size) {
        return Ruling::not_for_subject("it does not offer `size`");
    }
    let (asks, mut looked) = (evidence.run.scenario.steps.iter().any(|step| step.op == Op::Size), false);
    for (index, record) in evidence.records.iter().enumerate().take_while(|_| asks) {
        let Some(answer) = record.outcome.answer().filter(|_| evidence.run.step(record).op == Op::Size)
        else {
            continue;
        };
        let said = answer.count.map_or(f64::NAN, Number::get);
        let is_a_size = said >= 0.0 && said.fract() == 0.0;
        let most = may_hold(evidence, index, if is_a_size { said as u64 } else { u64::MAX });
        if !is_a_size || said > most as f64 {
            return Ruling::Broken(index, Problem::Size { said, most });
        }
        looked = looked || had_to_drop(evidence, index);
    }
    Ruling::held_if(looked, "no case asked for its size after an entry had to be gone")
}

/// Whether the case's first entry was past its time, so that a leak would have shown.
fn had_to_drop(evidence: &Evidence<'_>, size_call: usize) -> bool {
    let swept_to = swept_to(evidence, size_call);
    let is_attempt = |&index: &usize| evidence.run.step(&evidence.records[index]).op.is_attempt();
    (0..size_call).find(is_attempt).is_some_and(|first| {
        let hit = evidence.call(first, model::Op::Hit, Answer::default());
        evidence
            .limits(&evidence.records[first])
            .any(|limit| swept_to[limit.id()] >= *limit.twin.rests_at(&hit).end())
    })
}

/// For each limit, the time before which every window that ended must be gone.
fn swept_to(evidence: &Evidence<'_>, size_call: usize) -> [u64; LIMITS] {
    let grace_ms = evidence.profile.retain_ms.saturating_add(evidence.skew_ms);
    last_sweeps(evidence, size_call).map(|swept_at| swept_at.saturating_sub(grace_ms))
}

/// Counts the entries that the store may hold, from the latest call back, and stops at `enough`.
fn may_hold(evidence: &Evidence<'_>, size_call: usize, enough: u64) -> u64 {
    let (run, profile) = (evidence.run, evidence.profile);
    let limits = if evidence.info.attempt() == Op::Check { LIMITS } else { 1 };
    // For each key and limit, which entry was counted last.
    let mut counted = vec![NOT_SEEN; if enough > 0 { run.keys.len() * limits } else { 0 }];
    let swept_to = swept_to(evidence, size_call);
    // A hit that was dropped, or that overlaps a forget, may take effect after it.
    let may_come_late = |pair: &[Step]| {
        pair[0].is_cancelled() || (pair[1].overlap && pair.iter().any(|step| step.op == Op::Forget))
    };
    let is_in_order = run.history.requests.is_empty() && !run.scenario.steps.windows(2).any(may_come_late);
    let (mut forgotten, mut held) = (Vec::new(), 0);
    for (index, record) in evidence.before(size_call) {
        let (op, succeeded) = (run.step(record).op, record.outcome.answer().is_some());
        match op {
            _ if held >= enough => break,
            Op::Reset if succeeded && is_in_order => break,
            Op::Forget if succeeded && is_in_order => forgotten.push(record.key),
            Op::Hit | Op::Check | Op::Refund if !forgotten.contains(&record.key) => {
                let hit = evidence.call(index, model::Op::Hit, Answer::default());
                let live = evidence
                    .limits(record)
                    .filter(|limit| swept_to[limit.id()] < *limit.twin.rests_at(&hit).end());
                for limit in live {
                    // A key with periods of its own has one entry, unless ended ones may be kept beside it.
                    let own = if profile.retain_ms == 0 && record.latest == record.now {
                        0
                    } else {
                        record.now + 1
                    };
                    let entry = limit.shared_period(record.now).map_or(own, |period| period.end);
                    let last =
                        std::mem::replace(&mut counted[record.key as usize * limits + limit.id()], entry);
                    held += u64::from(last != entry);
                }
            }
            _ => {}
        }
    }
    held
}

/// For each limit, the time of the last attempt that gave the store a chance to clean up, or 0.
fn last_sweeps(evidence: &Evidence<'_>, index: usize) -> [u64; LIMITS] {
    let mut swept_at = [None; LIMITS];
    for (_, record) in
        evidence.before(index).filter(|(_, other)| evidence.same_client(other, &evidence.records[index]))
    {
        let step = evidence.run.step(record);
        let Some(answer) = record.outcome.answer().filter(|_| step.op.is_attempt()) else { continue };
        for limit in evidence.limits(record).take(if answer.allowed == Some(false) { 1 } else { usize::MAX })
        {
            swept_at[limit.id()].get_or_insert(record.now);
        }
        if step.op == Op::Hit {
            break;
        }
    }
    swept_at.map(Option::unwrap_or_default)
}

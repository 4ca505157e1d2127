//! Honest wait and honest remaining: a subject keeps to what its own answers have said.
//!
//! These need no twin, so they hold even where its bounds are far apart. The search checks a wait's length.

use ratetwin_reference::model::{self, Call, Model};

use super::{Evidence, Problem, Ruling};
use crate::reply::{Answer, Outcome};
use crate::scenario::{Keys, Op};
use crate::{Ability, Starts};

pub(super) fn check_waits(evidence: &Evidence<'_>) -> Ruling {
    let (records, slack_ms) = (evidence.records, evidence.slack_ms());
    if !(0..records.len()).any(|index| evidence.wait_ms(index).is_some()) {
        return Ruling::not_for_subject("no refusal gave `retry_after_ms`");
    }
    walk(evidence, |last: &mut Option<(usize, f64)>, index, said| {
        let (step, wait_ms) = (evidence.run.step(&records[index]), evidence.wait_ms(index));
        let is_due = |&(source, wait_ms): &(usize, f64)| {
            let asked = evidence.run.step(&records[source]);
            (step.cost <= asked.cost && step.policy == asked.policy)
                && records[index].now as f64 >= (records[source].clock().end + slack_ms) as f64 + wait_ms
                && !may_have_emptied(evidence, source, asked.cost, index)
        };
        let due = std::mem::replace(last, wait_ms.map(|ms| (index, ms))).filter(is_due);
        let broken =
            due.filter(|_| said.allowed == Some(false)).map(|(source, _)| Problem::StillRefused { source });
        broken.or_else(|| outlasts_policy(evidence, index, wait_ms?))
    })
    .unwrap_or(Ruling::Held)
}

/// The search leaves out the wait of a check with several limits. It ends no later than the longest of them.
fn outlasts_policy(evidence: &Evidence<'_>, index: usize, wait_ms: f64) -> Option<Problem> {
    let (record, hit) = (&evidence.records[index], evidence.call(index, model::Op::Hit, Default::default()));
    evidence.limits(record).nth(1)?;
    let longest_ms =
        evidence.limits(record).map(|limit| limit.twin.rests_at(&hit).end() - record.now).max()?;
    let is_honest =
        (0.0..=longest_ms.saturating_add(evidence.profile.retry_slack_ms) as f64).contains(&wait_ms);
    (!is_honest)
        .then(|| Problem::Wait(super::Legal { waits: Some((0, Some(longest_ms))), ..Default::default() }))
}

pub(super) fn check_remaining(evidence: &Evidence<'_>) -> Ruling {
    if evidence.profile.is_fixed_window() && evidence.info.service.is_none() {
        return Ruling::not_for_subject("a fixed window's `remaining` is judged by agreement");
    }
    if evidence
        .records
        .iter()
        .all(|record| record.outcome.answer().is_none_or(|said| said.remaining.is_none()))
    {
        return Ruling::not_for_subject("no answer gave `remaining`");
    }
    let (records, slack_ms, mut looked) = (evidence.records, evidence.slack_ms(), false);
    let broken = walk(evidence, |owed: &mut Option<(usize, u64)>, index, said| {
        let (record, is_refused) = (&records[index], said.allowed == Some(false));
        let held = owed.take().filter(|&(source, left)| {
            evidence.run.step(record).cost == 1
                && !may_have_emptied(evidence, source, left + (index - source) as u64, index)
        });
        looked |= held.is_some();
        match held {
            // Until the slack has passed, the last of them may be a tie that rounding loses.
            Some((source, left))
                if is_refused
                    && (record.now >= records[source].clock().end + slack_ms
                        || (left > 1 && !is_at_a_window_s_end(evidence, index))) =>
            {
                return Some(Problem::NoneRemained { source });
            }
            _ if is_refused && (held.is_some() || evidence.info.can(Ability::Block)) => return None,
            _ => {}
        }
        let kept = held.map(|(source, left)| (source, left - 1));
        let made = said.remaining.map(|left| (index, left.get().min(1e18) as u64));
        *owed = made.into_iter().chain(kept).filter(|&(_, left)| left > 0).max_by_key(|&(_, left)| left);
        None
    });
    broken.unwrap_or(Ruling::held_if(looked, "no hit followed a `remaining` above 0"))
}

/// Whether earlier hits on the key are just a window old. A log frees them together, so they are all ties.
fn is_at_a_window_s_end(evidence: &Evidence<'_>, index: usize) -> bool {
    let (record, slack_ms) = (&evidence.records[index], evidence.slack_ms());
    let mut earlier = evidence.before(index).filter(|(_, other)| other.key == record.key);
    earlier.any(|(_, other)| {
        evidence.limits(record).any(|it| record.now.abs_diff(other.now + it.length_ms) <= slack_ms)
    })
}

/// Whether a bucket that starts empty, and held at most `level` after the call `source`, may have been dropped since.
fn may_have_emptied(evidence: &Evidence<'_>, source: usize, level: u64, index: usize) -> bool {
    let (record, twin) = (&evidence.records[index], &evidence.store_limit.twin);
    let answer = model::Answer { remaining: Some(level as f64), ..model::Answer::verdict(true) };
    let may_be_full_at =
        || *twin.rests_at(&Call { cost: 0, ..evidence.call(source, model::Op::Hit, answer) }).start();
    evidence.profile.starts == Some(Starts::Empty)
        && (record.ticks.end > evidence.evicts_after
            || evidence.info.can(Ability::Policy)
            || evidence.info.can(Ability::Block)
            || record.now >= may_be_full_at())
}

/// Shows `visit` each attempt that was made alone, in order and with no fault, along with what its key is owed.
/// Any other call that may change the key ends that.
fn walk<T: Copy>(
    evidence: &Evidence<'_>,
    mut visit: impl FnMut(&mut Option<T>, usize, &Answer) -> Option<Problem>,
) -> Option<Ruling> {
    let steps = &evidence.run.scenario.steps;
    // For each key, also how many requests must have run before none of its own is still on its way.
    let mut keys = vec![(None, 0); evidence.run.keys.len()];
    for (index, record) in evidence.records.iter().enumerate() {
        let step = evidence.run.step(record);
        let is_troubled = record.outcome.answer().is_none() || evidence.met_fault(index);
        let lands_by = match record.outcome {
            _ if !is_troubled => 0,
            Outcome::Failed { may_have_applied: false, .. } if evidence.info.backend.is_none() => 0,
            _ if evidence.info.has_opaque_backend() => u64::MAX,
            _ if !evidence.knows_requests(index) || record.outcome == Outcome::Cancelled => u64::MAX,
            _ => evidence.requests(index).filter_map(|it| Some(it.applied?.order + 1)).max().unwrap_or(0),
        };
        let concerned = match step.op {
            Op::Peek | Op::Size => continue,
            _ if record.key == Keys::NONE => &mut keys[..],
            _ => &mut keys[record.key as usize..][..1],
        };
        for (owed, calm_from) in concerned {
            *calm_from = lands_by.max(*calm_from);
            let overlaps =
                step.overlap || steps.get(record.step as usize + 1).is_some_and(|next| next.overlap);
            let is_calm = !is_troubled && !overlaps && *calm_from <= record.applied.start.into();
            let is_in_order = evidence.is_in_order(index);
            match record.outcome.answer().filter(|_| step.op.is_attempt() && is_calm && is_in_order) {
                None => *owed = None,
                Some(said) => {
                    if let Some(problem) = visit(owed, index, said) {
                        return Some(Ruling::Broken(index, problem));
                    }
                }
            }
        }
    }
    None
}

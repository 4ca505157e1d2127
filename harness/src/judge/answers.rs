//! The rules on answers: agreement, no over-admission, no false refusal and at most once.
//!
//! Each key is judged alone. An answer that nothing explains breaks agreement, and is reported under
//! the narrowest rule that it also breaks.

use std::collections::BTreeSet;

use super::action::{Action, Deed};
use super::evidence::{Course, Evidence};
use super::operation::{Operation, Reading};
use super::search::{Finding, Point, Search};
use super::{Judgement, Possible, Violation, obvious};
use crate::Rule;
use crate::reply::Outcome;
use crate::report::said;
use crate::rule::Rules;
use crate::scenario::{KeyId, Op};

/// A flood that a store gets wrong is wrong on thousands of keys, and the first few tell as much.
const ENOUGH_VIOLATIONS: usize = 8;
/// Explaining is for a report, which is better late in part than slow.
const EXPLAINING_BUDGET: usize = 50_000;

/// The calls that bear on one key.
struct KeyHistory<'a, 'run> {
    evidence: &'a Evidence<'run>,
    /// Each call, and what the key's calls before it had cost.
    calls: Vec<(usize, u64)>,
    budget: usize,
}

pub(super) fn check(evidence: &Evidence<'_>, muted: Rules, budget: usize) -> Judgement {
    let mut judgement = Judgement::default();
    let reading =
        Reading { allows_repeats: muted.has(Rule::AtMostOnce), verdicts_only: muted.has(Rule::Agreement) };
    for history in key_histories(evidence, &obvious::unexplained_keys(evidence), budget) {
        match history.judge(reading) {
            Ok(violation) => {
                judgement.violations.extend(violation.filter(|violation| !muted.has(violation.rule)))
            }
            Err(OutOfBudget) => judgement.out_of_budget = true,
        }
        if judgement.violations.len() >= ENOUGH_VIOLATIONS {
            break;
        }
    }
    judgement
}

/// What the twin allows for each of `calls`, up to the first answer on its key that it does not allow.
pub(crate) fn explain(evidence: &Evidence<'_>, calls: &[usize]) -> Vec<Option<Possible>> {
    let keys: BTreeSet<KeyId> = calls.iter().map(|&index| evidence.records[index].key).collect();
    let mut allowed = vec![None::<Possible>; calls.len()];
    for history in key_histories(evidence, &Vec::from_iter(keys), EXPLAINING_BUDGET) {
        let operations = history.operations(Reading::default());
        let mut gather = |point: &Point| {
            for open in point.open.iter().filter(|open| open.progress == 0) {
                let operation = &operations[open.operation as usize];
                if let (Some(_), Ok(row)) = (operation.end, calls.binary_search(&operation.record)) {
                    history.gather(allowed[row].get_or_insert_default(), operation.record, 0, point);
                }
            }
        };
        Search::new(&operations).run(history.budget, Some(&mut gather));
    }
    allowed
}

/// `keys` is sorted.
fn key_histories<'a, 'run>(
    evidence: &'a Evidence<'run>,
    keys: &[KeyId],
    budget: usize,
) -> Vec<KeyHistory<'a, 'run>> {
    let mut histories: Vec<_> =
        keys.iter().map(|_| KeyHistory { evidence, calls: Vec::new(), budget }).collect();
    if keys.is_empty() {
        return histories;
    }
    let (spoilt, mut spent) = (evidence.spoilt_keys(), vec![0; keys.len()]);
    for (index, record) in evidence.records.iter().enumerate() {
        let step = evidence.run.step(record);
        let concerned = match keys.binary_search(&record.key) {
            _ if step.op == Op::Reset => 0..keys.len(),
            Ok(found) if step.op != Op::Size => found..found + 1,
            _ => 0..0,
        };
        for found in concerned {
            histories[found].calls.push((index, spent[found]));
            spent[found] += if step.op.is_attempt() { step.cost } else { 0 };
        }
    }
    for (history, key) in histories.iter_mut().zip(keys) {
        // Answers from then on mean nothing, and nor do those of calls that overlap them.
        let mut cut = spoilt
            .iter()
            .filter(|(spoilt, _)| spoilt == key)
            .map(|&(_, tick)| tick)
            .min()
            .unwrap_or(u32::MAX);
        while let Some(&(last, _)) = history.calls.last().filter(|_| cut < u32::MAX) {
            if history.calls.iter().all(|&(index, _)| evidence.records[index].ticks.end < cut) {
                break;
            }
            cut = cut.min(evidence.records[last].ticks.start);
            history.calls.pop();
        }
    }
    histories
}

struct OutOfBudget;

impl KeyHistory<'_, '_> {
    fn operations(&self, reading: Reading) -> Vec<Operation> {
        let mut operations = Vec::with_capacity(self.calls.len());
        for &(index, spent) in &self.calls {
            self.evidence.operations(index, reading, spent, &mut operations);
        }
        operations
    }

    fn gather(&self, possible: &mut Possible, index: usize, passed: usize, point: &Point) {
        let spent = self.calls[self.calls.partition_point(|&(call, _)| call < index)].1;
        possible.gather(self.evidence, index, passed, &point.counters, spent);
    }

    fn judge(&self, reading: Reading) -> Result<Option<Violation>, OutOfBudget> {
        let operations = self.operations(reading);
        let Some((index, possible)) = self.first_unexplained(&operations)? else { return Ok(None) };
        let evidence = self.evidence;

        let repeating = self.operations(Reading { allows_repeats: true, ..reading });
        let is_repeat = repeating.len() > operations.len()
            && self
                .first_unexplained(&repeating)
                .is_ok_and(|stuck| stuck.is_none_or(|(stuck, _)| stuck > index));
        let record = &evidence.records[index];
        let answer = record.outcome.answer().copied().unwrap_or_default();
        let is_attempt = evidence.run.step(record).op.is_attempt();
        let refuser_was_full = match (answer.refusal, evidence.course(index)) {
            (_, Course::Forced(_)) => true,
            (_, Course::Throttled(window))
                if evidence.refusing_window(record).is_some_and(|named| named < window) =>
            {
                false
            }
            (Some(named), _) if evidence.info.attempt() == Op::Check => possible.full.contains(&named.window),
            _ => !possible.full.is_empty(),
        };
        let (rule, why) = match answer.allowed.filter(|_| is_attempt) {
            _ if is_repeat && self.has_denied_write(index) => {
                (Rule::AtMostOnce, ": a call that said it had counted nothing has counted")
            }
            _ if is_repeat => (Rule::AtMostOnce, ": a write whose reply was lost has been counted again"),
            Some(true) if !possible.may_allow => (Rule::NoOverAdmission, ""),
            Some(false) if !refuser_was_full => (Rule::NoFalseRefusal, ""),
            _ => (Rule::Agreement, ""),
        };
        let (actual, expected) =
            (said(evidence.run.step(record).op, &record.outcome), possible.describe(evidence, index));
        let complaint = if actual == expected {
            format!(
                "answered \"{actual}\", but its wait does not end then, or no order of the overlapping calls gives that"
            )
        } else {
            format!("answered \"{actual}\", but the twin allows only \"{expected}\"{why}")
        };
        Ok(Some(Violation {
            possible: Some(possible.into()),
            ..Violation::new(rule, index, complaint, expected)
        }))
    }

    /// Whether a call before `index` changed the backend, and then said that it had not.
    fn has_denied_write(&self, index: usize) -> bool {
        self.calls.iter().any(|&(call, _)| {
            call < index
                && matches!(
                    self.evidence.records[call].outcome,
                    Outcome::Failed { may_have_applied: false, .. }
                )
                && self.evidence.writes(call).any(|write| !write.changes.is_empty())
        })
    }

    /// The first call that no order gets past, and what it could have answered.
    fn first_unexplained(&self, operations: &[Operation]) -> Result<Option<(usize, Possible)>, OutOfBudget> {
        if let Some(logged) = self.in_logged_order(operations)
            && matches!(Search::new(&logged).run(self.budget, None), Finding::Explained)
        {
            return Ok(None);
        }
        // A short search settles most. The others are quicker on many windows, and vaguer in their blame.
        let mut finding = Search::new(operations).run(self.budget / 32, None);
        if matches!(finding, Finding::OutOfBudget)
            && let Some(search) = Search::window_by_window(operations)
        {
            finding = search.run(self.budget, None);
        }
        if matches!(finding, Finding::OutOfBudget) {
            if let Some(stuck) = self.refute_one_window(operations) {
                return Ok(Some(stuck));
            }
            finding = Search::new(operations).run(self.budget, None);
        }
        let (stuck, points) = match finding {
            Finding::Explained => return Ok(None),
            Finding::OutOfBudget => return Err(OutOfBudget),
            Finding::Stuck(stuck, points) => (stuck, points),
        };
        let (index, mut possible) = (operations[stuck].record, Possible::default());
        let progress = |point: &Point| {
            point.open.iter().find(|open| open.operation as usize == stuck).map_or(0, |open| open.progress)
        };
        let least = points.iter().map(progress).min().unwrap_or(0);
        for point in points.iter().filter(|point| progress(point) == least) {
            self.gather(&mut possible, index, least.into(), point);
        }
        Ok(Some((index, possible)))
    }

    /// The steps one after another, as the backend's log suggests. Each stays within its own call, so
    /// if this order explains the answers then the history is explained, whatever the log meant.
    fn in_logged_order(&self, operations: &[Operation]) -> Option<Vec<Operation>> {
        let evidence = self.evidence;
        evidence.info.backend?;
        let mut steps = Vec::new();
        for (nth, operation) in operations.iter().enumerate() {
            let is_own = nth == 0 || operations[nth - 1].record != operation.record;
            let has_early_end = operation.actions.iter().any(Action::may_end_call);
            if !evidence.knows_requests(operation.record) || has_early_end {
                return None;
            }
            if !is_own {
                continue;
            }
            let record = &evidence.records[operation.record];
            let mut ran: Vec<(u64, bool)> = (evidence.requests(operation.record))
                .filter_map(|exchange| Some((exchange.applied?.order, !exchange.changes.is_empty())))
                .filter(|&(order, _)| operation.end.is_none() || order < record.applied.end.into())
                .collect();
            ran.sort_unstable();
            let mut changes = ran.iter().filter(|(_, changed)| *changed).map(|&(order, _)| (order, true));
            let last = ran.last().map_or((record.applied.start.into(), false), |&(order, _)| (order, true));
            for (position, action) in operation.actions.iter().enumerate() {
                let Some((order, is_request)) = changes.next().or(operation.end.map(|_| last)) else { break };
                steps.push(((order, is_request, operation.start, position), operation.record, action));
            }
        }
        steps.sort_unstable_by_key(|&(when, ..)| when);
        let one_by_one = (0..).step_by(2).zip(steps);
        Some(
            one_by_one
                .map(|(start, (_, record, action))| Operation {
                    record,
                    start,
                    end: Some(start + 1),
                    actions: vec![action.clone()],
                })
                .collect(),
        )
    }

    /// Judges each window's length alone, which can refute a history but never explain it.
    fn refute_one_window(&self, operations: &[Operation]) -> Option<(usize, Possible)> {
        let lengths: BTreeSet<u64> = operations
            .iter()
            .flat_map(|operation| &operation.actions)
            .map(|action| action.length_ms)
            .collect();
        lengths.into_iter().find_map(|length_ms| {
            let project = |operation: &Operation| {
                let is_vague = operation.actions.iter().any(Action::may_end_call);
                let kept = operation
                    .actions
                    .iter()
                    .filter(|action| action.length_ms == length_ms || action.deed == Deed::Forget);
                let actions: Vec<Action> = kept.cloned().collect();
                (!actions.is_empty()).then(|| Operation {
                    end: operation.end.filter(|_| !is_vague),
                    actions,
                    ..*operation
                })
            };
            let projected: Vec<Operation> = operations.iter().filter_map(project).collect();
            let Finding::Stuck(stuck, points) = Search::new(&projected).run(self.budget, None) else {
                return None;
            };
            let (index, mut possible) = (projected[stuck].record, Possible::default());
            let passed = self
                .evidence
                .slots(&self.evidence.records[index])
                .take_while(|slot| slot.length_ms < length_ms)
                .count();
            points.iter().for_each(|point| self.gather(&mut possible, index, passed, point));
            Some((index, possible))
        })
    }
}

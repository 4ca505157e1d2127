//! The rules on answers: agreement, no over-admission, no false refusal and at most once.
//!
//! Each key is judged alone. An answer that nothing explains breaks agreement, and is reported under
//! the narrowest rule that it also breaks.

use std::collections::BTreeSet;

use ratetwin_reference::registry::State;

use super::evidence::Evidence;
use super::operation::{Kind, Operation, Reading};
use super::search::{Conclusion, Point, Search};
use super::{Judgement, Legal, Problem, Ruling, fast_path, hot_partition};
use crate::Rule;
use crate::reply::Outcome;
use crate::rule::Rules;
use crate::scenario::{KeyId, Op};

/// A flood that a store gets wrong is wrong on thousands of keys, and the first few tell as much.
const ENOUGH_VIOLATIONS: usize = 8;
/// Explaining is for a report, which is better late in part than slow.
const EXPLAINING_BUDGET: usize = 50_000;

/// The calls that bear on one key.
struct KeyHistory<'a, 'run> {
    evidence: &'a Evidence<'run>,
    calls: Vec<usize>,
    budget: usize,
}

struct OutOfBudget;

pub(super) fn check(evidence: &Evidence<'_>, muted: Rules, budget: usize) -> Judgement {
    let (mut judgement, mut violations) = (Judgement::default(), 0);
    let [allows_repeats, verdicts_only, ignores_waits] =
        [Rule::AtMostOnce, Rule::Agreement, Rule::HonestWait].map(|rule| muted.has(rule));
    let reading = Reading { allows_repeats, verdicts_only, ignores_waits };
    for history in key_histories(evidence, &fast_path::unexplained_keys(evidence), budget) {
        match history.judge(reading) {
            Ok(Some((rule, ruling))) if !muted.has(rule) => {
                judgement.add(rule, ruling);
                violations += 1;
            }
            other => judgement.out_of_budget |= other.is_err(),
        }
        if violations == ENOUGH_VIOLATIONS {
            break;
        }
    }
    let answers = || evidence.records.iter().filter_map(|record| record.outcome.answer());
    let says = |allowed| answers().any(|answer| answer.allowed == Some(allowed));
    let mut rule_on = |rule, looked, otherwise| judgement.add(rule, Ruling::held_if(looked, otherwise));
    rule_on(Rule::Agreement, answers().any(|answer| answer.shows_count()), "no call was answered");
    // A store is put to the test only on both sides of its limit.
    let (allows, refuses) = (says(true), says(false));
    let lacking = if allows || refuses { "no case met its limit" } else { "no answer said `allowed`" };
    rule_on(Rule::NoOverAdmission, allows && refuses, lacking);
    rule_on(Rule::NoFalseRefusal, allows && refuses, lacking);
    judgement
}

/// What the twin allows for each of `calls`, up to the first answer on its key that it does not allow.
pub(crate) fn explain(evidence: &Evidence<'_>, calls: &[usize]) -> Vec<Option<Legal>> {
    let keys: BTreeSet<KeyId> = calls.iter().map(|&index| evidence.records[index].key).collect();
    let mut legal = vec![None::<Legal>; calls.len()];
    for history in key_histories(evidence, &Vec::from_iter(keys), EXPLAINING_BUDGET) {
        let operations = history.operations(Reading::default());
        let mut gather = |point: &Point<State>| {
            for open in &point.open {
                let operation = &operations[open.operation as usize];
                let (Some(_), Ok(row)) = (operation.end, calls.binary_search(&operation.record)) else {
                    continue;
                };
                let (step, legal) = (&operation.steps[usize::from(open.progress)], &mut legal[row]);
                if open.progress == 0 {
                    legal.get_or_insert_default().gather(evidence, operation.record, 0, &point.states);
                } else if step.is_wait() {
                    legal.get_or_insert_default().gather_waits(step, &point.states);
                }
            }
        };
        let search = || Search::new(&operations, evidence.evicts_after);
        if let Conclusion::OutOfBudget = search().run(history.budget, Some(&mut gather)) {
            search().widened().map(|search| search.run(history.budget, Some(&mut gather)));
        }
    }
    legal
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
    for (index, record) in evidence.records.iter().enumerate() {
        let concerned = match (evidence.run.step(record).op, keys.binary_search(&record.key)) {
            (Op::Reset, _) => 0..keys.len(),
            (Op::Size, _) | (_, Err(_)) => 0..0,
            (_, Ok(found)) => found..found + 1,
        };
        histories[concerned].iter_mut().for_each(|history| history.calls.push(index));
    }
    for KeyHistory { calls, .. } in &mut histories {
        // Once a key has met a malformed item or a very slow call, its answers mean nothing, and nor do those that overlap them.
        let ticks = |index: usize| &evidence.records[index].ticks;
        let is_spoilt = |&&index: &&usize| {
            evidence.run.step(&evidence.records[index]).op.takes_key()
                && (evidence.is_too_slow(index)
                    || evidence.requests(index).any(|exchange| exchange.met_malformed))
        };
        let Some(mut cut) = calls.iter().find(is_spoilt).map(|&index| ticks(index).start) else { continue };
        while calls.iter().any(|&index| ticks(index).end >= cut) {
            cut = calls.pop().map_or(0, |last| cut.min(ticks(last).start));
        }
    }
    histories
}

impl<'a> KeyHistory<'a, '_> {
    fn operations(&self, reading: Reading) -> Vec<Operation<'a>> {
        self.calls.iter().flat_map(|&index| self.evidence.operations(index, reading)).collect()
    }

    fn judge(&self, reading: Reading) -> Result<Option<(Rule, Ruling)>, OutOfBudget> {
        let (evidence, operations) = (self.evidence, self.operations(reading));
        let Some((index, legal)) = self.first_unexplained(&operations)? else { return Ok(None) };

        let repeating = self.operations(Reading { allows_repeats: true, ..reading });
        let is_repeat = repeating.len() > operations.len()
            && self
                .first_unexplained(&repeating)
                .is_ok_and(|stuck| stuck.is_none_or(|(stuck, _)| stuck > index));
        if legal.waits.is_some() && !is_repeat {
            return Ok(Some((Rule::HonestWait, Ruling::Broken(index, Problem::Wait(legal)))));
        }
        let record = &evidence.records[index];
        let (op, answer) =
            (evidence.run.step(record).op, record.outcome.answer().copied().unwrap_or_default());
        let had_grounds = hot_partition::had_grounds(evidence, index).unwrap_or(match answer.refusal {
            Some(named) if op == Op::Check => legal.full.contains(&named.window),
            _ => !legal.full.is_empty(),
        });
        let rule = match answer.allowed.filter(|_| op.is_attempt()) {
            _ if is_repeat => Rule::AtMostOnce,
            Some(true) if !legal.may_allow => Rule::NoOverAdmission,
            Some(false) if !had_grounds => Rule::NoFalseRefusal,
            _ => Rule::Agreement,
        };
        let denied = self.calls.iter().copied().rfind(|&call| {
            call < index
                && evidence.knows_requests(call)
                && matches!(evidence.records[call].outcome, Outcome::Failed { may_have_applied: false, .. })
                && evidence.writes(call).any(|write| !write.changes.is_empty())
        });
        Ok(Some((rule, Ruling::Broken(index, Problem::Answer { legal, denied }))))
    }

    /// The first call that no order gets past, and what it could have answered.
    fn first_unexplained(&self, operations: &[Operation]) -> Result<Option<(usize, Legal)>, OutOfBudget> {
        if self.is_explained_by_log(operations) {
            return Ok(None);
        }
        // A short search settles most. The others are quicker on many limits, and vaguer in their blame.
        let search = || Search::new(operations, self.evidence.evicts_after);
        let mut conclusion = search().run(self.budget / 32, None);
        if let Conclusion::OutOfBudget = conclusion
            && let Some(search) = search().widened()
        {
            conclusion = search.run(self.budget, None);
        }
        if matches!(conclusion, Conclusion::OutOfBudget) && self.is_explained_promptly(operations) {
            return Ok(None);
        }
        if let Conclusion::OutOfBudget = conclusion
            && let Some(search) = search().limit_by_limit()
        {
            conclusion = search.run(self.budget, None);
        }
        if let Conclusion::OutOfBudget = conclusion {
            if let Some(stuck) = self.refute_one_limit(operations) {
                return Ok(Some(stuck));
            }
            conclusion = search().run(self.budget, None);
        }
        let (stuck, points) = match conclusion {
            Conclusion::Explained => return Ok(None),
            Conclusion::OutOfBudget => return Err(OutOfBudget),
            Conclusion::Stuck(stuck, points) => (stuck, points),
        };
        let progress = |point: &Point<State>| {
            point.open.iter().find(|open| open.operation as usize == stuck).map_or(0, |open| open.progress)
        };
        let least = points.iter().map(progress).min().unwrap_or(0);
        let (index, mut legal) = self.legal_at(
            operations[stuck].record,
            least.into(),
            points.iter().filter(|point| progress(point) == least),
        );
        // If any order gets as far as its wait, the rest of its answer is right.
        for point in &points {
            let step = &operations[stuck].steps[usize::from(progress(point))];
            step.is_wait().then(|| legal.gather_waits(step, &point.states));
        }
        Ok(Some((index, legal)))
    }

    fn legal_at<'p>(
        &self,
        index: usize,
        passed: usize,
        points: impl Iterator<Item = &'p Point<State>>,
    ) -> (usize, Legal) {
        let mut legal = Legal::default();
        points.for_each(|point| legal.gather(self.evidence, index, passed, &point.states));
        (index, legal)
    }

    /// Tries the steps one after another, as the backend's log suggests. Each stays within its own call, so
    /// if this order explains the answers then the history is explained, whatever the log meant.
    fn is_explained_by_log(&self, operations: &[Operation]) -> bool {
        let (evidence, mut steps) = (self.evidence, Vec::new());
        for own in
            operations.chunk_by(|one, other| one.record == other.record).map(|operations| &operations[0])
        {
            if !evidence.knows_requests(own.record)
                || own
                    .steps
                    .iter()
                    .any(|step| step.is_joined || matches!(step.kind, Kind::MayAdmit | Kind::MayRefuse))
            {
                return false;
            }
            let record = &evidence.records[own.record];
            let mut ran: Vec<(u64, bool)> = (evidence.requests(own.record))
                .filter_map(|exchange| Some((exchange.applied?.order, !exchange.changes.is_empty())))
                .filter(|&(order, _)| own.end.is_none() || order < record.applied.end.into())
                .collect();
            ran.sort_unstable();
            let mut changes = ran.iter().filter(|(_, changed)| *changed).map(|&(order, _)| (order, true));
            let last = ran.last().map_or((record.applied.start.into(), false), |&(order, _)| (order, true));
            for (position, &step) in own.steps.iter().enumerate() {
                let Some((order, is_request)) = changes.next().or(own.end.map(|_| last)) else { break };
                steps.push(((order, is_request, own.start, position), own, step));
            }
        }
        steps.sort_unstable_by_key(|&(when, ..)| when);
        let kept =
            steps.iter().rposition(|(_, own, _)| own.end.is_some_and(|end| end < evidence.evicts_after));
        let alone = |(start, (_, own, step)): (u32, (_, &Operation, _))| Operation {
            record: own.record,
            start,
            end: Some(start + 1),
            steps: vec![step],
        };
        let one_by_one: Vec<_> = (0..).step_by(2).zip(steps).map(alone).collect();
        let search = Search::new(&one_by_one, kept.map_or(0, |kept| 2 * kept as u32 + 2));
        matches!(search.run(self.budget, None), Conclusion::Explained)
    }

    /// Most calls with no answer have done all that they will by the time they return. Those orders are far
    /// fewer, and can explain a history but never refute it.
    fn is_explained_promptly(&self, operations: &[Operation]) -> bool {
        if operations.iter().all(|operation| operation.end.is_some()) {
            return false;
        }
        let prompt: Vec<_> = operations.iter().map(|operation| self.evidence.prompt(operation)).collect();
        let search = Search::new(&prompt, self.evidence.evicts_after);
        matches!(search.run(self.budget / 4, None), Conclusion::Explained)
    }

    /// Judges each limit alone, which can refute a history but never explain it.
    fn refute_one_limit(&self, operations: &[Operation<'a>]) -> Option<(usize, Legal)> {
        let limits: BTreeSet<usize> =
            operations.iter().flat_map(|operation| &operation.steps).map(|step| step.limit).collect();
        limits.into_iter().find_map(|limit| {
            let project = |operation: &Operation<'a>| {
                let mut steps = operation.steps.clone();
                let end = operation.end.filter(|_| !steps.iter().any(|step| step.kind == Kind::MayAdmit));
                steps.retain(|step| (step.limit == limit && !step.is_wait()) || step.kind == Kind::Forget);
                for step in &mut steps {
                    step.is_joined = false;
                    if step.kind == Kind::MayRefuse {
                        (step.kind, step.call) = (Kind::Plain, step.unanswered());
                    }
                }
                (!steps.is_empty()).then_some(Operation { end, steps, ..*operation })
            };
            let projected: Vec<Operation> = operations.iter().filter_map(project).collect();
            let search = Search::new(&projected, self.evidence.evicts_after);
            let Conclusion::Stuck(stuck, points) = search.run(self.budget, None) else { return None };
            let index = projected[stuck].record;
            let limits = self.evidence.limits(&self.evidence.records[index]);
            Some(self.legal_at(index, limits.take_while(|own| own.id() < limit).count(), points.iter()))
        })
    }
}

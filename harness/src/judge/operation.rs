//! A call as the atomic steps on the twin that its answer says it took.

use ratetwin_reference::model::{self, Answer, Call, Model};
use ratetwin_reference::registry::Twin;

use super::evidence::{Evidence, heard};
use super::hot_partition;
use crate::PolicyCharges;
use crate::reply::{self, Outcome};
use crate::scenario::Op;
use crate::twin::Limit;

#[derive(Clone, Debug)]
pub(super) struct Operation<'a, M = Twin> {
    pub(super) record: usize,
    pub(super) start: u32,
    /// `None` when it is uncertain: any first few of its steps may happen, at any time after its start.
    pub(super) end: Option<u32>,
    pub(super) steps: Vec<Step<'a, M>>,
}

/// A call on the model of one of a key's limits.
#[derive(Clone, Copy, Debug)]
pub(super) struct Step<'a, M = Twin> {
    pub(super) kind: Kind,
    /// The next step follows with nothing in between.
    pub(super) is_joined: bool,
    pub(super) limit: usize,
    pub(super) model: M,
    pub(super) call: Call<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Plain,
    /// Its answer is a refusal that names no limit, so this one may have admitted it and a later one refused.
    MayAdmit,
    /// The same where every limit counts the call if it can, so this one or any other of them refused.
    MayRefuse,
    /// Its call may have stopped before it, and then takes no later step.
    MayStop,
    /// In place of the call, makes the key as new under every limit.
    Forget,
    /// Stands for an answer that no state explains.
    Impossible,
}

impl<'a, M: Model> Step<'a, M> {
    /// The call as one that this limit admitted.
    pub(super) fn admitted(&self) -> Call<'a> {
        Call { answer: Answer::verdict(true), ..self.call }
    }

    /// The call with any answer.
    pub(super) fn unanswered(&self) -> Call<'a> {
        Call { answer: Answer::default(), ..self.call }
    }

    pub(super) fn wait_ms(&self) -> Option<f64> {
        if let model::Op::Wait(ms) = self.call.op { Some(ms) } else { None }
    }

    pub(super) fn is_wait(&self) -> bool {
        self.wait_ms().is_some()
    }

    /// The parts of the key's state that it can see, each with its limit.
    pub(super) fn parts(&self) -> impl Iterator<Item = (usize, u64)> {
        self.model.parts(&self.call.at).into_iter().map(|part| (self.limit, part))
    }
}

/// Equal steps are interchangeable.
impl<M: Model> PartialEq for Step<'_, M> {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, self.is_joined, self.limit, self.model)
            == (other.kind, other.is_joined, other.limit, other.model)
            && self.call == Call { at: self.call.at, ..other.call }
            && (self.kind == Kind::Forget || self.model.same_time(&self.call.at, &other.call.at))
            && (!self.is_wait() || self.call.at.now == other.call.at.now)
    }
}

/// How strictly to read a history.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reading {
    /// A write whose reply was lost may have counted as well as its resend.
    pub(super) allows_repeats: bool,
    /// Only whether each attempt was allowed matters.
    pub(super) verdicts_only: bool,
    pub(super) ignores_waits: bool,
}

/// Is given each step in turn.
type Each<'f, 'e> = &'f mut dyn FnMut(&Step<'e>);

impl Evidence<'_> {
    #[inline]
    pub(super) fn step(&self, index: usize, limit: &Limit, op: model::Op, answer: Answer) -> Step<'_> {
        let call = self.call(index, op, answer);
        Step { kind: Kind::Plain, is_joined: false, limit: limit.id(), model: limit.twin, call }
    }

    /// The steps that the call may take when nothing is known of its answer.
    pub(super) fn unseen_steps(&self, index: usize) -> Vec<Step<'_>> {
        let (mut steps, own) = (Vec::new(), |op| self.step(index, &self.store_limit, op, Answer::default()));
        match self.run.step(&self.records[index]).op {
            Op::Hit => steps.push(own(model::Op::Hit)),
            Op::Check => self.check_steps(index, None, Answer::default(), &mut |step| steps.push(*step)),
            Op::Refund => steps.push(own(model::Op::Refund)),
            Op::Forget | Op::Reset => steps.push(Step { kind: Kind::Forget, ..own(model::Op::Peek) }),
            Op::Peek | Op::Size => {}
        }
        steps
    }

    /// Gives the steps that an answered call took, going by the part of its answer that is `judged`.
    pub(super) fn answered_steps<'e>(&'e self, index: usize, judged: &reply::Answer, each: Each<'_, 'e>) {
        let (record, answer) = (&self.records[index], self.for_twin(judged));
        let (said, own) = (record.outcome.answer().unwrap_or(judged), |op, answer| {
            self.step(index, &self.store_limit, op, answer)
        });
        if hot_partition::cause(self, index).is_some() {
            let steps = hot_partition::steps(self, index, judged);
            return steps.unwrap_or_else(|| self.impossible(index)).iter().for_each(each);
        }
        match (self.run.step(record).op, said.allowed) {
            (Op::Hit, _) if self.is_whole(said) => each(&own(model::Op::Hit, answer)),
            (Op::Peek, _) if said.count.is_some() => {
                each(&own(model::Op::Peek, Answer { count: answer.count, ..Answer::default() }))
            }
            (Op::Check, Some(true)) => self.check_steps(index, None, answer, each),
            (Op::Check, Some(false)) => {
                let named = || self.refusing_limit(record).map(|(_, limit)| limit);
                let last = if said.refusal.is_some() { named() } else { self.limits(record).last() };
                match last.filter(|limit| judged.is_consistent(limit.cap, record.clock())) {
                    Some(last) => self.check_steps(index, Some((last, said.refusal.is_some())), answer, each),
                    None => self.impossible(index).iter().for_each(&mut *each),
                }
            }
            (Op::Hit | Op::Peek | Op::Check, _) => self.impossible(index).iter().for_each(&mut *each),
            _ => self.unseen_steps(index).iter().for_each(&mut *each),
        }
        let Some(ms) = judged.wait_ms().and_then(|_| self.wait_ms(index)) else { return };
        let mut limits = self.limits(record);
        if let (Some(only), None) = (limits.next(), limits.next()) {
            each(&self.step(index, &only, model::Op::Wait(ms), Answer::default()));
        }
    }

    /// Whether an answer to a hit says as much as the twin needs.
    #[inline]
    pub(super) fn is_whole(&self, said: &reply::Answer) -> bool {
        said.allowed.is_some() || (said.shows_count() && !self.info.needs_verdict())
    }

    /// It has a step on each of the call's limits, so that a report can tell what their states were.
    fn impossible(&self, index: usize) -> Vec<Step<'_>> {
        let limits = self.limits(&self.records[index]);
        let step = |limit| Step {
            kind: Kind::Impossible,
            ..self.step(index, &limit, model::Op::Peek, Answer::default())
        };
        limits.clone().chain(limits.last().is_none().then_some(self.store_limit)).map(step).collect()
    }

    /// The steps of a check. `last` is the last limit that can have refused it, and whether the answer names it.
    fn check_steps<'e>(
        &'e self,
        index: usize,
        last: Option<(Limit, bool)>,
        said: Answer,
        each: Each<'_, 'e>,
    ) {
        let refusal = Answer { reset_at: said.reset_at, ..Answer::verdict(false) };
        let (limits, charges) = (self.limits(&self.records[index]), self.profile.policy_charges);
        let (is_atomic, never_stops) =
            (charges == PolicyCharges::AllOrNothing, charges == PolicyCharges::Each);
        let longest = limits.clone().filter(|_| is_atomic).last().map(|limit| limit.window);
        // An atomic check that is refused has only looked.
        let op = if is_atomic && last.is_some() { model::Op::Peek } else { model::Op::Hit };
        model::check(limits, |limit| {
            let refuses = last.is_some_and(|(last, _)| last.window == limit.window);
            let (kind, answer) = match last {
                Some((_, false)) if never_stops => (Kind::MayRefuse, refusal),
                _ if refuses => (Kind::Plain, refusal),
                Some((_, false)) => (Kind::MayAdmit, refusal),
                Some((_, true)) if is_atomic => return true,
                _ if never_stops && said.allowed != Some(true) => (Kind::Plain, Answer::default()),
                _ => (Kind::Plain, Answer::verdict(true)),
            };
            let is_joined = is_atomic && last.is_none() && longest != Some(limit.window);
            each(&Step { kind, is_joined, ..self.step(index, limit, op, answer) });
            !refuses || never_stops
        });
    }

    /// An uncertain operation, held to the outcomes in which nothing lands after its call has returned.
    pub(super) fn prompt<'e>(&self, operation: &Operation<'e>) -> Operation<'e> {
        if operation.end.is_some() || operation.steps.iter().any(|step| step.kind != Kind::Plain) {
            return operation.clone();
        }
        let mut follows = false;
        let may_stop = |&step: &Step<'e>| match std::mem::replace(&mut follows, step.is_joined) {
            true => step,
            false => Step { kind: Kind::MayStop, ..step },
        };
        let steps = operation.steps.iter().map(may_stop).collect();
        Operation { end: Some(self.records[operation.record].ticks.end), steps, ..*operation }
    }

    /// The call's own operation, and an uncertain one for each step that may have happened besides.
    pub(super) fn operations(&self, index: usize, reading: Reading) -> impl Iterator<Item = Operation<'_>> {
        let (record, mut own) = (&self.records[index], Vec::new());
        match &record.outcome {
            Outcome::Answered(said) => {
                let verdict = reply::Answer { allowed: said.allowed, ..Default::default() };
                let retry_after_ms = said.retry_after_ms.filter(|_| !reading.ignores_waits);
                let judged =
                    reply::Answer { retry_after_ms, ..if reading.verdicts_only { verdict } else { *said } };
                self.answered_steps(index, &judged, &mut |step| own.push(*step));
            }
            Outcome::Failed { may_have_applied: false, .. } => {}
            _ => own = self.unseen_steps(index),
        }
        let may_repeat = reading.allows_repeats || matches!(self.run.step(record).op, Op::Forget | Op::Reset);
        let lost = self.writes(index).filter(|write| write.applied.is_some() && heard(write).is_none());
        let repeats =
            (0..if may_repeat { lost.count() } else { 0 }).flat_map(move |_| self.unseen_steps(index));
        let others = repeats.chain(hot_partition::doubtful_step(self, index)).map(|step| (None, vec![step]));
        let own = (!own.is_empty()).then(|| (record.outcome.answer().map(|_| record.ticks.end), own));
        let start = record.ticks.start;
        own.into_iter().chain(others).map(move |(end, steps)| Operation { record: index, start, end, steps })
    }
}

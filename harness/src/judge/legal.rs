//! The answers that the twin allows for one call, gathered over every state that the call may have met.

use std::collections::BTreeSet;

use ratetwin_limiter::Window;
use ratetwin_reference::model::{self, Answer, Bounds, Expected, Model};
use ratetwin_reference::registry::State;
use ratetwin_reference::wait;

use super::evidence::Evidence;
use crate::PolicyCharges;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Legal {
    /// What each limit that the call can get to may answer, with that limit's window and cap.
    pub(crate) answers: BTreeSet<(Option<Window>, u64, Expected)>,
    pub(crate) may_allow: bool,
    /// The limits that may be full, whether the call can get to them or not.
    pub(crate) full: BTreeSet<Option<Window>>,
    /// What the key may spend, where the twin gives bounds for a store's one limit.
    pub(crate) bounds: Option<Bounds>,
    /// After a refusal that gave a wait, the time until the hit may be allowed and until it must be, if ever.
    pub(crate) waits: Option<(u64, Option<u64>)>,
}

impl Legal {
    /// Adds the answers that follow from these states, for a call that `passed` limits have admitted.
    pub(super) fn gather(&mut self, evidence: &Evidence<'_>, index: usize, passed: usize, states: &[State]) {
        let record = &evidence.records[index];
        let op = if evidence.run.step(record).op.is_attempt() { model::Op::Hit } else { model::Op::Peek };
        let (call, mut limits) = (evidence.call(index, op, Answer::default()), Vec::new());
        let stops = evidence.profile.policy_charges == PolicyCharges::InOrder;
        for limit in evidence.limits(record).skip(if stops { passed } else { 0 }) {
            let start = limit.twin.start();
            let state = states.get(limit.id()).unwrap_or(&start);
            if limit.window.is_none() && !evidence.info.has_plain_windows() {
                self.bounds = self
                    .bounds
                    .into_iter()
                    .chain([limit.twin.may_spend(state, &call.at)])
                    .reduce(Bounds::union);
            }
            let answers = limit.twin.expected(state, &call);
            self.full.extend(answers.iter().any(|answer| !answer.allowed).then_some(limit.window));
            limits.push((limit, answers));
        }
        let mut may_allow = true;
        model::check(limits, |(limit, answers)| {
            self.answers.extend(answers.iter().map(|&answer| (limit.window, limit.cap, answer)));
            may_allow &= answers.iter().any(|answer| answer.allowed);
            may_allow || !stops
        });
        self.may_allow |= may_allow;
    }

    /// Adds the waits that follow from the states that a refusal has left.
    pub(super) fn gather_waits(&mut self, step: &super::operation::Step<'_>, states: &[State]) {
        let until = |is_certain| wait::until(&step.model, &states[step.limit], &step.call, is_certain);
        let (soonest, latest) = (until(false).unwrap_or(0), until(true));
        let (low, high) = self.waits.unwrap_or((soonest, latest));
        self.waits = Some((low.min(soonest), high.zip(latest).map(|(one, other)| one.max(other))));
    }

    /// The values that one field of the answer may have.
    pub(crate) fn values(&self, field: fn(&Expected) -> Option<u64>) -> BTreeSet<u64> {
        self.answers.iter().filter_map(|(.., answer)| field(answer)).collect()
    }

    /// Whether every count between those is legal too.
    pub(crate) fn is_range(&self) -> bool {
        self.answers.iter().any(|(.., answer)| answer.is_bound)
    }
}

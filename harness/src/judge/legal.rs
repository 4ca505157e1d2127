//! The answers that the twin allows for one call, gathered over every state that the call may have met.

use std::collections::BTreeSet;

use ratetwin_limiter::Window;
use ratetwin_reference::model::{self, Answer, Expected, Model};
use ratetwin_reference::registry::State;

use super::evidence::Evidence;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Legal {
    /// What each limit that the call can get to may answer, with that limit's window and cap.
    pub(crate) answers: BTreeSet<(Option<Window>, u64, Expected)>,
    pub(crate) may_allow: bool,
    /// The limits that may be full, whether the call can get to them or not.
    pub(crate) full: BTreeSet<Option<Window>>,
}

impl Legal {
    /// Adds the answers that follow from these states, for a call that `passed` limits have admitted.
    pub(super) fn gather(&mut self, evidence: &Evidence<'_>, index: usize, passed: usize, states: &[State]) {
        let record = &evidence.records[index];
        let op = if evidence.run.step(record).op.is_attempt() { model::Op::Hit } else { model::Op::Peek };
        let (call, mut limits) = (evidence.call(index, op, Answer::default()), Vec::new());
        for limit in evidence.limits(record).skip(passed) {
            let answers = limit.twin.expected(states.get(limit.id()).unwrap_or(&limit.twin.start()), &call);
            self.full.extend(answers.iter().any(|answer| !answer.allowed).then_some(limit.window));
            limits.push((limit, answers));
        }
        let refuser = model::check(limits, |(limit, answers)| {
            self.answers.extend(answers.iter().map(|&answer| (limit.window, limit.cap, answer)));
            answers.iter().any(|answer| answer.allowed)
        });
        self.may_allow |= refuser.is_none();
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

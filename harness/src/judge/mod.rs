//! Judging: a pure function from a scenario and its history to the rules that were broken.

mod action;
mod answers;
mod doubles;
mod errors;
mod evidence;
mod expiry;
mod flood;
mod ledger;
mod memory;
mod obvious;
mod operation;
mod possible;
mod quiet;
mod recovery;
mod search;
#[cfg(test)]
mod tests;

pub(crate) use answers::explain;
pub(crate) use evidence::{Course, Evidence, Slot};
pub(crate) use possible::Possible;

use crate::Rule;
use crate::history::Run;
use crate::info::SubjectInfo;
use crate::rule::Rules;

/// How long a flood-aware limiter remembers, and how long any subject has to recover.
const FIVE_SECONDS: u64 = 5_000;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Violation {
    pub(crate) rule: Rule,
    /// The first call that shows it.
    pub(crate) record: usize,
    /// What went wrong, to follow "Call 3".
    pub(crate) complaint: String,
    /// What would have been right, in a few words.
    pub(crate) expected: String,
    /// The answers that those words stand for, where the call's answer is what was wrong.
    pub(crate) possible: Option<Box<Possible>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Judgement {
    /// The first violation of each broken rule, earliest call first.
    pub(crate) violations: Vec<Violation>,
    /// Some key's history was neither explained nor refuted.
    pub(crate) out_of_budget: bool,
}

impl Violation {
    fn new(rule: Rule, record: usize, complaint: impl Into<String>, expected: impl Into<String>) -> Self {
        Self { rule, record, complaint: complaint.into(), expected: expected.into(), possible: None }
    }
}

/// Judges by every rule that applies to the subject and is not `muted`.
pub(crate) fn judge(run: &Run, info: &SubjectInfo, muted: Rules) -> Judgement {
    type Check = fn(&Evidence<'_>) -> Option<Violation>;
    const CHECKS: &[(Rule, Check)] = &[
        (Rule::AtMostOnce, doubles::check),
        (Rule::Agreement, flood::check_malformed),
        (Rule::NoUnprovokedError, errors::check),
        (Rule::Deadline, errors::check_deadline),
        (Rule::FloodRefused, flood::check),
        (Rule::QuietWhenRemembered, quiet::check),
        (Rule::Recovery, recovery::check),
        (Rule::Expiry, expiry::check),
        (Rule::BoundedMemory, memory::check),
    ];

    let evidence = Evidence::new(run, info);
    let mut judgement = answers::check(&evidence, muted, search::BUDGET);
    let applicable =
        CHECKS.iter().filter(|(rule, _)| !muted.has(*rule) && info.why_unchecked(*rule).is_none());
    judgement.violations.extend(applicable.filter_map(|(_, check)| check(&evidence)));

    judgement.violations.sort_by_key(|violation| violation.record);
    let mut seen = muted;
    judgement.violations.retain(|violation| {
        let is_new = !seen.has(violation.rule);
        seen = seen.with(violation.rule);
        is_new
    });
    judgement
}

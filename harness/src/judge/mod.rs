//! Judging: a pure function from a scenario and its history to a ruling on each rule.

mod answers;
mod ceiling;
mod errors;
mod evidence;
mod expiry;
mod fast_path;
mod fields;
pub(crate) mod hot_partition;
mod legal;
mod memory;
mod new_keys;
mod operation;
mod other_entries;
mod promises;
mod recovery;
mod resends;
mod ruling;
mod search;
mod signature;
mod stored_counts;
#[cfg(test)]
mod tests;

pub(crate) use answers::explain;
pub(crate) use evidence::Evidence;
pub(crate) use legal::Legal;
pub(crate) use other_entries::without_namespace;
pub(crate) use ruling::{Coverage, Judgement, Problem, Violation};
use ruling::{Reason, Ruling};
pub(crate) use signature::{Signature, Symptom};

use crate::Rule;
use crate::history::Run;
use crate::info::SubjectInfo;
use crate::rule::Rules;

type Check = fn(&Evidence<'_>) -> Ruling;

/// The rules besides those on answers, which one search settles together.
const CHECKS: &[(Rule, Check)] = &[
    (Rule::AtMostOnce, resends::check),
    (Rule::Agreement, hot_partition::malformed::check),
    (Rule::NoUnprovokedError, errors::check),
    (Rule::Deadline, errors::check_deadline),
    (Rule::FloodRefused, hot_partition::refused::check),
    (Rule::QuietWhenRemembered, hot_partition::remembered::check),
    (Rule::HonestWait, promises::check_waits),
    (Rule::HonestRemaining, promises::check_remaining),
    (Rule::Recovery, recovery::check),
    (Rule::Expiry, expiry::check),
    (Rule::BoundedMemory, memory::check),
];

/// Judges by every rule that is not `muted`.
pub(crate) fn judge(run: &Run, info: &SubjectInfo, muted: Rules) -> Judgement {
    let run = other_entries::without(run, &info.other_prefixes);
    let evidence = Evidence::new(&run, info);
    let mut judgement = answers::check(&evidence, muted, search::BUDGET);
    for &(rule, check) in CHECKS.iter().filter(|(rule, _)| !muted.has(*rule)) {
        judgement.add(rule, check(&evidence));
    }
    // These can only add to what has been ruled.
    let new_keys = new_keys::check(&evidence).map(|ruling| (Rule::NoOverAdmission, ruling));
    for (rule, ruling) in
        fields::check(&evidence).into_iter().chain(new_keys).filter(|(rule, _)| !muted.has(*rule))
    {
        judgement.add(rule, ruling);
    }
    judgement
}

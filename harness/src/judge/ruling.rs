//! What a rule says of a history. All of it is data, which the report puts into words.

use std::ops::RangeInclusive;

use super::Legal;
use crate::Rule;
use crate::message::Defect;
use crate::rule::Rules;
use crate::twin::Limit;

pub(super) enum Ruling {
    Held,
    /// By the call with this index.
    Broken(usize, Problem),
    NotApplicable(Reason),
}

/// Why a rule had nothing to judge. Where cases differ, a report gives the last of these kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    /// What it is about did not come up.
    NeverArose(&'static str),
    /// It came up, in a case that hides what the rule needs to see.
    Case(&'static str),
    /// No case on this subject could show it.
    Subject(&'static str),
}

impl Ruling {
    pub(super) const fn not_for_subject(why: &'static str) -> Self {
        Self::NotApplicable(Reason::Subject(why))
    }

    /// For a rule that found nothing wrong, which counts only if it had something to look at.
    pub(super) fn held_if(looked: bool, otherwise: &'static str) -> Self {
        if looked { Self::Held } else { Self::NotApplicable(Reason::NeverArose(otherwise)) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Violation {
    pub(crate) rule: Rule,
    /// The first call that shows it.
    pub(crate) record: usize,
    pub(crate) problem: Problem,
}

/// What is wrong with a call.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Problem {
    /// Its answer is none of the legal ones. `denied` is an earlier call that wrote, and said it had not.
    Answer { legal: Legal, denied: Option<usize> },
    /// Its wait is none of the legal ones.
    Wait(Legal),
    /// It was refused, though the wait that the call `source` gave was over.
    StillRefused { source: usize },
    /// It was refused, though the call `source` said that it would remain.
    NoneRemained { source: usize },
    /// It was allowed after `most` others on its key, as the same hit of so many new `keys` in a row was.
    NewKeys { keys: u64, most: u64 },
    /// A header field of its reply is wrong.
    Field(Defect),
    /// Its answer does not follow from what the backend held.
    NotRecovered(Legal),
    /// It raised one number several times.
    Resent { entry: String, attribute: String, times: u64 },
    /// It failed, crashed or hung with no excuse.
    Unanswered,
    /// It took longer than so many milliseconds.
    PastDeadline(u64),
    /// It left an entry to expire at the wrong time, or never.
    Expiry { entry: String, at: Option<u64>, allowed: RangeInclusive<u64> },
    /// It reported more entries than can still matter.
    Size { said: f64, most: u64 },
    /// It wrote to a malformed item and did not say that it may have counted.
    MalformedUnreported,
    /// Under a throttle, it was not refused by a limit that was full.
    NotRefused { limit: Limit, count: u64 },
    /// It was refused from a memory that was too old.
    RememberedTooLong,
    /// It made a request, though the call `source` had just found this limit full or unreadable.
    Forgot { source: usize, limit: Limit, was_full: bool },
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Judgement {
    /// In the order of the calls that show them. A rule or a key gives only its first.
    pub(crate) violations: Vec<Violation>,
    /// Some key's history was neither explained nor refuted.
    pub(crate) out_of_budget: bool,
    pub(crate) coverage: Coverage,
}

impl Judgement {
    #[inline]
    pub(super) fn add(&mut self, rule: Rule, ruling: Ruling) {
        match ruling {
            Ruling::NotApplicable(reason) => return self.coverage.note(rule, &reason),
            Ruling::Broken(record, problem) => {
                let place = self.violations.partition_point(|earlier| earlier.record <= record);
                self.violations.insert(place, Violation { rule, record, problem });
            }
            Ruling::Held => {}
        }
        self.coverage.applied = self.coverage.applied.with(rule);
    }
}

/// Which rules have applied to any case, and why the others have not.
#[derive(Clone, Debug, Default)]
pub(crate) struct Coverage {
    applied: Rules,
    reasons: [Option<Reason>; Rule::ALL.len()],
}

impl Coverage {
    #[inline]
    fn note(&mut self, rule: Rule, reason: &Reason) {
        let own = &mut self.reasons[rule as usize];
        if own.as_ref().is_none_or(|own| own < reason) {
            *own = Some(*reason);
        }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.applied = self.applied.union(other.applied);
        for (&rule, reason) in Rule::ALL.iter().zip(&other.reasons) {
            reason.iter().for_each(|reason| self.note(rule, reason));
        }
    }

    /// Whether some case on this subject might put the rule to the test.
    pub(crate) fn could_apply(&self, rule: Rule) -> bool {
        self.applied.has(rule) || !matches!(self.reasons[rule as usize], Some(Reason::Subject(_)))
    }

    pub(crate) fn why_skipped(&self, rule: Rule) -> Option<&'static str> {
        match self.reasons[rule as usize] {
            _ if self.applied.has(rule) => None,
            Some(Reason::NeverArose(why) | Reason::Case(why) | Reason::Subject(why)) => Some(why),
            None => Some("no case ran"),
        }
    }
}

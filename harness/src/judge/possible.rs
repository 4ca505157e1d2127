//! The answers that the twin allows for one call.

use std::collections::BTreeSet;

use ratetwin_limiter::Window;
use ratetwin_reference::Counter;

use super::FIVE_SECONDS;
use super::action::{Certainty, Counters, Deed};
use super::evidence::{Course, Evidence};
use crate::history::Record;
use crate::reply::Answer;
use crate::scenario::Op;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Possible {
    /// What a hit or a peek may report as its count.
    pub(crate) counts: BTreeSet<u64>,
    /// Every count between those is possible too.
    is_range: bool,
    resets: BTreeSet<u64>,
    pub(super) may_allow: bool,
    /// The windows that may be the first at their cap, each with that cap and its end.
    refusals: BTreeSet<(Option<Window>, u64, u64)>,
    /// The windows that may be at their cap, first or not.
    pub(super) full: BTreeSet<Option<Window>>,
}

impl Possible {
    /// Adds the answers that follow from `counters`, for a call that has passed `passed` windows.
    pub(super) fn gather(
        &mut self,
        evidence: &Evidence<'_>,
        index: usize,
        passed: usize,
        counters: &Counters,
        spent: u64,
    ) {
        let record = &evidence.records[index];
        let step = evidence.run.step(record);
        let mut reached = true;
        for slot in evidence.slots(record).skip(passed) {
            let mut admits = false;
            evidence.action(index, slot, Deed::Impossible, spent).finds(counters, |found| {
                let lowest =
                    (found.certainty != Certainty::Exact).then_some(Counter { count: 0, ..found.counter });
                self.is_range |= lowest.is_some();
                for held in lowest.into_iter().chain([found.counter]) {
                    let (after, allowed) = slot.counting.hit(held, step.cost, slot.cap);
                    if step.op != Op::Check {
                        self.counts.insert(if step.op == Op::Hit { after.count } else { held.count });
                        self.resets.insert(held.end);
                    }
                    admits |= allowed;
                    self.full.extend((!allowed).then_some(slot.window));
                    self.refusals.extend((!allowed && reached).then_some((slot.window, slot.cap, held.end)));
                }
            });
            reached &= admits;
        }
        self.may_allow |= reached;
    }

    /// In the terms that the subject answered in, so that the two can be read side by side.
    pub(crate) fn describe(&self, evidence: &Evidence<'_>, index: usize) -> String {
        let record = &evidence.records[index];
        let shown = record.outcome.answer().copied().unwrap_or_default();
        match evidence.run.step(record).op {
            Op::Check => self.describe_check(evidence.course(index), record),
            Op::Hit | Op::Peek => self.describe_hit(&shown, evidence.run.scenario.limit),
            _ => "ok".into(),
        }
    }

    fn describe_check(&self, course: Course, record: &Record) -> String {
        // A flood's refusal lasts from some instant of the call.
        let soonest = record.now + FIVE_SECONDS;
        let after_a_flood = any_of(&[soonest, soonest + record.duration_ms()].into(), true);
        let refusals = self.refusals.iter().map(|&(window, cap, end)| {
            let is_flood = matches!(course, Course::Throttled(_) | Course::Remembered);
            let until = if is_flood { after_a_flood.clone() } else { end.to_string() };
            format!("refused by {}={cap} until {until}", window.map_or("", Window::name))
        });
        let forced = matches!(course, Course::Forced(_)).then(|| "refused, as forced".to_owned());
        let answers: Vec<String> =
            self.may_allow.then(|| "allowed".to_owned()).into_iter().chain(refusals).collect();
        forced.unwrap_or_else(|| answers.join(" or "))
    }

    fn describe_hit(&self, shown: &Answer, limit: u64) -> String {
        let verdict = match (self.may_allow, self.refusals.is_empty()) {
            (true, true) => "allowed",
            (true, false) => "allowed or refused",
            (false, _) => "refused",
        };
        let remaining = self.counts.iter().map(|&count| limit.saturating_sub(count)).collect();
        let parts = [
            shown.allowed.map(|_| verdict.to_owned()),
            (shown.count.is_some() || !shown.shows_count())
                .then(|| format!("count {}", any_of(&self.counts, self.is_range))),
            shown.remaining.map(|_| format!("{} left", any_of(&remaining, self.is_range))),
            shown.reset_at.map(|_| format!("reset {}", any_of(&self.resets, false))),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

#[cfg(feature = "html")]
impl Possible {
    /// The counts, as stretches from the lowest to the highest of each.
    pub(crate) fn count_ranges(&self) -> Vec<(u64, u64)> {
        let mut ranges: Vec<(u64, u64)> = Vec::new();
        for &count in &self.counts {
            match ranges.last_mut() {
                Some((_, high)) if self.is_range || *high + 1 == count => *high = count,
                _ => ranges.push((count, count)),
            }
        }
        ranges
    }

    /// Whether the call may be allowed, refused or either.
    pub(crate) fn verdicts(&self) -> impl Iterator<Item = bool> {
        self.may_allow.then_some(true).into_iter().chain((!self.full.is_empty()).then_some(false))
    }
}

fn any_of(values: &BTreeSet<u64>, is_range: bool) -> String {
    match (values.first(), values.last()) {
        (Some(low), Some(high)) if low < high && (is_range || values.len() > 3) => format!("{low} to {high}"),
        _ => values.iter().map(u64::to_string).collect::<Vec<_>>().join(" or "),
    }
}

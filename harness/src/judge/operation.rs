//! A call as the steps that its answer says it took.

use ratetwin_reference::{Anchor, Boundary};

use super::action::{Action, Deed, Spot};
use super::evidence::{Course, Evidence, Slot, heard};
use crate::history::Record;
use crate::reply::{Answer, Outcome};
use crate::scenario::Op;

/// On the real clock a case's own duration shifts `reset_at`, and a case lasts less than this.
const REAL_CLOCK_SLACK_MS: u64 = 60_000;

#[derive(Clone, Debug)]
pub(super) struct Operation {
    pub(super) record: usize,
    pub(super) start: u32,
    /// `None` when it is uncertain: any first few of its steps may happen, at any time after its start.
    pub(super) end: Option<u32>,
    pub(super) actions: Vec<Action>,
}

/// How strictly to read a history.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reading {
    /// A write whose reply was lost may have counted as well as its resend.
    pub(super) allows_repeats: bool,
    /// Only whether each attempt was allowed matters.
    pub(super) verdicts_only: bool,
}

const ADMITTED: Answer =
    Answer { count: None, allowed: Some(true), remaining: None, reset_at: None, refusal: None };

impl Evidence<'_> {
    /// How far a right `reset_at` may be from the twin's.
    pub(super) fn reset_slack_ms(&self, record: &Record) -> u64 {
        // A first-hit store may add what its backend says is left to its own clock.
        let drift = match self.profile.anchor {
            Anchor::Epoch => 0,
            _ => self.run.scenario.skew_spread_ms() + record.duration_ms() + (record.latest - record.now),
        };
        self.profile
            .reset_slack_ms
            .saturating_add(drift + if self.profile.real_clock { REAL_CLOCK_SLACK_MS } else { 0 })
    }

    /// `spent` is all that the key's earlier calls have cost.
    pub(super) fn action(&self, index: usize, slot: Slot, deed: Deed, spent: u64) -> Action {
        let record = &self.records[index];
        let spot = if self.profile.anchor == Anchor::Epoch {
            let end = slot.counting.fresh(record.now).end;
            let or_next = self.profile.boundary == Boundary::Old && end == record.now;
            Spot::Grid { end, or_next, earlier: Self::is_earlier(record, slot) }
        } else {
            let mut times = vec![record.now, record.latest];
            if !self.profile.real_clock {
                times.extend(self.requests(index).filter_map(|exchange| Some(exchange.applied?.at.wall_ms)));
            }
            times.dedup();
            Spot::FirstHit { times, behind: (record.latest > record.now).then_some((record.latest, spent)) }
        };
        let (may_forget, reset_slack_ms) = (self.may_forget(record), self.reset_slack_ms(record));
        Action { deed, spot, length_ms: slot.length_ms, counting: slot.counting, may_forget, reset_slack_ms }
    }

    /// What the call does in each of its windows when nothing is known of its answer.
    fn unseen_deeds(&self, record: &Record) -> Vec<(Slot, Deed)> {
        let step = self.run.step(record);
        let deed = |slot: Slot| match step.op {
            Op::Hit => Some(Deed::Hit { cost: step.cost, limit: slot.cap, shown: Answer::default() }),
            Op::Check => Some(Deed::Hit { cost: 1, limit: slot.cap, shown: ADMITTED }),
            Op::Refund => Some(Deed::Refund),
            Op::Forget | Op::Reset => Some(Deed::Forget),
            Op::Peek | Op::Size => None,
        };
        self.slots(record).filter_map(|slot| Some((slot, deed(slot)?))).collect()
    }

    /// The steps of an answered call, or `None` if its answer could follow from no steps at all.
    fn answered_deeds(&self, index: usize, answer: Answer, reading: Reading) -> Option<Vec<(Slot, Deed)>> {
        let record = &self.records[index];
        let (step, mut deeds) = (self.run.step(record), self.unseen_deeds(record));
        let shown = if reading.verdicts_only {
            Answer { allowed: answer.allowed, ..Answer::default() }
        } else {
            answer
        };
        let course = self.course(index);
        match step.op {
            Op::Peek => return Some(self.slots(record).map(|slot| (slot, Deed::Peek { shown })).collect()),
            Op::Hit if course == Course::Ordinary => {
                deeds[0].1 = Deed::Hit { cost: step.cost, limit: deeds[0].0.cap, shown }
            }
            Op::Hit | Op::Check if answer.allowed == Some(false) => {
                return self.refusal_deeds(index, shown, course, deeds);
            }
            _ => {}
        }
        Some(deeds)
    }

    fn refusal_deeds(
        &self,
        index: usize,
        shown: Answer,
        course: Course,
        mut deeds: Vec<(Slot, Deed)>,
    ) -> Option<Vec<(Slot, Deed)>> {
        let record = &self.records[index];
        let refusal = Answer { allowed: Some(false), reset_at: shown.reset_at, ..Answer::default() };
        let is_named = record.outcome.answer()?.refusal.is_some() || self.run.step(record).op == Op::Hit;
        let counted = match course {
            Course::Ordinary => None,
            Course::Forced(window) | Course::Throttled(window) => Some(window),
            Course::Remembered => Some(0),
        };
        if !is_named && counted.is_none() {
            for (slot, deed) in &mut deeds {
                *deed = Deed::AdmitOrRefuse { limit: slot.cap, refusal };
            }
            let (slot, last) = deeds.last_mut()?;
            *last = Deed::Hit { cost: 1, limit: slot.cap, shown: refusal };
            return Some(deeds);
        }
        let Some(refusing) = self.refusing_window(record) else {
            // With no window named, all that is known is which ones counted.
            deeds.truncate(counted.filter(|_| !is_named)?);
            return Some(deeds);
        };
        let slot = deeds[refusing].0;
        if !Self::is_well_formed(record, &shown, slot) || counted.is_some_and(|counted| refusing < counted) {
            return None;
        }
        deeds.truncate(counted.unwrap_or(refusing));
        let limit = (slot.cap + 1).saturating_sub(self.run.step(record).cost);
        match course {
            Course::Ordinary => deeds.push((slot, Deed::Hit { cost: 1, limit: slot.cap, shown: refusal })),
            Course::Forced(window) => {
                let end = slot.counting.fresh(record.now).end as f64;
                let ends_right = self.profile.anchor != Anchor::Epoch
                    || shown.reset_at.is_none_or(|reset_at| reset_at.get() == end);
                return (window == refusing && ends_right).then_some(deeds);
            }
            _ if shown.reset_at.is_some() && !Self::says_five_seconds(record) => return None,
            _ => deeds.push((slot, Deed::FindFull { limit })),
        }
        Some(deeds)
    }

    /// Whether a refusal gives its window's cap, and a wait that ends at its `reset_at`.
    pub(super) fn is_well_formed(record: &Record, shown: &Answer, slot: Slot) -> bool {
        shown.refusal.is_none_or(|named| {
            let wait_from =
                |now: u64| shown.reset_at.map_or(0.0, |reset_at| (reset_at.get() - now as f64).max(0.0));
            let waits = wait_from(record.now + record.duration_ms())..=wait_from(record.now);
            named.limit.is_none_or(|limit| limit.is(slot.cap))
                && named.retry_after_ms.is_none_or(|wait| waits.contains(&wait.get()))
        })
    }

    /// The call's own operation, and an uncertain one for each step that may have happened besides.
    pub(super) fn operations(
        &self,
        index: usize,
        reading: Reading,
        spent: u64,
        operations: &mut Vec<Operation>,
    ) {
        let record = &self.records[index];
        let mut add = |end: Option<u32>, deeds: Vec<(Slot, Deed)>| {
            let actions: Vec<Action> =
                deeds.into_iter().map(|(slot, deed)| self.action(index, slot, deed, spent)).collect();
            if !actions.is_empty() {
                operations.push(Operation { record: index, start: record.ticks.start, end, actions });
            }
        };
        let op = self.run.step(record).op;
        match &record.outcome {
            Outcome::Answered(answer) => {
                let is_mute = match op {
                    Op::Hit => !answer.shows_count(),
                    Op::Check => answer.allowed.is_none(),
                    Op::Peek => answer.count.is_none(),
                    _ => false,
                };
                let deeds = self.answered_deeds(index, *answer, reading).filter(|_| !is_mute);
                add(
                    Some(record.ticks.end),
                    deeds.unwrap_or_else(|| vec![(self.any_slot(record), Deed::Impossible)]),
                );
            }
            Outcome::Failed { may_have_applied: false, .. } => {}
            _ => add(None, self.unseen_deeds(record)),
        }

        let unheard =
            self.writes(index).filter(|write| write.applied.is_some() && heard(write).is_none()).count();
        let may_repeat = reading.allows_repeats || matches!(op, Op::Forget | Op::Reset);
        for _ in 0..if may_repeat { unheard } else { 0 } {
            self.unseen_deeds(record).into_iter().for_each(|deed| add(None, vec![deed]));
        }
        if let Course::Throttled(window) = self.course(index)
            && self.last_window_writes(index).1.any(|write| write.applied.is_some())
        {
            add(None, self.unseen_deeds(record).into_iter().skip(window).take(1).collect());
        }
    }

    /// A window for a step that looks at none, since a policy may cap nothing.
    fn any_slot(&self, record: &Record) -> Slot {
        let length_ms = self.run.scenario.window_ms;
        let fallback = Slot { window: None, length_ms, cap: 0, counting: self.profile.counting(length_ms) };
        self.slots(record).next().unwrap_or(fallback)
    }
}

//! How far a campaign's answers went. A store may be wrong beyond that, and nobody would know.

use crate::history::Run;
use crate::reply::Answer;
use crate::scenario::{Op, Step};

const FIELDS: [&str; 8] =
    ["count", "allowed", "remaining", "reset_at", "retry_after_ms", "window", "limit", "size"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    /// The highest that an answer showed. A refusal shows one more than its limit.
    pub(crate) count: u64,
    /// The highest limit that a key was seen to get to.
    pub(crate) limit: u64,
    /// The most in one case.
    pub(crate) keys: u64,
    fields: [bool; FIELDS.len()],
}

impl Extent {
    /// The fields that some answer had.
    pub(crate) fn fields(&self) -> Vec<&'static str> {
        FIELDS.into_iter().zip(self.fields).filter_map(|(name, is_seen)| is_seen.then_some(name)).collect()
    }

    /// Leaves a field out of those that count as judged, and says whether some answer had it.
    pub(crate) fn disregard(&mut self, field: &str) -> bool {
        FIELDS.iter().position(|&name| name == field).is_some_and(|nth| std::mem::take(&mut self.fields[nth]))
    }

    pub(super) fn add(&mut self, other: &Self) {
        (self.count, self.limit) = (self.count.max(other.count), self.limit.max(other.limit));
        self.keys = self.keys.max(other.keys);
        self.note_fields(other.fields);
    }

    #[inline]
    fn note_fields(&mut self, fields: [bool; FIELDS.len()]) {
        for (own, is_seen) in self.fields.iter_mut().zip(fields) {
            if is_seen {
                *own = true;
            }
        }
    }

    pub(super) fn observe(&mut self, run: &Run) {
        self.keys = self.keys.max(run.keys.len() as u64);
        let records = &run.history.records;
        for (index, record) in records.iter().enumerate() {
            // Within a run or a flood, the last call has the highest count.
            let is_last = records.get(index + 1).is_none_or(|next| next.step != record.step);
            if is_last && let Some(answer) = record.outcome.answer() {
                self.observe_answer(run.step(record), answer, run.scenario.bucket_size());
            }
        }
    }

    #[inline]
    fn observe_answer(&mut self, step: &Step, answer: &Answer, store_limit: u64) {
        let (named, is_size) = (answer.refusal.as_ref(), step.op == Op::Size);
        self.note_fields([
            answer.count.is_some() && !is_size,
            answer.allowed.is_some(),
            answer.remaining.is_some(),
            answer.reset_at.is_some(),
            answer.wait_ms().is_some(),
            named.is_some(),
            named.is_some_and(|named| named.limit.is_some()),
            is_size,
        ]);
        if !step.op.is_attempt() {
            return;
        }
        let lowest_cap = step.policy.as_ref().and_then(|caps| {
            let caps =
                caps.enforced().filter(|&(window, _)| named.is_none_or(|it| it.window == Some(window)));
            caps.map(|(_, cap)| cap).min()
        });
        let limit = lowest_cap.unwrap_or(store_limit);
        let spent = answer.remaining.map_or(0, |remaining| limit.saturating_sub(remaining.get() as u64));
        let refused = if answer.allowed == Some(false) { limit + 1 } else { 0 };
        let count = answer.count.map_or(0, |count| count.get() as u64).max(spent).max(refused);
        self.count = self.count.max(count);
        self.limit = self.limit.max(if count >= limit { limit } else { 0 });
    }
}

//! How far a campaign's answers went. A store may be wrong beyond that, and nobody would know.

use crate::history::Run;
use crate::scenario::Op;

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
        self.fields.iter_mut().zip(fields).for_each(|(own, other)| *own |= other);
    }

    pub(super) fn observe(&mut self, run: &Run) {
        self.keys = self.keys.max(run.keys.len() as u64);
        let records = &run.history.records;
        // Within a run or a flood, the last call has the highest count.
        let lasts = records.chunk_by(|one, other| one.step == other.step).filter_map(<[_]>::last);
        for (record, answer) in lasts.filter_map(|record| Some((record, record.outcome.answer()?))) {
            let (step, named) = (run.step(record), answer.refusal);
            let is_size = step.op == Op::Size;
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
                continue;
            }
            let caps = step
                .caps()
                .enforced()
                .filter(|&(window, _)| named.is_none_or(|it| it.window == Some(window)));
            let limit = caps.map(|(_, cap)| cap).min().unwrap_or(run.scenario.bucket_size());
            let spent = answer.remaining.map(|remaining| limit.saturating_sub(remaining.get() as u64));
            let refused = (answer.allowed == Some(false)).then_some(limit + 1);
            let count = answer.count.map(|count| count.get() as u64).max(spent).max(refused).unwrap_or(0);
            self.count = self.count.max(count);
            self.limit = self.limit.max(if count >= limit { limit } else { 0 });
        }
    }
}

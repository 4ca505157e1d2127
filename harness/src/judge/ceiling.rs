//! When a store with a `ceiling` may turn a key away: while that many others can still be live, and
//! only if it does not hold the key's own count.

use std::ops::RangeInclusive;

use ahash::AHashMap;
use ratetwin_reference::model::{self, Answer, Model};

use super::Evidence;
use crate::reply::Outcome;
use crate::scenario::Op;

/// What the calls so far have left in the store.
#[derive(Default)]
pub(super) struct Occupancy {
    /// For each key, the time until which the store may hold it.
    may_hold: AHashMap<u32, u64>,
    /// For each key and limit, the times at which it must.
    must_hold: AHashMap<(u32, usize), RangeInclusive<u64>>,
    /// Spares each key of a flood a count of the others.
    full_until: u64,
}

impl Occupancy {
    /// Takes in the next call, and says whether it is a failure that the ceiling explains.
    pub(super) fn turns_away(&mut self, evidence: &Evidence<'_>, index: usize) -> bool {
        let Some(ceiling) = evidence.profile.ceiling else { return false };
        let record = &evidence.records[index];
        match (evidence.run.step(record).op, &record.outcome) {
            (op, Outcome::Failed { may_have_applied: false, .. }) if op.is_attempt() => {
                // Calls that overlap this one may have come first, or yet to have stored its key.
                let is_alone = evidence.overlapping(index).next().is_none();
                let later = evidence.overlapping(index).filter(|&other| other > index).count() as u64;
                let is_held = evidence.limits(record).all(|limit| {
                    self.must_hold
                        .get(&(record.key, limit.id()))
                        .is_some_and(|times| times.contains(&record.now))
                });
                return !(is_held && is_alone)
                    && self.is_full(record.now, ceiling.saturating_sub(later), ceiling);
            }
            (op, _) if op.is_attempt() => self.add(evidence, index),
            (Op::Reset, Outcome::Answered(_))
                if evidence.run.history.requests.is_empty()
                    && evidence.overlapping(index).next().is_none() =>
            {
                *self = Self::default()
            }
            (Op::Reset, _) => self.must_hold.clear(),
            (Op::Forget | Op::Refund, _) => self.must_hold.retain(|&(key, _), _| key != record.key),
            _ => {}
        }
        false
    }

    fn add(&mut self, evidence: &Evidence<'_>, index: usize) {
        let (record, hit) =
            (&evidence.records[index], evidence.call(index, model::Op::Hit, Answer::default()));
        let grace_ms = evidence.profile.retain_ms.saturating_add(evidence.skew_ms);
        let is_sure = record.outcome.answer().is_some_and(|answer| answer.allowed != Some(false))
            && hit.at.stamp().is_exact()
            && evidence.profile.capacity.is_none();
        for limit in evidence.limits(record) {
            let until = self.may_hold.entry(record.key).or_default();
            *until = limit.twin.rests_at(&hit).end().saturating_add(grace_ms).max(*until);
            // Only a shared window is sure to last, since a key's own may have begun long before this call.
            if let Some(period) = limit.shared_period(record.now).filter(|_| is_sure) {
                self.must_hold.insert((record.key, limit.id()), record.now..=period.last);
            }
        }
    }

    /// Whether `keys` may be live at `now`.
    fn is_full(&mut self, now: u64, keys: u64, ceiling: u64) -> bool {
        if keys == 0 || now < self.full_until {
            return true;
        }
        let mut ends: Vec<u64> = self.may_hold.values().copied().collect();
        ends.sort_unstable_by(|one, other| other.cmp(one));
        let nth_latest =
            |nth: u64| usize::try_from(nth - 1).ok().and_then(|index| ends.get(index)).map_or(0, |&end| end);
        self.full_until = nth_latest(ceiling);
        now < nth_latest(keys)
    }
}

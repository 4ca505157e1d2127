//! A key's hits by time, none of them ever dropped.

use smallvec::SmallVec;

use crate::model::Stamp;

/// Each time that had a hit, in order, with the cost of all hits up to and including it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Log(SmallVec<[(i64, i64); 1]>);

impl Log {
    #[inline]
    pub(crate) fn add(&mut self, time: i64, cost: u64) {
        let place = self.place(time);
        if self.0.get(place).is_none_or(|entry| entry.0 != time) {
            self.0.insert(place, (time, self.cost_before(place)));
        }
        self.0[place..].iter_mut().for_each(|entry| entry.1 += cost.cast_signed());
    }

    /// The cost of the hits at `time` or later.
    #[inline]
    pub(crate) fn since(&self, time: i64) -> i64 {
        self.cost_before(self.0.len()) - self.cost_before(self.place(time))
    }

    #[inline]
    fn place(&self, time: i64) -> usize {
        let is_after_all = self.0.last().is_none_or(|last| last.0 < time);
        if is_after_all { self.0.len() } else { self.0.partition_point(|entry| entry.0 < time) }
    }

    #[inline]
    fn cost_before(&self, place: usize) -> i64 {
        place.checked_sub(1).map_or(0, |last| self.0[last].1)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Hits {
    /// For the most: those that were certainly charged, each as old as it can be.
    pub(crate) certain: Log,
    /// For the least: those that may have been, each as young as it can be.
    pub(crate) possible: Log,
}

impl Hits {
    #[inline]
    pub(crate) fn add(&mut self, stamp: Stamp, cost: u64, is_certain: bool) {
        self.possible.add(stamp.latest, cost);
        if is_certain {
            self.certain.add(stamp.earliest, cost);
        }
    }
}

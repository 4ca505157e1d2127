//! A bucket's level: the lowest that follows from any earlier moment at which its level had a cap.
//!
//! Each cap is a staircase that starts at its moment and gains `step` tokens in every `period`. The level is
//! the lowest staircase, less all that was spent. Only those that can still be the lowest are kept.

use std::collections::BTreeMap;

/// `step` tokens in every `period`, in any unit of time.
#[derive(Clone, Copy)]
pub(crate) struct Rate {
    pub(crate) step: i128,
    pub(crate) period: i128,
}

impl Rate {
    /// The periods that have gone by since time 0, and the time since the last of them.
    #[inline]
    fn split(self, time: i128) -> (i128, i128) {
        // Most times fit in 64 bits, where division is much quicker.
        let periods = match (u64::try_from(time), u64::try_from(self.period)) {
            (Ok(time), Ok(period)) => (time / period).into(),
            _ => time.div_euclid(self.period),
        };
        (periods, time - periods * self.period)
    }
}

/// A staircase that steps up at `phase` in each period, and that reached `height` in period 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Stairs {
    phase: i128,
    height: i128,
}

impl Stairs {
    #[inline]
    fn is_never_above(self, other: Self, step: i128) -> bool {
        self.height + if self.phase >= other.phase { 0 } else { step } <= other.height
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Level {
    spent: i128,
    newest: Option<Stairs>,
    /// Heights by phase. They rise with it, by less than one step in all, so it is empty if a step is 1.
    older: BTreeMap<i128, i128>,
}

impl Level {
    /// `None` if it never had a cap.
    #[inline]
    pub(crate) fn at(&self, time: i128, rate: Rate) -> Option<i128> {
        let newest = self.newest?;
        let (periods, phase) = rate.split(time);
        let height = |stairs: Stairs| stairs.height - if stairs.phase > phase { rate.step } else { 0 };
        let lowest = self.lowest_older(phase + 1).map(height).fold(height(newest), i128::min);
        Some(lowest + periods * rate.step - self.spent)
    }

    pub(crate) fn spent(&self) -> i128 {
        self.spent
    }

    #[inline]
    pub(crate) fn spend(&mut self, cost: u64) {
        self.spent += i128::from(cost);
    }

    /// Notes that at `time` it held no more than `level`.
    #[inline]
    pub(crate) fn cap(&mut self, time: i128, level: i64, rate: Rate) {
        let (periods, phase) = rate.split(time);
        let new = Stairs { phase, height: i128::from(level) + self.spent - periods * rate.step };
        if self.lowest_older(phase).chain(self.newest).any(|old| old.is_never_above(new, rate.step)) {
            return;
        }
        let Some(last) = self.newest.replace(new).filter(|&last| !new.is_never_above(last, rate.step)) else {
            return;
        };
        while let Some(idle) = self.first_above(last, rate.step) {
            self.older.remove(&idle.phase);
        }
        self.older.insert(last.phase, last.height);
    }

    /// One that is never below `new`. Any such lie just before its phase, or last of all.
    fn first_above(&self, new: Stairs, step: i128) -> Option<Stairs> {
        let both = [self.older.range(..=new.phase).next_back(), self.older.last_key_value()];
        let mut both = both.into_iter().flatten().map(|(&phase, &height)| Stairs { phase, height });
        both.find(|&old| new.is_never_above(old, step))
    }

    /// The lowest of all, and the lowest that steps at `phase` or later.
    #[inline]
    fn lowest_older(&self, phase: i128) -> impl Iterator<Item = Stairs> {
        let both = self.older.first_key_value().map(|first| [Some(first), self.older.range(phase..).next()]);
        both.into_iter().flatten().flatten().map(|(&phase, &height)| Stairs { phase, height })
    }
}

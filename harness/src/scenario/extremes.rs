//! Values that production seldom sees. Shrinking avoids them, and a report says which a failure needs.

use ratetwin_limiter::Window;

use super::{Op, PRESENT_MS, Scenario};

/// Early 1973. A shrunk scenario's times count from 0, which is easy to read and no date that a store will meet.
pub(crate) const EARLY_DAYS_MS: u64 = 100_000_000_000;
/// January 2038, when seconds outgrow 31 bits.
pub(crate) const FAR_FUTURE_MS: u64 = (1 << 31) * 1_000;
const ORDINARY_WINDOWS_MS: std::ops::RangeInclusive<u64> = 10..=366 * 86_400_000;
const LARGEST_ORDINARY_AMOUNT: u64 = 1_000_000;
const LONGEST_ORDINARY_KEY: usize = 4_096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Extreme {
    Time(u64),
    Window(u64),
    Limit(u64),
    BucketSize(u64),
    Block(u64),
    Cost(u64),
    KeyBytes(usize),
}

impl Scenario {
    pub(crate) fn extremes(&self) -> impl Iterator<Item = Extreme> + use<> {
        let steps = || self.steps.iter();
        let is_large = |amount: &u64| *amount > LARGEST_ORDINARY_AMOUNT;
        let longest_key = steps().map(|step| step.key_text().len()).max();
        let extremes = [
            steps().map(|step| step.last_at()).max().filter(|&at| at >= FAR_FUTURE_MS).map(Extreme::Time),
            (!ORDINARY_WINDOWS_MS.contains(&self.window_ms)).then_some(Extreme::Window(self.window_ms)),
            Some(self.limit).filter(is_large).map(Extreme::Limit),
            self.bucket_size.filter(is_large).map(Extreme::BucketSize),
            self.block_ms.filter(|ms| !ORDINARY_WINDOWS_MS.contains(ms)).map(Extreme::Block),
            steps().map(|step| step.cost).max().filter(is_large).map(Extreme::Cost),
            longest_key.filter(|&bytes| bytes > LONGEST_ORDINARY_KEY).map(Extreme::KeyBytes),
        ];
        extremes.into_iter().flatten()
    }

    /// The same calls in the present day, each at the same place in its window, if they are in the early days.
    pub(crate) fn at_present(&self) -> Option<Self> {
        (self.start() < EARLY_DAYS_MS && self.earlier.is_empty()).then_some(())?;
        let has_policy = self.steps.iter().any(|step| step.op == Op::Check);
        // Thirty weeks are a whole number of each of a policy's windows.
        let period_ms = if has_policy { 30 * Window::PerWeek.length_ms() } else { self.window_ms };
        let mut moved = self.clone();
        moved.steps.iter_mut().for_each(|step| step.at += PRESENT_MS.next_multiple_of(period_ms));
        moved.validate().is_ok().then_some(moved)
    }
}

//! The fixed window's one right answer, with none of its tolerances, for any profile.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};

use crate::fixed_window::{FixedWindow, Key};
use crate::model::Settings;
use crate::{Anchor, Boundary, Charges, Counter};

/// How one counter behaves, as pure functions. Times and counts saturate at `u64::MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Counting(FixedWindow);

impl Counting {
    /// Counting in windows of `window_ms`, or of 1 ms if that is 0. Under [`Anchor::PerKey`] the offset is 0.
    pub fn new(window_ms: u64, anchor: Anchor, boundary: Boundary, charges: Charges) -> Self {
        let (window_ms, anchor) =
            (window_ms.max(1), if anchor == Anchor::PerKey { Anchor::Epoch } else { anchor });
        Self(FixedWindow(Settings { window_ms, anchor, boundary, charges, ..Settings::default() }))
    }

    /// The empty counter that a key with no window gets at `now`.
    pub fn fresh(self, now: u64) -> Counter {
        self.0.fresh(now)
    }

    /// Whether the counter's window is over at `now`.
    pub fn has_ended(self, counter: Counter, now: u64) -> bool {
        self.0.has_ended(counter, now)
    }

    /// The counter after a hit of `cost`, and whether the hit was allowed.
    pub fn hit(self, counter: Counter, cost: u64, limit: u64) -> (Counter, bool) {
        self.0.hit(counter, cost, limit)
    }

    /// The counter after one hit is taken back.
    pub fn refund(self, counter: Counter) -> Counter {
        FixedWindow::refund(counter)
    }
}

/// A twin for any [`Counting`]: for each key, every window that it was ever hit in.
#[derive(Debug)]
pub struct ProfileTwin<K, S = RandomState> {
    model: FixedWindow,
    pub(crate) keys: HashMap<K, Key, S>,
}

impl<K: Hash + Eq> ProfileTwin<K> {
    /// A twin that has counted nothing.
    pub fn new(counting: Counting) -> Self {
        Self::with_capacity_and_hasher(counting, 0, RandomState::new())
    }
}

impl<K: Hash + Eq, S: BuildHasher> ProfileTwin<K, S> {
    /// The same with room for `counters` of them, and a hasher that suits the keys.
    pub fn with_capacity_and_hasher(counting: Counting, counters: usize, hasher: S) -> Self {
        Self { model: counting.0, keys: HashMap::with_capacity_and_hasher(counters, hasher) }
    }

    /// Counts a hit of `cost`. Gives the key's counter after it, and whether it was allowed.
    pub fn hit(&mut self, key: K, now: u64, cost: u64, limit: u64) -> (Counter, bool) {
        let key = self.keys.entry(key).or_default();
        let (counter, allowed) = self.model.hit(self.model.counter(key, now), cost, limit);
        self.model.store(key, counter);
        (counter, allowed)
    }

    /// The key's counter at `now`. Changes nothing.
    pub fn peek(&self, key: K, now: u64) -> Counter {
        self.model.counter(self.keys.get(&key).unwrap_or(&Key::default()), now)
    }

    /// Takes one hit back from the key's window at `now`, if it has one.
    pub fn refund(&mut self, key: K, now: u64) {
        if let Some(key) = self.keys.get_mut(&key).filter(|key| self.model.counter(key, now).count > 0) {
            self.model.store(key, FixedWindow::refund(self.model.counter(key, now)));
        }
    }

    /// Drops one key.
    pub fn forget(&mut self, key: &K) {
        self.keys.remove(key);
    }

    /// Drops every key.
    pub fn reset(&mut self) {
        self.keys.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The counts of hits on one key at these times, in windows of 10 ms with a limit of 2.
    fn counts<const N: usize>(
        anchor: Anchor,
        boundary: Boundary,
        charges: Charges,
        times: [u64; N],
    ) -> [u64; N] {
        let mut twin = ProfileTwin::new(Counting::new(10, anchor, boundary, charges));
        times.map(|now| twin.hit((), now, 1, 2).0.count)
    }

    #[test]
    fn each_profile_field_changes_the_counts_as_it_says() {
        let times = [5, 9, 9, 10, 11, 15, 16];
        assert_eq!(counts(Anchor::Epoch, Boundary::New, Charges::All, times), [1, 2, 3, 1, 2, 3, 4]);
        assert_eq!(counts(Anchor::Epoch, Boundary::Old, Charges::All, times), [1, 2, 3, 4, 1, 2, 3]);
        assert_eq!(counts(Anchor::FirstHit, Boundary::New, Charges::All, times), [1, 2, 3, 4, 5, 1, 2]);
        assert_eq!(counts(Anchor::FirstHit, Boundary::Old, Charges::All, times), [1, 2, 3, 4, 5, 6, 1]);
        assert_eq!(counts(Anchor::Epoch, Boundary::New, Charges::Admitted, times), [1, 2, 2, 1, 2, 2, 2]);
    }

    #[test]
    fn one_counter_is_raised_lowered_and_ended() {
        let counting = Counting::new(10, Anchor::Epoch, Boundary::New, Charges::All);
        let (counter, allowed) = counting.hit(counting.fresh(25), 3, 2);
        assert_eq!((counting.refund(counter), allowed), (Counter { end: 30, count: 2 }, false));
        assert_eq!([29, 30].map(|now| counting.has_ended(counter, now)), [false, true]);
    }

    #[test]
    fn keys_are_refunded_forgotten_and_reset() {
        let mut twin = ProfileTwin::new(Counting::new(10, Anchor::FirstHit, Boundary::New, Charges::All));
        let counts = |twin: &ProfileTwin<u8>| [0, 1, 2].map(|key| twin.peek(key, 5).count);
        (0..3).for_each(|key| assert!(twin.hit(key, 0, 2, 2).1));
        twin.refund(0, 5);
        twin.refund(2, 10);
        twin.forget(&1);
        assert_eq!(counts(&twin), [1, 0, 2]);
        twin.reset();
        assert_eq!(counts(&twin), [0; 3]);
    }
}

//! Twins for stores that differ from the contract on purpose.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};

/// Where windows start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Anchor {
    /// At multiples of the window's length since the epoch.
    #[default]
    Epoch,
    /// At a key's first hit after its last window ended.
    FirstHit,
}

/// Which window holds the instant at which one ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Boundary {
    /// The next one.
    #[default]
    New,
    /// The one that ends.
    Old,
}

/// Which hits are counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Charges {
    /// Every one.
    #[default]
    All,
    /// Only those that stay within the limit.
    Admitted,
}

/// One key's count in one window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Counter {
    /// When the window ends.
    pub end: u64,
    /// The hits counted in it.
    pub count: u64,
}

/// How one counter behaves, as pure functions. Times and counts saturate at `u64::MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Counting {
    window_ms: u64,
    anchor: Anchor,
    boundary: Boundary,
    charges: Charges,
}

impl Counting {
    /// Counting in windows of `window_ms`, or of 1 ms if that is 0.
    pub fn new(window_ms: u64, anchor: Anchor, boundary: Boundary, charges: Charges) -> Self {
        Self { window_ms: window_ms.max(1), anchor, boundary, charges }
    }

    /// The empty counter that a key with no window gets at `now`.
    #[inline]
    pub fn fresh(self, now: u64) -> Counter {
        let into_window = now % self.window_ms;
        let end = match (self.anchor, self.boundary) {
            (Anchor::FirstHit, _) => now.saturating_add(self.window_ms),
            (Anchor::Epoch, Boundary::Old) if into_window == 0 => now,
            (Anchor::Epoch, _) => (now - into_window).saturating_add(self.window_ms),
        };
        Counter { end, count: 0 }
    }

    /// Whether the counter's window is over at `now`.
    #[inline]
    pub fn has_ended(self, counter: Counter, now: u64) -> bool {
        match self.boundary {
            Boundary::New => now >= counter.end,
            Boundary::Old => now > counter.end,
        }
    }

    /// The counter after a hit of `cost`, and whether the hit was allowed.
    #[inline]
    pub fn hit(self, counter: Counter, cost: u64, limit: u64) -> (Counter, bool) {
        let raised = Counter { count: counter.count.saturating_add(cost), ..counter };
        let allowed = raised.count <= limit;
        if allowed || self.charges == Charges::All { (raised, allowed) } else { (counter, false) }
    }

    /// The counter after one hit is taken back.
    pub fn refund(self, counter: Counter) -> Counter {
        Counter { count: counter.count.saturating_sub(1), ..counter }
    }
}

/// A twin for any [`Counting`]: for each key, every window that it was ever hit in.
#[derive(Debug)]
pub struct ProfileTwin<K, S = RandomState> {
    counting: Counting,
    /// By key and by the end of a window on the epoch's grid. A first-hit key has one window at a
    /// time, filed under 0.
    counters: HashMap<(K, u64), Counter, S>,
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
        Self { counting, counters: HashMap::with_capacity_and_hasher(counters, hasher) }
    }

    #[inline]
    fn place(&self, key: K, fresh: Counter) -> (K, u64) {
        (key, if self.counting.anchor == Anchor::Epoch { fresh.end } else { 0 })
    }

    /// Counts a hit of `cost`. Gives the key's counter after it, and whether it was allowed.
    #[inline]
    pub fn hit(&mut self, key: K, now: u64, cost: u64, limit: u64) -> (Counter, bool) {
        let fresh = self.counting.fresh(now);
        let place = self.place(key, fresh);
        let held = self.counters.entry(place).or_insert(fresh);
        if self.counting.has_ended(*held, now) {
            *held = fresh;
        }
        let (counter, allowed) = self.counting.hit(*held, cost, limit);
        *held = counter;
        (counter, allowed)
    }

    /// The key's counter at `now`. Changes nothing.
    pub fn peek(&self, key: K, now: u64) -> Counter {
        let fresh = self.counting.fresh(now);
        match self.counters.get(&self.place(key, fresh)) {
            Some(&held) if !self.counting.has_ended(held, now) => held,
            _ => fresh,
        }
    }

    /// Takes one hit back from the key's window at `now`, if it has one.
    pub fn refund(&mut self, key: K, now: u64) {
        let place = self.place(key, self.counting.fresh(now));
        if let Some(held) = self.counters.get_mut(&place)
            && !self.counting.has_ended(*held, now)
        {
            *held = self.counting.refund(*held);
        }
    }

    /// Drops one key.
    pub fn forget(&mut self, key: &K) {
        self.counters.retain(|(held, _), _| held != key);
    }

    /// Drops every key.
    pub fn reset(&mut self) {
        self.counters.clear();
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
    fn under_the_default_profile_it_is_the_twin_store_on_any_clock() {
        use ratetwin_limiter::Store;

        let store = crate::TwinStore::new(7).unwrap();
        let mut twin = ProfileTwin::new(Counting::new(7, Anchor::Epoch, Boundary::New, Charges::All));
        for nth in 0..500 {
            let (key, now) = (["a", "b", ""][nth as usize % 3], nth * nth % 61);
            let (tally, (counter, _)) = (store.hit(key, now).unwrap(), twin.hit(key, now, 1, 1));
            assert_eq!((counter.count, counter.end), (tally.count(), tally.reset_at()));
        }
    }
}

//! The counts for one window length: the latest window, and a spare for hits that come late.

use std::sync::OnceLock;

use super::slot::{Held, Slot};
use super::table::Key;

/// A thread that holds both slots takes the latest first.
#[derive(Default)]
pub(super) struct Counters {
    latest: Slot,
    spare: OnceLock<Box<Slot>>,
}

impl Counters {
    /// Adds 1 to the key's count in the window that ends at `end`, if that is below `cap`.
    /// Returns the count before.
    #[inline(always)]
    pub(super) fn add_below(&self, key: &Key<'_>, end: u64, cap: u64) -> u64 {
        if let Some(before) = self.latest.add_if_spread(key, end, cap) {
            return before;
        }
        let latest = self.latest.hold();
        if end == latest.end() {
            latest.add_below(key, cap)
        } else {
            self.add_elsewhere(latest, key, end, cap)
        }
    }

    fn add_elsewhere(&self, mut latest: Held<'_>, key: &Key<'_>, end: u64, cap: u64) -> u64 {
        if end < latest.end() {
            drop(latest);
            return self.add_to_spare(key, end, cap);
        }
        self.begin(&mut latest, end);
        latest.add_below(key, cap)
    }

    fn begin(&self, latest: &mut Held<'_>, end: u64) {
        latest.begin(end);
        if let Some(spare) = self.spare.get() {
            latest.absorb(spare);
        }
    }

    #[cold]
    fn add_to_spare(&self, key: &Key<'_>, end: u64, cap: u64) -> u64 {
        let spare = self.spare.get_or_init(Box::default);
        spare.add_if_spread(key, end, cap).unwrap_or_else(|| {
            let mut spare = spare.hold();
            if spare.end() != end {
                spare.begin(end);
            }
            spare.add_below(key, cap)
        })
    }

    pub(super) fn len(&self) -> u64 {
        let latest = self.latest.hold();
        (latest.len() + self.spare.get().map_or(0, |spare| spare.hold().len())) as u64
    }

    /// Forgets every count, and which window was the latest.
    pub(super) fn reset(&self) {
        self.begin(&mut self.latest.hold(), 0);
        self.latest.free_ended(usize::MAX);
    }
}

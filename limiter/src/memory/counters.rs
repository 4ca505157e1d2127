//! The counts for one window length: the latest window, and a spare for hits that come late.

use std::sync::OnceLock;

use super::ceiling::{Full, Share};
use super::slot::{FREE_BYTES, Held, Slot};
use super::table::Key;

/// A thread that holds both slots takes the latest first.
pub(super) struct Counters {
    latest: Slot,
    spare: OnceLock<Box<Slot>>,
}

impl Counters {
    #[inline]
    pub(super) fn new(share: Share) -> Self {
        Self { latest: Slot::new(share), spare: OnceLock::new() }
    }

    /// Adds 1 to the key's count in the window that ends at `end`, if that is below `cap`.
    /// Returns the count before.
    #[inline(always)]
    pub(super) fn add_below(&self, key: &Key<'_>, end: u64, cap: u64) -> Result<u64, Full> {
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

    fn add_elsewhere(&self, mut latest: Held<'_>, key: &Key<'_>, end: u64, cap: u64) -> Result<u64, Full> {
        if end < latest.end() {
            let spare = self.spare.get_or_init(|| Box::new(Slot::new(latest.share().clone())));
            drop(latest);
            return add_to_spare(spare, key, end, cap);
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

    /// Lets go of the windows that have ended by `now`, and frees some of them. True if it did either.
    fn reclaim(&self, now: u64) -> bool {
        [&self.latest].into_iter().chain(self.spare.get().map(Box::as_ref)).any(|slot| {
            let mut held = slot.hold();
            let has_ended = (1..=now).contains(&held.end());
            if has_ended {
                held.begin(0);
            }
            drop(held);
            slot.free_ended(FREE_BYTES) || has_ended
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

#[cold]
fn add_to_spare(spare: &Slot, key: &Key<'_>, end: u64, cap: u64) -> Result<u64, Full> {
    spare.add_if_spread(key, end, cap).unwrap_or_else(|| {
        let mut spare = spare.hold();
        if spare.end() != end {
            spare.begin(end);
        }
        spare.add_below(key, cap)
    })
}

/// Tries `add` again, after it found no room, for as long as any of `all` has ended windows to free.
#[cold]
pub(super) fn retry_with_room(
    all: &[Counters],
    now: u64,
    add: impl Fn() -> Result<u64, Full>,
) -> Result<u64, Full> {
    loop {
        // The try that failed may have freed the last of them, so there is always one more.
        let reclaimed = all.iter().any(|counters| counters.reclaim(now));
        match add() {
            Err(Full) if reclaimed => {}
            result => return result,
        }
    }
}

//! The memory store.

use std::{fmt, slice};

use ahash::RandomState;

use super::ceiling::Share;
use super::counters::{Counters, retry_with_room};
use super::table::Key;
use crate::{Error, Store, Tally, window};

/// A [`Store`] in this process's memory, shared by threads.
///
/// It holds the latest window that it has seen, and lets go of it whole when a later one begins.
/// There is no timer and no background thread. A window of many megabytes is freed a few megabytes
/// at a time by the hits that follow, so that no caller pays for all of it.
///
/// A hit for an earlier window is counted apart, in one spare window, which starts afresh when a
/// hit for another earlier window comes or a later window begins. So after the clock steps back a
/// count can be too low, and never too high.
pub struct MemoryStore {
    window_ms: u64,
    seed: RandomState,
    counters: Counters,
}

impl MemoryStore {
    /// An empty store. A window shorter than 1 ms is refused.
    #[inline]
    pub fn new(window_ms: u64) -> Result<Self, Error> {
        window::validate_length(window_ms)?;
        Ok(Self { window_ms, seed: RandomState::new(), counters: Counters::new(Share::default()) })
    }

    /// This new store, holding at most `bytes` of heap, which is 8,192 or more.
    ///
    /// A new key for which there is no room is an error of the kind [`Full`](crate::ErrorKind::Full).
    /// The keys that are held go on counting, and there is room again when their window ends.
    pub fn with_ceiling(self, bytes: usize) -> Result<Self, Error> {
        let [share] = Share::of(bytes, self.counters.len())?;
        Ok(Self { counters: Counters::new(share), ..self })
    }

    #[cold]
    #[inline(never)]
    fn add_with_room(&self, key: &str, now: u64, end: u64) -> Result<u64, Error> {
        let add = || self.counters.add_below(&Key::new(key.as_bytes(), &self.seed), end, u64::MAX);
        retry_with_room(slice::from_ref(&self.counters), now, add).map_err(|full| full.into_error(false))
    }
}

impl Store for MemoryStore {
    #[inline]
    fn hit(&self, key: &str, now: u64) -> Result<Tally, Error> {
        let end = window::end_of(now, self.window_ms)?;
        let before = self.counters.add_below(&Key::new(key.as_bytes(), &self.seed), end, u64::MAX);
        let before = before.or_else(|_| self.add_with_room(key, now, end))?;
        Ok(Tally::new(before.saturating_add(1), end))
    }

    fn window_length_ms(&self) -> Option<u64> {
        Some(self.window_ms)
    }

    fn reset(&self) -> Result<(), Error> {
        self.counters.reset();
        Ok(())
    }

    fn size(&self) -> Result<u64, Error> {
        Ok(self.counters.len())
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").field("window_ms", &self.window_ms).finish_non_exhaustive()
    }
}

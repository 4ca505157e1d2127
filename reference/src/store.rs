//! The twin of a store.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ratetwin_limiter::{Error, ErrorKind, Store, Tally};

use crate::window_end;

/// One map from a window's end and a key to a count. It never evicts.
#[derive(Debug)]
pub struct TwinStore {
    window_ms: u64,
    counts: Mutex<BTreeMap<(u64, String), u64>>,
}

impl TwinStore {
    /// An empty store. A window shorter than 1 ms is refused.
    pub fn new(window_ms: u64) -> Result<Self, Error> {
        if window_ms == 0 {
            return Err(Error::not_counted(ErrorKind::InvalidConfig, "a window lasts at least 1 ms"));
        }
        Ok(Self { window_ms, counts: Mutex::default() })
    }

    fn counts(&self) -> MutexGuard<'_, BTreeMap<(u64, String), u64>> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Store for TwinStore {
    fn hit(&self, key: &str, now: u64) -> Result<Tally, Error> {
        let end = window_end(now, self.window_ms)?;
        let mut counts = self.counts();
        let count = counts.entry((end, key.to_owned())).or_insert(0);
        *count += 1;
        Ok(Tally::new(*count, end))
    }

    fn reset(&self) -> Result<(), Error> {
        self.counts().clear();
        Ok(())
    }

    fn size(&self) -> Result<u64, Error> {
        Ok(self.counts().len() as u64)
    }
}

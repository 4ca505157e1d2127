//! The bound on the heap that counts may take.

use std::array;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::{Error, ErrorKind, Window};

/// Kept back for what is allocated outside any table: the ledger, the spare slots and an error.
const FIXED_BYTES: usize = 2 << 10;
const LOWEST_BYTES: usize = 8 << 10;
const LENGTHS: usize = Window::ALL.len();

/// There is no room for a new key.
#[derive(Debug)]
pub(super) struct Full;

impl Full {
    #[cold]
    pub(super) fn into_error(self, has_counted: bool) -> Error {
        let error = if has_counted { Error::maybe_counted } else { Error::not_counted };
        error(ErrorKind::Full, "the memory ceiling leaves no room for a new key")
    }
}

struct Ledger {
    ceiling: usize,
    /// The bytes of each window length that has been used.
    taken: [Option<usize>; LENGTHS],
}

impl Ledger {
    /// The lengths in use get equal shares. Otherwise a day's keys would take what each minute frees,
    /// until none of them had room in the minute.
    fn room(&mut self, length: usize) -> usize {
        let own = *self.taken[length].get_or_insert(0);
        let in_use = self.taken.iter().flatten();
        let share = self.ceiling / in_use.clone().count();
        share.saturating_sub(own).min(self.ceiling - in_use.sum::<usize>())
    }
}

/// One window length's part of a ceiling. The default has no bound.
#[derive(Clone, Default)]
pub(super) struct Share(Option<Arc<(Arc<Mutex<Ledger>>, usize)>>);

impl Share {
    /// A share for each of `N` window lengths, which hold `counters` so far.
    pub(super) fn of<const N: usize>(ceiling_bytes: usize, counters: u64) -> Result<[Self; N], Error> {
        if counters > 0 {
            return Err(Error::not_counted(
                ErrorKind::InvalidConfig,
                "a ceiling is set before anything is counted",
            ));
        }
        if ceiling_bytes < LOWEST_BYTES {
            let message = format!("a ceiling is a number of bytes, and at least {LOWEST_BYTES}");
            return Err(Error::not_counted(ErrorKind::InvalidConfig, message));
        }
        let ledger =
            Arc::new(Mutex::new(Ledger { ceiling: ceiling_bytes - FIXED_BYTES, taken: [None; LENGTHS] }));
        Ok(array::from_fn(|length| Self(Some(Arc::new((Arc::clone(&ledger), length))))))
    }

    #[inline]
    fn ledger(&self) -> Option<(MutexGuard<'_, Ledger>, usize)> {
        let (ledger, length) = self.0.as_deref()?;
        Some((ledger.lock().unwrap_or_else(PoisonError::into_inner), *length))
    }

    pub(super) fn room(&self) -> usize {
        self.ledger().map_or(usize::MAX, |(mut ledger, length)| ledger.room(length))
    }

    /// Takes bytes that are about to be allocated.
    #[inline]
    pub(super) fn take(&self, bytes: usize) -> Result<(), Full> {
        let Some((mut ledger, length)) = self.ledger() else { return Ok(()) };
        if bytes > ledger.room(length) {
            return Err(Full);
        }
        ledger.taken[length] = ledger.taken[length].map(|taken| taken + bytes);
        Ok(())
    }

    /// Gives back bytes that have been freed.
    #[inline]
    pub(super) fn give_back(&self, bytes: usize) {
        if let Some((mut ledger, length)) = self.ledger() {
            ledger.taken[length] = ledger.taken[length].map(|taken| taken - bytes);
        }
    }
}

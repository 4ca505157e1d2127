//! A lock that is held for nanoseconds at a time.

use std::hint;
use std::sync::{PoisonError, TryLockError};

use crate::sync::{Mutex, MutexGuard, TRIES};

/// Spins between tries: about a microsecond, in which the holder can make dozens of hits.
const SPINS: usize = 64;

/// A mutex whose waiters back off. Those of a plain one watch its cache line, and so take the line
/// from the holder on every hit, which costs several times as much as the hit.
///
/// Poisoning is ignored.
pub(super) struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    #[inline]
    pub(super) fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    #[inline(always)]
    pub(super) fn lock(&self) -> MutexGuard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.wait())
    }

    #[inline(always)]
    pub(super) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// Takes a lock that was just found held. Sleeps in the end, since the holder may need this core.
    #[cold]
    pub(super) fn wait(&self) -> MutexGuard<'_, T> {
        let try_later = |_| {
            (0..SPINS).for_each(|_| hint::spin_loop());
            self.try_lock()
        };
        (0..TRIES)
            .find_map(try_later)
            .unwrap_or_else(|| self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

//! A one-window limiter over any store.

use std::time::Duration;

use crate::{AsyncStore, Clock, Error, Store, SystemClock, Tally};

/// Allows each key `limit` attempts in each of a store's windows. Refused attempts are counted too.
///
/// ```
/// use ratetwin_limiter::{ManualClock, MemoryStore, StoreLimiter};
///
/// let limiter = StoreLimiter::new(MemoryStore::new(1_000)?, 1).with_clock(ManualClock::new(250));
/// assert!(limiter.check("alice")?.is_allowed());
/// assert_eq!(limiter.check("alice")?.retry_after().as_millis(), 750);
/// # Ok::<(), ratetwin_limiter::Error>(())
/// ```
#[derive(Debug)]
pub struct StoreLimiter<S, C = SystemClock> {
    store: S,
    limit: u64,
    clock: C,
}

impl<S> StoreLimiter<S> {
    /// A limiter on the system's clock. A limit of 0 refuses every attempt.
    pub fn new(store: S, limit: u64) -> Self {
        Self { store, limit, clock: SystemClock }
    }
}

impl<S, C> StoreLimiter<S, C> {
    /// This limiter on another clock.
    pub fn with_clock<D: Clock>(self, clock: D) -> StoreLimiter<S, D> {
        StoreLimiter { store: self.store, limit: self.limit, clock }
    }

    /// The store that counts.
    pub fn store(&self) -> &S {
        &self.store
    }

    /// How many attempts each window allows.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    fn decide(&self, tally: Tally, now: u64) -> Allowance {
        let allowed = tally.count() <= self.limit;
        let reset_in_ms = tally.reset_at().saturating_sub(now);
        let remaining = self.limit.saturating_sub(tally.count());
        Allowance { allowed, remaining, reset_at: tally.reset_at(), reset_in_ms }
    }
}

impl<S: Store, C: Clock> StoreLimiter<S, C> {
    /// Counts and decides one attempt.
    pub fn check(&self, key: &str) -> Result<Allowance, Error> {
        let now = self.clock.now_ms();
        Ok(self.decide(self.store.hit(key, now)?, now))
    }

    /// Closes the store.
    pub fn close(&self) -> Result<(), Error> {
        self.store.close()
    }
}

impl<S: AsyncStore, C: Clock> StoreLimiter<S, C> {
    /// Counts and decides one attempt.
    pub async fn check_async(&self, key: &str) -> Result<Allowance, Error> {
        let now = self.clock.now_ms();
        Ok(self.decide(self.store.hit(key, now).await?, now))
    }

    /// Closes the store.
    pub async fn close_async(&self) -> Result<(), Error> {
        self.store.close().await
    }
}

/// A [`StoreLimiter`]'s answer.
#[derive(Clone, Copy, Debug, Eq)]
#[must_use]
pub struct Allowance {
    allowed: bool,
    remaining: u64,
    reset_at: u64,
    reset_in_ms: u64,
}

/// Two allowed answers that differ only in when they were given are equal.
impl PartialEq for Allowance {
    fn eq(&self, other: &Self) -> bool {
        let fields = |it: &Self| (it.allowed, it.remaining, it.reset_at, it.retry_after());
        fields(self) == fields(other)
    }
}

impl Allowance {
    /// Whether the attempt may go ahead.
    pub const fn is_allowed(self) -> bool {
        self.allowed
    }

    /// How many more attempts this window allows.
    pub const fn remaining(self) -> u64 {
        self.remaining
    }

    /// The end of the window, in milliseconds since the Unix epoch.
    pub const fn reset_at(self) -> u64 {
        self.reset_at
    }

    /// For a refused attempt, the wait until [`reset_at`](Self::reset_at) on the limiter's own
    /// clock. For an allowed one, zero.
    pub const fn retry_after(self) -> Duration {
        if self.allowed { Duration::ZERO } else { self.reset_after() }
    }

    /// The wait until [`reset_at`](Self::reset_at) on the limiter's own clock, whatever the verdict.
    pub const fn reset_after(self) -> Duration {
        Duration::from_millis(self.reset_in_ms)
    }
}

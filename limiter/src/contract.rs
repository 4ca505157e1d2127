//! What stores and limiters promise. Times are milliseconds since the Unix epoch.

use crate::{Checked, Decision, Error, Policy};

/// A key's count in one window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tally {
    count: u64,
    reset_at: u64,
}

impl Tally {
    /// `count` hits in the window that ends at `reset_at`.
    #[inline]
    pub const fn new(count: u64, reset_at: u64) -> Self {
        Self { count, reset_at }
    }

    /// The key's hits in the window, the latest included.
    #[inline]
    pub const fn count(self) -> u64 {
        self.count
    }

    /// The end of the window, which is the first instant of the next.
    #[inline]
    pub const fn reset_at(self) -> u64 {
        self.reset_at
    }
}

/// A counter in fixed windows. It counts and does not decide, so it never needs the limit.
///
/// Any two different strings are different keys.
pub trait Store: Send + Sync {
    /// Counts one attempt in the window that holds `now`.
    fn hit(&self, key: &str, now: u64) -> Result<Tally, Error>;

    /// The length of its windows, if it tells.
    fn window_length_ms(&self) -> Option<u64> {
        None
    }

    /// Forgets every count. Optional.
    fn reset(&self) -> Result<(), Error> {
        Err(Error::unsupported("reset"))
    }

    /// How many counters are held. Optional.
    fn size(&self) -> Result<u64, Error> {
        Err(Error::unsupported("size"))
    }

    /// Releases connections, if there are any.
    fn close(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// A [`Store`] that waits for its backend.
pub trait AsyncStore: Send + Sync {
    /// Counts one attempt in the window that holds `now`.
    fn hit(&self, key: &str, now: u64) -> impl Future<Output = Result<Tally, Error>> + Send;

    /// The length of its windows, if it tells.
    fn window_length_ms(&self) -> Option<u64> {
        None
    }

    /// Forgets every count. Optional.
    fn reset(&self) -> impl Future<Output = Result<(), Error>> + Send {
        async { Err(Error::unsupported("reset")) }
    }

    /// How many counters are held. Optional.
    fn size(&self) -> impl Future<Output = Result<u64, Error>> + Send {
        async { Err(Error::unsupported("size")) }
    }

    /// Releases connections, if there are any.
    fn close(&self) -> impl Future<Output = Result<(), Error>> + Send {
        async { Ok(()) }
    }
}

/// A decision over several windows, at the time that the limiter's own clock shows.
///
/// Windows are taken smallest first. One below its cap is incremented. The first one at its cap
/// refuses, is not incremented, and ends the check.
pub trait Limiter: Send + Sync {
    /// Decides one attempt. A failure of the backend is an error, never a verdict.
    fn check(&self, key: &str, policy: &Policy) -> Result<Decision, Error>;

    /// [`check`](Self::check), which also tells what remains.
    fn check_with_quota(&self, key: &str, policy: &Policy) -> Result<Checked, Error> {
        self.check(key, policy).map(Checked::from)
    }
}

/// A [`Limiter`] that waits for its backend.
pub trait AsyncLimiter: Send + Sync {
    /// Decides one attempt. A failure of the backend is an error, never a verdict.
    fn check(&self, key: &str, policy: &Policy) -> impl Future<Output = Result<Decision, Error>> + Send;

    /// [`check`](Self::check), which also tells what remains.
    fn check_with_quota(
        &self,
        key: &str,
        policy: &Policy,
    ) -> impl Future<Output = Result<Checked, Error>> + Send {
        let check = self.check(key, policy);
        async { check.await.map(Checked::from) }
    }
}

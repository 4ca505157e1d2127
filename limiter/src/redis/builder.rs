//! The settings of a Redis store.

use std::fmt;
use std::time::Duration;

use redis::Client;

use super::RedisStore;
use super::connection::Connection;
use crate::{Error, ErrorKind, window};

/// Redis adds a key's life to the time, and the sum must fit in an `i64`.
const MAX_LIFE_MS: u64 = 1 << 62;

/// The settings of a [`RedisStore`].
#[derive(Clone)]
#[must_use]
pub struct RedisStoreBuilder {
    client: Client,
    window_ms: u64,
    prefix: String,
    grace: Duration,
    timeout: Duration,
}

impl RedisStoreBuilder {
    pub(super) fn new(client: Client, window_ms: u64) -> Self {
        let (grace, timeout) = (Duration::from_secs(30), Duration::from_secs(2));
        Self { client, window_ms, prefix: "RL".into(), grace, timeout }
    }

    /// What the store's Redis keys start with, `RL` by default. It cannot hold a `#`.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// How much longer than one window a counter lives, for requests that arrive late and clocks that
    /// differ. The default is 30 seconds.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    /// How long a hit may take, connecting included. The default is 2 seconds, and with
    /// [`Duration::MAX`] no timer is set.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Checks the settings. It connects to nothing: the first call does.
    pub fn build(self) -> Result<RedisStore, Error> {
        let invalid = |why| Error::not_counted(ErrorKind::InvalidConfig, why);
        window::validate_length(self.window_ms)?;
        if self.prefix.contains('#') {
            return Err(invalid("a prefix cannot hold `#`, which ends it in a Redis key"));
        }
        if self.timeout.is_zero() {
            return Err(invalid("a time-out of zero would fail every hit"));
        }
        let life_ms = u64::try_from(self.grace.as_millis() + u128::from(self.window_ms))
            .ok()
            .filter(|&life_ms| life_ms <= MAX_LIFE_MS)
            .ok_or_else(|| invalid("the window and the grace together last more than 2^62 ms"))?;
        let connection = Connection::new(&self.client, self.timeout)?;
        Ok(RedisStore::new(connection, &self.prefix, self.window_ms, life_ms))
    }
}

/// Leaves out the client, which may hold a password.
impl fmt::Debug for RedisStoreBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStoreBuilder")
            .field("window_ms", &self.window_ms)
            .field("prefix", &self.prefix)
            .field("grace", &self.grace)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}

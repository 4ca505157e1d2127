//! The settings of a SQLite store.

use std::path::PathBuf;
use std::time::Duration;

use super::{SqliteStore, file};
use crate::{Error, ErrorKind, window};

/// SQLite takes its busy time-out as milliseconds in an `i32`.
const MAX_TIMEOUT: Duration = Duration::from_millis(i32::MAX as u64);

/// The settings of a [`SqliteStore`].
#[derive(Clone, Debug)]
#[must_use]
pub struct SqliteStoreBuilder {
    path: PathBuf,
    window_ms: u64,
    prefix: String,
    grace: Duration,
    timeout: Duration,
}

impl SqliteStoreBuilder {
    pub(super) fn new(path: PathBuf, window_ms: u64) -> Self {
        let (grace, timeout) = (Duration::from_secs(30), Duration::from_secs(5));
        Self { path, window_ms, prefix: "RL".into(), grace, timeout }
    }

    /// Stores on one file share their counts when they have the same prefix and window length, and
    /// nothing otherwise. The default is `RL`.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// How long a counter outlives its window, for hits that arrive late. The default is 30 seconds.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    /// How long a call waits while another connection holds the file. The default is 5 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout.min(MAX_TIMEOUT);
        self
    }

    /// Checks the settings and opens the file, creating it and its tables if need be.
    pub fn build(self) -> Result<SqliteStore, Error> {
        self.build_for(rusqlite::version_number())
    }

    pub(super) fn build_for(self, sqlite_version: i32) -> Result<SqliteStore, Error> {
        window::validate_length(self.window_ms)?;
        let window_ms = i64::try_from(self.window_ms).map_err(|_| {
            Error::not_counted(ErrorKind::InvalidConfig, "a window in SQLite lasts less than 2^63 ms")
        })?;
        let grace_ms = i64::try_from(self.grace.as_millis()).unwrap_or(i64::MAX);
        let file = file::open(&self.path, self.timeout, sqlite_version)?;
        Ok(SqliteStore::new(file, self.prefix, window_ms, grace_ms))
    }
}

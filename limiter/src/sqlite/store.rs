//! The SQLite store.

use std::fmt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rusqlite::{Connection, Transaction, TransactionBehavior};

use super::SqliteStoreBuilder;
use super::file::kind_of;
use crate::{Error, ErrorKind, Store, Tally, window};

const REMOVE_ENDED: &str =
    "DELETE FROM ratetwin_counters WHERE prefix = ?1 AND window_ms = ?2 AND reset_at <= ?3";
const INCREMENT: &str = "INSERT INTO ratetwin_counters (prefix, window_ms, reset_at, key, count)
    VALUES (?1, ?2, ?3, ?4, 1) ON CONFLICT DO UPDATE SET count = count + 1 RETURNING count";
const REMOVE_ALL: &str = "DELETE FROM ratetwin_counters WHERE prefix = ?1 AND window_ms = ?2";
const COUNT_ALL: &str = "SELECT count(*) FROM ratetwin_counters WHERE prefix = ?1 AND window_ms = ?2";

/// A [`Store`] that counts in a SQLite file, which threads and processes on one machine can share.
///
/// A hit is one transaction. It also removes this store's counters whose window ended the grace ago
/// or more. Calls block, so an asynchronous application makes them on a blocking thread.
pub struct SqliteStore {
    /// `None` once closed.
    connection: Mutex<Option<Connection>>,
    prefix: String,
    window_ms: i64,
    grace_ms: i64,
}

impl SqliteStore {
    /// Opens or creates the file, and counts there in windows of `window_ms`, with default settings.
    pub fn open(path: impl AsRef<Path>, window_ms: u64) -> Result<Self, Error> {
        Self::builder(path, window_ms).build()
    }

    /// Starts on a store that counts in this file, in windows of `window_ms`.
    pub fn builder(path: impl AsRef<Path>, window_ms: u64) -> SqliteStoreBuilder {
        SqliteStoreBuilder::new(path.as_ref().to_owned(), window_ms)
    }

    pub(super) fn new(connection: Connection, prefix: String, window_ms: i64, grace_ms: i64) -> Self {
        Self { connection: Mutex::new(Some(connection)), prefix, window_ms, grace_ms }
    }

    fn lock(&self) -> MutexGuard<'_, Option<Connection>> {
        // A transaction rolls back as it is dropped, so a panic leaves the connection sound.
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_connection<T>(
        &self,
        action: impl FnOnce(&mut Connection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        match &mut *self.lock() {
            Some(connection) => action(connection),
            None => Err(Error::not_counted(ErrorKind::Closed, "the SQLite store is closed")),
        }
    }

    /// Everything of a hit but its commit.
    fn stage<'a>(
        &self,
        connection: &'a mut Connection,
        key: &str,
        now: i64,
        end: i64,
    ) -> rusqlite::Result<(Transaction<'a>, u64)> {
        let (prefix, window_ms) = (self.prefix.as_bytes(), self.window_ms);
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction.prepare_cached(REMOVE_ENDED)?.execute((prefix, window_ms, now - self.grace_ms))?;
        let count = transaction
            .prepare_cached(INCREMENT)?
            .query_row((prefix, window_ms, end, key.as_bytes()), |row| row.get(0))?;
        Ok((transaction, count))
    }
}

/// SQLite's messages quote no bound value, and so no key.
fn unchanged(cause: rusqlite::Error) -> Error {
    let kind = kind_of(&cause);
    let message = match kind {
        ErrorKind::DeadlineExceeded => "another connection held the SQLite file for the whole time-out",
        ErrorKind::KeyTooLong => "the key does not fit in a SQLite row",
        ErrorKind::Malformed => "the stored count cannot be raised",
        _ => "SQLite failed",
    };
    Error::not_counted(kind, message).with_source(cause)
}

impl Store for SqliteStore {
    fn hit(&self, key: &str, now: u64) -> Result<Tally, Error> {
        let reset_at = window::end_of(now, self.window_ms.unsigned_abs())?;
        let (Ok(now), Ok(end)) = (i64::try_from(now), i64::try_from(reset_at)) else {
            let message = "the window's end does not fit in a SQLite integer";
            return Err(Error::not_counted(ErrorKind::TimeOutOfRange, message));
        };
        self.with_connection(|connection| {
            let (transaction, count) = self.stage(connection, key, now, end).map_err(unchanged)?;
            transaction.commit().map_err(|cause| {
                Error::maybe_counted(ErrorKind::Backend, "SQLite failed to commit the hit").with_source(cause)
            })?;
            Ok(Tally::new(count, reset_at))
        })
    }

    /// Deletes the counters of this prefix and window length.
    fn reset(&self) -> Result<(), Error> {
        let scope = (self.prefix.as_bytes(), self.window_ms);
        self.with_connection(|connection| connection.execute(REMOVE_ALL, scope).map(drop).map_err(unchanged))
    }

    /// Counts the counters of this prefix and window length.
    fn size(&self) -> Result<u64, Error> {
        let scope = (self.prefix.as_bytes(), self.window_ms);
        self.with_connection(|connection| {
            connection.query_row(COUNT_ALL, scope, |row| row.get(0)).map_err(unchanged)
        })
    }

    fn close(&self) -> Result<(), Error> {
        self.lock().take().map_or(Ok(()), |connection| connection.close().map_err(|(_, it)| unchanged(it)))
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore")
            .field("prefix", &self.prefix)
            .field("window_ms", &self.window_ms)
            .field("grace_ms", &self.grace_ms)
            .finish_non_exhaustive()
    }
}

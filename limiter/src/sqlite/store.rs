//! The SQLite store.

use std::fmt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rusqlite::{Row, Transaction, TransactionBehavior};

use super::SqliteStoreBuilder;
use super::file::{File, kind_of};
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
    file: Mutex<Option<File>>,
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

    pub(super) fn new(file: File, prefix: String, window_ms: i64, grace_ms: i64) -> Self {
        Self { file: Mutex::new(Some(file)), prefix, window_ms, grace_ms }
    }

    fn lock(&self) -> MutexGuard<'_, Option<File>> {
        // A transaction rolls back as it is dropped, so a panic leaves the connection sound.
        self.file.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_file<T>(&self, action: impl FnOnce(&mut File) -> Result<T, Error>) -> Result<T, Error> {
        match &mut *self.lock() {
            Some(file) => action(file),
            None => Err(Error::not_counted(ErrorKind::Closed, "the SQLite store is closed")),
        }
    }

    /// Everything of a hit but its commit.
    fn stage<'a>(
        &self,
        File { connection, checkpoints }: &'a mut File,
        key: &str,
        now: i64,
        end: i64,
    ) -> rusqlite::Result<(Transaction<'a>, u64)> {
        let (prefix, window_ms) = (self.prefix.as_bytes(), self.window_ms);
        if let Some(checkpoints) = checkpoints {
            checkpoints.before_hit(connection)?;
        }
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction.prepare_cached(REMOVE_ENDED)?.execute((prefix, window_ms, now - self.grace_ms))?;
        let count = transaction
            .prepare_cached(INCREMENT)?
            .query_row((prefix, window_ms, end, key.as_bytes()), count_in)?;
        Ok((transaction, count))
    }
}

fn count_in(row: &Row<'_>) -> rusqlite::Result<u64> {
    let count: i64 = row.get(0)?;
    count.try_into().map_err(|_| rusqlite::Error::IntegralValueOutOfRange(0, count))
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
        self.with_file(|file| {
            let (transaction, count) = self.stage(file, key, now, end).map_err(unchanged)?;
            transaction.commit().map_err(|cause| {
                Error::maybe_counted(ErrorKind::Backend, "SQLite failed to commit the hit").with_source(cause)
            })?;
            Ok(Tally::new(count, reset_at))
        })
    }

    fn window_length_ms(&self) -> Option<u64> {
        Some(self.window_ms.unsigned_abs())
    }

    /// Deletes the counters of this prefix and window length.
    fn reset(&self) -> Result<(), Error> {
        let scope = (self.prefix.as_bytes(), self.window_ms);
        self.with_file(|file| file.connection.execute(REMOVE_ALL, scope).map(drop).map_err(unchanged))
    }

    /// Counts the counters of this prefix and window length.
    fn size(&self) -> Result<u64, Error> {
        let scope = (self.prefix.as_bytes(), self.window_ms);
        self.with_file(|file| file.connection.query_row(COUNT_ALL, scope, count_in).map_err(unchanged))
    }

    fn close(&self) -> Result<(), Error> {
        self.lock().take().map_or(Ok(()), |file| file.connection.close().map_err(|(_, it)| unchanged(it)))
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

//! Opening the file: its journal mode, its tables and their version.

use std::path::{self, Path};
use std::thread;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use super::checkpoint::Checkpoints;
use crate::{Error, ErrorKind};

const VERSION: i64 = 1;

/// The version has a table of its own, since `user_version` belongs to whoever else uses the file.
/// The order of the primary key makes a store's ended windows one range.
const SCHEMA: &str = "
CREATE TABLE ratetwin_schema (version INTEGER NOT NULL) STRICT;
CREATE TABLE ratetwin_counters (
    prefix BLOB NOT NULL,
    window_ms INTEGER NOT NULL,
    reset_at INTEGER NOT NULL,
    key BLOB NOT NULL,
    count INTEGER NOT NULL CHECK (count > 0),
    PRIMARY KEY (prefix, window_ms, reset_at, key)
) STRICT, WITHOUT ROWID;
";

const RETRY_PAUSE: Duration = Duration::from_millis(2);

pub(super) struct File {
    pub(super) connection: Connection,
    /// `None` where SQLite's own are safe.
    pub(super) checkpoints: Option<Checkpoints>,
}

enum Unusable {
    Version(i64),
    JournalMode(String),
    Sqlite(rusqlite::Error),
}

impl From<rusqlite::Error> for Unusable {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

pub(super) fn open(path: &Path, timeout: Duration, sqlite_version: i32) -> Result<File, Error> {
    let invalid = |why| Error::not_counted(ErrorKind::InvalidConfig, format!("{path:?} {why}"));
    if path == Path::new(":memory:") {
        return Err(invalid("cannot be a shared file with a write-ahead log".into()));
    }
    // The bundled SQLite reads a name that starts with `file:` as a URI, whatever the flags say.
    let absolute =
        path::absolute(path).map_err(|cause| invalid("is not a path".into()).with_source(cause))?;
    let started = Instant::now();
    let unusable = loop {
        match try_open(&absolute, timeout.saturating_sub(started.elapsed()), timeout, sqlite_version) {
            Ok(file) => return Ok(file),
            // When two connections turn a file to WAL at once, SQLite fails one without waiting.
            Err(Unusable::Sqlite(error)) if is_busy(&error) && started.elapsed() < timeout => {
                thread::sleep(RETRY_PAUSE);
            }
            Err(unusable) => break unusable,
        }
    };
    Err(match unusable {
        Unusable::Version(found) => {
            invalid(format!("holds counters in layout {found}, and this release knows only layout {VERSION}"))
        }
        Unusable::JournalMode(mode) => {
            invalid(format!("cannot be a shared file with a write-ahead log: its journal mode stays {mode}"))
        }
        Unusable::Sqlite(cause) => {
            Error::not_counted(kind_of(&cause), format!("could not open {path:?} with SQLite"))
                .with_source(cause)
        }
    })
}

pub(super) fn kind_of(error: &rusqlite::Error) -> ErrorKind {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy) => ErrorKind::DeadlineExceeded,
        Some(ErrorCode::TooBig) => ErrorKind::KeyTooLong,
        Some(ErrorCode::ConstraintViolation) => ErrorKind::Malformed,
        _ => ErrorKind::Backend,
    }
}

fn is_busy(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
}

fn try_open(path: &Path, patience: Duration, timeout: Duration, version: i32) -> Result<File, Unusable> {
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(patience)?;
    let checkpoints = Checkpoints::take_over(&connection, path, version)?;
    // Before anything is written, so that a file from a later release is left as it is.
    let has_tables = has_tables(&connection)?;
    let mode: String = connection.pragma_update_and_check(None, "journal_mode", "WAL", |row| row.get(0))?;
    if mode != "wal" {
        return Err(Unusable::JournalMode(mode));
    }
    // A commit then waits for no disk. A power cut can lose the last hits, and cannot corrupt the file.
    connection.pragma_update(None, "synchronous", "NORMAL")?;
    if !has_tables {
        create_tables(&mut connection)?;
    }
    connection.busy_timeout(timeout)?;
    Ok(File { connection, checkpoints })
}

fn has_tables(connection: &Connection) -> Result<bool, Unusable> {
    if !connection.prepare("SELECT 1 FROM sqlite_schema WHERE name = 'ratetwin_schema'")?.exists([])? {
        return Ok(false);
    }
    match connection.query_row("SELECT max(version) FROM ratetwin_schema", [], |row| row.get(0))? {
        VERSION => Ok(true),
        other => Err(Unusable::Version(other)),
    }
}

fn create_tables(connection: &mut Connection) -> Result<(), Unusable> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another connection may have come first.
    if !has_tables(&transaction)? {
        transaction.execute_batch(SCHEMA)?;
        transaction.execute("INSERT INTO ratetwin_schema VALUES (?1)", [VERSION])?;
    }
    Ok(transaction.commit()?)
}

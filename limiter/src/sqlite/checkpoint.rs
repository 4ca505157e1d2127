//! Checkpoints for a SQLite that has the WAL-reset bug (<https://sqlite.org/wal.html#walresetbug>).
//!
//! There, a checkpoint that starts while another connection commits can lose pages. The program's other
//! dependencies choose the SQLite, so on such a one the store checkpoints only with writers locked out.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior};

/// A hit writes about a page, and SQLite's own rule is a checkpoint every 1,000 pages.
const EVERY_HITS: u32 = 500;

pub(super) struct Checkpoints {
    path: PathBuf,
    /// Starts at 0, so that processes which each make a few hits still keep the log short.
    due_in: u32,
}

impl Checkpoints {
    /// Takes over the connection's checkpoints, if this version of SQLite has the bug.
    pub(super) fn take_over(
        connection: &Connection,
        path: &Path,
        version: i32,
    ) -> rusqlite::Result<Option<Self>> {
        if matches!(version, 3_044_006..3_045_000 | 3_050_007..3_051_000 | 3_051_003..) {
            return Ok(None);
        }
        connection.pragma_update(None, "wal_autocheckpoint", 0)?;
        Ok(Some(Self { path: path.to_owned(), due_in: 0 }))
    }

    /// Makes a checkpoint if one is due.
    pub(super) fn before_hit(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        if self.due_in == 0 {
            // A `FULL` checkpoint takes this lock itself, but goes on without it when it has to wait too long.
            let _write_lock = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
            // A connection cannot checkpoint in its own transaction. As in SQLite, a failure only leaves the log longer.
            let _ = Connection::open_with_flags(&self.path, OpenFlags::SQLITE_OPEN_READ_WRITE)
                .and_then(|other| other.execute_batch("PRAGMA wal_checkpoint(PASSIVE)"));
            self.due_in = EVERY_HITS;
        }
        self.due_in -= 1;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::Duration;

    use super::*;
    use crate::sqlite::SqliteStore;
    use crate::{ErrorKind, Store};

    const WITH_THE_BUG: i32 = 3_049_002;

    fn open(path: &Path) -> SqliteStore {
        SqliteStore::builder(path, 10).timeout(Duration::from_millis(10)).build_for(WITH_THE_BUG).unwrap()
    }

    #[test]
    fn automatic_checkpoints_stay_on_only_where_the_bug_is_fixed() {
        let fixed = [3_044_006, 3_050_007, 3_051_003, 3_053_000];
        for version in
            [3_044_005, 3_045_000, WITH_THE_BUG, 3_050_006, 3_051_000, 3_051_002].into_iter().chain(fixed)
        {
            let connection = Connection::open_in_memory().unwrap();
            let own = Checkpoints::take_over(&connection, Path::new("unused"), version).unwrap();
            let pages: u32 =
                connection.pragma_query_value(None, "wal_autocheckpoint", |row| row.get(0)).unwrap();
            assert_eq!(
                (own.is_none(), pages > 0),
                (fixed.contains(&version), fixed.contains(&version)),
                "{version}"
            );
        }
    }

    #[test]
    fn no_checkpoint_is_made_beside_a_writer() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("counts.db");
        let (store, writer) = (open(&path), Connection::open(&path).unwrap());
        let before = fs::read(&path).unwrap();
        writer.execute_batch("BEGIN IMMEDIATE").unwrap();
        let error = store.hit("k", 0).unwrap_err();
        assert_eq!((error.kind(), error.may_have_counted()), (ErrorKind::DeadlineExceeded, false));
        assert!(fs::read(&path).unwrap() == before, "the log was copied to the file");
        writer.execute_batch("ROLLBACK").unwrap();
        assert_eq!(store.hit("k", 0).unwrap().count(), 1);
        assert!(fs::read(&path).unwrap() != before, "the log was not copied to the file");
    }

    #[test]
    fn the_log_stays_short_and_no_hit_is_lost() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("counts.db");
        let stores = [open(&path), open(&path)];
        for (count, store) in (1..=5_000).zip(stores.iter().cycle()) {
            assert_eq!(store.hit("k", 0).unwrap().count(), count);
        }
        let pages = fs::metadata(folder.path().join("counts.db-wal")).unwrap().len() / 4_096;
        assert!(pages < 1_100, "the log has {pages} pages");
    }
}

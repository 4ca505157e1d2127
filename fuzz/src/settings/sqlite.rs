//! The SQLite store, on a file in the state that the setting `file` names.

use std::fs;
use std::path::Path;
use std::time::Duration;

use ratetwin_limiter::sqlite::SqliteStore;
use ratetwin_limiter::{ErrorKind, Store};
use rusqlite::Connection;

use super::{Settings, assert_fails, built};

/// A wait for a file is in real time.
const LONGEST_WAIT: Duration = Duration::from_millis(5);

pub(super) fn check(settings: &Settings) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("counts.db");
    let window_ms = settings.window_ms();
    let open = |path: &Path| {
        let builder = SqliteStore::builder(path, window_ms).prefix(settings.prefix()).grace(settings.grace());
        builder.timeout(settings.timeout().min(LONGEST_WAIT)).build()
    };
    let Some(store) = built(open(&path), (1..1 << 63).contains(&window_ms)) else { return };
    let fits = settings.end_of(window_ms).is_some_and(|end| end < 1 << 63);
    let guarded = settings.guarded(store);
    settings.try_store(&guarded, (!fits).then_some(ErrorKind::TimeOutOfRange));

    let store = guarded.limiter().store();
    let hit = || store.hit(&settings.key(), settings.now());
    let other = Connection::open(&path).unwrap();
    let run = |sql| other.execute_batch(sql).unwrap();
    match settings.get::<String>("file").as_deref() {
        Some("memory") => assert_fails(open(Path::new(":memory:")), ErrorKind::InvalidConfig),
        Some("unnamed") => assert_fails(open(Path::new("")), ErrorKind::InvalidConfig),
        Some("newer") => {
            run("UPDATE ratetwin_schema SET version = 2");
            assert_fails(open(&path), ErrorKind::InvalidConfig);
        }
        Some("text") => {
            let path = folder.path().join("text");
            fs::write(&path, "This is no database. ".repeat(10)).unwrap();
            assert_fails(open(&path), ErrorKind::Backend);
        }
        Some("held-while-new") => {
            let path = folder.path().join("new.db");
            let holder = Connection::open(&path).unwrap();
            holder.execute_batch("BEGIN IMMEDIATE").unwrap();
            assert_fails(open(&path), ErrorKind::DeadlineExceeded);
        }
        Some("held") if fits => {
            run("BEGIN IMMEDIATE");
            assert_fails(hit(), ErrorKind::DeadlineExceeded);
            run("ROLLBACK");
            assert_eq!(hit().unwrap().count(), 1);
        }
        Some("counted-out") if fits => {
            assert_eq!(hit().unwrap().count(), 1);
            run("UPDATE ratetwin_counters SET count = 9223372036854775807");
            assert_fails(hit(), ErrorKind::Malformed);
        }
        Some("dropped") if fits => {
            run("DROP TABLE ratetwin_counters");
            assert_fails(hit(), ErrorKind::Backend);
        }
        Some("shared") if fits => {
            let by_default = SqliteStore::open(&path, window_ms).unwrap();
            assert_eq!(by_default.hit(&settings.key(), settings.now()).unwrap().count(), 1);
            assert_eq!(hit().unwrap().count(), if settings.prefix() == "RL" { 2 } else { 1 });
        }
        _ => {}
    }

    guarded.limiter().close().unwrap();
    assert_fails(hit(), if fits { ErrorKind::Closed } else { ErrorKind::TimeOutOfRange });
    assert_fails(store.size(), ErrorKind::Closed);
}

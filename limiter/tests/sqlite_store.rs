//! The SQLite store, on real files.
#![cfg(feature = "sqlite")]

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Barrier;
use std::time::Duration;
use std::{env, fs, thread};

use ratetwin_limiter::sqlite::SqliteStore;
use ratetwin_limiter::{Error, ErrorKind, Store, Tally};
use rusqlite::Connection;
use tempfile::TempDir;

const MINUTE: u64 = 60_000;

fn new_file() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("counts.db");
    (folder, path)
}

fn count(store: &SqliteStore, key: &str, now: u64) -> u64 {
    store.hit(key, now).unwrap().count()
}

#[track_caller]
fn assert_uncounted<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind) {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.may_have_counted()), (kind, false), "{error}");
}

fn texts(connection: &Connection, query: &str) -> Vec<String> {
    let mut statement = connection.prepare(query).unwrap();
    statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

#[test]
fn the_stored_layout_is_pinned() {
    let (_folder, path) = new_file();
    let store = SqliteStore::open(&path, MINUTE).unwrap();
    store.hit("a\0", 60_000).unwrap();
    assert_eq!(store.hit("a\0", 119_999).unwrap(), Tally::new(2, 120_000));
    let file = Connection::open(&path).unwrap();
    let tables = texts(&file, "SELECT sql FROM sqlite_schema ORDER BY name").join("; ");
    assert_eq!(
        tables.split_whitespace().collect::<Vec<_>>().join(" "),
        "CREATE TABLE ratetwin_counters ( prefix BLOB NOT NULL, window_ms INTEGER NOT NULL, \
         reset_at INTEGER NOT NULL, key BLOB NOT NULL, count INTEGER NOT NULL CHECK (count > 0), \
         PRIMARY KEY (prefix, window_ms, reset_at, key) ) STRICT, WITHOUT ROWID; \
         CREATE TABLE ratetwin_schema (version INTEGER NOT NULL) STRICT"
    );
    let rows = "SELECT concat_ws(' ', version, quote(prefix), window_ms, reset_at, quote(key), count)
                FROM ratetwin_counters, ratetwin_schema";
    assert_eq!(texts(&file, rows), ["1 X'524C' 60000 120000 X'6100' 2"]);
    assert_eq!(texts(&file, "PRAGMA journal_mode"), ["wal"]);
}

#[test]
fn different_strings_are_different_keys() {
    let (_folder, path) = new_file();
    let store = SqliteStore::open(path, MINUTE).unwrap();
    let long = ["x".repeat(1 << 20) + "a", "x".repeat(1 << 20) + "b"];
    let keys =
        ["", "\0", "a", "A", "a ", "a\0", "a\0b", "1", "01", "1.0", "1e0", "é", "e\u{301}", "%", "');--"];
    for expected in 1..=2 {
        for key in keys.into_iter().chain(long.iter().map(String::as_str)) {
            assert_eq!(count(&store, key, 0), expected);
        }
    }
}

#[test]
fn stores_on_one_file_share_only_their_own_prefix_and_length() {
    let (_folder, path) = new_file();
    let open = |prefix, length| SqliteStore::builder(&path, length).prefix(prefix).build().unwrap();
    let (store, twin, others) =
        (open("a", 10), open("a", 10), [open("A", 10), open("a\0", 10), open("a", 5)]);
    assert_eq!([count(&store, "k", 9), count(&twin, "k", 9)], [1, 2]);
    assert_eq!(others.each_ref().map(|other| count(other, "k", 9)), [1; 3]);
    store.hit("k", 10 * MINUTE).unwrap();
    assert_eq!(twin.size().unwrap(), 1);
    store.reset().unwrap();
    assert_eq!(twin.size().unwrap(), 0);
    assert_eq!(others.each_ref().map(|other| count(other, "k", 9)), [2; 3]);
}

#[test]
fn an_ended_window_goes_with_the_first_hit_after_the_grace() {
    let (_folder, path) = new_file();
    let store = SqliteStore::open(path, MINUTE).unwrap();
    for key in 0..1_000 {
        store.hit(&key.to_string(), 0).unwrap();
    }
    store.hit("later", 89_999).unwrap();
    assert_eq!((store.size().unwrap(), count(&store, "0", 59_999)), (1_001, 2));
    store.hit("later", 90_000).unwrap();
    assert_eq!(store.size().unwrap(), 1);
}

#[test]
fn on_a_clock_that_steps_back_the_latest_window_is_exact_and_none_overcounts() {
    let (_folder, path) = new_file();
    let mut random = fastrand::Rng::with_seed(7);
    let mut forgotten = 0;
    for case in 0..40 {
        let (length, grace) = (random.u64(1..20), Duration::from_millis(random.u64(..20)));
        let builder = SqliteStore::builder(&path, length).prefix(case.to_string()).grace(grace);
        let stores = [builder.clone().build().unwrap(), builder.build().unwrap()];
        let (mut truth, mut now, mut latest) = (HashMap::new(), 0_u64, 0);
        for _ in 0..100 {
            now = now.saturating_add_signed(random.i64(-12..16));
            let (key, index) = (random.char('a'..='b').to_string(), now / length);
            latest = index.max(latest);
            let tally = stores[random.usize(..2)].hit(&key, now).unwrap();
            let hits = truth.entry((index, key)).and_modify(|hits| *hits += 1).or_insert(1);
            let least = if index == latest { *hits } else { 1 };
            assert!((least..=*hits).contains(&tally.count()), "case {case}");
            assert_eq!(tally.reset_at(), (index + 1) * length);
            forgotten += u32::from(tally.count() < *hits);
        }
    }
    assert!(forgotten > 0, "no step went back past the grace");
}

#[test]
fn connections_that_create_a_file_at_once_all_count() {
    for _ in 0..10 {
        let (_folder, path) = new_file();
        let start = Barrier::new(8);
        let hit_often = || {
            start.wait();
            let store = SqliteStore::builder(&path, MINUTE).timeout(Duration::MAX).build().unwrap();
            (0..20).map(|_| count(&store, "k", 0)).collect::<Vec<_>>()
        };
        let mut counts: Vec<u64> = thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(hit_often)).into_iter().flat_map(|it| it.join().unwrap()).collect()
        });
        counts.sort_unstable();
        assert_eq!(counts, Vec::from_iter(1..=160));
    }
}

#[test]
fn processes_share_a_file() {
    const FILE: &str = "RATETWIN_TEST_SQLITE_FILE";
    if let Some(path) = env::var_os(FILE) {
        let store = SqliteStore::builder(path, MINUTE).timeout(Duration::MAX).build().unwrap();
        for own_hits in 1..=500 {
            assert!(count(&store, "k", 0) >= own_hits);
        }
        return;
    }
    let (_folder, path) = new_file();
    let mut this_test = Command::new(env::current_exe().unwrap());
    this_test.args(["processes_share_a_file", "--exact"]).env(FILE, &path).stdout(Stdio::null());
    for mut child in [(); 4].map(|()| this_test.spawn().unwrap()) {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(count(&SqliteStore::open(path, MINUTE).unwrap(), "k", 0), 2_001);
}

#[test]
fn a_held_file_fails_the_hit_without_counting_it() {
    let (_folder, path) = new_file();
    let store = SqliteStore::builder(&path, MINUTE).timeout(Duration::from_millis(10)).build().unwrap();
    let holder = Connection::open(&path).unwrap();
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    let result = store.hit("k", 0);
    assert!(format!("{result:?}").contains("another connection held the SQLite file for the whole time-out"));
    assert_uncounted(result, ErrorKind::DeadlineExceeded);
    drop(holder);
    assert_eq!(count(&store, "k", 0), 1);
}

#[test]
fn a_count_that_cannot_grow_is_an_error_that_names_no_key() {
    let (_folder, path) = new_file();
    let store = SqliteStore::open(&path, MINUTE).unwrap();
    store.hit("secret", 0).unwrap();
    Connection::open(&path).unwrap().execute("UPDATE ratetwin_counters SET count = ?1", [i64::MAX]).unwrap();
    let result = store.hit("secret", 0);
    let shown = format!("{result:?} {store:?}");
    assert!(!shown.contains("secret") && shown.contains("window_ms: 60000"), "{shown}");
    assert!(shown.contains("the stored count cannot be raised"), "{shown}");
    assert_uncounted(result, ErrorKind::Malformed);
    assert_eq!(count(&store, "other", 0), 1);
}

#[test]
fn a_newer_or_foreign_file_is_refused_and_left_as_it_was() {
    let (folder, newer) = new_file();
    let layout = "CREATE TABLE ratetwin_schema (version); INSERT INTO ratetwin_schema VALUES (2)";
    Connection::open(&newer).unwrap().execute_batch(layout).unwrap();
    let foreign = folder.path().join("notes.txt");
    fs::write(&foreign, "not a database ".repeat(100)).unwrap();
    for (path, kind) in [(newer, ErrorKind::InvalidConfig), (foreign, ErrorKind::Backend)] {
        let before = fs::read(&path).unwrap();
        assert_uncounted(SqliteStore::open(&path, MINUTE), kind);
        assert_eq!(fs::read(&path).unwrap(), before);
    }
}

#[test]
fn what_is_out_of_range_or_closed_is_refused() {
    let (folder, path) = new_file();
    assert_uncounted(SqliteStore::open(&path, 0), ErrorKind::InvalidConfig);
    assert_uncounted(SqliteStore::open(&path, 1 << 63), ErrorKind::InvalidConfig);
    assert_uncounted(SqliteStore::open(":memory:", 1), ErrorKind::InvalidConfig);
    assert_uncounted(SqliteStore::open("", 1), ErrorKind::InvalidConfig);
    assert_uncounted(SqliteStore::open(folder.path().join("no/such/folder"), 1), ErrorKind::Backend);
    let store = SqliteStore::builder(path, 1).grace(Duration::MAX).build().unwrap();
    let last = i64::MAX.unsigned_abs();
    assert_eq!([0, last - 1].map(|now| store.hit("k", now).unwrap().reset_at()), [1, last]);
    assert_uncounted(store.hit("k", last), ErrorKind::TimeOutOfRange);
    assert_uncounted(store.hit("k", u64::MAX), ErrorKind::TimeOutOfRange);
    store.close().unwrap();
    store.close().unwrap();
    assert_uncounted(store.hit("k", 0), ErrorKind::Closed);
}

#[test]
fn opening_waits_for_a_lock_and_for_nothing_else() {
    let (_folder, path) = new_file();
    let open = || SqliteStore::builder(&path, MINUTE).timeout(Duration::from_secs(3_600)).build();
    fs::write(&path, [b'x'; 4_096]).unwrap();
    assert_eq!(open().unwrap_err().kind(), ErrorKind::Backend);

    // Against a writer, SQLite refuses the change to a write-ahead log without waiting.
    fs::remove_file(&path).unwrap();
    let writer = Connection::open(&path).unwrap();
    writer.execute_batch("CREATE TABLE other (x); BEGIN IMMEDIATE").unwrap();
    thread::scope(|scope| {
        scope.spawn(move || {
            thread::sleep(Duration::from_millis(100));
            drop(writer);
        });
        assert_eq!(count(&open().unwrap(), "k", 0), 1);
    });
}

#[test]
#[cfg(unix)]
fn a_path_is_never_read_as_a_uri() {
    const NAMES: [&str; 3] = ["file:counts.db?mode=ro", "file::memory:", "file:a%20b#c"];
    // In a process of its own, since only a relative path can start like a URI.
    if env::var_os("RATETWIN_TEST_IN_FOLDER").is_some() {
        return NAMES
            .iter()
            .for_each(|name| assert_eq!(count(&SqliteStore::open(name, 1).unwrap(), "k", 0), 1));
    }
    let (folder, _) = new_file();
    let mut this_test = Command::new(env::current_exe().unwrap());
    this_test.args(["a_path_is_never_read_as_a_uri", "--exact"]).env("RATETWIN_TEST_IN_FOLDER", "1");
    assert!(this_test.current_dir(&folder).stdout(Stdio::null()).status().unwrap().success());
    for name in NAMES {
        assert_eq!(count(&SqliteStore::open(folder.path().join(name), 1).unwrap(), "k", 0), 2, "{name}");
    }
}

#[test]
fn this_workspace_bundles_a_sqlite_without_the_wal_reset_bug() {
    assert!(rusqlite::version_number() >= 3_051_003, "{}", rusqlite::version());
}

//! What 0.1.0 stored opens whole, and its counts carry on.
//!
//! Each backend holds the same hits, made at `NOW`: the first of `KEYS` has one, the second two and so on,
//! in each of `STORES`. The DynamoDB limiter made as many checks under `POLICY`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use aws_sdk_dynamodb::types::AttributeValue;
use ratetwin_limiter::dynamodb::{DynamoDbLimiter, DynamoDbStore, fold_key};
use ratetwin_limiter::redis::RedisStore;
use ratetwin_limiter::sqlite::SqliteStore;
use ratetwin_limiter::{AsyncLimiter, AsyncStore, ManualClock, Policy, Store, Tally, Window};
use ratetwin_mock::dynamodb::{DynamoDb, FaultsFile, Rule};
use ratetwin_mock::redis::RedisServer;
use ratetwin_mock::{Access, Exception, Fault, Malformation, Partitions, Reason, Settings, Shortage, Status};
use serde_json::Value;

use super::installed;

const NOW: u64 = 1_700_000_050_123;
const KEYS: [&str; 5] = ["alice", "", "Alice", "caf\u{e9} #1:*\0", "sha256:folded"];
/// A prefix, or none for the default; a window's length; and the end of the one that holds `NOW`.
const STORES: [(Option<&str>, u64, u64); 3] = [
    (None, 60_000, 1_700_000_100_000),
    (None, 1_500, 1_700_000_050_500),
    (Some("login"), 60_000, 1_700_000_100_000),
];
const POLICY: Policy = Policy::new()
    .with(Window::PerMin, 9)
    .with(Window::Per10Min, 9)
    .with(Window::PerHour, 9)
    .with(Window::PerDay, 9)
    .with(Window::PerWeek, 9)
    .with(Window::PerMonth, 9);

fn frozen(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("formats").join(name)
}

fn rows(name: &str) -> Vec<Value> {
    serde_json::from_slice(&std::fs::read(frozen(name)).unwrap()).unwrap()
}

fn keys_and_hits() -> impl Iterator<Item = (&'static str, u64)> {
    KEYS.into_iter().zip(1..)
}

async fn table_of(name: &str) -> DynamoDb {
    let mock = DynamoDb::new();
    mock.set_wall_clock(NOW);
    mock.create_table("limits", "pk", Some("sk"), Some("expiresAt")).unwrap();
    let client = mock.client();
    for row in rows(name) {
        let attribute = |(name, value): (&String, &Value)| match (value["S"].as_str(), value["N"].as_str()) {
            (Some(text), _) => (name.clone(), AttributeValue::S(text.into())),
            (_, number) => (name.clone(), AttributeValue::N(number.unwrap().into())),
        };
        let item: HashMap<_, _> = row.as_object().unwrap().iter().map(attribute).collect();
        client.put_item().table_name("limits").set_item(Some(item)).send().await.unwrap();
    }
    mock
}

#[test]
fn a_sqlite_file_carries_on() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("counts.db");
    std::fs::write(&path, std::fs::read(frozen("stores-0.1.0/counts.db")).unwrap()).unwrap();
    for (prefix, window_ms, end) in STORES {
        let store =
            prefix.into_iter().fold(SqliteStore::builder(&path, window_ms), |it, prefix| it.prefix(prefix));
        let store = store.build().unwrap();
        assert_eq!(store.size().unwrap(), 5);
        for (key, hits) in keys_and_hits() {
            assert_eq!(store.hit(key, NOW + 1).unwrap(), Tally::new(hits + 1, end), "{key:?}");
        }
        store.reset().unwrap();
        assert_eq!(store.hit("alice", NOW + 1).unwrap().count(), 1);
    }
}

#[tokio::test]
async fn redis_keys_carry_on() {
    let Some(server) = installed(RedisServer::start()) else { return };
    let client = redis::Client::open(server.url()).unwrap();
    let mut connection = client.get_connection().unwrap();
    for row in rows("stores-0.1.0/redis-keys.json") {
        let mut set = redis::cmd("SET");
        set.arg(row["key"].as_str()).arg(row["value"].as_str()).arg("PX").arg(row["ttl_ms"].as_u64());
        set.exec(&mut connection).unwrap();
    }
    for (prefix, window_ms, end) in STORES {
        let store = RedisStore::builder(client.clone(), window_ms).timeout(Duration::from_secs(60));
        let store = prefix.into_iter().fold(store, |it, prefix| it.prefix(prefix)).build().unwrap();
        assert_eq!(store.size().await.unwrap(), 5);
        for (key, hits) in keys_and_hits() {
            assert_eq!(store.hit(key, NOW + 1).await.unwrap(), Tally::new(hits + 1, end), "{key:?}");
        }
        store.reset().await.unwrap();
        assert_eq!(store.hit("alice", NOW + 1).await.unwrap().count(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn the_dynamodb_stores_items_carry_on() {
    let mock = table_of("stores-0.1.0/dynamodb-store-items.json").await;
    for (prefix, window_ms, end) in STORES {
        let store = DynamoDbStore::builder("limits", window_ms).client(mock.client());
        let store = prefix.into_iter().fold(store, |it, prefix| it.prefix(prefix)).build().unwrap();
        for (key, hits) in keys_and_hits() {
            assert_eq!(store.hit(key, NOW + 1).await.unwrap(), Tally::new(hits + 1, end), "{key:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_dynamodb_limiters_items_carry_on() {
    let mock = table_of("stores-0.1.0/dynamodb-limiter-items.json").await;
    let limiter = DynamoDbLimiter::builder("limits").client(mock.client()).clock(ManualClock::new(NOW + 1));
    let limiter = limiter.build().unwrap();
    for (key, checks) in keys_and_hits() {
        for (window, _) in POLICY.caps() {
            let (key, one_more) = (fold_key(key), Policy::new().with(window, checks + 1));
            assert!(limiter.check(&key, &one_more).await.unwrap().is_allowed(), "{key:?} {window}");
            assert!(!limiter.check(&key, &one_more).await.unwrap().is_allowed(), "{key:?} {window}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_faults_file_sets_up_the_same_mock() {
    let mock = DynamoDb::with_faults(FaultsFile::read(frozen("faults-1/tables.json")).unwrap());
    mock.set_wall_clock(NOW);
    let store = DynamoDbStore::builder("limits", 60_000).client(mock.client()).build().unwrap();
    let mut counts = Vec::new();
    for key in ["alice", "bob", "alice", "alice"] {
        counts.push(store.hit(key, NOW).await.ok().map(Tally::count));
    }
    assert_eq!(counts, [Some(1), Some(1), None, Some(3)]);
    mock.set_wall_clock(NOW + 3_600_000);
    assert_eq!(mock.items("limits").len(), 0, "the table has its TTL attribute");

    let key = AttributeValue::S("a".into());
    mock.client().put_item().table_name("plain").item("id", key).send().await.unwrap();
}

#[test]
fn every_setting_and_fault_of_a_faults_file_means_the_same() {
    let mut settings = Settings::default();
    settings.stale_ms = Some(200);
    settings.delete_after_ms = Some(5_000);
    settings.partitions = Some(Partitions::new(4, 1_000, 3_000));
    let reasons = vec![
        Reason::table(Access::Write, Shortage::KeyRange),
        Reason::table(Access::Read, Shortage::Provisioned),
        Reason::index(Access::Write, Shortage::MaxOnDemand),
        Reason::index(Access::Read, Shortage::AccountLimit),
    ];
    let narrowed = Rule::new(Fault::Throttle { exception: Exception::Throttling, reasons });
    let narrowed =
        narrowed.access(Access::Write).operation("UpdateItem").table("limits").key_contains("alice");
    let narrowed = narrowed.from_ms(10).until_ms(20).skip(2).count(3).probability(0.25);
    let faults = [
        Fault::Throttle { exception: Exception::ProvisionedThroughputExceeded, reasons: Vec::new() },
        Fault::Throttle { exception: Exception::RequestLimitExceeded, reasons: Vec::new() },
        Fault::ServerError { status: Status::Internal, applied: true },
        Fault::ServerError { status: Status::Unavailable, applied: false },
        Fault::Dropped { applied: true },
        Fault::Dropped { applied: false },
        Fault::Timeout { ms: 900, applied: true },
        Fault::Timeout { ms: 901, applied: false },
        Fault::LandsLate { ms: 902 },
        Fault::SlowRequest { ms: 903 },
        Fault::SlowReply { ms: 904 },
        Fault::ConditionFails,
        Fault::MissingTable,
        Fault::Malformed(Malformation::Text),
        Fault::Malformed(Malformation::Negative),
        Fault::Malformed(Malformation::Fraction),
    ];
    let expected = FaultsFile::default().seed(7).settings(settings).rule(narrowed);
    let expected = faults.into_iter().fold(expected, |file, fault| file.rule(Rule::new(fault).count(1)));
    assert_eq!(FaultsFile::read(frozen("faults-1/rules.json")).unwrap(), expected);
}

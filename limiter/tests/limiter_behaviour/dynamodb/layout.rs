//! Which items are written, and what stays out of errors and events.

use std::sync::Arc;
use std::time::Duration;

use ratetwin_limiter::Window::{PerDay, PerMin, PerMonth};
use ratetwin_limiter::dynamodb::{Added, Count, DynamoDbStore, Failure, ItemKey, fold_key};
use ratetwin_limiter::{AsyncStore, ErrorKind, Failsafe, Policy, Tally};
use tokio::time::Instant;

use super::rig::{ALLOWED, Act, HOT, Rig, START, Scripted, THROTTLED};
use crate::events;

fn store(window_ms: u64) -> (Arc<Scripted>, DynamoDbStore<Arc<Scripted>>) {
    let table = Arc::<Scripted>::default();
    (table.clone(), DynamoDbStore::builder("limits", window_ms).build_on(table).unwrap())
}

#[tokio::test(start_paused = true)]
async fn each_capped_window_is_one_write_smallest_first() {
    let rig = Rig::new();
    rig.clock.set(START + 999);
    assert_eq!(rig.check("alice", &[(PerDay, 9), (PerMin, 5), (PerMonth, 0)]).await, ALLOWED);
    assert_eq!(
        *rig.table.writes.lock().unwrap(),
        ["RL#alice perMin#1700000040 <5 until 1700000170", "RL#alice perDay#1699920000 <9 until 1700172850"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_prefix_and_the_ttl_multiplier_shape_the_item() {
    for (multiplier, expiry) in [(1.0, 1_700_000_110), (1.01, 1_700_000_111), (f64::MAX, u64::MAX)] {
        let rig = Rig::with(|builder| builder.prefix("login").ttl_multiplier(multiplier));
        assert_eq!(rig.check("", &[(PerMin, 1)]).await, ALLOWED);
        assert_eq!(
            *rig.table.writes.lock().unwrap(),
            [format!("login# perMin#1700000040 <1 until {expiry}")]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_partition_key_over_2048_bytes_is_refused_before_anything_is_sent() {
    let (rig, (table, store)) = (Rig::new(), store(10));
    let (longest, too_long) = ("é".repeat(1_022) + "x", "é".repeat(1_023));
    let errors = [
        rig.try_check(&too_long, &[(PerMin, 1)]).await.unwrap_err(),
        store.hit(&too_long, 0).await.unwrap_err(),
    ];
    for error in errors {
        assert_eq!((error.kind(), error.may_have_counted()), (ErrorKind::KeyTooLong, false));
        assert!(error.to_string().contains("2049 bytes") && !format!("{error:?}").contains('é'), "{error}");
    }
    assert_eq!(rig.table.requests() + &table.requests(), "");
    assert_eq!(rig.check(&longest, &[(PerMin, 1)]).await, ALLOWED);
}

#[tokio::test(start_paused = true)]
async fn a_window_that_ends_past_u64_is_an_error_before_anything_is_sent() {
    let (rig, (table, store)) = (Rig::new(), store(10));
    rig.clock.set(u64::MAX - 120_000);
    assert_eq!(rig.check("a", &[(PerMin, 1), (PerMonth, 1)]).await, Err((ErrorKind::TimeOutOfRange, false)));
    assert_eq!(store.hit("a", u64::MAX).await.unwrap_err().kind(), ErrorKind::TimeOutOfRange);
    assert_eq!(rig.table.requests() + &table.requests(), "");
}

#[test]
fn a_folded_key_cannot_be_imitated() {
    assert_eq!(fold_key(&"a".repeat(256)), "a".repeat(256));
    assert_eq!(fold_key(&"a".repeat(257)).len(), 71);
    // The test vector of FIPS 180-2.
    let digest = "sha256:cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0";
    assert_eq!(fold_key(&"a".repeat(1_000_000)), digest);
    assert_ne!(fold_key(digest), digest);
}

#[tokio::test(start_paused = true)]
async fn errors_and_events_name_the_table_and_never_the_key() {
    let failures = [Failure::MissingTable, Failure::Rejected, Failure::Uncertain].map(Act::Fail);
    let others = [HOT, THROTTLED, Act::Slow(9_000), Act::Answer(Added::Counted(Count::Malformed))];
    let mut messages = std::collections::BTreeSet::new();
    for act in failures.into_iter().chain(others) {
        let rig = Rig::new();
        rig.table.always("", act);
        let error = rig.try_check("secret", &[(PerMin, 1)]).await.unwrap_err();
        let limiter = Failsafe::open(rig.limiter);
        assert!(limiter.check_async("secret", &Policy::new().with(PerMin, 1)).await.is_allowed());
        let events = events::take().join("\n");
        assert!(error.to_string().contains("`limits`") && events.contains("`limits`"), "{error} {events}");
        assert!(!format!("{error:?} {limiter:?} {events}").contains("secret"));
        assert!(messages.insert(error.to_string()), "two causes read alike: {error}");
    }
    assert_eq!(format!("{:?}", ItemKey::new("RL#secret", "perMin#0")), r#"ItemKey { sk: "perMin#0", .. }"#);
}

#[tokio::test(start_paused = true)]
async fn the_store_names_the_length_and_start_and_expires_30_seconds_after_the_end() {
    let (table, store) = store(1_500);
    for (now, count, end) in [(3_000, 1, 4_500), (4_499, 2, 4_500), (4_500, 1, 6_000)] {
        assert_eq!(store.hit("a", now).await.unwrap(), Tally::new(count, end));
    }
    let write = |start, expiry| format!("RL#a 1500ms#{start} <{} until {expiry}", u64::MAX);
    assert_eq!(*table.writes.lock().unwrap(), [write(3_000, 35), write(3_000, 35), write(4_500, 36)]);
}

#[tokio::test(start_paused = true)]
async fn the_store_counts_at_most_once_and_within_its_deadline() {
    for (act, kind, maybe, tries) in [
        (HOT, ErrorKind::Throttled, false, 2),
        (Act::Fail(Failure::Uncertain), ErrorKind::Backend, true, 1),
        (Act::Slow(2_001), ErrorKind::DeadlineExceeded, true, 1),
        (Act::Answer(Added::Counted(Count::Value(0))), ErrorKind::Malformed, true, 1),
        (Act::Answer(Added::ConditionFailed(Count::Malformed)), ErrorKind::Malformed, true, 1),
        (Act::Answer(Added::ConditionFailed(Count::Value(3))), ErrorKind::Backend, false, 1),
    ] {
        let (table, store) = store(1);
        table.always("add", act);
        let started = Instant::now();
        let error = store.hit("a", 0).await.unwrap_err();
        assert_eq!((error.kind(), error.may_have_counted()), (kind, maybe));
        assert_eq!(table.requests(), vec!["add 1ms"; tries].join(", "));
        assert!(started.elapsed() <= Duration::from_secs(2));
    }
}

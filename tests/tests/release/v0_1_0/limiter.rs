//! `ratetwin-limiter`.

use std::borrow::Cow;
use std::collections::HashMap;
use std::error::Error as _;
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ratetwin_limiter::dynamodb::{
    Add, Added, Count, DynamoDbLimiter, DynamoDbLimiterBuilder, DynamoDbStore, DynamoDbStoreBuilder, Failure,
    ItemKey, MAX_PARTITION_KEY_BYTES, STORE_GRACE, SdkTable, Table, TableError, fold_key,
};
use ratetwin_limiter::redis::{RedisStore, RedisStoreBuilder};
use ratetwin_limiter::sqlite::{SqliteStore, SqliteStoreBuilder};
use ratetwin_limiter::{
    Allowance, AsyncLimiter, AsyncStore, Clock, Decision, Error, ErrorKind, Failsafe, Limiter, ManualClock,
    MemoryLimiter, MemoryStore, Outcome, Policy, Refusal, Store, StoreLimiter, SystemClock, Tally, Window,
};
use ratetwin_mock::dynamodb::DynamoDb;
use ratetwin_mock::redis::RedisServer;

use super::{implement, installed};

implement!([Copy + Debug + Eq + Send + Sync]: Tally, Decision, Refusal, Allowance, Added, Count, Add<'static>);
implement!([Copy + Debug + Eq + Hash]: Window, Policy, ErrorKind, Failure, ItemKey<'static>);
implement!([std::error::Error + Clone + Send + Sync + 'static]: Error, TableError);
implement!([Default + Debug]: Policy, SystemClock, ManualClock, MemoryLimiter);
implement!([Clone + Debug + Send + Sync]: RedisStoreBuilder, SqliteStoreBuilder, SdkTable, Outcome<Decision>);
implement!([Store + Debug]: MemoryStore, SqliteStore);
implement!([AsyncStore + Debug]: DynamoDbStore, RedisStore);
implement!([Debug + Send + Sync]: DynamoDbLimiter, StoreLimiter<MemoryStore>, Failsafe<MemoryLimiter>);

const LOGIN: Policy = Policy::new().with(Window::PerMin, 1).with(Window::PerDay, 50);
const PATIENCE: Duration = Duration::from_secs(60);

/// A user's store, with only the method that is required.
struct Down;

impl Store for Down {
    fn hit(&self, _: &str, _: u64) -> Result<Tally, Error> {
        Err(Error::maybe_counted(ErrorKind::Backend, "down").with_source(std::fmt::Error))
    }
}

struct AsyncDown;

impl AsyncStore for AsyncDown {
    async fn hit(&self, _: &str, _: u64) -> Result<Tally, Error> {
        Err(Error::not_counted(ErrorKind::Throttled, String::from("busy")))
    }
}

struct Stopped;

impl Clock for Stopped {
    fn now_ms(&self) -> u64 {
        500
    }
}

/// A user's table: counts and expiries, by partition key and sort key.
#[derive(Default)]
struct Map(Mutex<HashMap<(String, String), (u64, u64)>>);

impl Table for Map {
    async fn add(&self, add: Add<'_>) -> Result<Added, TableError> {
        if add.item().pk() == "RL#lost" {
            return Err(TableError::new(Failure::Uncertain, "lost"));
        }
        let mut items = self.0.lock().unwrap();
        let (count, _) =
            items.entry((add.item().pk().into(), add.item().sk().into())).or_insert((0, add.expires_at()));
        if *count >= add.cap() {
            return Ok(Added::ConditionFailed(Count::Value(*count)));
        }
        *count += 1;
        Ok(Added::Counted(Count::Value(*count)))
    }

    async fn read(&self, item: ItemKey<'_>) -> Result<Count, TableError> {
        let held = self.0.lock().unwrap().get(&(item.pk().into(), item.sk().into())).copied();
        Ok(held.map_or(Count::Absent, |(count, _)| Count::Value(count)))
    }
}

#[test]
fn windows_keep_their_names_and_lengths() {
    let windows = [
        (Window::PerMin, "perMin", 60),
        (Window::Per10Min, "per10Min", 600),
        (Window::PerHour, "perHour", 3_600),
        (Window::PerDay, "perDay", 86_400),
        (Window::PerWeek, "perWeek", 604_800),
        (Window::PerMonth, "perMonth", 2_592_000),
    ];
    for (window, name, seconds) in windows {
        assert_eq!((window.name(), window.length_ms()), (name, seconds * 1_000));
        assert_eq!((Window::from_name(name), window.to_string()), (Some(window), name.into()));
        assert!(Window::ALL.contains(&window));
    }
    assert!(windows.map(|(window, ..)| window).is_sorted());
    assert_eq!(LOGIN.caps().collect::<Vec<_>>(), [(Window::PerMin, 1), (Window::PerDay, 50)]);
    assert_eq!((LOGIN.cap(Window::PerDay), LOGIN.cap(Window::PerHour)), (Some(50), None));
    assert_eq!(LOGIN.with(Window::PerDay, 0).cap(Window::PerDay), None);
}

#[test]
fn a_decision_has_two_cases() {
    let limiter = MemoryLimiter::with_clock(Arc::new(Stopped));
    let waits = [(); 2].map(|()| match limiter.check("a", &LOGIN).unwrap() {
        Decision::Allowed => None,
        Decision::Refused(refusal) => {
            Some((refusal.window(), refusal.limit(), refusal.reset_at(), refusal.retry_after()))
        }
    });
    assert_eq!(waits, [None, Some((Window::PerMin, 1, 60_000, Duration::from_millis(59_500)))]);
    assert_eq!(limiter.size(), 2);
    limiter.reset();
    let decision = limiter.check("a", &LOGIN).unwrap();
    assert_eq!((decision.is_allowed(), decision.refusal()), (true, None));

    assert!(MemoryLimiter::new().check("a", &LOGIN).unwrap().is_allowed());
    assert!(SystemClock.now_ms() > 1_000_000_000_000);
}

#[test]
fn a_store_limiter_adds_a_limit_to_the_memory_store() {
    assert_eq!(MemoryStore::new(0).unwrap_err().kind(), ErrorKind::InvalidConfig);
    let clock = ManualClock::new(400);
    let limiter = StoreLimiter::new(MemoryStore::new(1_000).unwrap(), 2).with_clock(clock.clone());
    let answers = [(); 3].map(|()| limiter.check("a").unwrap());
    assert_eq!(answers.map(|it| (it.is_allowed(), it.remaining())), [(true, 1), (true, 0), (false, 0)]);
    assert_eq!((answers[2].reset_at(), answers[2].retry_after()), (1_000, Duration::from_millis(600)));

    let tally = limiter.store().hit("a", 999).unwrap();
    assert_eq!((tally.count(), tally.reset_at()), (4, 1_000));
    clock.set(1_000);
    assert!(limiter.check("a").unwrap().is_allowed());
    limiter.store().reset().unwrap();
    assert_eq!(limiter.store().size().unwrap(), 0);
    limiter.close().unwrap();
}

#[tokio::test]
async fn a_store_of_ones_own_needs_only_hit() {
    for error in
        [Down.reset().err(), Down.size().err(), AsyncDown.reset().await.err(), AsyncDown.size().await.err()]
    {
        assert_eq!(error.unwrap().kind(), ErrorKind::Unsupported);
    }
    Down.close().unwrap();
    StoreLimiter::new(AsyncDown, 1).close_async().await.unwrap();

    let error = StoreLimiter::new(Down, 1).check("a").unwrap_err();
    assert_eq!((error.kind(), error.may_have_counted()), (ErrorKind::Backend, true));
    assert!(error.source().unwrap().is::<std::fmt::Error>());
    let error = StoreLimiter::new(AsyncDown, 1).check_async("a").await.unwrap_err();
    assert_eq!((error.kind(), error.may_have_counted()), (ErrorKind::Throttled, false));
}

#[tokio::test]
async fn a_failsafe_turns_errors_into_verdicts() {
    struct Failing(ErrorKind);

    impl Limiter for Failing {
        fn check(&self, _: &str, _: &Policy) -> Result<Decision, Error> {
            Err(Error::not_counted(self.0, "failing"))
        }
    }

    fn case<T>(outcome: Outcome<T>) -> &'static str {
        match outcome {
            Outcome::Answered(_) => "answered",
            Outcome::FailedOpen(_) => "open",
            Outcome::FailedClosed(_) => "closed",
        }
    }

    let working = Failsafe::closed(MemoryLimiter::with_clock(Stopped)).with_clock(Stopped);
    assert!(working.check("a", &LOGIN).is_allowed());
    assert_eq!(case(working.check("a", &LOGIN)), "answered");
    assert_eq!(working.limiter().size(), 2);
    for kind in [ErrorKind::Backend, ErrorKind::DeadlineExceeded, ErrorKind::Malformed, ErrorKind::Throttled]
    {
        assert_eq!(case(Failsafe::open(Failing(kind)).check("a", &LOGIN)), "open");
        assert_eq!(case(Failsafe::closed(Failing(kind)).check("a", &LOGIN)), "closed");
    }
    assert!(!Failsafe::open(Failing(ErrorKind::KeyTooLong)).check("a", &LOGIN).is_allowed());
    assert!(Failsafe::open(StoreLimiter::new(Down, 1)).check("a").is_allowed());
    assert!(!Failsafe::closed(StoreLimiter::new(AsyncDown, 1)).check_async("a").await.is_allowed());
    let on_a_table = DynamoDbLimiter::builder("limits").build_on(Map::default()).unwrap();
    assert_eq!(case(Failsafe::open(on_a_table).check_async("lost", &LOGIN).await), "open");
}

#[tokio::test(start_paused = true)]
async fn the_dynamodb_limiter_and_store_run_on_a_table_of_ones_own() {
    let table = Arc::new(Map::default());
    let builder: DynamoDbLimiterBuilder =
        DynamoDbLimiter::builder("limits").clock(Stopped).ttl_multiplier(3.0);
    let limiter = builder.build_on(Arc::clone(&table)).unwrap();
    assert!(limiter.check("a", &LOGIN).await.unwrap().is_allowed());
    assert_eq!(limiter.check("a", &LOGIN).await.unwrap().refusal().unwrap().window(), Window::PerMin);
    assert_eq!(table.0.lock().unwrap()[&("RL#a".into(), "perMin#0".into())], (1, 180));

    let error = limiter.check("lost", &LOGIN).await.unwrap_err();
    assert!(error.may_have_counted());
    assert_eq!(error.source().unwrap().downcast_ref::<TableError>().unwrap().failure(), Failure::Uncertain);
    let error = limiter.check(&"k".repeat(MAX_PARTITION_KEY_BYTES), &LOGIN).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::KeyTooLong);

    let builder: DynamoDbStoreBuilder = DynamoDbStore::builder("limits", 1_500).prefix("p");
    let store = builder.build_on(Arc::clone(&table)).unwrap();
    assert_eq!(store.hit("a", 1_600).await.unwrap(), Tally::new(1, 3_000));
    assert_eq!(table.0.lock().unwrap()[&("p#a".into(), "1500ms#1500".into())], (1, 33));
    assert_eq!((STORE_GRACE, MAX_PARTITION_KEY_BYTES), (Duration::from_secs(30), 2_048));
}

#[tokio::test(start_paused = true)]
async fn the_dynamodb_limiter_and_store_run_on_the_sdk() {
    let mock = DynamoDb::new();
    mock.create_table("limits", "pk", Some("sk"), Some("expiresAt")).unwrap();
    let limiter =
        DynamoDbLimiter::builder("limits").client(mock.client()).region("us-east-1").prefix("login");
    let limiter = limiter.deadline(PATIENCE).sdk_retries(true).clock(Stopped).build().unwrap();
    // Spawning shows that a check's future is `Send`.
    assert!(
        tokio::spawn(async move { limiter.check("a", &LOGIN).await }).await.unwrap().unwrap().is_allowed()
    );

    let store =
        DynamoDbStore::builder("limits", 10).client(mock.client()).region("us-east-1").deadline(PATIENCE);
    assert_eq!(store.build().unwrap().hit("a", 5).await.unwrap(), Tally::new(1, 10));

    let item = ItemKey::new("login#a", "perMin#0");
    let added = SdkTable::new(mock.client(), "limits").add(Add::new(item, 2, 99)).await.unwrap();
    let (Added::Counted(count) | Added::ConditionFailed(count)) = added;
    assert_eq!((added, count), (Added::Counted(count), Count::Value(2)));
    let error = SdkTable::with_sdk_retries(mock.client(), "absent").read(item).await.unwrap_err();
    assert_eq!(error.failure(), Failure::MissingTable);
}

#[test]
fn counts_are_read_and_keys_are_folded_as_before() {
    let read = |text| match Count::from_number(text) {
        Count::Value(count) => Some(count),
        Count::Absent | Count::Malformed => None,
    };
    assert_eq!(["7", "1.2e1", "-3", "0.5"].map(read), [Some(7), Some(12), None, None]);
    let longest = "k".repeat(256);
    assert!(matches!(fold_key(&longest), Cow::Borrowed(key) if key == longest));
    assert_eq!(
        fold_key(&"k".repeat(257)),
        "sha256:a5de0e3c93b4322bf1d2e6cc13119219d665142374de7f2b06bae237759c73e2"
    );
}

#[test]
fn sqlite_stores_share_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("counts.db");
    let one = SqliteStore::open(&path, 10).unwrap();
    let other =
        SqliteStore::builder(&path, 10).prefix("RL").grace(PATIENCE).timeout(PATIENCE).build().unwrap();
    assert_eq!(
        [&one, &other].map(|store| store.hit("a", 5).unwrap()),
        [Tally::new(1, 10), Tally::new(2, 10)]
    );
    assert_eq!(one.size().unwrap(), 1);
    one.reset().unwrap();
    one.close().unwrap();
    assert_eq!(one.hit("a", 5).unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(other.size().unwrap(), 0);
}

#[tokio::test]
async fn the_redis_store_counts_on_a_server() {
    let Some(server) = installed(RedisServer::start()) else { return };
    let builder = RedisStore::builder(redis::Client::open(server.url()).unwrap(), 60_000);
    let store = builder.prefix("login").grace(PATIENCE).timeout(PATIENCE).build().unwrap();
    assert_eq!(store.hit("a", 5).await.unwrap(), Tally::new(1, 60_000));
    assert_eq!(store.hit("a", 6).await.unwrap(), Tally::new(2, 60_000));
    assert_eq!(store.size().await.unwrap(), 1);
    store.reset().await.unwrap();
    assert_eq!(store.size().await.unwrap(), 0);
    store.close().await.unwrap();
}

//! The stores and limiters of `ratetwin-limiter`, as subjects.

use std::time::Duration;

use ratetwin::{Profile, Setup, Subject};
use ratetwin_limiter::dynamodb::{DynamoDbLimiter, DynamoDbStore};
use ratetwin_limiter::redis::RedisStore;
use ratetwin_limiter::sqlite::SqliteStore;
use ratetwin_limiter::{AsyncStore, Limiter, MemoryLimiter, MemoryStore, Store, StoreLimiter};

use crate::dynamodb::{self, CountersTable, KEY_MAX_BYTES, TABLE};
use crate::{BuiltIn, Kind};

pub(crate) const VALID: &str = "every generated setting is one that the store takes";
/// The stores on a backend keep an ended window for 30 seconds, which these share out.
const LATE_MS: u64 = 15_000;
const SKEW_MS: u64 = 10_000;
const GRACE_MS: u64 = 30_000;

pub(crate) const ALL: &[BuiltIn] = &[
    BuiltIn::new("memory-store", Kind::Production, "the memory store", memory_store),
    BuiltIn::new("memory-limiter", Kind::Production, "the memory limiter", memory_limiter),
    BuiltIn::new(
        "store-limiter",
        Kind::Production,
        "the one-window limiter on the memory store, under real threads",
        store_limiter,
    ),
    BuiltIn::new(
        "dynamodb-limiter",
        Kind::Production,
        "the DynamoDB limiter, through the real SDK on the mock",
        dynamodb_limiter,
    ),
    BuiltIn::new(
        "dynamodb-store",
        Kind::Production,
        "the DynamoDB store, through the real SDK on the mock",
        dynamodb_store,
    ),
    BuiltIn::new(
        "sqlite-store",
        Kind::Production,
        "the SQLite store, with several connections to one file",
        sqlite_store,
    ),
    BuiltIn::new("redis-store", Kind::OnRequest, "the Redis store, on a real redis-server", redis_store)
        .on_redis(),
    BuiltIn::new(
        "dynamodb-decisions",
        Kind::OnRequest,
        "the DynamoDB limiter's decisions, without the SDK and the wire",
        dynamodb_decisions,
    ),
];

fn memory_store(name: &str) -> Subject {
    Subject::new(name, |setup| MemoryStore::new(setup.window_ms()).expect(VALID))
        .hit(|store, call| store.hit(call.key(), call.now()))
        .reset(|store| store.reset())
        .size(|store| store.size())
        .profile(Profile::new().backward(true))
        .default_cases(50_000)
        .into()
}

fn memory_limiter(name: &str) -> Subject {
    Subject::new(name, |setup| MemoryLimiter::with_clock(setup.clock()))
        .check(|limiter, call| limiter.check(call.key(), &call.policy()))
        .reset(|limiter| limiter.reset())
        .size(|limiter| limiter.size())
        .profile(Profile::new().backward(true))
        .default_cases(20_000)
        .into()
}

fn store_limiter(name: &str) -> Subject {
    Subject::new(name, |setup| {
        StoreLimiter::new(MemoryStore::new(setup.window_ms()).expect(VALID), setup.limit())
            .with_clock(setup.clock())
    })
    .hit_shared(|limiter, call| limiter.check(call.key()))
    .profile(Profile::new().backward(true))
    .into()
}

fn dynamodb_limiter(name: &str) -> Subject {
    dynamodb::limiter_subject(name, |setup| dynamodb::on_sdk(setup).build().expect(VALID))
        .on_dynamodb()
        .into()
}

pub(crate) type OnCounters = DynamoDbLimiter<CountersTable>;

pub(crate) fn on_counters(setup: &Setup) -> OnCounters {
    let table = CountersTable(setup.dynamodb_counters());
    DynamoDbLimiter::builder(TABLE).clock(setup.clock()).build_on(table).expect(VALID)
}

fn dynamodb_decisions(name: &str) -> Subject {
    dynamodb::limiter_subject(name, on_counters).on_dynamodb_counters().default_cases(40_000).into()
}

fn dynamodb_store(name: &str) -> Subject {
    Subject::new_async(name, async |setup| {
        DynamoDbStore::builder(TABLE, setup.window_ms())
            .client(dynamodb::client_with_table(setup))
            .build()
            .expect(VALID)
    })
    .hit(async |store, call| store.hit(call.key(), call.now()).await)
    .clients()
    .on_dynamodb()
    .profile(on_backend().key_max_bytes(KEY_MAX_BYTES).deadline_ms(2_000))
    .default_cases(700)
    .into()
}

pub(crate) fn open_redis(setup: &Setup) -> RedisStore {
    let client = redis::Client::open(setup.redis_url()).expect(VALID);
    RedisStore::builder(client, setup.window_ms())
        .prefix(setup.namespace())
        .timeout(Duration::MAX)
        .build()
        .expect(VALID)
}

fn redis_store(name: &str) -> Subject {
    Subject::new_async(name, async |setup| open_redis(setup))
        .hit(async |store, call| store.hit(call.key(), call.now()).await)
        .reset(async |store| store.reset().await)
        .clients()
        .on_redis()
        .profile(on_backend())
        .into()
}

fn sqlite_store(name: &str) -> Subject {
    Subject::new(name, |setup| {
        let open = || {
            SqliteStore::builder(setup.scratch_dir().join("counts.sqlite"), setup.window_ms())
                .prefix(setup.namespace())
                .build()
        };
        (open().expect(VALID), setup.shared(|| Emptied(open().expect(VALID))))
    })
    .hit_shared(|(store, _), call| store.hit(call.key(), call.now()))
    .reset(|(store, _)| store.reset())
    .size(|(store, _)| store.size())
    .clients()
    .profile(Profile::new().backward(true).skew_ms(SKEW_MS).retain_ms(GRACE_MS))
    .default_cases(400)
    .largest_case(2_000)
    .into()
}

/// Removes a case's rows after it, or a long campaign would fill the disk.
struct Emptied(SqliteStore);

impl Drop for Emptied {
    fn drop(&mut self) {
        let _ = self.0.reset();
    }
}

pub(crate) fn on_backend() -> Profile {
    Profile::new().backward(true).late_ms(LATE_MS).skew_ms(SKEW_MS)
}

//! The stores, each under a `StoreLimiter`.

use std::fmt::Debug;
use std::time::Duration;

use ratetwin_limiter::dynamodb::DynamoDbStore;
use ratetwin_limiter::redis::RedisStore;
use ratetwin_limiter::{
    Allowance, AsyncStore, ErrorKind, Failsafe, ManualClock, MemoryStore, Outcome, Store, StoreLimiter,
};

use super::{ATTEMPTS, SECRET, Settings, assert_discreet, assert_fails, built, dynamodb_with_table, items};

type Guarded<S> = Failsafe<StoreLimiter<S, ManualClock>>;

impl Settings<'_> {
    fn limit(&self) -> u64 {
        self.get("limit").unwrap_or(2)
    }

    pub(super) fn guarded<S>(&self, store: S) -> Guarded<S> {
        let limiter = StoreLimiter::new(store, self.limit()).with_clock(ManualClock::new(self.now()));
        assert_eq!(limiter.limit(), self.limit());
        Failsafe::closed(limiter)
    }

    /// Judges the key's `count`th hit.
    #[track_caller]
    fn judge(&self, outcome: Outcome<Allowance>, count: u64, failure: Option<ErrorKind>) {
        let is_allowed = failure.is_none() && count <= self.limit();
        assert_eq!(outcome.is_allowed(), is_allowed, "{outcome:?}");
        match (outcome, failure) {
            (Outcome::FailedClosed(error), Some(kind)) => assert_fails::<()>(Err(error), kind),
            (Outcome::Answered(answer), None) => {
                let end = self.end_of(self.window_ms()).unwrap();
                let wait = Duration::from_millis(end - self.now());
                assert_eq!(answer.remaining(), self.limit().saturating_sub(count));
                assert_eq!((answer.reset_at(), answer.reset_after()), (end, wait));
                assert_eq!(answer.retry_after(), if is_allowed { Duration::ZERO } else { wait });
            }
            (outcome, _) => panic!("{outcome:?}, where the failure is to be {failure:?}"),
        }
    }

    /// Hits a store that holds nothing, and empties it again.
    pub(super) fn try_store<S: Store + Debug>(&self, guarded: &Guarded<S>, failure: Option<ErrorKind>) {
        let (store, key) = (guarded.limiter().store(), self.key());
        assert_eq!(store.window_length_ms(), Some(self.window_ms()));
        for count in 1..=ATTEMPTS {
            self.judge(guarded.check(&key), count, failure);
        }
        assert_discreet(guarded);
        assert_eq!(store.size().unwrap(), u64::from(failure.is_none()));
        store.reset().unwrap();
        assert_eq!(store.size().unwrap(), 0);
    }

    async fn try_async_store<S: AsyncStore + Debug>(&self, guarded: &Guarded<S>, failure: Option<ErrorKind>) {
        assert_eq!(guarded.limiter().store().window_length_ms(), Some(self.window_ms()));
        for count in 1..=ATTEMPTS {
            self.judge(guarded.check_async(&self.key()).await, count, failure);
        }
        assert_discreet(guarded);
    }
}

pub(super) fn memory(settings: &Settings) {
    let (window_ms, ceiling) = (settings.window_ms(), settings.ceiling());
    let store = MemoryStore::new(window_ms).and_then(|store| store.with_ceiling(ceiling));
    let Some(store) = built(store, window_ms > 0 && ceiling >= 8_192) else { return };
    let guarded = settings.guarded(store);
    settings.try_store(&guarded, settings.end_of(window_ms).is_none().then_some(ErrorKind::TimeOutOfRange));
    crowd(guarded.limiter().store(), settings);
    guarded.limiter().close().unwrap();

    let used = MemoryStore::new(window_ms).unwrap();
    used.hit(&settings.key(), 0).unwrap();
    assert_fails(used.with_ceiling(ceiling), ErrorKind::InvalidConfig);
}

/// Hits as many keys as `crowd` says, twice in each of two windows. A ceiling may turn away only new keys,
/// must do so before their text alone outgrows it, and has room again in the next window.
fn crowd(store: &MemoryStore, settings: &Settings) {
    let keys = Vec::from_iter((0..settings.get("crowd").unwrap_or(0).min(500)).map(|n| format!("{n:0100}")));
    for now in [0, settings.window_ms()].into_iter().filter(|now| now.checked_mul(2).is_some()) {
        let mut held = Vec::new();
        for key in &keys {
            match store.hit(key, now) {
                Ok(tally) => held.push((key, tally.count())),
                full => assert_fails(full, ErrorKind::Full),
            }
        }
        assert!(held.len() * 100 <= settings.ceiling() && held.len() >= keys.len().min(8), "{}", held.len());
        assert_eq!(store.size().unwrap(), held.len() as u64);
        for (key, first) in held {
            assert_eq!((first, store.hit(key, now).unwrap().count()), (1, 2));
        }
    }
}

/// The server is a socket that does not exist. The scenario targets' inputs bring a real one's replies.
pub(super) async fn redis(settings: &Settings<'_>) {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("redis+unix://{}/absent?pass={}", folder.path().display(), SECRET.replace(' ', "%20"));
    let (window_ms, prefix) = (settings.window_ms(), settings.prefix());
    // On a paused clock, any wait for a socket runs past every time-out.
    let timeout = if settings.timeout().is_zero() { Duration::ZERO } else { Duration::MAX };
    let builder = RedisStore::builder(redis::Client::open(url).unwrap(), window_ms)
        .prefix(&prefix)
        .grace(settings.grace())
        .timeout(timeout);
    assert_discreet(&builder);
    let life_fits = settings.grace().as_millis() + u128::from(window_ms) <= 1 << 62;
    let is_valid = window_ms > 0 && life_fits && !prefix.contains('#') && !timeout.is_zero();
    let Some(store) = built(builder.build(), is_valid) else { return };
    let guarded = settings.guarded(store);
    for kind in [ErrorKind::Backend, ErrorKind::Closed] {
        let failure = settings.end_of(window_ms).map_or(ErrorKind::TimeOutOfRange, |_| kind);
        settings.try_async_store(&guarded, Some(failure)).await;
        assert_fails(guarded.limiter().store().size().await, kind);
        assert_fails(guarded.limiter().store().reset().await, kind);
        guarded.limiter().close_async().await.unwrap();
    }
}

pub(super) async fn dynamodb(settings: &Settings<'_>) {
    let (mock, window_ms) = (dynamodb_with_table(), settings.window_ms());
    let builder = DynamoDbStore::builder(settings.table(), window_ms)
        .client(mock.client())
        .region(settings.region())
        .prefix(settings.prefix())
        .deadline(settings.timeout());
    let Some(store) = built(builder.build(), window_ms > 0 && settings.suit_dynamodb()) else { return };
    let (guarded, end) = (settings.guarded(store), settings.end_of(window_ms));
    let failure = settings.dynamodb_failure(end.is_some());
    settings.try_async_store(&guarded, failure).await;
    assert_fails(guarded.limiter().store().size().await, ErrorKind::Unsupported);
    assert_fails(guarded.limiter().store().reset().await, ErrorKind::Unsupported);
    guarded.limiter().close_async().await.unwrap();

    let item =
        end.filter(|_| failure.is_none()).map(|end| (settings.partition_key(), end.div_ceil(1_000) + 30));
    assert_eq!(items(&mock), Vec::from_iter(item));
}

//! Stores on the DynamoDB mock that mishandle expiry, a lost reply or an outage.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use ratetwin::Rule::{Agreement, AtMostOnce, Expiry, NoOverAdmission, NoUnprovokedError, Recovery};
use ratetwin::{Call, Profile, Reply, Setup, Subject};
use ratetwin_mock::Fault;
use ratetwin_mock::dynamodb::{Added, Counters, CountersError, Stored};

use super::{broken, end_of_window, sound};
use crate::BuiltIn;
use crate::dynamodb::KEY_MAX_BYTES;

pub(super) const ALL: &[BuiltIn] = &[
    sound("correct:zoo-dynamodb-store", "the zoo's DynamoDB store with nothing planted")
        .by(|name| store(name, None)),
    broken(
        "zoo:ttl-without-grace",
        Agreement,
        2,
        "an item expires as its window ends, so a slow hit finds nothing",
    )
    .by(|name| store(name, Some(Flaw::NoGrace))),
    broken(
        "zoo:ttl-grace-for-one",
        Agreement,
        2,
        "the grace covers a slow clock or a slow hit, and not both",
    )
    .by(|name| store(name, Some(Flaw::GraceForOne))),
    broken("zoo:ttl-in-milliseconds", Expiry, 1, "the TTL attribute is written in milliseconds")
        .by(|name| store(name, Some(Flaw::TtlInMs))),
    broken("zoo:ttl-of-a-day", Expiry, 1, "no item lives over a day, however long its window")
        .by(|name| store(name, Some(Flaw::TtlOfADay))),
    broken("zoo:ttl-long-grace", Expiry, 1, "an item is kept a whole minute more, however short its window")
        .by(|name| store(name, Some(Flaw::LongGrace))),
    broken("zoo:stale-peek", Agreement, 2, "a peek does not ask for a consistent read")
        .by(|name| store(name, Some(Flaw::StalePeek))),
    broken("zoo:resends-lost-write", AtMostOnce, 1, "a write is sent again after its reply was lost")
        .by(|name| store(name, Some(Flaw::Resends))),
    broken(
        "zoo:timeout-means-not-applied",
        AtMostOnce,
        2,
        "a time-out is reported as having counted nothing",
    )
    .by(|name| store(name, Some(Flaw::DeniesTimeout))),
    broken(
        "zoo:outage-charged-later",
        Agreement,
        2,
        "hits buffered in an outage are charged to a later window",
    )
    .by(|name| store(name, Some(Flaw::Buffers))),
    broken("zoo:outage-counted-locally", Recovery, 2, "hits that failed stay in the client's count for good")
        .by(|name| store(name, Some(Flaw::CountsLocally))),
    broken("zoo:fails-open-silently", NoOverAdmission, 2, "a failure of the backend is answered as allowed")
        .by(|name| store(name, Some(Flaw::FailsOpen))),
    broken("zoo:breaker-stays-open", NoUnprovokedError, 4, "three failures in a row open a breaker for good")
        .by(|name| store(name, Some(Flaw::BreakerSticks))),
    broken(
        "zoo:cancel-keeps-lock",
        NoUnprovokedError,
        2,
        "a cancelled call keeps its lock, and the next one hangs",
    )
    .by(|name| store(name, Some(Flaw::KeepsLock))),
];

const LATE_MS: u64 = 10_000;
const SKEW_MS: u64 = 5_000;
const GRACE_SECONDS: u64 = 30;

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    NoGrace,
    GraceForOne,
    TtlInMs,
    TtlOfADay,
    LongGrace,
    StalePeek,
    Resends,
    DeniesTimeout,
    Buffers,
    CountsLocally,
    FailsOpen,
    BreakerSticks,
    KeepsLock,
}

struct Store {
    flaw: Option<Flaw>,
    table: Counters,
    window_ms: u64,
    /// Hits that certainly did not reach the table, by key and by window or 0.
    unsent: RefCell<HashMap<(String, u64), u64>>,
    failures_in_a_row: Cell<u32>,
    lock: tokio::sync::Semaphore,
}

fn store(name: &str, flaw: Option<Flaw>) -> Subject {
    let open = async move |setup: &Setup| Store {
        flaw,
        table: setup.dynamodb_counters(),
        window_ms: setup.window_ms(),
        unsent: RefCell::default(),
        failures_in_a_row: Cell::new(0),
        lock: tokio::sync::Semaphore::new(1),
    };
    let skew_ms = if matches!(flaw, None | Some(Flaw::GraceForOne)) { SKEW_MS } else { 0 };
    let subject = Subject::new_async(name, open)
        .hit(async |store, call| store.hit(call).await)
        .clients()
        .on_dynamodb_counters()
        .profile(Profile::new().key_max_bytes(KEY_MAX_BYTES).late_ms(LATE_MS).skew_ms(skew_ms));
    match flaw {
        None | Some(Flaw::StalePeek) => subject.peek(async |store, call| store.peek(call).await).into(),
        _ => subject.into(),
    }
}

impl Store {
    fn has(&self, flaw: Flaw) -> bool {
        self.flaw == Some(flaw)
    }

    async fn add(&self, call: Call<'_>, end: u64) -> Result<Added, CountersError> {
        let ttl = match self.flaw {
            Some(Flaw::NoGrace) => end.div_ceil(1_000),
            Some(Flaw::LongGrace) => end.div_ceil(1_000) + 60,
            Some(Flaw::GraceForOne) => (end + SKEW_MS + LATE_MS * 3 / 4) / 1_000,
            Some(Flaw::TtlInMs) => end + GRACE_SECONDS * 1_000,
            Some(Flaw::TtlOfADay) => (end / 1_000 + GRACE_SECONDS).min(call.now() / 1_000 + 86_400),
            _ => end / 1_000 + GRACE_SECONDS,
        };
        self.table.add(&format!("RL#{}", call.key()), &end.to_string(), u64::MAX, ttl).await
    }

    /// The table's answer, after whatever the flaw does around the write.
    async fn send(&self, call: Call<'_>, end: u64) -> Result<Added, CountersError> {
        if self.has(Flaw::KeepsLock) {
            self.lock.acquire().await.expect("it is never closed").forget();
        }
        let mut added = self.add(call, end).await;
        self.lock.add_permits(self.has(Flaw::KeepsLock).into());
        let may_have_counted = matches!(
            added,
            Err(CountersError::Dropped
                | CountersError::TimedOut
                | CountersError::Fault(Fault::ServerError { .. }))
        );
        if self.has(Flaw::Resends) && may_have_counted {
            added = self.add(call, end).await;
        }
        added
    }

    async fn peek(&self, call: Call<'_>) -> Reply {
        let end = end_of_window(call.now(), self.window_ms).to_string();
        match self.table.read(&format!("RL#{}", call.key()), &end, !self.has(Flaw::StalePeek)).await {
            Ok(None) => 0.into(),
            Ok(Some(Stored::Count(count))) => count.into(),
            Ok(Some(_)) => Reply::error("the count is malformed"),
            Err(error) => Reply::error(error),
        }
    }

    async fn hit(&self, call: Call<'_>) -> Reply {
        if self.has(Flaw::BreakerSticks) && self.failures_in_a_row.get() >= 3 {
            return Reply::error_not_applied("the breaker is open");
        }
        let end = end_of_window(call.now(), self.window_ms);
        let backlog = (call.key().to_owned(), if self.has(Flaw::Buffers) { 0 } else { end });
        let sent = self.send(call, end).await;
        let is_down = sent.as_ref().is_err_and(|error| *error != CountersError::InvalidKey);
        self.failures_in_a_row.update(|failures| if is_down { failures + 1 } else { 0 });
        match sent {
            Ok(Added::Yes(Stored::Count(count))) => self.answer(call, count, backlog, end).await,
            Ok(_) => Reply::error("the count is malformed"),
            Err(_) if is_down && self.has(Flaw::FailsOpen) => true.into(),
            Err(error @ CountersError::TimedOut) if self.has(Flaw::DeniesTimeout) => {
                Reply::error_not_applied(error)
            }
            Err(error @ CountersError::Fault(Fault::Throttle { .. } | Fault::MissingTable)) => {
                *self.unsent.borrow_mut().entry(backlog).or_default() += 1;
                Reply::error(error)
            }
            Err(error) => Reply::error(error),
        }
    }

    async fn answer(&self, call: Call<'_>, mut count: u64, backlog: (String, u64), end: u64) -> Reply {
        match self.flaw {
            Some(Flaw::CountsLocally) => count += self.unsent.borrow().get(&backlog).unwrap_or(&0),
            Some(Flaw::Buffers) => {
                let buffered = self.unsent.borrow_mut().remove(&backlog).unwrap_or(0);
                for _ in 0..buffered {
                    count += u64::from(self.add(call, end).await.is_ok());
                }
            }
            Some(Flaw::FailsOpen) => return (count <= call.limit()).into(),
            _ => {}
        }
        count.into()
    }
}

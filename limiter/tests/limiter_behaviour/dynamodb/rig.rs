//! A table of counters that misbehaves to order, and a limiter on it.

use std::collections::HashMap;
use std::mem;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ratetwin_limiter::dynamodb::{
    Add, Added, Count, DynamoDbLimiter, DynamoDbLimiterBuilder, Failure, ItemKey, Table, TableError,
};
use ratetwin_limiter::{
    AsyncLimiter, Clock, Decision, Error, ErrorKind, ManualClock, Policy, Refusal, Window,
};

/// Ten seconds into the minute that starts at 1,700,000,040.
pub(super) const START: u64 = 1_700_000_050_000;
pub(super) const HOT: Act = Act::Fail(Failure::KeyRangeThrottle);
pub(super) const THROTTLED: Act = Act::Fail(Failure::Throttle);

#[derive(Clone, Copy)]
pub(super) enum Act {
    Fail(Failure),
    /// Behaves, after this many milliseconds.
    Slow(u64),
    /// Answers a write with this, and changes nothing.
    Answer(Added),
}

#[derive(Default)]
pub(super) struct Scripted {
    counts: Mutex<HashMap<(String, String), Count>>,
    /// The start of a request's description, what it meets, and how many more times.
    rules: Mutex<Vec<(&'static str, Act, usize)>>,
    /// Requests, each as `add perMin` or `read perMin`.
    requests: Mutex<Vec<String>>,
    /// Writes, each as its keys, cap and expiry.
    pub(super) writes: Mutex<Vec<String>>,
}

impl Scripted {
    pub(super) fn always(&self, request: &'static str, act: Act) {
        self.rules.lock().unwrap().push((request, act, usize::MAX));
    }

    pub(super) fn once(&self, request: &'static str, act: Act) {
        self.rules.lock().unwrap().push((request, act, 1));
    }

    pub(super) fn heal(&self) {
        self.rules.lock().unwrap().clear();
    }

    /// The requests since the last call.
    pub(super) fn requests(&self) -> String {
        mem::take(&mut *self.requests.lock().unwrap()).join(", ")
    }

    async fn arrive(&self, verb: &str, item: ItemKey<'_>) -> Result<Option<Added>, TableError> {
        let request = format!("{verb} {}", item.sk().split('#').next().unwrap());
        let act = self.rules.lock().unwrap().iter_mut().find_map(|(start, act, times)| {
            (*times > 0 && request.starts_with(*start)).then(|| {
                *times -= 1;
                *act
            })
        });
        self.requests.lock().unwrap().push(request);
        match act {
            Some(Act::Fail(failure)) => return Err(TableError::new(failure, format!("{verb} {failure:?}"))),
            Some(Act::Answer(added)) => return Ok(Some(added)),
            Some(Act::Slow(ms)) => tokio::time::sleep(Duration::from_millis(ms)).await,
            None => {}
        }
        Ok(None)
    }
}

impl Table for Scripted {
    async fn add(&self, add: Add<'_>) -> Result<Added, TableError> {
        let (pk, sk) = (add.item().pk(), add.item().sk());
        self.writes.lock().unwrap().push(format!("{pk} {sk} <{} until {}", add.cap(), add.expires_at()));
        if let Some(added) = self.arrive("add", add.item()).await? {
            return Ok(added);
        }
        let mut counts = self.counts.lock().unwrap();
        let count = counts.entry((pk.to_owned(), sk.to_owned())).or_insert(Count::Value(0));
        Ok(match *count {
            Count::Value(before) if before < add.cap() => {
                *count = Count::Value(before + 1);
                Added::Counted(*count)
            }
            stays => Added::ConditionFailed(stays),
        })
    }

    async fn read(&self, item: ItemKey<'_>) -> Result<Count, TableError> {
        self.arrive("read", item).await?;
        let item = (item.pk().to_owned(), item.sk().to_owned());
        Ok(self.counts.lock().unwrap().get(&item).copied().unwrap_or(Count::Absent))
    }
}

pub(super) struct Rig {
    pub(super) table: Arc<Scripted>,
    pub(super) clock: ManualClock,
    pub(super) limiter: DynamoDbLimiter<Arc<Scripted>>,
}

impl Rig {
    pub(super) fn new() -> Self {
        Self::with(|builder| builder)
    }

    pub(super) fn with(set: impl FnOnce(DynamoDbLimiterBuilder) -> DynamoDbLimiterBuilder) -> Self {
        crate::events::capture();
        let (table, clock) = (Arc::<Scripted>::default(), ManualClock::new(START));
        let limiter = set(DynamoDbLimiter::builder("limits").clock(clock.clone())).build_on(table.clone());
        Self { table, clock, limiter: limiter.unwrap() }
    }

    /// Stores the key's count in the present window.
    pub(super) fn store(&self, key: &str, window: Window, count: Count) {
        let sk = format!("{window}#{}", self.start_of(window) / 1_000);
        self.table.counts.lock().unwrap().insert((format!("RL#{key}"), sk), count);
    }

    fn start_of(&self, window: Window) -> u64 {
        self.clock.now_ms() - self.clock.now_ms() % window.length_ms()
    }

    /// Moves both the wall clock and tokio's.
    pub(super) async fn wait(&self, ms: u64) {
        self.clock.set(self.clock.now_ms() + ms);
        tokio::time::advance(Duration::from_millis(ms)).await;
    }

    /// A check's answer, with an error cut down to its kind and whether it may have counted.
    pub(super) async fn check(&self, key: &str, caps: &[(Window, u64)]) -> Answer {
        self.try_check(key, caps).await.map_err(|error| (error.kind(), error.may_have_counted()))
    }

    pub(super) async fn try_check(&self, key: &str, caps: &[(Window, u64)]) -> Result<Decision, Error> {
        let policy = caps.iter().fold(Policy::new(), |policy, &(window, cap)| policy.with(window, cap));
        self.limiter.check(key, &policy).await
    }

    /// The refusal that lasts until the present window ends.
    pub(super) fn full(&self, window: Window, cap: u64) -> Answer {
        self.refusal(window, cap, self.start_of(window) + window.length_ms() - self.clock.now_ms())
    }

    /// The refusal that lasts five seconds from now.
    pub(super) fn flood(&self, window: Window, cap: u64) -> Answer {
        self.refusal(window, cap, 5_000)
    }

    fn refusal(&self, window: Window, cap: u64, wait_ms: u64) -> Answer {
        let (reset_at, wait) = (self.clock.now_ms() + wait_ms, Duration::from_millis(wait_ms));
        Ok(Decision::Refused(Refusal::new(window, cap, reset_at, wait)))
    }
}

pub(super) type Answer = Result<Decision, (ErrorKind, bool)>;

pub(super) const ALLOWED: Answer = Ok(Decision::Allowed);
/// A throttle as the error, with nothing counted.
pub(super) const THROTTLE: Answer = Err((ErrorKind::Throttled, false));

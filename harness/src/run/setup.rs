//! What a subject is handed: once when it is opened, and with each call.

use std::any::Any;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use ratetwin_limiter::{ManualClock, Policy};

use crate::lock;
use crate::run::{Supplied, new_namespace};
use crate::scenario::{Op, Scenario, Step};

/// What all the clients of one case have in common.
pub(crate) struct Case {
    window_ms: u64,
    limit: u64,
    bucket_size: u64,
    block_ms: u64,
    supplied: Arc<Supplied>,
    namespace: OnceLock<String>,
    shared: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

/// All that is needed to open one instance of a subject for one case.
#[derive(Clone)]
pub struct Setup {
    case: Arc<Case>,
    client: u8,
    clock: ManualClock,
}

impl Setup {
    /// One for each of the scenario's clients, with clocks that read `now` plus their skew.
    pub(crate) fn for_clients(scenario: &Scenario, supplied: &Arc<Supplied>, now: u64) -> Vec<Self> {
        let case = Arc::new(Case {
            window_ms: scenario.window_ms,
            limit: scenario.limit,
            bucket_size: scenario.bucket_size(),
            block_ms: scenario.block_ms(),
            supplied: Arc::clone(supplied),
            namespace: OnceLock::new(),
            shared: Mutex::default(),
        });
        let clock = |client| ManualClock::new(now.saturating_add_signed(scenario.skew_of(client)));
        (0..scenario.clients() as u8)
            .map(|client| Self { case: Arc::clone(&case), client, clock: clock(client) })
            .collect()
    }

    #[inline]
    pub(crate) fn set_clock(&self, now: u64) {
        self.clock.set(now);
    }

    /// The window's length in milliseconds.
    pub fn window_ms(&self) -> u64 {
        self.case.window_ms
    }

    /// How many hits a window allows. It is at least 1 and fits an `i32`.
    pub fn limit(&self) -> u64 {
        self.case.limit
    }

    /// How many tokens the bucket holds. It is the limit, unless the subject offers
    /// [`bucket_size`](crate::SubjectBuilder::bucket_size).
    pub fn bucket_size(&self) -> u64 {
        self.case.bucket_size
    }

    /// How long a refusal bars its key, for a subject that offers [`block`](crate::SubjectBuilder::block).
    pub fn block_ms(&self) -> u64 {
        self.case.block_ms
    }

    /// A name of letters and digits that no other case has, for stores that share a server.
    pub fn namespace(&self) -> &str {
        self.case.namespace.get_or_init(new_namespace)
    }

    /// Which instance this is, from 0.
    pub fn client(&self) -> usize {
        self.client.into()
    }

    /// This instance's clock, which the harness sets before each call.
    pub fn clock(&self) -> ManualClock {
        self.clock.clone()
    }

    /// The case's one value of type `T`, which the first client to ask makes with `make`.
    pub fn shared<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Arc<T> {
        let made = lock(&self.case.shared).iter().find_map(|value| Arc::clone(value).downcast().ok());
        made.unwrap_or_else(|| {
            let value = Arc::new(make());
            lock(&self.case.shared).push(value.clone());
            value
        })
    }

    /// A temporary folder that lasts across cases and is removed after the run.
    ///
    /// # Panics
    ///
    /// If no temporary folder can be made.
    pub fn scratch_dir(&self) -> &Path {
        self.case.supplied.scratch_dir()
    }

    /// The mock table service, for creating a table or configuring a client.
    ///
    /// # Panics
    ///
    /// Unless the subject is [`on_dynamodb`](crate::SubjectBuilder::on_dynamodb).
    #[cfg(feature = "dynamodb")]
    pub fn dynamodb(&self) -> &ratetwin_mock::dynamodb::DynamoDb {
        self.case.supplied.dynamodb().0
    }

    /// An SDK client on that mock, with the SDK's default retries.
    ///
    /// # Panics
    ///
    /// Unless the subject is [`on_dynamodb`](crate::SubjectBuilder::on_dynamodb).
    #[cfg(feature = "dynamodb")]
    pub fn dynamodb_client(&self) -> aws_sdk_dynamodb::Client {
        self.case.supplied.dynamodb().1.clone()
    }

    /// The mock's plain map of counters.
    ///
    /// # Panics
    ///
    /// Unless the subject is [`on_dynamodb_counters`](crate::SubjectBuilder::on_dynamodb_counters).
    #[cfg(feature = "dynamodb")]
    pub fn dynamodb_counters(&self) -> ratetwin_mock::dynamodb::Counters {
        self.case.supplied.counters().clone()
    }

    /// Where the harness's Redis listens: `redis://127.0.0.1:PORT`.
    ///
    /// # Panics
    ///
    /// Unless the subject is [`on_redis`](crate::SubjectBuilder::on_redis).
    #[cfg(feature = "redis")]
    pub fn redis_url(&self) -> String {
        self.case.supplied.endpoint().expect("this subject was not described with `on_redis()`")
    }

    /// Where the proxy listens. The store connects here in place of its server.
    ///
    /// # Panics
    ///
    /// Unless the subject is [`on_tcp`](crate::SubjectBuilder::on_tcp).
    #[cfg(feature = "tcp")]
    pub fn tcp_address(&self) -> std::net::SocketAddr {
        self.case.supplied.tcp().expect("this subject was not described with `on_tcp()`").address()
    }
}

impl fmt::Debug for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Setup")
            .field("window_ms", &self.window_ms())
            .field("limit", &self.limit())
            .field("client", &self.client)
            .finish_non_exhaustive()
    }
}

/// One call to a subject.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub(crate) step: &'a Step,
    pub(crate) key: &'a str,
    pub(crate) now: u64,
    pub(crate) limit: u64,
}

impl<'a> Call<'a> {
    #[inline]
    pub(crate) fn op(&self) -> Op {
        self.step.op
    }

    #[inline]
    pub(crate) fn client(&self) -> usize {
        self.step.client.into()
    }

    /// The caller's key: any text at all.
    #[inline]
    pub fn key(&self) -> &'a str {
        self.key
    }

    /// Milliseconds since the Unix epoch. [`Setup::clock`] reads the same.
    #[inline]
    pub fn now(&self) -> u64 {
        self.now
    }

    /// How many hits this one counts as. It is 1 unless the subject offers `cost`.
    pub fn cost(&self) -> u64 {
        self.step.cost
    }

    /// The same as [`Setup::limit`], for stores that take it with each call.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// The caps of a `check`.
    pub fn policy(&self) -> Policy {
        self.step.caps().policy()
    }
}

//! A subject's own closures, with no generator, scheduler or judge. The benchmarks give them to a rival suite.

use std::cell::RefCell;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::instances::AsyncClients;
use super::session::Opener;
use crate::info::SubjectInfo;
use crate::number::Number;
use crate::reply::Outcome;
use crate::run::{BlockingClients, Call, Setup, Supplied, catch_future, catch_panic};
use crate::scenario::{Caps, Op, Scenario, Step};
use crate::{Ability, Policy, Window};

/// A Rust subject that needs no backend.
pub struct Bare {
    info: SubjectInfo,
    opener: Opener,
    supplied: Arc<Supplied>,
}

/// What a store is opened with. See [`Setup`].
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub window_ms: u64,
    pub limit: u64,
    pub bucket_size: u64,
    pub block_ms: u64,
    pub clients: u8,
    pub now: u64,
}

/// Which closure to call. A hit has a cost.
#[derive(Clone, Copy, Debug)]
pub enum Method {
    Hit(u64),
    Check(Policy),
    Peek,
    Refund,
    Forget,
    Reset,
    Size,
}

/// One call.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub method: Method,
    pub key: &'a str,
    pub now: u64,
    pub client: u8,
}

/// The fields of a [`Reply`](crate::Reply).
#[derive(Clone, Copy, Debug)]
pub struct Said {
    pub allowed: Option<bool>,
    pub count: Option<f64>,
    pub remaining: Option<f64>,
    pub reset_at: Option<f64>,
    pub retry_after_ms: Option<f64>,
    pub refused_by: Option<Window>,
    /// The cap of the window that refused, and the time until it ends.
    pub cap: Option<f64>,
    pub reset_in_ms: Option<f64>,
}

/// What a store said, or its error or panic.
pub type Response = Result<Said, Box<str>>;

/// The open instances of a store.
pub struct Store<'a> {
    setups: &'a [Setup],
    /// A step with nothing on the heap, from which each call's is made.
    blank: &'a Step,
    clients: Clients<'a>,
}

enum Clients<'a> {
    Blocking(RefCell<Box<dyn BlockingClients + 'a>>),
    Async(Box<dyn AsyncClients + 'a>),
}

impl Bare {
    pub(super) fn new(info: &SubjectInfo, opener: &Opener) -> Option<Self> {
        info.backend.is_none().then(|| Self {
            info: info.clone(),
            opener: opener.clone(),
            supplied: Arc::default(),
        })
    }

    /// The fields of its profile that are not at their defaults, as an adapter would write them.
    pub fn declared(&self) -> Map<String, Value> {
        self.info.profile.differences().into_iter().map(|(name, value)| (name.into(), value)).collect()
    }

    pub fn can(&self, ability: Ability) -> bool {
        self.info.can(ability)
    }

    /// Whether it needs a tokio runtime. If not, no future here ever waits.
    pub fn is_async(&self) -> bool {
        matches!(self.opener, Opener::Async(_))
    }

    /// Opens an empty store for `test`. An error is a panic in opening it.
    pub async fn open<T>(
        &self,
        settings: Settings,
        test: impl AsyncFnOnce(&Store<'_>) -> T,
    ) -> Result<T, Box<str>> {
        let Settings { window_ms, limit, bucket_size, block_ms, clients, now } = settings;
        let last_client = Step { client: clients - 1, ..Step::new(Op::Size, &Arc::default(), now) };
        let mut scenario = Scenario::new(window_ms, limit, vec![last_client]);
        (scenario.bucket_size, scenario.block_ms) = (Some(bucket_size), Some(block_ms));
        let setups = &Setup::for_clients(&scenario, &self.supplied, now);
        let clients = match &self.opener {
            Opener::Blocking(opener) => Clients::Blocking(catch_panic(|| opener.open(setups))?.into()),
            Opener::Async(opener) => Clients::Async(catch_future(opener.open(setups)).await?),
        };
        Ok(test(&Store { setups, blank: &scenario.steps[0], clients }).await)
    }
}

impl Store<'_> {
    /// Sets what [`Setup::clock`] reads for one client.
    pub fn set_clock(&self, client: u8, now: u64) {
        self.setups[usize::from(client)].set_clock(now);
    }

    pub async fn call(&self, request: Request<'_>) -> Response {
        let step = request.step(self.blank);
        let call = request.call(&step, self.setups[0].limit());
        respond(match &self.clients {
            Clients::Blocking(clients) => catch_panic(|| clients.borrow_mut().call(call.client(), call)),
            Clients::Async(clients) => catch_future(clients.call(call)).await,
        })
    }

    /// Hands `borrow` a way to call from any thread. The store must be synchronous, and offer `burst`.
    pub fn lend(&self, mut borrow: impl FnMut(&(dyn Fn(Request<'_>) -> Response + Sync))) {
        let Clients::Blocking(clients) = &self.clients else { panic!("futures are not lent to threads") };
        let (blank, limit) = (self.blank, self.setups[0].limit());
        clients.borrow().lend(&mut |shared| {
            borrow(&|request| respond(catch_panic(|| shared(request.call(&request.step(blank), limit)))));
        });
    }
}

impl<'a> Request<'a> {
    fn step(self, blank: &Step) -> Step {
        let (op, cost, policy) = match self.method {
            Method::Hit(cost) => (Op::Hit, cost, None),
            Method::Check(policy) => {
                let mut caps = Caps::default();
                policy.caps().for_each(|(window, cap)| caps.set(window, cap.try_into().ok()));
                (Op::Check, 1, Some(caps))
            }
            Method::Peek => (Op::Peek, 1, None),
            Method::Refund => (Op::Refund, 1, None),
            Method::Forget => (Op::Forget, 1, None),
            Method::Reset => (Op::Reset, 1, None),
            Method::Size => (Op::Size, 1, None),
        };
        Step { op, cost, policy, client: self.client, ..blank.clone() }
    }

    fn call(self, step: &'a Step, limit: u64) -> Call<'a> {
        Call { step, key: self.key, now: self.now, limit }
    }
}

fn respond(outcome: Result<Outcome, Box<str>>) -> Response {
    match outcome? {
        Outcome::Answered(answer) => Ok(Said {
            allowed: answer.allowed,
            count: answer.count.map(Number::get),
            remaining: answer.remaining.map(Number::get),
            reset_at: answer.reset_at.map(Number::get),
            retry_after_ms: answer.wait_ms(),
            refused_by: answer.refusal.and_then(|named| named.window),
            cap: answer.refusal.and_then(|named| named.limit).map(Number::get),
            reset_in_ms: answer.refusal.and_then(|named| named.reset_in_ms).map(Number::get),
        }),
        failure => Err(format!("{failure:?}").into()),
    }
}

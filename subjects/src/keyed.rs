//! What the buckets, logs and sliding counters have in common: their settings, and a state for each key.

use std::collections::HashMap;

use ratetwin::{Algorithm, Blocking, Call, Profile, Reply, Setup, Subject, SubjectBuilder};

/// A hit, with the store's settings.
#[derive(Clone, Copy)]
pub(crate) struct Hit {
    pub(crate) now: u64,
    pub(crate) cost: u64,
    pub(crate) limit: u64,
    pub(crate) window_ms: u64,
    /// The most that a key can spend at once: the bucket's size, or else the limit.
    pub(crate) size: u64,
    pub(crate) block_ms: u64,
}

/// What a store was opened with.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    window_ms: u64,
    size: u64,
    block_ms: u64,
}

impl Settings {
    pub(crate) fn new(setup: &Setup) -> Self {
        Self { window_ms: setup.window_ms(), size: setup.bucket_size(), block_ms: setup.block_ms() }
    }

    pub(crate) fn hit(self, call: Call<'_>) -> Hit {
        let Self { window_ms, size, block_ms } = self;
        Hit { now: call.now(), cost: call.cost(), limit: call.limit(), window_ms, size, block_ms }
    }
}

pub(crate) type Keyed<State> = SubjectBuilder<Blocking<(HashMap<String, State>, Settings)>>;

/// A store that makes a state at each key's first hit, and keeps it for good.
pub(crate) fn keyed<State: 'static, R: Into<Reply>>(
    name: &str,
    first: impl Fn(Hit) -> State + Send + Sync + 'static,
    decide: impl Fn(&mut State, Hit) -> R + Send + Sync + 'static,
) -> Keyed<State> {
    Subject::new(name, |setup| (HashMap::new(), Settings::new(setup))).hit(move |(states, settings), call| {
        let hit = settings.hit(call);
        decide(states.entry(call.key().into()).or_insert_with(|| first(hit)), hit)
    })
}

impl Hit {
    /// Adds a wait to a refusal, unless the cost is one that no wait would let through.
    pub(crate) fn refusal(self, wait_ms: impl FnOnce() -> u64) -> Reply {
        let refusal = Reply::from(false);
        if self.cost <= self.size { refusal.retry_after_ms(wait_ms()) } else { refusal }
    }

    /// A verdict, with a wait if it is a refusal.
    pub(crate) fn verdict(self, is_allowed: bool, wait_ms: impl FnOnce() -> u64) -> Reply {
        if is_allowed { true.into() } else { self.refusal(wait_ms) }
    }
}

pub(crate) fn token_bucket() -> Profile {
    Profile::new().algorithm(Algorithm::TokenBucket)
}

pub(crate) fn sliding_log() -> Profile {
    Profile::new().algorithm(Algorithm::SlidingLog)
}

pub(crate) fn sliding_counter() -> Profile {
    Profile::new().algorithm(Algorithm::SlidingCounter)
}

pub(crate) fn any() -> Profile {
    Profile::new().algorithm(Algorithm::Any)
}

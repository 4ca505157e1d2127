//! A user's own model: a function from a key's past to what it may spend.

use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;

use crate::Algorithm;
use crate::allowance::{Allowance, Outcome};
use crate::model::{Bounds, Call, Settings, When};

/// A function that says how much a key may spend. A cost up to the range's start must be allowed, one over
/// its end must be refused, and between them either verdict stands.
#[derive(Clone, Copy, Debug)]
pub struct OwnModel(fn(&Usage<'_>) -> RangeInclusive<u64>);

impl OwnModel {
    /// The function must depend on its argument alone. As `now` grows, neither end of its range may fall.
    pub const fn new(may_spend: fn(&Usage<'_>) -> RangeInclusive<u64>) -> Self {
        Self(may_spend)
    }
}

impl PartialEq for OwnModel {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::fn_addr_eq(self.0, other.0)
    }
}

impl Eq for OwnModel {}

impl Hash for OwnModel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

/// What a model is told: the settings, the time, and one key's attempts since it was new.
#[derive(Clone, Copy, Debug)]
pub struct Usage<'a> {
    settings: &'a Settings,
    now: u64,
    attempts: &'a [Attempt],
}

impl Usage<'_> {
    /// Milliseconds since the Unix epoch.
    pub fn now(&self) -> u64 {
        self.now
    }

    /// The window's length in milliseconds.
    pub fn window_ms(&self) -> u64 {
        self.settings.window_ms
    }

    /// How many hits a window allows.
    pub fn limit(&self) -> u64 {
        self.settings.limit
    }

    /// The bucket's size, which is the limit unless the subject offers `bucket_size`.
    pub fn bucket_size(&self) -> u64 {
        self.settings.bucket_size
    }

    /// The key's attempts, newest first. Neighbours with the same time and verdict come as one.
    pub fn attempts(&self) -> impl DoubleEndedIterator<Item = Attempt> + Clone {
        self.attempts.iter().rev().copied()
    }
}

/// An earlier hit on a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Attempt {
    at: u64,
    cost: u64,
    is_allowed: bool,
}

impl Attempt {
    /// Its time by its caller's clock.
    pub fn at(&self) -> u64 {
        self.at
    }

    /// How many hits it counts as.
    pub fn cost(&self) -> u64 {
        self.cost
    }

    /// The subject's verdict.
    pub fn is_allowed(&self) -> bool {
        self.is_allowed
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Own(pub(crate) Settings);

impl Allowance for Own {
    type Past = Vec<Attempt>;

    const TAKES_UNKNOWN: bool = false;

    fn settings(&self) -> &Settings {
        &self.0
    }

    /// Where clocks disagree, the model is asked by the earliest and by the latest.
    fn bounds(&self, attempts: &Vec<Attempt>, at: &When) -> Bounds {
        let Algorithm::Own(OwnModel(may_spend)) = self.0.algorithm else {
            unreachable!("the registry chose it")
        };
        let ask = |now: i64| {
            let range = may_spend(&Usage { settings: &self.0, now: now.cast_unsigned(), attempts });
            let [least, most] = [*range.start(), *range.end()].map(|it| it.min(1 << 60).cast_signed());
            Bounds { least, most }
        };
        let (now, first) = (at.stamp(), ask(at.stamp().earliest));
        if now.is_exact() { first } else { first.union(ask(now.latest)) }
    }

    fn record(&self, attempts: &mut Vec<Attempt>, hit: &Call, outcome: Outcome) {
        let new = Attempt { at: hit.at.now, cost: hit.cost, is_allowed: outcome == Outcome::Allowed };
        match attempts.last_mut().filter(|last| (last.at, last.is_allowed) == (new.at, new.is_allowed)) {
            Some(last) => last.cost += new.cost,
            None => attempts.push(new),
        }
    }

    fn rest_ms(&self, _: &Call) -> (i64, i64) {
        (0, i64::MAX)
    }
}

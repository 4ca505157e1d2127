//! What the harness may ask of an algorithm. A model speaks of one key under one limit, in pure functions.

use std::fmt::Debug;
use std::hash::Hash;
use std::ops::RangeInclusive;

use smallvec::{SmallVec, smallvec};

use crate::{Algorithm, Anchor, Boundary, Charges, Refill, Starts};

/// One limit, as a subject's profile says that it is enforced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Settings {
    pub algorithm: Algorithm,
    /// At least 1.
    pub window_ms: u64,
    pub limit: u64,
    /// How many tokens a bucket holds.
    pub bucket_size: u64,
    /// How long a refusal bars its key, or 0.
    pub block_ms: u64,
    pub refill: Refill,
    pub starts: Starts,
    pub anchor: Anchor,
    pub boundary: Boundary,
    pub charges: Charges,
    /// How far `reset_at` may be from the truth.
    pub reset_slack_ms: u64,
    /// How far off the subject may be in any elapsed time.
    pub clock_slack_ms: u32,
    /// How much longer than needed a wait may be.
    pub retry_slack_ms: u32,
}

impl Settings {
    /// The largest cost that a rested key must be allowed, and the largest that it may be.
    #[inline]
    pub fn largest_cost(&self) -> RangeInclusive<u64> {
        match self.algorithm {
            Algorithm::TokenBucket => self.bucket_size..=self.bucket_size,
            Algorithm::Any => self.bucket_size.min(self.limit)..=self.bucket_size.max(self.limit),
            Algorithm::Own(_) => self.bucket_size.min(self.limit)..=i64::MAX as u64,
            _ => self.limit..=self.limit,
        }
    }

    /// The window, the limit and the clock's slack, for arithmetic that may go below 0.
    #[inline]
    pub(crate) fn signed(&self) -> (i64, i64, i64) {
        (self.window_ms.cast_signed(), self.limit.cast_signed(), self.clock_slack_ms.into())
    }
}

/// When a call was made, by every clock that a store might go by.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct When<'a> {
    /// The caller's clock as the call began.
    pub now: u64,
    /// The latest time that this clock had shown, which is `now` unless it has stepped back.
    pub latest_seen: u64,
    pub took_ms: u64,
    /// How far apart the clocks of the clients and the backend are.
    pub skew_ms: u64,
    /// The backend's clock as each of the call's requests ran.
    pub backend: &'a [u64],
    /// The latest time that any other client's clock had shown when the call took effect.
    pub latest_elsewhere: u64,
    /// The earliest time at which the store can have been opened.
    pub opened_at: u64,
}

impl When<'_> {
    /// The same store at another time, with no clock out of step.
    #[inline]
    pub fn moved_to(&self, now: u64) -> When<'static> {
        When { now, latest_seen: now, opened_at: self.opened_at, ..When::default() }
    }

    #[inline]
    pub fn stamp(&self) -> Stamp {
        let latest = (self.latest_seen + self.took_ms).max(self.latest_elsewhere);
        let widen = |(low, high): (u64, u64), &time: &u64| (low.min(time), high.max(time));
        let (earliest, latest) = self.backend.iter().fold((self.now, latest), widen);
        Stamp { earliest: earliest.cast_signed(), latest: latest.cast_signed() }
    }
}

/// The time that a store gives a hit. One store takes the hit's own, and another the latest that it has seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stamp {
    pub earliest: i64,
    pub latest: i64,
}

impl Stamp {
    /// Whether every clock agrees on it, and no hit so far had a later time.
    #[inline]
    pub fn is_exact(self) -> bool {
        self.earliest == self.latest
    }
}

/// What a key may spend. A cost up to `least` must be allowed, and one over `most` must be refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bounds {
    pub least: i64,
    pub most: i64,
}

impl Bounds {
    /// The narrowest that hold both.
    pub fn union(self, other: Self) -> Self {
        Self { least: self.least.min(other.least), most: self.most.max(other.most) }
    }

    #[inline]
    pub(crate) fn permit(self, cost: u64, allowed: bool) -> bool {
        if allowed { cost.cast_signed() <= self.most } else { cost.cast_signed() > self.least }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Hit,
    /// Charges nothing. Its `allowed` is whether a hit of its cost would be.
    Peek,
    /// Takes one hit back.
    Refund,
    /// Follows a refused hit, which was told to wait for so many milliseconds. `wait.rs` judges it for every model.
    Wait(f64),
}

/// What the subject said. Whatever it left out may be anything.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Answer {
    pub allowed: Option<bool>,
    pub count: Option<f64>,
    pub remaining: Option<f64>,
    pub reset_at: Option<f64>,
}

impl Answer {
    #[inline]
    pub fn verdict(allowed: bool) -> Self {
        Self { allowed: Some(allowed), ..Self::default() }
    }

    /// The verdict that it gives, or both.
    #[inline]
    pub(crate) fn verdicts(&self) -> impl Iterator<Item = bool> + use<> {
        let said = self.allowed;
        [true, false].into_iter().filter(move |&allowed| said.is_none_or(|said| said == allowed))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Call<'a> {
    pub op: Op,
    pub cost: u64,
    pub at: When<'a>,
    pub answer: Answer,
}

impl Call<'_> {
    /// A plain hit at `now`, of which nothing else is known.
    #[inline]
    pub fn hit_at(now: u64) -> Self {
        let at = When { now, latest_seen: now, ..When::default() };
        Self { op: Op::Hit, cost: 1, at, answer: Answer::default() }
    }
}

/// One answer that would have been right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Expected {
    pub allowed: bool,
    pub count: Option<u64>,
    pub remaining: u64,
    pub reset_at: Option<u64>,
    /// It is one end of a range, and whatever lies between the ends is right too.
    pub is_bound: bool,
}

/// A stretch of time, such as a window, at whose end a key's answers change by themselves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    /// Its first and last instants.
    pub first: u64,
    pub last: u64,
    /// Its end as a store would name it, which may be its last instant or the one after.
    pub end: u64,
}

/// An algorithm, with every difference that correct stores of it may show.
pub trait Model: Copy + Debug + PartialEq {
    /// All that a key's past leaves behind. A policy's cap may change while the state carries on.
    type State: Clone + Debug + Eq + Hash;

    /// The state of a key that was never used. It is the same under any settings.
    fn start(&self) -> Self::State;

    /// Whether the call's answer is legal. If so `state` takes the call in, and any other state that
    /// it could have left goes to `fork`. If not, `state` stays as it was.
    fn step(&self, state: &mut Self::State, call: &Call, fork: &mut impl FnMut(Self::State)) -> bool;

    /// The answers that [`step`](Self::step) would accept, for reports.
    fn expected(&self, state: &Self::State, call: &Call) -> Vec<Expected>;

    /// What the key may spend at this time. With no call in between, neither bound falls as time passes.
    fn may_spend(&self, state: &Self::State, at: &When) -> Bounds;

    /// The period that the key is in at `now`, or was in last. The generator aims at its end, and reports
    /// draw it. A key that was never used has one only if every key has the same.
    fn period(&self, state: &Self::State, now: u64) -> Option<Period>;

    /// From when a key is as new again after this hit. What was stored for it must last until the
    /// first of these instants, and is of no use from the last.
    fn rests_at(&self, hit: &Call) -> RangeInclusive<u64>;

    /// The state of a key for which the backend holds `count` at this time, if a count is enough to tell.
    fn holding(&self, _count: u64, _at: &When) -> Option<Self::State> {
        None
    }

    /// Names the parts of the state that a call at this time can see. A store may evict each alone.
    fn parts(&self, _at: &When) -> SmallVec<[u64; 2]> {
        smallvec![0]
    }

    /// Drops the parts whose names are chosen.
    fn evict(&self, state: &mut Self::State, is_chosen: impl Fn(u64) -> bool) {
        if is_chosen(0) {
            *state = self.start();
        }
    }

    // The rest only spares the search work, and the defaults are always right.

    /// Takes in a call that may count or not, by widening the state's bounds to hold both cases. False,
    /// for all hits or for none, leaves the search to try each.
    fn widen(&self, _state: &mut Self::State, _call: &Call) -> bool {
        false
    }

    /// Whether a call does the same at either time, so that two such calls are interchangeable.
    fn same_time(&self, one: &When, other: &When) -> bool {
        one == other
    }

    /// Of calls that overlap, those for which this is lower are likelier to have come first.
    fn likely_place(&self, _call: &Call) -> (u64, i64, bool) {
        Default::default()
    }

    /// Whether the call, answered so, leaves every state as it was.
    fn changes_nothing(&self, _call: &Call) -> bool {
        false
    }
}

/// The first of these numbers from which `holds` is true, or one past the last.
pub(crate) fn first_where(range: RangeInclusive<i64>, holds: impl Fn(i64) -> bool) -> i64 {
    let (mut low, mut high) = range.into_inner();
    if holds(low) {
        return low;
    }
    if !holds(high) {
        return high + 1;
    }
    while high - low > 1 {
        let middle = low.midpoint(high);
        *(if holds(middle) { &mut high } else { &mut low }) = middle;
    }
    high
}

/// A policy's check: one hit on each of its limits, shortest window first, up to the first that does not
/// admit it. Gives that limit. Each hit is atomic and the check is not, so earlier limits stay charged.
#[inline]
pub fn check<L>(limits: impl IntoIterator<Item = L>, mut admits: impl FnMut(&L) -> bool) -> Option<L> {
    limits.into_iter().find(|limit| !admits(limit))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A model with only the required methods.
    #[derive(Clone, Copy, Debug, PartialEq)]
    struct Bare;

    impl Model for Bare {
        type State = u8;

        fn start(&self) -> u8 {
            0
        }

        fn step(&self, _: &mut u8, _: &Call, _: &mut impl FnMut(u8)) -> bool {
            unreachable!("no default takes a step")
        }

        fn expected(&self, _: &u8, _: &Call) -> Vec<Expected> {
            unreachable!("no default asks")
        }

        fn may_spend(&self, _: &u8, _: &When) -> Bounds {
            unreachable!("no default asks")
        }

        fn period(&self, _: &u8, _: u64) -> Option<Period> {
            unreachable!("no default asks")
        }

        fn rests_at(&self, _: &Call) -> RangeInclusive<u64> {
            unreachable!("no default asks")
        }
    }

    #[test]
    fn by_default_the_state_is_one_part_and_the_search_is_spared_nothing() {
        let (mut state, [early, late]) = (7, [1, 2].map(Call::hit_at));
        assert_eq!(Bare.parts(&early.at)[..], [0]);
        Bare.evict(&mut state, |part| part != 0);
        assert_eq!(state, 7);
        Bare.evict(&mut state, |part| part == 0);
        assert_eq!(state, 0);
        assert!(Bare.same_time(&early.at, &early.at) && !Bare.same_time(&early.at, &late.at));
        assert!(!Bare.widen(&mut state, &early) && !Bare.changes_nothing(&Call { op: Op::Peek, ..early }));
        assert_eq!(Bare.holding(1, &early.at), None);
    }
}

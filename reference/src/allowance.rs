//! What buckets, logs and counters share. Correct ones differ in the last token, so each is described by
//! two bounds on what a key may spend. Between them either verdict stands, and is charged as given.

use std::fmt::Debug;
use std::hash::Hash;
use std::ops::RangeInclusive;

use crate::Charges;
use crate::model::{Bounds, Call, Expected, Model, Op, Period, Settings, Stamp, When};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Allowed,
    Refused,
    /// Either, or it never arrived. It lowers the least and leaves the most.
    Unknown,
}

impl Outcome {
    #[inline]
    pub(crate) fn is_charged(self, settings: &Settings) -> bool {
        self != Self::Refused || settings.charges == Charges::All
    }
}

pub trait Allowance: Copy + Debug + PartialEq {
    type Past: Clone + Debug + Default + Eq + Hash;

    /// Whether an answer's `count` is the limit less what the key may spend.
    const HAS_COUNT: bool = false;
    /// Whether [`record`](Self::record) takes [`Outcome::Unknown`].
    const TAKES_UNKNOWN: bool = true;

    fn settings(&self) -> &Settings;

    fn bounds(&self, past: &Self::Past, at: &When) -> Bounds;

    fn record(&self, past: &mut Self::Past, hit: &Call, outcome: Outcome);

    /// How long after this hit its key is certainly not as new, and after how long it certainly is.
    fn rest_ms(&self, hit: &Call) -> (i64, i64);

    /// How many tokens rounding may take from a burst within one instant.
    fn tie(&self, _at: Stamp) -> i64 {
        0
    }

    /// Whether refusing this hit leaves any past as it was. That only spares the search work.
    fn ignores_refusal(&self, _hit: &Call) -> bool {
        false
    }

    /// The window that holds `now`, if all keys share their windows.
    fn window(&self, _now: u64) -> Option<Period> {
        None
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key<Past> {
    past: Past,
    /// The last exact instant at which a hit was allowed, and the cost of all that were allowed then.
    burst: (Stamp, i64),
}

/// The lowest and the highest `remaining` that may go with a verdict.
#[inline]
fn remaining<A: Allowance>(model: &A, bounds: Bounds, call: &Call, allowed: bool) -> (i64, i64) {
    let is_charged = call.op == Op::Hit && (allowed || model.settings().charges == Charges::All);
    let cost = if is_charged { call.cost.cast_signed() } else { 0 };
    let largest = model.settings().largest_cost().start().cast_signed();
    let least = if bounds.least > 0 { bounds.least.min(largest - model.tie(call.at.stamp())) } else { 0 };
    ((least - cost).max(0), (bounds.most - cost).max(0))
}

/// The same for `count`.
#[inline]
fn count(settings: &Settings, bounds: Bounds, call: &Call, is_included: bool) -> (i64, i64) {
    let full = (settings.limit + if is_included && call.op == Op::Hit { call.cost } else { 0 }).cast_signed();
    (full - bounds.most, full - bounds.least)
}

#[inline]
fn is_within(said: f64, (low, high): (i64, i64)) -> bool {
    said as i64 as f64 == said && (low..=high).contains(&(said as i64))
}

#[inline]
fn agrees<A: Allowance>(model: &A, bounds: Bounds, call: &Call, allowed: bool) -> bool {
    let (said, settings) = (&call.answer, model.settings());
    let counts = |said, is_included| is_within(said, count(settings, bounds, call, is_included));
    // A refusal may say that nothing remains. One that is not charged may still be included in its count.
    let is_free = !allowed && settings.charges == Charges::Admitted;
    bounds.permit(call.cost, allowed)
        && said.remaining.is_none_or(|said| {
            (!allowed && said == 0.0) || is_within(said, remaining(model, bounds, call, allowed))
        })
        && said
            .count
            .is_none_or(|said| !A::HAS_COUNT || counts(said, true) || (is_free && counts(said, false)))
}

#[inline]
fn take<A: Allowance>(model: &A, key: &mut Key<A::Past>, hit: &Call, allowed: bool) {
    model.record(&mut key.past, hit, if allowed { Outcome::Allowed } else { Outcome::Refused });
    let stamp = hit.at.stamp();
    if allowed && stamp.is_exact() {
        key.burst = (stamp, hit.cost.cast_signed() + if key.burst.0 == stamp { key.burst.1 } else { 0 });
    }
}

impl<A: Allowance> Model for A {
    /// Boxed, so that a fixed window's state need not be as large.
    type State = Box<Key<A::Past>>;

    #[inline]
    fn start(&self) -> Self::State {
        Box::default()
    }

    #[inline]
    fn may_spend(&self, key: &Self::State, at: &When) -> Bounds {
        let Bounds { least, most } = self.bounds(&key.past, at);
        // Within one instant no time passes, whatever the slack.
        let spent = if key.burst.0 == at.stamp() { key.burst.1 } else { 0 };
        let most = most.min(self.settings().largest_cost().end().cast_signed() - spent);
        Bounds { least: least.min(most), most }
    }

    fn step(&self, key: &mut Self::State, call: &Call, fork: &mut impl FnMut(Self::State)) -> bool {
        let bounds = self.may_spend(key, &call.at);
        let mut verdicts = call.answer.verdicts().filter(|&allowed| agrees(self, bounds, call, allowed));
        let Some(allowed) = verdicts.next() else { return false };
        if call.op == Op::Hit {
            for other in verdicts {
                let mut key = key.clone();
                take(self, &mut key, call, other);
                fork(key);
            }
            take(self, key, call, allowed);
        }
        true
    }

    fn expected(&self, key: &Self::State, call: &Call) -> Vec<Expected> {
        let (bounds, mut answers) = (self.may_spend(key, &call.at), Vec::new());
        for allowed in [true, false].into_iter().filter(|&allowed| bounds.permit(call.cost, allowed)) {
            let (fewest, most) = remaining(self, bounds, call, allowed);
            let is_charged = allowed || self.settings().charges == Charges::All;
            let (lowest, highest) = count(self.settings(), bounds, call, is_charged);
            answers.extend([(fewest, highest), (most, lowest)].map(|(remaining, count)| Expected {
                allowed,
                count: A::HAS_COUNT.then_some(count.cast_unsigned()),
                remaining: remaining.cast_unsigned(),
                reset_at: None,
                is_bound: true,
            }));
        }
        answers
    }

    #[inline]
    fn period(&self, _: &Self::State, now: u64) -> Option<Period> {
        self.window(now)
    }

    fn rests_at(&self, hit: &Call) -> RangeInclusive<u64> {
        let (stamp, slack_ms, (soonest, latest)) =
            (hit.at.stamp(), self.settings().signed().2, self.rest_ms(hit));
        let is_known = soonest > 0 && hit.answer.allowed == Some(true);
        let first = if is_known { stamp.earliest.saturating_add(soonest - slack_ms).max(0) } else { 0 };
        first.cast_unsigned()..=(stamp.latest + slack_ms + 1).saturating_add(latest).cast_unsigned()
    }

    fn widen(&self, key: &mut Self::State, call: &Call) -> bool {
        A::TAKES_UNKNOWN.then(|| self.record(&mut key.past, call, Outcome::Unknown)).is_some()
    }

    fn same_time(&self, one: &When, other: &When) -> bool {
        one.stamp() == other.stamp()
    }

    fn changes_nothing(&self, call: &Call) -> bool {
        call.op == Op::Peek || (call.answer.allowed == Some(false) && self.ignores_refusal(call))
    }
}

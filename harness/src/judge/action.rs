//! One atomic step on one of a key's counters, and every state in which it can leave them.

use ratetwin_reference::{Counter, Counting};

use crate::number::Number;
use crate::reply::Answer;

/// A window's length, and its end on the epoch's grid or 0 under a first-hit anchor.
pub(super) type Place = (u64, u64);

/// A key's counters, sorted by place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Counters(Vec<(Place, Counter)>);

impl Counters {
    fn get(&self, place: Place) -> Option<Counter> {
        self.0.iter().find(|(held, _)| *held == place).map(|&(_, counter)| counter)
    }

    fn with(&self, place: Place, counter: Option<Counter>) -> Self {
        let mut next = Vec::with_capacity(self.0.len() + 1);
        next.extend(self.0.iter().filter(|(held, _)| *held != place));
        // On the grid an empty counter is the same as none, and must compare so.
        if let Some(counter) = counter.filter(|counter| counter.count > 0 || place.1 == 0) {
            next.insert(next.partition_point(|(held, _): &(Place, _)| *held < place), (place, counter));
        }
        Self(next)
    }

    pub(super) fn retain(&mut self, keep: impl Fn(Place) -> bool) {
        self.0.retain(|&(place, _)| keep(place));
    }
}

/// Which counter a step may find.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Spot {
    Grid {
        end: u64,
        /// At an instant that belongs to the window that it ends, a key with no hits there may
        /// start the next window instead.
        or_next: bool,
        /// A stepped-back clock put the call in a window that the store may have let go of.
        earlier: bool,
    },
    FirstHit {
        /// Each clock that the store may go by: its caller's first, then its backend's.
        times: Vec<u64>,
        /// Where the clock has stepped back, the latest time seen and all that the key has cost so far.
        behind: Option<(u64, u64)>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Deed {
    /// A hit whose result agrees with all that `shown` says.
    Hit {
        cost: u64,
        limit: u64,
        shown: Answer,
    },
    /// A step of a refusal that names no window: it admits, or it refuses and ends the call.
    AdmitOrRefuse {
        limit: u64,
        refusal: Answer,
    },
    /// Finds the counter at its cap, and changes nothing.
    FindFull {
        limit: u64,
    },
    Peek {
        shown: Answer,
    },
    Refund,
    Forget,
    /// An answer that no state explains.
    Impossible,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Action {
    pub(super) deed: Deed,
    pub(super) spot: Spot,
    pub(super) length_ms: u64,
    pub(super) counting: Counting,
    pub(super) may_forget: bool,
    pub(super) reset_slack_ms: u64,
}

/// A counter that a step may find.
#[derive(Clone, Copy)]
pub(super) struct Found {
    place: Place,
    pub(super) counter: Counter,
    pub(super) certainty: Certainty,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Certainty {
    Exact,
    /// The store may hold any count up to this one.
    AtMost,
    /// The same, and in a window of its own, which has no bearing on the key's counter.
    Apart,
}

/// Whether all that the subject showed agrees with a hit that left `counter` and was or was not allowed.
#[inline]
pub(super) fn agrees(
    shown: &Answer,
    counter: Counter,
    allowed: bool,
    uncounted: u64,
    limit: u64,
    slack_ms: u64,
) -> bool {
    // A refused hit that was not counted may still be included in the count that reports it.
    let included = uncounted > 0 && shown.count.is_some_and(|shown| shown.is(counter.count + uncounted));
    let count = if included { counter.count + uncounted } else { counter.count };
    let remains =
        |count: u64| shown.remaining.is_none_or(|remaining| remaining.is(limit.saturating_sub(count)));
    shown.count.is_none_or(|shown| shown.is(count))
        && shown.allowed.is_none_or(|shown| shown == allowed)
        && (remains(count) || remains(counter.count))
        && shown.reset_at.is_none_or(|reset_at| {
            reset_at.is(counter.end) || (reset_at.get() - counter.end as f64).abs() <= slack_ms as f64
        })
}

/// The results of a hit that agrees with `shown` on a count of at most `ceiling`: allowed or not.
pub(super) fn verdicts_up_to(
    shown: Answer,
    counting: Counting,
    ceiling: Counter,
    (cost, limit, slack_ms): (u64, u64, u64),
) -> impl Iterator<Item = bool> {
    let told =
        [shown.count.map(Number::get), shown.remaining.map(|remaining| limit as f64 - remaining.get())]
            .into_iter()
            .flatten();
    let suspects = told.flat_map(move |after| [after as u64, (after as u64).saturating_sub(cost)]);
    suspects.chain([0, ceiling.count]).filter(move |&held| held <= ceiling.count).filter_map(move |held| {
        let (after, allowed) = counting.hit(Counter { count: held, ..ceiling }, cost, limit);
        agrees(&shown, after, allowed, held + cost - after.count, limit, slack_ms).then_some(allowed)
    })
}

impl Action {
    pub(super) fn places(&self) -> impl Iterator<Item = Place> + use<> {
        let length = self.length_ms;
        match self.spot {
            Spot::Grid { end, or_next, .. } => {
                [Some((length, end)), or_next.then_some((length, end + length))]
            }
            Spot::FirstHit { .. } => [Some((length, 0)), None],
        }
        .into_iter()
        .flatten()
    }

    /// Whether taking it can end its call before the steps that follow.
    pub(super) fn may_end_call(&self) -> bool {
        matches!(self.deed, Deed::AdmitOrRefuse { .. })
    }

    /// Whether it changes nothing whenever it is taken, so that taking it at once loses no order.
    pub(super) fn only_looks(&self) -> bool {
        match &self.deed {
            Deed::Peek { .. } | Deed::FindFull { .. } => true,
            Deed::Hit { shown, .. } => {
                let refusals_are_free = self.counting.hit(Counter { end: 0, count: 0 }, 1, 0).0.count == 0;
                shown.allowed == Some(false) && refusals_are_free && matches!(self.spot, Spot::Grid { .. })
            }
            _ => false,
        }
    }

    pub(super) fn finds(&self, counters: &Counters, mut each: impl FnMut(Found)) {
        match &self.spot {
            &Spot::Grid { end, or_next, earlier } => {
                let certainty = if earlier { Certainty::AtMost } else { Certainty::Exact };
                let is_empty = counters.get((self.length_ms, end)).is_none();
                for place in self.places().take(if or_next && (is_empty || self.may_forget || earlier) {
                    2
                } else {
                    1
                }) {
                    let (held, fresh) = (counters.get(place), Counter { end: place.1, count: 0 });
                    each(Found { place, counter: held.unwrap_or(fresh), certainty });
                    if self.may_forget && held.is_some() {
                        each(Found { place, counter: fresh, certainty });
                    }
                }
            }
            Spot::FirstHit { times, behind } => {
                let (place, counting) = ((self.length_ms, 0), self.counting);
                let is_past = |counter| behind.is_some_and(|(latest, _)| counting.has_ended(counter, latest));
                for &now in times {
                    let live = counters.get(place).filter(|&held| !counting.has_ended(held, now));
                    let counter = live.unwrap_or(counting.fresh(now));
                    each(Found { place, counter, certainty: Certainty::Exact });
                    if live.is_some() && (self.may_forget || is_past(counter)) {
                        each(Found { place, counter: counting.fresh(now), certainty: Certainty::Exact });
                    }
                    if let Some((_, spent)) =
                        behind.filter(|_| is_past(counter) || now + self.length_ms < counter.end)
                    {
                        each(Found {
                            place,
                            counter: Counter { count: spent, ..counter },
                            certainty: Certainty::Apart,
                        });
                    }
                }
            }
        }
    }

    /// Gives each state that the step can lead to, and whether the call ends there early.
    pub(super) fn take(&self, counters: &Counters, mut each: impl FnMut(Counters, bool)) {
        match &self.deed {
            Deed::Impossible => {}
            Deed::Forget => each(Counters::default(), false),
            _ => self.finds(counters, |found| self.take_on(found, counters, &mut each)),
        }
    }

    fn take_on(&self, found: Found, counters: &Counters, each: &mut impl FnMut(Counters, bool)) {
        let Found { place, counter, certainty } = found;
        let is_exact = certainty == Certainty::Exact;
        // Looking starts no window, but it does show that a counter was forgotten.
        let looked_at = |after: Counter| match counters.get(place) {
            Some(held) if is_exact && held == counter => counters.with(place, Some(after)),
            Some(_) if is_exact && self.may_forget => counters.with(place, None),
            _ => counters.clone(),
        };
        match self.deed {
            Deed::Hit { cost, limit, shown } => {
                self.hit(found, counters, (cost, limit, shown), &mut |next| each(next, false))
            }
            Deed::AdmitOrRefuse { limit, refusal } => {
                let admission = Answer { allowed: Some(true), ..Answer::default() };
                self.hit(found, counters, (1, limit, admission), &mut |next| each(next, false));
                self.hit(found, counters, (1, limit, refusal), &mut |next| each(next, true));
            }
            Deed::FindFull { limit } if counter.count >= limit => each(looked_at(counter), false),
            Deed::Peek { shown } => {
                let possible = if is_exact { counter.count } else { 0 }..=counter.count;
                if shown.count.map(Number::get).is_none_or(|count| {
                    count.fract() == 0.0 && count >= 0.0 && possible.contains(&(count as u64))
                }) {
                    each(looked_at(counter), false);
                }
            }
            Deed::Refund => each(looked_at(self.counting.refund(counter)), false),
            Deed::FindFull { .. } | Deed::Forget | Deed::Impossible => {}
        }
    }

    fn hit(
        &self,
        found: Found,
        counters: &Counters,
        (cost, limit, shown): (u64, u64, Answer),
        each: &mut dyn FnMut(Counters),
    ) {
        let Found { place, counter, certainty } = found;
        if certainty == Certainty::Exact {
            let (after, allowed) = self.counting.hit(counter, cost, limit);
            if agrees(&shown, after, allowed, counter.count + cost - after.count, limit, self.reset_slack_ms)
            {
                each(counters.with(place, Some(after)));
                // A first hit that is refused and not counted may or may not start its window.
                if after.count == 0 && counters.get(place) != Some(counter) {
                    each(counters.with(place, None));
                }
            }
            return;
        }
        let shown = if certainty == Certainty::Apart { Answer { reset_at: None, ..shown } } else { shown };
        for allowed in verdicts_up_to(shown, self.counting, counter, (cost, limit, self.reset_slack_ms)) {
            let (ceiling, _) = self.counting.hit(counter, cost, if allowed { u64::MAX } else { 0 });
            each(if certainty == Certainty::Apart {
                counters.clone()
            } else {
                counters.with(place, Some(ceiling))
            });
        }
    }
}

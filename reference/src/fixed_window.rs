//! The fixed window: a key's hits are counted in a window, and are allowed while they are within the limit.

use std::ops::RangeInclusive;

use smallvec::{SmallVec, smallvec};

use crate::model::{Bounds, Call, Expected, Model, Op, Period, Settings, When};
use crate::{Anchor, Boundary, Charges};

/// One key's count in one window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Counter {
    /// When the window ends.
    pub end: u64,
    /// The hits counted in it.
    pub count: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key {
    /// In order of end. On the epoch's grid, every window that holds a hit. Otherwise, the last one opened.
    pub(crate) counters: SmallVec<[Counter; 1]>,
    /// Where first hits open windows, the cost of all the key's hits, which no count can pass.
    asked: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FixedWindow(pub(crate) Settings);

/// How well the twin knows a counter that a call may find.
#[derive(Clone, Copy, PartialEq)]
enum Known {
    Exactly,
    /// The store may have dropped it and begun again, so it holds this count or less.
    AtMost,
    /// The same, in some older window that the store kept beside the key's own. The twin does not follow it.
    Untracked,
}

/// What a call does to its key's counters.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    Nothing,
    Store(Counter),
    Clear,
}

// The algorithm itself. Times and counts saturate.
impl FixedWindow {
    /// The empty counter of the window that a key with no window gets at `now`.
    #[inline]
    pub(crate) fn fresh(&self, now: u64) -> Counter {
        let into_window = now % self.0.window_ms;
        let end = match (self.0.anchor, self.0.boundary) {
            (Anchor::FirstHit, _) => now.saturating_add(self.0.window_ms),
            (_, Boundary::Old) if into_window == 0 => now,
            _ => (now - into_window).saturating_add(self.0.window_ms),
        };
        Counter { end, count: 0 }
    }

    #[inline]
    pub(crate) fn has_ended(&self, counter: Counter, now: u64) -> bool {
        match self.0.boundary {
            Boundary::New => now >= counter.end,
            Boundary::Old => now > counter.end,
        }
    }

    /// The counter after a hit, and whether the hit is allowed.
    #[inline]
    pub(crate) fn hit(&self, counter: Counter, cost: u64, limit: u64) -> (Counter, bool) {
        let raised = Counter { count: counter.count.saturating_add(cost), ..counter };
        let allowed = raised.count <= limit;
        if allowed || self.0.charges == Charges::All { (raised, allowed) } else { (counter, false) }
    }

    pub(crate) fn refund(counter: Counter) -> Counter {
        Counter { count: counter.count.saturating_sub(1), ..counter }
    }

    /// The key's counter at `now`.
    #[inline(always)]
    pub(crate) fn counter(&self, key: &Key, now: u64) -> Counter {
        let fresh = self.fresh(now);
        let held = match self.0.anchor {
            Anchor::FirstHit => key.counters.first().copied(),
            _ => key.position(fresh.end).ok().map(|nth| key.counters[nth]),
        };
        held.filter(|&held| !self.has_ended(held, now)).unwrap_or(fresh)
    }

    #[inline(always)]
    pub(crate) fn store(&self, key: &mut Key, counter: Counter) {
        match (self.0.anchor, key.position(counter.end), counter.count) {
            (Anchor::FirstHit, ..) => key.counters = smallvec![counter],
            (_, Ok(nth), 0) => drop(key.counters.remove(nth)),
            (_, Ok(nth), _) => key.counters[nth] = counter,
            (_, Err(_), 0) => {}
            (_, Err(nth), _) => key.counters.insert(nth, counter),
        }
    }
}

impl Key {
    #[inline]
    fn position(&self, end: u64) -> Result<usize, usize> {
        self.counters.binary_search_by_key(&end, |counter| counter.end)
    }
}

// The tolerances: where correct stores differ, each way is legal.
impl FixedWindow {
    /// Whether the clock has stepped back into a window that was over, which a store may have dropped.
    #[inline]
    fn is_behind(&self, at: &When) -> bool {
        at.latest_seen > at.now && self.has_ended(self.fresh(at.now), at.latest_seen)
    }

    /// The furthest times from `now` that a coarse clock may show.
    fn beside(&self, now: u64) -> impl Iterator<Item = u64> {
        let slack_ms = u64::from(self.0.clock_slack_ms);
        [now.saturating_sub(slack_ms), now + slack_ms].into_iter().filter(move |_| slack_ms > 0)
    }

    /// Gives each counter that a call may find, the likeliest first.
    fn find(&self, key: &Key, at: &When, mut found: impl FnMut(Counter, Known)) {
        match self.0.anchor {
            Anchor::Epoch | Anchor::PerKey => {
                let own = self.counter(key, at.now);
                let known = if self.is_behind(at) { Known::AtMost } else { Known::Exactly };
                found(own, known);
                // At the instant that ends its window, a key with no hits there may start the next one.
                if own.end == at.now && (own.count == 0 || known == Known::AtMost) {
                    found(self.counter(key, at.now + 1), known);
                }
                self.beside(at.now).for_each(|now| found(self.counter(key, now), known));
            }
            // The store may go by its caller's clock, by the latest time that it has seen, or by its backend's.
            Anchor::FirstHit => {
                for &now in [at.now, at.latest_seen].iter().chain(at.backend) {
                    let (own, stepped_back) = (self.counter(key, now), at.latest_seen > at.now);
                    found(own, Known::Exactly);
                    for counter in self.beside(now).map(|other| self.counter(key, other)) {
                        found(if counter.count == 0 { self.fresh(now) } else { counter }, Known::Exactly);
                    }
                    let was_over = stepped_back && self.has_ended(own, at.latest_seen);
                    if was_over {
                        found(self.fresh(now), Known::Exactly);
                    }
                    if was_over || (stepped_back && self.fresh(now).end < own.end) {
                        found(Counter { count: key.asked, ..own }, Known::Untracked);
                    }
                }
            }
        }
    }

    /// The answer of a store that finds this counter.
    #[inline]
    fn answer(&self, found: Counter, call: &Call) -> (bool, u64) {
        let (after, allowed) = self.hit(found, call.cost, self.0.limit);
        (allowed, if call.op == Op::Hit { after.count } else { found.count })
    }

    /// Whether the call's answer is that of a store that finds this counter.
    #[inline(always)]
    fn agrees(&self, found: Counter, known: Known, call: &Call) -> bool {
        let (said, (allowed, count)) = (&call.answer, self.answer(found, call));
        // Counts and times are far below 2^63, and a signed number converts in one instruction.
        let float = |number: u64| number.cast_signed() as f64;
        // A refused hit that is not counted may still be included in the count that reports it.
        let included = found.count + call.cost;
        let shown = if call.op == Op::Hit && said.count == Some(float(included)) { included } else { count };
        let leaves = |count: u64, remaining: f64| remaining == float(self.0.limit.saturating_sub(count));
        let is_near = |end: f64| (end - float(found.end)).abs() <= self.reset_slack_ms(&call.at) as f64;
        said.allowed.is_none_or(|said| said == allowed)
            && said.count.is_none_or(|said| said == float(shown))
            && said.remaining.is_none_or(|said| leaves(count, said) || leaves(shown, said))
            && (known == Known::Untracked || said.reset_at.is_none_or(is_near))
    }

    #[inline]
    fn reset_slack_ms(&self, at: &When) -> u64 {
        self.0.reset_slack_ms.saturating_add(match self.0.anchor {
            // The store may add the time that its backend says is left to its own clock.
            Anchor::FirstHit => {
                at.skew_ms + at.took_ms + (at.latest_seen - at.now) + u64::from(self.0.clock_slack_ms)
            }
            _ => 0,
        })
    }

    /// Gives what the call does to this counter, in each way that agrees with its answer.
    fn changes(&self, key: &Key, counter: Counter, known: Known, call: &Call, each: &mut impl FnMut(Change)) {
        let mut try_count = |count: u64| {
            let found = Counter { count, ..counter };
            let charged = self.answer(found, call).1 - count;
            match (call.op, known) {
                _ if !self.agrees(found, known, call) => {}
                (Op::Hit, Known::Exactly | Known::AtMost) => {
                    each(Change::Store(Counter { count: counter.count + charged, ..counter }));
                    // A first hit that is refused and not counted need not open a window.
                    if self.0.anchor == Anchor::FirstHit && count + charged == 0 && *key.counters != [found] {
                        each(Change::Clear);
                    }
                }
                (Op::Refund, Known::Exactly) if count > 0 => each(Change::Store(Self::refund(counter))),
                _ => each(Change::Nothing),
            }
        };
        try_count(counter.count);
        if known != Known::Exactly {
            // There may be billions of lower counts. If any agrees, then 0 does or one that the answer names.
            let spent = call.answer.remaining.map(|remaining| self.0.limit.saturating_sub(remaining as u64));
            let named = call.answer.count.map(|count| count as u64).into_iter().chain(spent);
            let counts = named.flat_map(|after| [after, after.saturating_sub(call.cost)]).chain([0]);
            counts.filter(|&count| count < counter.count).for_each(try_count);
        }
    }

    fn step_in_every_way(&self, key: &mut Key, call: &Call, fork: &mut impl FnMut(Key)) -> bool {
        let mut first = None;
        let mut legal = |change: Change| {
            if change != *first.get_or_insert(change) {
                let mut other = key.clone();
                self.apply(&mut other, change, call);
                fork(other);
            }
        };
        self.find(key, &call.at, |counter, known| self.changes(key, counter, known, call, &mut legal));
        first.map(|change| self.apply(key, change, call)).is_some()
    }

    fn apply(&self, key: &mut Key, change: Change, call: &Call) {
        match change {
            Change::Nothing => {}
            Change::Store(counter) => self.store(key, counter),
            Change::Clear => key.counters.clear(),
        }
        if self.0.anchor == Anchor::FirstHit && call.op == Op::Hit {
            key.asked += call.cost;
        }
    }
}

impl Model for FixedWindow {
    type State = Key;

    #[inline]
    fn start(&self) -> Key {
        Key::default()
    }

    #[inline(always)]
    fn step(&self, key: &mut Key, call: &Call, fork: &mut impl FnMut(Key)) -> bool {
        let found = self.counter(key, call.at.now);
        // Nearly every call is a hit inside the latest window of the grid, which can be read in only one way.
        let is_plain = (self.0.anchor, call.op, self.0.clock_slack_ms) == (Anchor::Epoch, Op::Hit, 0);
        if is_plain && call.at.latest_seen < found.end {
            let is_legal = self.agrees(found, Known::Exactly, call);
            return is_legal.then(|| self.store(key, self.hit(found, call.cost, self.0.limit).0)).is_some();
        }
        self.step_in_every_way(key, call, fork)
    }

    fn expected(&self, key: &Key, call: &Call) -> Vec<Expected> {
        let mut answers = Vec::new();
        self.find(key, &call.at, |counter, known| {
            let is_bound = known != Known::Exactly;
            for found in is_bound.then_some(Counter { count: 0, ..counter }).into_iter().chain([counter]) {
                let (allowed, count) = self.answer(found, call);
                let (remaining, reset_at) = (self.0.limit.saturating_sub(count), Some(found.end));
                answers.push(Expected { allowed, count: Some(count), remaining, reset_at, is_bound });
            }
        });
        answers
    }

    fn may_spend(&self, key: &Key, at: &When) -> Bounds {
        let (limit, mut bounds) = (self.0.limit.cast_signed(), Bounds { least: i64::MAX, most: i64::MIN });
        self.find(key, at, |counter, known| {
            let least = limit - counter.count.cast_signed();
            bounds =
                bounds.union(Bounds { least, most: if known == Known::Exactly { least } else { limit } });
        });
        bounds
    }

    #[inline]
    fn period(&self, key: &Key, now: u64) -> Option<Period> {
        let holds_end = u64::from(self.0.boundary == Boundary::Old);
        let (end, lacks_start) = match self.0.anchor {
            Anchor::FirstHit => (key.counters.first()?.end, 0),
            _ => (self.fresh(now).end, holds_end),
        };
        let first = (end + lacks_start).saturating_sub(self.0.window_ms);
        Some(Period { first, last: end + holds_end - 1, end })
    }

    #[inline]
    fn rests_at(&self, Call { at, answer, .. }: &Call) -> RangeInclusive<u64> {
        let (holds_end, slack_ms) =
            (u64::from(self.0.boundary == Boundary::Old), self.0.clock_slack_ms.into());
        let returned = at.latest_seen + at.took_ms + slack_ms;
        let (earliest, last_window) = match self.0.anchor {
            // Only the store knows when the window opened. If it is wrong about that, its answers show it.
            Anchor::FirstHit => {
                let said = answer.reset_at.unwrap_or(0.0) as u64;
                (said.saturating_sub(self.reset_slack_ms(at)), self.fresh(returned))
            }
            _ => (self.fresh(at.now.saturating_sub(slack_ms)).end, self.fresh(returned + holds_end)),
        };
        // Nothing says when the spare window of a clock that stepped back must go.
        earliest..=if self.is_behind(at) { u64::MAX } else { last_window.end + holds_end }
    }

    fn holding(&self, count: u64, at: &When) -> Option<Key> {
        let mut key = Key::default();
        self.store(&mut key, Counter { count, ..self.fresh(at.now) });
        // Otherwise the call's time does not tell which window the count is for.
        let is_plain =
            (self.0.anchor, self.0.boundary, self.0.clock_slack_ms) == (Anchor::Epoch, Boundary::New, 0);
        (is_plain && !self.is_behind(at)).then_some(key)
    }

    /// A window on the grid is named by its end.
    #[inline]
    fn parts(&self, at: &When) -> SmallVec<[u64; 2]> {
        let mut parts: SmallVec<_> = match (self.0.anchor, self.fresh(at.now).end) {
            (Anchor::FirstHit, _) => return smallvec![0],
            (_, end) if end == at.now => smallvec![end, end + self.0.window_ms],
            (_, end) => smallvec![end],
        };
        parts.extend(self.beside(at.now).map(|now| self.fresh(now).end));
        parts
    }

    fn evict(&self, key: &mut Key, is_chosen: impl Fn(u64) -> bool) {
        key.counters
            .retain(|counter| !is_chosen(if self.0.anchor == Anchor::Epoch { counter.end } else { 0 }));
    }

    fn same_time(&self, one: &When, other: &When) -> bool {
        let place = |at| (self.parts(at), self.is_behind(at));
        if self.0.anchor == Anchor::Epoch { place(one) == place(other) } else { one == other }
    }

    fn changes_nothing(&self, call: &Call) -> bool {
        let refusals_are_free = (self.0.anchor, self.0.charges) == (Anchor::Epoch, Charges::Admitted);
        call.op == Op::Peek || (refusals_are_free && call.answer.allowed == Some(false))
    }
}

#[cfg(test)]
mod tests;

//! Fixed windows on a grid of each key's own. The grid's offset is not known, and does not change.
//!
//! A count is the cost of the hits since the window began. So each answer says how early and how late that
//! can have been, and the twin keeps the offsets that every answer so far allows.

use std::ops::RangeInclusive;

use smallvec::{SmallVec, smallvec};

use crate::hits::Hits;
use crate::model::{Bounds, Call, Expected, Model, Op, Period, Settings, Stamp, When, first_where};
use crate::{Boundary, Charges};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PerKeyGrid(pub(crate) Settings);

/// Ranges of whole milliseconds, each with both of its ends.
type Ranges = SmallVec<[(i64, i64); 2]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    hits: Hits,
    /// The times at which a window may begin, modulo its length.
    offsets: Ranges,
}

impl PerKeyGrid {
    /// The times at which the window that holds `now` may have begun. `None` if clocks leave that open.
    fn starts(&self, key: &Key, now: Stamp) -> Option<Ranges> {
        let (window_ms, _, slack_ms) = self.0.signed();
        let (first, last) = (now.earliest - slack_ms - window_ms + 1, now.latest + slack_ms);
        let laps = (first.div_euclid(window_ms)..=last.div_euclid(window_ms)).map(|lap| lap * window_ms);
        let all = laps.flat_map(|lap| {
            key.offsets.iter().map(move |&(low, high)| (lap + low, lap + high.min(window_ms - 1)))
        });
        (now.is_exact() && slack_ms < window_ms).then(|| within(all, first, last))
    }

    /// What the key may spend in a window that began at `start`.
    fn left(&self, key: &Key, start: i64) -> Bounds {
        let (_, limit, slack_ms) = self.0.signed();
        let (least, most) =
            (key.hits.possible.since(start - slack_ms), key.hits.certain.since(start + slack_ms));
        Bounds { least: limit - least, most: limit - most }
    }

    /// The lowest and the highest count that a call with this answer found, if it `shows` its own cost in it.
    fn found(&self, call: &Call, allowed: bool, shows: bool) -> Option<(i64, i64)> {
        let (limit, cost) = (self.0.signed().1, call.cost.cast_signed());
        let whole = |said: f64| (said as i64 as f64 == said && said >= 0.0).then_some(said as i64);
        let own = if shows { cost } else { 0 };
        let (mut low, mut high) =
            if allowed { (0, limit - cost) } else { ((limit - cost + 1).max(0), i64::MAX) };
        if let Some(count) = call.answer.count {
            (low, high) = (low.max(whole(count)? - own), high.min(whole(count)? - own));
        }
        if let Some(remaining) = call.answer.remaining {
            let found = (limit - whole(remaining)?).saturating_sub(own);
            (low, high) = (low.max(found), if remaining == 0.0 { high } else { high.min(found) });
        }
        (low <= high).then_some((low, high))
    }

    /// The offsets under which the call can have found such a count.
    fn narrow(&self, key: &Key, call: &Call, (low, high): (i64, i64)) -> Ranges {
        let ((window_ms, limit, _), now) = (self.0.signed(), call.at.stamp());
        let Some(starts) = self.starts(key, now) else {
            return if limit - low >= self.may_spend_by(key, now).least {
                key.offsets.clone()
            } else {
                smallvec![]
            };
        };
        let all = starts.first().map_or(0, |first| first.0)..=starts.last().map_or(0, |last| last.1);
        let mut first = first_where(all.clone(), |start| limit - self.left(key, start).most <= high);
        let mut last = first_where(all, |start| limit - self.left(key, start).least < low) - 1;
        if let Some(reset_at) = call.answer.reset_at {
            let start = reset_at - (window_ms - i64::from(self.0.boundary == Boundary::Old)) as f64;
            let slack_ms = self.0.reset_slack_ms as f64;
            first = first.max(if start.is_nan() { i64::MAX } else { (start - slack_ms).ceil() as i64 });
            last = last.min((start + slack_ms).floor() as i64);
        }
        let offset = |&(low, high): &(i64, i64)| (low.rem_euclid(window_ms), high.rem_euclid(window_ms));
        let mut offsets: Ranges = within(starts, first, last).iter().map(offset).collect();
        offsets.sort_unstable();
        offsets.dedup_by(|next, kept| (next.0 <= kept.1 + 1).then(|| kept.1 = kept.1.max(next.1)).is_some());
        offsets
    }

    fn may_spend_by(&self, key: &Key, now: Stamp) -> Bounds {
        let (window_ms, limit, slack_ms) = self.0.signed();
        match self.starts(key, now).as_deref() {
            Some(&[(first, _), .., (_, last)] | &[(first, last)]) => {
                self.left(key, first).union(self.left(key, last))
            }
            _ => Bounds { most: limit, ..self.left(key, now.earliest - slack_ms - window_ms + 1) },
        }
    }

    fn is_charged(&self, call: &Call, allowed: bool) -> bool {
        call.op == Op::Hit && (allowed || self.0.charges == Charges::All)
    }
}

fn within(ranges: impl IntoIterator<Item = (i64, i64)>, first: i64, last: i64) -> Ranges {
    let cut = ranges.into_iter().map(|(low, high)| (low.max(first), high.min(last)));
    cut.filter(|(low, high)| low <= high).collect()
}

impl Model for PerKeyGrid {
    type State = Box<Key>;

    fn start(&self) -> Box<Key> {
        Box::new(Key { hits: Hits::default(), offsets: smallvec![(0, i64::MAX)] })
    }

    fn step(&self, key: &mut Box<Key>, call: &Call, fork: &mut impl FnMut(Box<Key>)) -> bool {
        let mut ways = SmallVec::<[(Ranges, bool); 1]>::new();
        for allowed in call.answer.verdicts() {
            let is_charged = self.is_charged(call, allowed);
            // A refused hit that is not counted may still be included in the count that reports it.
            let may_show = !is_charged && call.op == Op::Hit && call.answer.count.is_some();
            let shows = [is_charged].into_iter().chain(may_show.then_some(true));
            for found in shows.filter_map(|shows| self.found(call, allowed, shows)) {
                let way = (self.narrow(key, call, found), is_charged);
                ways.extend((!way.0.is_empty() && !ways.contains(&way)).then_some(way));
            }
        }
        let take = |key: &mut Key, (offsets, is_charged)| {
            key.offsets = offsets;
            if is_charged {
                key.hits.add(call.at.stamp(), call.cost, true);
            }
        };
        let mut ways = ways.into_iter();
        let Some(first) = ways.next() else { return false };
        for way in ways {
            let mut other = key.clone();
            take(&mut other, way);
            fork(other);
        }
        take(key, first);
        true
    }

    fn expected(&self, key: &Box<Key>, call: &Call) -> Vec<Expected> {
        let (Bounds { least, most }, limit) = (self.may_spend(key, &call.at), self.0.limit);
        let length_ms = self.0.signed().0 - i64::from(self.0.boundary == Boundary::Old);
        let starts = self.starts(key, call.at.stamp()).unwrap_or_default();
        let ends = [(least, starts.first().map(|first| first.0)), (most, starts.last().map(|last| last.1))];
        Vec::from(ends.map(|(left, start)| {
            let allowed = call.cost.cast_signed() <= left;
            let charged = if self.is_charged(call, allowed) { call.cost } else { 0 };
            let count = (limit.cast_signed() - left).cast_unsigned() + charged;
            let reset_at = start.map(|start| (start + length_ms).max(0).cast_unsigned());
            Expected {
                allowed,
                count: Some(count),
                remaining: limit.saturating_sub(count),
                reset_at,
                is_bound: true,
            }
        }))
    }

    fn may_spend(&self, key: &Box<Key>, at: &When) -> Bounds {
        self.may_spend_by(key, at.stamp())
    }

    fn period(&self, _: &Box<Key>, _: u64) -> Option<Period> {
        None
    }

    fn rests_at(&self, Call { at, answer, .. }: &Call) -> RangeInclusive<u64> {
        let said = (answer.reset_at.unwrap_or(0.0) as u64).saturating_sub(self.0.reset_slack_ms);
        said..=at.stamp().latest.cast_unsigned() + self.0.window_ms + 2 * u64::from(self.0.clock_slack_ms)
    }

    fn widen(&self, key: &mut Box<Key>, call: &Call) -> bool {
        key.hits.add(call.at.stamp(), call.cost, false);
        true
    }

    fn same_time(&self, one: &When, other: &When) -> bool {
        one.stamp() == other.stamp()
    }
}

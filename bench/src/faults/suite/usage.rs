//! How much of its allowance a key has used, under each algorithm.

use ratetwin::__bare::Settings;
use ratetwin::Refill;

use super::spec::{Design, Spec};

/// All that the model knows of a key.
#[derive(Clone, Default)]
pub(super) struct Key {
    /// For fixed windows and policies.
    pub(super) windows: Vec<Counted>,
    /// For every other algorithm.
    pub(super) hits: Vec<Hits>,
    pub(super) blocked_until: Option<u64>,
    /// From when its last refusal said that this cost would be allowed.
    pub(super) promise: Option<(u64, u64)>,
    /// It has met a corner that the contract leaves open, and is not judged until it is forgotten.
    pub(super) is_unknown: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Counted {
    pub(super) length: u64,
    /// The first instant that is not in the window.
    pub(super) until: u64,
    pub(super) count: u64,
}

/// A key's hits at one instant.
#[derive(Clone, Copy)]
pub(super) struct Hits {
    pub(super) time: Time,
    pub(super) calls: u64,
    pub(super) tried: u64,
    pub(super) charged: u64,
}

/// A call's own time, and the latest that the store has been told. A store may go by either.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Time {
    pub(super) now: u64,
    pub(super) latest: u64,
}

impl Time {
    pub(super) fn at(now: u64) -> Self {
        Self { now, latest: now }
    }
}

/// One store's arithmetic.
#[derive(Clone, Copy)]
pub(super) struct Meter<'a> {
    pub(super) spec: &'a Spec,
    pub(super) settings: Settings,
}

impl Meter<'_> {
    /// The key's fixed window that holds `now`, or the one that a hit would open.
    pub(super) fn window(self, key: &Key, length: u64, now: u64) -> Counted {
        let extra = u64::from(self.spec.holds_its_end);
        let until = match key.windows.last() {
            _ if !self.spec.from_first_hit => (now + 1 - extra).next_multiple_of(length) + extra,
            Some(last) if now < last.until => last.until,
            _ => now + length + extra,
        };
        let held = key.windows.iter().rfind(|held| (held.length, held.until) == (length, until));
        held.copied().unwrap_or(Counted { length, until, count: 0 })
    }

    /// The least and the most that a correct store may hold against the key.
    pub(super) fn used(self, key: &Key, time: Time) -> (u64, u64) {
        let (Settings { window_ms, limit, .. }, slack) = (self.settings, self.spec.clock_slack_ms);
        let oldest = |hits: &Hits| match time.latest - hits.time.now {
            0 => 0,
            age => age + slack,
        };
        let youngest = |hits: &Hits| match time.now.checked_sub(hits.time.latest) {
            Some(age) => age.saturating_sub(slack) as f64,
            None => -((hits.time.latest - time.now + slack) as f64),
        };
        let sum = |amount: &dyn Fn(&Hits) -> Option<u64>| key.hits.iter().filter_map(amount).sum::<u64>();
        match self.spec.design {
            Design::Fixed | Design::Policy(_) => {
                let window = self.window(key, window_ms, time.now);
                let may_be_dropped = window.until + self.spec.skew_ms <= time.latest;
                (if may_be_dropped { 0 } else { window.count }, window.count)
            }
            Design::Log => (
                sum(&|hits| (oldest(hits) < window_ms).then_some(hits.charged)),
                sum(&|hits| (youngest(hits) <= window_ms as f64).then_some(hits.charged)),
            ),
            Design::Counter => {
                // A refusal may keep a chain of windows going, or not.
                let [one, other] = [0, 1].map(|least_charged| {
                    let (end, previous, current) = self.chain(key, time.now, least_charged);
                    let left = end - time.now;
                    let least = previous * left.saturating_sub(slack) / window_ms;
                    (current + least, current + (previous * window_ms.min(left + slack)).div_ceil(window_ms))
                });
                (one.0.min(other.0), one.1.max(other.1))
            }
            Design::Bucket(refill) => {
                let (mut spent, mut error_ms, mut longest, mut used) = (0.0, 0.0, 0, (0.0_f64, 0.0_f64));
                let lump = if refill == Refill::Window { limit as f64 } else { 1.0 };
                let lumps_per_ms = limit as f64 / lump / window_ms as f64;
                for hits in key.hits.iter().rev() {
                    spent += hits.charged as f64;
                    // A store may be off by a microsecond for each token and each hit.
                    error_ms += (hits.charged + hits.calls) as f64 / 1e3;
                    longest = longest.max(oldest(hits));
                    let most = if longest == 0 { 0.0 } else { (longest as f64 + error_ms) * lumps_per_ms };
                    let most = if refill == Refill::Continuous { most.floor() } else { most.ceil() };
                    let shortest = youngest(hits)
                        - if refill == Refill::Continuous {
                            error_ms
                        } else {
                            error_ms.min(youngest(hits).abs())
                        };
                    let least = (shortest * lumps_per_ms).floor();
                    used = (used.0.max(spent - most * lump), used.1.max(spent - least * lump));
                }
                (used.0 as u64, used.1 as u64)
            }
            Design::Any => {
                let (mut spent, mut longest, mut least) = (0, 0, 0);
                for hits in key.hits.iter().rev() {
                    (spent, longest) = (spent + hits.charged, longest.max(oldest(hits)));
                    let earned = limit.saturating_mul(longest.div_ceil(window_ms));
                    least = least.max(spent.saturating_sub(earned));
                }
                (least, sum(&|hits| (youngest(hits) <= 2.0 * window_ms as f64).then_some(hits.tried)))
            }
        }
    }

    /// A sliding counter at `now`: the end of its window, its previous count and its current one.
    fn chain(self, key: &Key, now: u64, least_charged: u64) -> (u64, u64, u64) {
        let length = self.settings.window_ms;
        let hits = key.hits.iter().filter(|hits| hits.charged >= least_charged);
        let hits = hits.map(|hits| (hits.time.now, hits.charged)).chain([(now, 0)]);
        hits.fold((0, 0, 0), |(end, previous, current), (at, charged)| match at {
            _ if at < end => (end, previous, current + charged),
            _ if at < end + length && end > 0 => (end + length, current, charged),
            _ if self.spec.from_first_hit => (at + length, 0, charged),
            _ => ((at + 1).next_multiple_of(length), 0, charged),
        })
    }

    /// The next instant at which a window or a block of the key ends, or one of its hits is a window old.
    pub(super) fn edge(self, key: &Key, length: u64, now: u64) -> u64 {
        key.blocked_until.filter(|&until| until > now).unwrap_or_else(|| match self.spec.design {
            Design::Fixed | Design::Policy(_) => self.window(key, length, now).until,
            Design::Counter => self.chain(key, now, 0).0,
            _ => key.hits.iter().map(|hits| hits.time.now + length).find(|&at| at > now).unwrap_or(now),
        })
    }

    /// How many entries the store may still hold for the key. `swept` is when it last tidied windows of a length.
    pub(super) fn entries(self, key: &Key, swept: impl Fn(u64) -> u64) -> usize {
        let Settings { window_ms, limit, bucket_size, .. } = self.settings;
        let memory_ms = match self.spec.design {
            Design::Log => window_ms,
            Design::Bucket(Refill::Window) => window_ms * bucket_size.div_ceil(limit),
            Design::Bucket(_) => (window_ms * bucket_size).div_ceil(limit),
            _ => 2 * window_ms,
        };
        let is_held = |&(length, until): &(u64, u64)| swept(length) < until + self.spec.retain_ms;
        let last_hit =
            key.hits.last().map(|hits| hits.time.latest + memory_ms + self.spec.clock_slack_ms + 1);
        let others = last_hit.max(key.blocked_until.map(|until| until + 1)).map(|until| (window_ms, until));
        key.windows.iter().map(|window| (window.length, window.until)).chain(others).filter(is_held).count()
    }
}

impl Key {
    pub(super) fn keep(&mut self, window: Counted) {
        match self.windows.iter_mut().rfind(|held| (held.length, held.until) == (window.length, window.until))
        {
            Some(held) => *held = window,
            None => self.windows.push(window),
        }
    }

    pub(super) fn add(&mut self, time: Time, tried: u64, charged: u64) {
        let earlier = self.hits.pop_if(|last| last.time == time);
        let Hits { calls, tried: tried_before, charged: before, .. } =
            earlier.unwrap_or(Hits { time, calls: 0, tried: 0, charged: 0 });
        self.hits.push(Hits {
            time,
            calls: calls + 1,
            tried: tried_before + tried,
            charged: before + charged,
        });
    }
}

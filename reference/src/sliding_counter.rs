//! The sliding counter: a key may spend the limit, less this window's count, less the previous window's count
//! times the share of that window which is still within one window's length.

use smallvec::{SmallVec, smallvec};

use crate::Anchor;
use crate::allowance::{Allowance, Outcome};
use crate::hits::{Hits, Log};
use crate::model::{Bounds, Call, Period, Settings, Stamp, When};

/// With more ways than this for a key's windows to lie, the twin stops following them until the key rests.
const MOST_CHAINS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SlidingCounter(pub(crate) Settings);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Counts {
    hits: Hits,
    /// Under `first-hit`, each way in which the key's windows may lie. Empty if they are not followed.
    chains: SmallVec<[Chain; 1]>,
    /// Under `first-hit`, the latest time of any attempt.
    last_at: Option<i64>,
}

/// Two windows that follow one another from a key's first hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Chain {
    /// When the current one began.
    start: Stamp,
    current: i64,
    previous: i64,
}

const OVER: Chain =
    Chain { start: Stamp { earliest: i64::MIN / 2, latest: i64::MIN / 2 }, current: 0, previous: 0 };

impl SlidingCounter {
    /// What is left of the limit, so far into the current window.
    #[inline]
    fn left(&self, current: i64, previous: i64, into_ms: i64, rounds_up: bool) -> i64 {
        let (window_ms, limit, _) = self.0.signed();
        if previous == 0 {
            return limit - current;
        }
        let weighted = i128::from(previous) * i128::from((window_ms - into_ms).max(0));
        let share =
            (weighted + if rounds_up { i128::from(window_ms) - 1 } else { 0 }) / i128::from(window_ms);
        limit - current - share.min((i64::MAX / 2).into()) as i64
    }

    /// For the most, the call is as late and each hit as early as the slack allows. For the least, the reverse.
    #[inline]
    fn on_the_grid(&self, hits: &Hits, now: Stamp) -> Bounds {
        let (window_ms, limit, slack_ms) = self.0.signed();
        let left = |log: &Log, now: i64, shift_ms: i64, rounds_up| {
            let start = now - now.rem_euclid(window_ms);
            let current = log.since(start + shift_ms);
            self.left(current, log.since(start - window_ms + shift_ms) - current, now - start, rounds_up)
        };
        // A hit whose own time is in an older window sees none of the later ones.
        let is_behind = !now.is_exact() && now.earliest / window_ms < now.latest / window_ms;
        Bounds {
            least: left(&hits.possible, now.earliest - slack_ms, -slack_ms, true),
            most: if is_behind { limit } else { left(&hits.certain, now.latest + slack_ms, slack_ms, false) },
        }
    }

    /// Each chain that a call may find after windows have ended, with what the key may then spend.
    fn find(&self, chain: Chain, now: Stamp) -> impl Iterator<Item = (Chain, Bounds)> {
        let ((window_ms, limit, slack_ms), Chain { start, current, .. }) = (self.0.signed(), chain);
        let (shortest, longest) =
            (now.earliest - start.latest - slack_ms, now.latest - start.earliest + slack_ms);
        let ended = move |elapsed_ms: i64| {
            i64::from(elapsed_ms >= window_ms) + i64::from(elapsed_ms >= 2 * window_ms)
        };
        let next = Stamp { earliest: start.earliest + window_ms, latest: start.latest + window_ms };
        (ended(shortest)..=ended(longest)).map(move |ended| {
            let (found, shortest, longest) = match ended {
                0 => (chain, shortest, longest),
                1 => (
                    Chain { start: next, current: 0, previous: current },
                    (shortest - window_ms).max(0),
                    longest - window_ms,
                ),
                _ => return (Chain { start: now, ..OVER }, Bounds { least: limit, most: limit }),
            };
            let left = |into_ms, rounds_up| self.left(found.current, found.previous, into_ms, rounds_up);
            (found, Bounds { least: left(shortest, true), most: left(longest, false) })
        })
    }

    /// Bounds that hold wherever the windows lie. At worst, recent hits were the last of the previous window.
    fn on_any_chain(&self, hits: &Hits, now: Stamp) -> Bounds {
        let (window_ms, limit, slack_ms) = self.0.signed();
        let left = |ms| self.left(0, hits.certain.since(now.latest + slack_ms - ms), ms, false);
        let most = [2, 8, 64].map(|part| left(window_ms / part)).into_iter().fold(limit, i64::min);
        Bounds { least: limit - hits.possible.since(self.horizon(now)) - 1, most }
    }

    /// No attempt before this time bears on a call.
    fn horizon(&self, now: Stamp) -> i64 {
        let (window_ms, _, slack_ms) = self.0.signed();
        now.earliest - 2 * (window_ms + slack_ms)
    }

    fn chains<'a>(&self, counts: &'a Counts, now: Stamp) -> &'a [Chain] {
        if counts.last_at < Some(self.horizon(now)) { &[OVER] } else { &counts.chains }
    }
}

impl Allowance for SlidingCounter {
    type Past = Counts;

    #[inline]
    fn settings(&self) -> &Settings {
        &self.0
    }

    #[inline]
    fn bounds(&self, counts: &Counts, at: &When) -> Bounds {
        let now = at.stamp();
        if self.0.anchor != Anchor::FirstHit {
            return self.on_the_grid(&counts.hits, now);
        }
        let found = self.chains(counts, now).iter().flat_map(|&chain| self.find(chain, now));
        found
            .map(|(_, bounds)| bounds)
            .reduce(Bounds::union)
            .unwrap_or_else(|| self.on_any_chain(&counts.hits, now))
    }

    #[inline]
    fn record(&self, counts: &mut Counts, hit: &Call, outcome: Outcome) {
        let (now, is_charged) = (hit.at.stamp(), outcome.is_charged(&self.0));
        if is_charged {
            counts.hits.add(now, hit.cost, outcome != Outcome::Unknown);
        }
        if self.0.anchor != Anchor::FirstHit {
            return;
        }
        let (mut next, cost): (SmallVec<_>, _) =
            (smallvec![], if is_charged { hit.cost.cast_signed() } else { 0 });
        for &chain in self.chains(counts, now).iter().filter(|_| outcome != Outcome::Unknown) {
            let explains = |(_, bounds): &(_, Bounds)| bounds.permit(hit.cost, outcome == Outcome::Allowed);
            for (found, _) in self.find(chain, now).filter(explains) {
                next.push(Chain { current: found.current + cost, ..found });
                // A refusal may or may not keep the chain going.
                next.extend((!is_charged && found != chain).then_some(chain));
            }
        }
        next.sort_unstable();
        next.dedup();
        counts.chains = if next.len() > MOST_CHAINS { smallvec![] } else { next };
        counts.last_at = counts.last_at.max(Some(now.latest));
    }

    fn ignores_refusal(&self, _: &Call) -> bool {
        self.0.anchor != Anchor::FirstHit && !Outcome::Refused.is_charged(&self.0)
    }

    /// A count must outlast its own window. Its share of the next may round down to nothing.
    fn rest_ms(&self, hit: &Call) -> (i64, i64) {
        let ((window_ms, _, slack_ms), now) = (self.0.signed(), hit.at.stamp());
        if self.0.anchor == Anchor::FirstHit {
            return (0, 2 * window_ms + slack_ms);
        }
        let to_end = |time: i64| window_ms - time.rem_euclid(window_ms);
        (to_end(now.earliest - slack_ms) - slack_ms, to_end(now.latest + slack_ms) + window_ms + slack_ms)
    }

    #[inline]
    fn window(&self, now: u64) -> Option<Period> {
        let (first, length_ms) = (now - now % self.0.window_ms, self.0.window_ms);
        let period = Period { first, last: first + length_ms - 1, end: first + length_ms };
        (self.0.anchor != Anchor::FirstHit).then_some(period)
    }
}

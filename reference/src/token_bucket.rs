//! The token bucket, GCRA and the leaky bucket. It holds B tokens, and earns one in every T = window / limit.
//!
//! A key may spend the lowest of B and, for each earlier charged hit, B less all that was spent from that hit
//! on, plus what was earned since it. [`Level`] keeps that lowest, once for each bound.

use crate::allowance::{Allowance, Outcome};
use crate::level::{Level, Rate};
use crate::model::{Bounds, Call, Settings, Stamp, When};
use crate::{Refill, Starts};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TokenBucket(pub(crate) Settings);

/// One bound's view of a bucket.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Side {
    level: Level,
    /// How far the subject's sums may have drifted, by rounding at each charge so far.
    drift_us: i64,
    /// The latest time of any of those charges.
    latest: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Bucket {
    low: Side,
    high: Side,
    /// The least that the last hit left. It is followed only under `refill: window`.
    left: i64,
    /// Whether a bucket that starts empty has certainly had its first hit.
    is_started: bool,
}

/// Which way a bound reads every doubt.
const LOW: i64 = -1;
const HIGH: i64 = 1;

impl TokenBucket {
    /// In the units of [`Self::time`], with T a microsecond shorter for the most and longer for the least.
    #[inline]
    fn rate(&self, side: i64) -> Rate {
        let (window_ms, limit, _) = self.0.signed();
        let step = if self.0.refill == Refill::Window { limit } else { 1 };
        Rate { step: step.into(), period: (1_000 * window_ms - side * limit).into() }
    }

    /// Microseconds, multiplied by the steps in a window so that a step's period is a whole number.
    #[inline]
    fn time(&self, ms: i64, more_us: i64) -> i128 {
        let steps = if self.0.refill == Refill::Window { 1 } else { self.0.limit };
        i128::from(1_000 * ms + more_us) * i128::from(steps)
    }

    /// The shortest or the longest time that so many tokens take to earn.
    fn earning_ms(&self, tokens: i64, side: i64) -> i64 {
        let Rate { step, period } = self.rate(side);
        let is_stepped = i128::from(self.0.refill != Refill::Continuous);
        // The first step may come at once.
        let steps = (i128::from(tokens) + step - 1) / step - if side == HIGH { is_stepped } else { 0 };
        (steps * period.max(0) / self.time(1, 0) + i128::from(side == LOW)).min(i64::MAX.into()) as i64
    }

    #[inline]
    fn size(&self) -> i64 {
        self.0.bucket_size.cast_signed()
    }

    #[inline]
    fn within_size(&self, level: Option<i128>) -> i64 {
        level.map_or(self.size(), |level| level.clamp((i64::MIN / 2).into(), self.size().into()) as i64)
    }

    #[inline]
    pub(crate) fn most(&self, high: &Side, at: &When) -> i64 {
        let (rate, slack_ms) = (self.rate(HIGH), self.0.signed().2);
        if rate.period <= 0 {
            return self.size();
        }
        // Whole steps come at a phase that is not known, so for the most they are rounded up.
        let round_up = if self.0.refill == Refill::Continuous { 0 } else { rate.period - 1 };
        let time = self.time(at.stamp().latest + slack_ms, high.drift_us) + round_up;
        let most = self.within_size(high.level.at(time, rate));
        if self.0.starts == Starts::Full {
            return most;
        }
        let earned = (time - self.time(at.opened_at.cast_signed(), 0)) / rate.period * rate.step;
        most.min(self.within_size(Some(earned - high.level.spent())))
    }

    #[inline]
    fn least(&self, Bucket { low, left, .. }: &Bucket, now: Stamp, may_be_new: bool) -> i64 {
        let (slow, mut time) = (self.rate(LOW), self.time(now.earliest - self.0.signed().2, -low.drift_us));
        if !now.is_exact() && now.earliest < low.latest {
            // Time that runs backwards takes tokens away, and the most of them if T is short.
            let (behind, fast) = (self.time(low.latest - now.earliest, 0), self.rate(HIGH).period.max(1));
            time -= (behind * (slow.period - fast) + fast - 1) / fast;
        }
        let least = self.within_size(low.level.at(time, slow));
        match self.0.refill {
            _ if may_be_new => least.min(0),
            // The slack would take a whole window's tokens from a burst, and no clock in order takes any back.
            Refill::Window if now.is_exact() => least.max(*left),
            _ => least,
        }
    }

    /// Charges a hit to one bound. Before it the bucket held B at most.
    #[inline]
    fn charge(&self, own: &mut Side, hit: &Call, side: i64) {
        let (stamp, rate) = (hit.at.stamp(), self.rate(side));
        let at = if side == HIGH { stamp.earliest } else { stamp.latest };
        if rate.period > 0 {
            own.level.cap(self.time(at, side * own.drift_us), self.size(), rate);
        }
        own.level.spend(hit.cost);
        own.latest = own.latest.max(stamp.latest);
        // A float holds a time to a microsecond, or to one part in 2^52 if that is more.
        let fill_ms = self.0.bucket_size as f64 * self.0.window_ms as f64 / self.0.limit as f64;
        own.drift_us += 1 + ((stamp.latest as f64 + fill_ms).min(1e15) * 1_000.0 * f64::EPSILON) as i64;
    }

    #[inline]
    pub(crate) fn charge_most(&self, high: &mut Side, hit: &Call) {
        self.charge(high, hit, HIGH);
    }

    /// An empty bucket may start to earn as late as its first hit, and may be dropped once it is full.
    #[inline]
    fn may_be_new(&self, bucket: &Bucket, most: i64) -> bool {
        self.0.starts == Starts::Empty && (most == self.size() || !bucket.is_started)
    }
}

impl Allowance for TokenBucket {
    type Past = Bucket;

    #[inline]
    fn settings(&self) -> &Settings {
        &self.0
    }

    #[inline]
    fn bounds(&self, bucket: &Bucket, at: &When) -> Bounds {
        let most = self.most(&bucket.high, at);
        let least = self.least(bucket, at.stamp(), self.may_be_new(bucket, most));
        Bounds { least, most }
    }

    #[inline]
    fn record(&self, bucket: &mut Bucket, hit: &Call, outcome: Outcome) {
        let cost = if outcome == Outcome::Refused { 0 } else { hit.cost.cast_signed() };
        let was_new =
            self.0.starts == Starts::Empty && self.may_be_new(bucket, self.most(&bucket.high, &hit.at));
        if self.0.refill == Refill::Window {
            bucket.left = self.least(bucket, hit.at.stamp(), was_new) - cost;
        }
        // Even a full bucket refuses a cost over B, and may note the time, which an earlier stamp then meets.
        if outcome != Outcome::Refused || hit.cost > self.0.bucket_size {
            self.charge(&mut bucket.low, &Call { cost: cost.cast_unsigned(), ..*hit }, LOW);
        }
        if outcome == Outcome::Allowed {
            self.charge(&mut bucket.high, hit, HIGH);
        }
        if was_new {
            let time = self.time(hit.at.stamp().latest, -bucket.low.drift_us);
            bucket.low.level.cap(time, 0, self.rate(LOW));
            // A hit that may not have arrived need not have started the bucket.
            bucket.is_started |= outcome != Outcome::Unknown;
        }
    }

    fn ignores_refusal(&self, hit: &Call) -> bool {
        self.0.starts == Starts::Full && self.0.refill != Refill::Window && hit.cost <= self.0.bucket_size
    }

    fn rest_ms(&self, hit: &Call) -> (i64, i64) {
        // `remaining` is rounded down, and a tie may lower it further.
        let missing = hit.answer.remaining.map_or(0, |left| self.size() - (left as i64).max(0) - 1);
        let missing = (missing.saturating_sub(self.tie(hit.at.stamp()))).max(hit.cost.cast_signed());
        (self.earning_ms(missing, HIGH), self.earning_ms(self.size(), LOW))
    }

    #[inline]
    fn tie(&self, at: Stamp) -> i64 {
        if self.0.refill == Refill::Window && at.is_exact() {
            return 0;
        }
        let Rate { step, period } = self.rate(LOW);
        let doubt = self.time(at.latest - at.earliest + self.0.signed().2, 1);
        if doubt <= period {
            step as i64
        } else {
            ((doubt + period - 1) / period * step).min(self.size().into()) as i64
        }
    }
}

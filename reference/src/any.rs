//! Bounds that hold every fixed window, log and counter, and every bucket that starts full.
//!
//! The most: in any span t a key is allowed max(B, L) + L × ⌈t / W⌉. That is a bucket which gains L in every W.
//! The least: min(B, L) less all of its attempts in the last W × (1 + ⌈max(B, L) / L⌉).

use crate::Refill;
use crate::allowance::{Allowance, Outcome};
use crate::hits::Log;
use crate::model::{Bounds, Call, Settings, Stamp, When};
use crate::token_bucket::{Side, TokenBucket};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Any(pub(crate) Settings);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attempts {
    allowed: Side,
    all: Log,
}

impl Any {
    #[inline]
    fn bucket(&self, refill: Refill) -> TokenBucket {
        TokenBucket(Settings { refill, bucket_size: *self.0.largest_cost().end(), ..self.0 })
    }

    /// How long an attempt may be held against its key.
    #[inline]
    fn memory_ms(&self) -> i64 {
        let windows = 1 + self.0.largest_cost().end().div_ceil(self.0.limit);
        // Each token may take a microsecond longer.
        let window_ms = self.0.window_ms + self.0.limit.div_ceil(1_000);
        windows.saturating_mul(window_ms).min(1 << 60).cast_signed()
    }
}

impl Allowance for Any {
    type Past = Attempts;

    #[inline]
    fn settings(&self) -> &Settings {
        &self.0
    }

    #[inline]
    fn bounds(&self, attempts: &Attempts, at: &When) -> Bounds {
        let (now, smaller) = (at.stamp(), self.0.largest_cost().start().cast_signed());
        let earliest = now.earliest - self.0.signed().2;
        let tie = if attempts.all.since(earliest) > 0 { self.tie(now) } else { 0 };
        Bounds {
            least: smaller - attempts.all.since(earliest - self.memory_ms()) - tie,
            most: self.bucket(Refill::Window).most(&attempts.allowed, at),
        }
    }

    #[inline]
    fn record(&self, attempts: &mut Attempts, hit: &Call, outcome: Outcome) {
        attempts.all.add(hit.at.stamp().latest, hit.cost);
        if outcome == Outcome::Allowed {
            self.bucket(Refill::Window).charge_most(&mut attempts.allowed, hit);
        }
    }

    fn rest_ms(&self, _: &Call) -> (i64, i64) {
        (0, self.memory_ms())
    }

    #[inline]
    fn tie(&self, at: Stamp) -> i64 {
        self.bucket(Refill::Continuous).tie(at)
    }
}

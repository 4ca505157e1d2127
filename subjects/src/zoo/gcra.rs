//! GCRA, which keeps one time for each key: that at which its bucket will be full.

use ratetwin::Algorithm::TokenBucket;
use ratetwin::Rule::{NoFalseRefusal, NoOverAdmission};

use super::{broken, sound};
use crate::BuiltIn;
use crate::keyed::{Hit, Keyed, keyed, token_bucket};

pub(super) const ALL: &[BuiltIn] = &[
    sound("correct:zoo-gcra", "the zoo's GCRA, which judges an early stamp as it stands")
        .by(|name| GCRA.store(name).cost().profile(token_bucket().backward(true)).into())
        .known_as(TokenBucket),
    broken("zoo:gcra-one-over", NoOverAdmission, 2, "a burst is its size on top of the first hit")
        .by(|name| Parts { burst: |hit| hit.size + 1, ..GCRA }.store(name).into()),
    broken("zoo:gcra-one-over-after-rest", NoOverAdmission, 3, "a rested key gets one more than a new key")
        .by(|name| {
            Parts { start: |full_at, now, interval| full_at.max(now - interval), ..GCRA }.store(name).into()
        }),
    broken(
        "zoo:gcra-saves-without-end",
        NoOverAdmission,
        3,
        "a key's time is never brought up to now, so a rest earns without end",
    )
    .by(|name| Parts { start: |full_at, _, _| full_at, ..GCRA }.store(name).into()),
    broken("zoo:gcra-refusal-charged", NoFalseRefusal, 3, "a refusal moves the key's time on too")
        .by(|name| Parts { refuse: |_, charged| charged, ..GCRA }.store(name).into()),
    // The bounds keep the interval from 0. Each hit then gains less than the slack, and only a run shows it.
    broken(
        "zoo:gcra-interval-truncated",
        NoOverAdmission,
        3,
        "a token's time is rounded down to milliseconds",
    )
    .by(|name| {
        let parts = Parts { interval: |hit| ticks(hit.window_ms / hit.limit, hit), ..GCRA };
        parts.store(name).profile(token_bucket().limit_max(1_000).window_min_ms(1_000)).into()
    }),
    broken("zoo:gcra-year-2262", NoFalseRefusal, 2, "its clock stops at 2^63 nanoseconds")
        .by(|name| Parts { clock: |now| now.min(i64::MAX as u64 / 1_000_000), ..GCRA }.store(name).into()),
];

/// Times are in [`ticks`].
#[derive(Clone, Copy)]
struct Parts {
    clock: fn(u64) -> u64,
    /// The time that earns a token.
    interval: fn(Hit) -> i128,
    burst: fn(Hit) -> u64,
    /// Where a hit's charge starts, from the key's time, the present and the interval.
    start: fn(i128, i128, i128) -> i128,
    /// What a refusal leaves, from the key's time without its charge and with it.
    refuse: fn(i128, i128) -> i128,
}

const GCRA: Parts = Parts {
    clock: |now| now,
    interval: |hit| hit.window_ms.into(),
    burst: |hit| hit.size,
    start: |full_at, now, _| full_at.max(now),
    refuse: |uncharged, _| uncharged,
};

/// A millisecond has as many ticks as the limit, which makes every interval whole.
fn ticks(ms: u64, hit: Hit) -> i128 {
    i128::from(ms) * i128::from(hit.limit)
}

impl Parts {
    fn store(self, name: &str) -> Keyed<i128> {
        let now = move |hit: Hit| ticks((self.clock)(hit.now), hit);
        let decide = move |full_at: &mut i128, hit: Hit| {
            let interval = (self.interval)(hit);
            let charged = (self.start)(*full_at, now(hit), interval) + i128::from(hit.cost) * interval;
            let is_allowed = charged - now(hit) <= i128::from((self.burst)(hit)) * interval;
            *full_at = if is_allowed { charged } else { (self.refuse)(*full_at, charged) };
            is_allowed
        };
        keyed(name, now, decide).bucket_size().profile(token_bucket())
    }
}

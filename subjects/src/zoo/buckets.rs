//! How a token bucket fills, and what it charges. These give only verdicts, which hide the most.

use ratetwin::Algorithm::TokenBucket;
use ratetwin::Rule::{NoFalseRefusal, NoOverAdmission};
use ratetwin::{Refill, Starts};

use super::bucket_parts::{BUCKET, Bucket, MILLION, Parts, earned, in_full, token, tokens};
use super::{broken, sound};
use crate::BuiltIn;
use crate::keyed::{Hit, token_bucket};

pub(super) const ALL: &[BuiltIn] = &[
    sound("correct:zoo-bucket", "the zoo's token bucket with nothing planted")
        .by(|name| {
            let parts = Parts { answer: in_full, ..BUCKET };
            parts.sized(name).cost().profile(token_bucket().backward(true)).into()
        })
        .known_as(TokenBucket),
    broken(
        "zoo:bucket-drops-fraction",
        NoFalseRefusal,
        4,
        "a refill moves its stamp to now, and drops the part-earned token",
    )
    .by(|name| Parts { refill: whole_tokens, ..BUCKET }.sized(name).into()),
    broken(
        "zoo:bucket-drops-millionths",
        NoFalseRefusal,
        3,
        "every call drops what is under a millionth of a token",
    )
    .by(|name| Parts { refill: whole_millionths, ..BUCKET }.sized(name).into()),
    broken("zoo:bucket-refusal-restarts", NoFalseRefusal, 3, "a refusal restarts the refill")
        .by(|name| Parts { refuse: |before, _, hit| before.plus(0, hit), ..BUCKET }.sized(name).into()),
    broken("zoo:bucket-refusal-drains", NoFalseRefusal, 2, "a cost that is refused empties the bucket").by(
        |name| {
            let refuse = |_, refilled: Bucket, hit| Bucket { level: refilled.level % token(hit), ..refilled };
            Parts { refuse, ..BUCKET }.sized(name).cost().into()
        },
    ),
    broken("zoo:bucket-cost-overdraws", NoOverAdmission, 1, "one token is enough for any cost").by(|name| {
        Parts { fits: |bucket, hit| bucket.level >= token(hit), ..BUCKET }.sized(name).cost().into()
    }),
    // With limits from 3, the missing token is the last of a burst, where a tie is excused.
    broken("zoo:bucket-one-short", NoFalseRefusal, 3, "it holds one token less than its limit").by(|name| {
        let parts = Parts { capacity: |hit| hit.size - 1, ..BUCKET };
        parts.store(name).profile(token_bucket().limit_min(3)).into()
    }),
    broken(
        "zoo:bucket-pinned-one-over",
        NoOverAdmission,
        11,
        "its only setting is 10 a second, and it holds 11",
    )
    .by(|name| {
        let profile = token_bucket().limit_min(10).limit_max(10).window_min_ms(1_000).window_max_ms(1_000);
        Parts { capacity: |_| 11, ..BUCKET }.store(name).profile(profile).into()
    }),
    broken("zoo:bucket-at-least-limit", NoOverAdmission, 2, "a size under the limit is raised to it")
        .by(|name| Parts { capacity: |hit| hit.size.max(hit.limit), ..BUCKET }.sized(name).into()),
    broken("zoo:bucket-starts-empty", NoFalseRefusal, 1, "a new key has no tokens, and it does not say so")
        .by(|name| Parts { first: |_| 0, ..BUCKET }.sized(name).into()),
    broken("zoo:bucket-starts-full", NoOverAdmission, 1, "a new key has every token, where it claims none")
        .by(|name| BUCKET.sized(name).profile(token_bucket().starts(Starts::Empty)).into()),
    broken(
        "zoo:bucket-rate-truncated",
        NoFalseRefusal,
        2,
        "the rate is rounded down to thousandths of a token a second",
    )
    .by(|name| Parts { refill: truncated_rate, ..BUCKET }.sized(name).into()),
    broken(
        "zoo:bucket-idle-in-seconds",
        NoFalseRefusal,
        2,
        "the time since the last hit is rounded down to seconds",
    )
    .by(|name| {
        let refill = |bucket: Bucket, hit| bucket.plus(earned(bucket.idle_ms(hit) / 1_000 * 1_000, hit), hit);
        Parts { refill, ..BUCKET }.sized(name).into()
    }),
    broken("zoo:bucket-earnings-in-i32", NoFalseRefusal, 2, "the tokens earned in a long rest wrap at 2^31")
        .by(|name| Parts { refill: tokens_in_i32, ..BUCKET }.sized(name).into()),
    broken("zoo:bucket-product-in-u64", NoFalseRefusal, 2, "idle nanoseconds times the limit wrap at 2^64")
        .by(|name| Parts { refill: product_in_u64, ..BUCKET }.sized(name).cost().into()),
    broken(
        "zoo:bucket-expires-early",
        NoOverAdmission,
        3,
        "an entry lives a token's time divided by the size, not multiplied",
    )
    .by(|name| {
        let refill = |bucket, hit: Hit| expiring(bucket, hit, hit.window_ms.div_ceil(hit.limit * hit.size));
        Parts { refill, ..BUCKET }.sized(name).into()
    }),
    broken(
        "zoo:bucket-lives-one-window",
        NoOverAdmission,
        4,
        "an entry lives one window, however long the bucket takes to fill",
    )
    .by(|name| {
        Parts { refill: |bucket, hit| expiring(bucket, hit, hit.window_ms), ..BUCKET }.sized(name).into()
    }),
    broken("zoo:bucket-one-step", NoFalseRefusal, 4, "a rest of many windows earns one window's tokens").by(
        |name| {
            Parts { refill: one_step, ..BUCKET }
                .sized(name)
                .profile(token_bucket().refill(Refill::Window))
                .into()
        },
    ),
    broken(
        "zoo:bucket-step-back-fills",
        NoOverAdmission,
        2,
        "a clock that steps back makes an unsigned age wrap",
    )
    .by(|name| {
        let refill =
            |bucket: Bucket, hit: Hit| bucket.plus(earned(hit.now.wrapping_sub(bucket.at), hit), hit);
        Parts { refill, ..BUCKET }.sized(name).profile(token_bucket().backward(true)).into()
    }),
    broken(
        "zoo:bucket-earns-twice",
        NoOverAdmission,
        3,
        "its stamp follows the clock back, so the same time earns twice",
    )
    .by(|name| {
        let refill = |bucket, hit: Hit| Bucket { at: hit.now, ..(BUCKET.refill)(bucket, hit) };
        Parts { refill, ..BUCKET }.sized(name).profile(token_bucket().backward(true)).into()
    }),
];

fn whole_tokens(bucket: Bucket, hit: Hit) -> Bucket {
    match earned(bucket.idle_ms(hit), hit) / token(hit) {
        0 => bucket,
        whole => bucket.plus(whole * token(hit), hit),
    }
}

fn whole_millionths(bucket: Bucket, hit: Hit) -> Bucket {
    let millionth = token(hit) / MILLION;
    bucket.plus(earned(bucket.idle_ms(hit), hit) / millionth * millionth, hit)
}

fn truncated_rate(bucket: Bucket, hit: Hit) -> Bucket {
    let thousandths_a_second = i128::from(hit.limit * 1_000_000 / hit.window_ms);
    bucket.plus(i128::from(bucket.idle_ms(hit)) * thousandths_a_second * (token(hit) / MILLION), hit)
}

fn tokens_in_i32(bucket: Bucket, hit: Hit) -> Bucket {
    let earned = earned(bucket.idle_ms(hit), hit);
    bucket.plus(i128::from((earned / token(hit)) as i32) * token(hit) + earned % token(hit), hit)
}

fn product_in_u64(bucket: Bucket, hit: Hit) -> Bucket {
    bucket.plus(bucket.idle_ms(hit).wrapping_mul(1_000_000).wrapping_mul(hit.limit).into(), hit)
}

/// An entry that has been idle for `life_ms` is gone, and its key starts full.
fn expiring(bucket: Bucket, hit: Hit, life_ms: u64) -> Bucket {
    if bucket.idle_ms(hit) < life_ms { (BUCKET.refill)(bucket, hit) } else { BUCKET.open(hit) }
}

fn one_step(bucket: Bucket, hit: Hit) -> Bucket {
    let steps = bucket.idle_ms(hit) / hit.window_ms;
    Bucket {
        level: bucket.level + tokens(steps.min(1) * hit.limit, hit),
        at: bucket.at + steps * hit.window_ms,
    }
}

//! Stores that declare `any`, whose bounds are so far apart that a fault must be gross or break a promise.

use ratetwin::Algorithm::TokenBucket;
use ratetwin::Rule::{HonestRemaining, HonestWait, NoFalseRefusal, NoOverAdmission};

use super::bucket_parts::{self, BUCKET, Bucket, earned, in_full};
use super::log_parts::{self, LOG};
use super::promises::{remaining_rounded_up, waiting};
use super::{broken, sound};
use crate::BuiltIn;
use crate::keyed::any;

pub(super) const ALL: &[BuiltIn] = &[
    sound("correct:zoo-any", "the zoo's token bucket, declaring only `any`")
        .by(|name| bucket_parts::Parts { answer: in_full, ..BUCKET }.sized(name).cost().profile(any()).into())
        .known_as(TokenBucket),
    broken("zoo:any-twice-the-rate", NoOverAdmission, 4, "a bucket refills at twice its rate").by(|name| {
        let refill = |bucket: Bucket, hit| bucket.plus(2 * earned(bucket.idle_ms(hit), hit), hit);
        bucket_parts::Parts { refill, ..BUCKET }.store(name).profile(any()).into()
    }),
    broken("zoo:any-three-windows", NoFalseRefusal, 2, "a log counts each hit for three windows").by(
        |name| {
            let parts = log_parts::Parts { prune: |log, hit| log.keep(3 * hit.window_ms, hit), ..LOG };
            parts.store(name).profile(any()).into()
        },
    ),
    broken("zoo:any-half-the-wait", HonestWait, 3, "the wait is half of what the store itself needs")
        .by(|name| waiting(name, |bucket, hit| bucket.wait_ms(1, hit).div_ceil(2)).profile(any()).into()),
    broken(
        "zoo:any-remaining-rounded-up",
        HonestRemaining,
        3,
        "what remains includes a part-earned token, which is then refused",
    )
    .by(|name| {
        bucket_parts::Parts { answer: remaining_rounded_up, ..BUCKET }.store(name).profile(any()).into()
    }),
];

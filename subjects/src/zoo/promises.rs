//! Stores whose verdicts are right, and whose waits or remainders are not.

use ratetwin::Rule::{Agreement, HonestWait};
use ratetwin::{Charges, Reply};

use super::bucket_parts::{self, BUCKET, Bucket, token};
use super::log_parts::{self, LOG, Log};
use super::parts::{GRID, Parts};
use super::{broken, end_of_window};
use crate::BuiltIn;
use crate::keyed::{Hit, Keyed, keyed, sliding_log, token_bucket};

pub(super) const ALL: &[BuiltIn] = &[
    broken("zoo:wait-until-full", HonestWait, 3, "the wait is the time until the whole bucket is back")
        .by(|name| waiting(name, |bucket, hit| bucket.wait_ms(hit.size, hit)).into()),
    broken("zoo:wait-for-one-token", HonestWait, 2, "the wait is for the next token, whatever the cost")
        .by(|name| waiting(name, |bucket, hit| bucket.wait_ms(bucket.remaining(hit) + 1, hit)).cost().into()),
    broken("zoo:wait-rounded-down", HonestWait, 2, "a bucket's wait is rounded down to seconds")
        .by(|name| waiting(name, |bucket, hit| bucket.wait_ms(1, hit) / 1_000 * 1_000).into()),
    broken("zoo:wait-rounded-up", HonestWait, 2, "the wait is rounded up to seconds, and it does not say so")
        .by(|name| waiting(name, |bucket, hit| bucket.wait_ms(1, hit).next_multiple_of(1_000)).into()),
    broken(
        "zoo:wait-in-wrong-unit",
        HonestWait,
        2,
        "milliseconds are given as seconds, so the wait is 1,000 times too long",
    )
    .by(|name| {
        let store = waiting(name, |bucket, hit| bucket.wait_ms(1, hit) * 1_000);
        store.profile(token_bucket().retry_slack_ms(1_000)).into()
    }),
    broken("zoo:wait-from-newest", HonestWait, 3, "a log's wait is until its newest hit leaves").by(|name| {
        let answer = |is_allowed, log: &Log, hit: Hit| {
            hit.verdict(is_allowed, || log.hits.back().map_or(0, |(at, _)| at + hit.window_ms - hit.now))
        };
        log_parts::Parts { answer, ..LOG }.store(name).into()
    }),
    broken(
        "zoo:wait-omits-own-charge",
        HonestWait,
        2,
        "a log that charges refusals waits only for its oldest hit",
    )
    .by(|name| {
        let answer = |is_allowed, log: &Log, hit: Hit| {
            hit.verdict(is_allowed, || log.hits[0].0 + hit.window_ms - hit.now)
        };
        let store = log_parts::Parts { answer, refuse: LOG.admit, ..LOG }.store(name);
        store.profile(sliding_log().charges(Charges::All)).into()
    }),
    broken("zoo:wait-zero-while-refusing", HonestWait, 2, "in a fixed window's last second, the wait is 0")
        .of(Parts {
            answer: Some(|_, after, ask| match end_of_window(ask.now, ask.window_ms) - ask.now {
                _ if after.count <= ask.limit => true.into(),
                ..1_000 => Reply::from(false).retry_after_ms(0),
                wait_ms => Reply::from(false).retry_after_ms(wait_ms),
            }),
            ..GRID
        }),
    broken("zoo:remaining-before-charge", Agreement, 1, "what remains is read before the hit is charged").by(
        |name| {
            let answer = |is_allowed, bucket: Bucket, hit| {
                Reply::from(is_allowed).remaining(bucket.remaining(hit) + u64::from(is_allowed))
            };
            bucket_parts::Parts { answer, ..BUCKET }.sized(name).into()
        },
    ),
    broken(
        "zoo:remaining-within-limit",
        Agreement,
        1,
        "what remains is cut to the limit, though the bucket is larger",
    )
    .by(|name| {
        let answer = |is_allowed, bucket: Bucket, hit: Hit| {
            Reply::from(is_allowed).remaining(bucket.remaining(hit).min(hit.limit))
        };
        bucket_parts::Parts { answer, ..BUCKET }.sized(name).into()
    }),
    broken("zoo:remaining-rounded-up", Agreement, 2, "a part-earned token is counted in what remains")
        .by(|name| bucket_parts::Parts { answer: remaining_rounded_up, ..BUCKET }.sized(name).into()),
];

/// A sound bucket whose refusals give this wait.
pub(super) fn waiting(name: &str, wait_ms: fn(Bucket, Hit) -> u64) -> Keyed<Bucket> {
    let decide = move |bucket: &mut Bucket, hit: Hit| {
        let is_allowed = BUCKET.decide(bucket, hit);
        hit.verdict(is_allowed, || wait_ms(*bucket, hit))
    };
    keyed(name, |hit| BUCKET.open(hit), decide).bucket_size().profile(token_bucket())
}

pub(super) fn remaining_rounded_up(is_allowed: bool, bucket: Bucket, hit: Hit) -> Reply {
    let remaining = bucket.remaining(hit) + u64::from(bucket.level % token(hit) > 0);
    Reply::from(is_allowed).remaining(if is_allowed { remaining } else { 0 })
}

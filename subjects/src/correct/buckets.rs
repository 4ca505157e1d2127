//! Token buckets that keep a level, in floats or in whole steps.

use std::collections::HashMap;

use ratetwin::Algorithm::TokenBucket;
use ratetwin::{Clock, KeyKind, Refill, Reply, Starts, Subject};

use super::correct;
use crate::BuiltIn;
use crate::keyed::{Hit, Settings, keyed, token_bucket};

pub(super) const ALL: &[BuiltIn] = &[
    correct("correct:float-bucket", TokenBucket, "float tokens, topped up at every hit", float_tokens),
    correct(
        "correct:second-bucket",
        TokenBucket,
        "a bucket on a clock of 32-bit seconds since 2020",
        whole_seconds,
    ),
    correct(
        "correct:token-steps",
        TokenBucket,
        "whole tokens, and a stamp that moves on by their time",
        token_steps,
    ),
    correct("correct:window-steps", TokenBucket, "a bucket that gains its limit once a window", window_steps),
    correct(
        "correct:empty-start",
        TokenBucket,
        "one bucket with no keys, which is empty when it is built",
        empty_start,
    ),
    correct(
        "correct:empty-per-key",
        TokenBucket,
        "buckets that start empty, and are dropped a minute after they fill",
        empty_per_key,
    ),
    correct(
        "correct:leaky-bucket",
        TokenBucket,
        "a level that leaks 10 a second, and has no other setting",
        leaky,
    ),
];

fn per_ms(hit: Hit) -> f64 {
    hit.limit as f64 / hit.window_ms as f64
}

fn spend_floats((tokens, at): &mut (f64, u64), hit: Hit) -> Reply {
    *tokens = (*tokens + (hit.now - *at) as f64 * per_ms(hit)).min(hit.size as f64);
    *at = hit.now;
    let lacking = hit.cost as f64 - *tokens;
    if lacking <= 0.0 {
        *tokens -= hit.cost as f64;
    }
    hit.verdict(lacking <= 0.0, || (lacking / per_ms(hit)).ceil() as u64).remaining(*tokens as u64)
}

fn float_tokens(name: &str) -> Subject {
    keyed(name, |hit| (hit.size as f64, hit.now), spend_floats)
        .forget(|(buckets, _), call| {
            buckets.remove(call.key());
        })
        .reset(|(buckets, _)| buckets.clear())
        .cost()
        .bucket_size()
        .profile(token_bucket())
        .into()
}

fn whole_seconds(name: &str) -> Subject {
    const YEAR_2020_MS: u64 = 1_577_836_800_000;
    let second = |hit: Hit| ((hit.now - YEAR_2020_MS) / 1_000) as u32;
    // A token is as many credits as the window has seconds, so a second earns a whole number of them.
    let credits = |tokens: u64, hit: Hit| tokens * (hit.window_ms / 1_000);
    let decide = move |(held, at): &mut (u64, u32), hit: Hit| {
        let earned = u64::from(second(hit) - *at) * hit.limit;
        (*held, *at) = ((*held + earned).min(credits(hit.size, hit)), second(hit));
        let lacking = credits(hit.cost, hit).saturating_sub(*held);
        if lacking == 0 {
            *held -= credits(hit.cost, hit);
        }
        hit.verdict(lacking == 0, || lacking.div_ceil(hit.limit) * 1_000).remaining(*held / credits(1, hit))
    };
    let profile = token_bucket().clock_slack_ms(1_000).retry_slack_ms(1_000).window_step_ms(1_000);
    keyed(name, move |hit| (credits(hit.size, hit), second(hit)), decide)
        .cost()
        .bucket_size()
        .profile(profile.time_min_ms(YEAR_2020_MS).time_max_ms(YEAR_2020_MS + u64::from(u32::MAX) * 1_000))
        .into()
}

fn token_steps(name: &str) -> Subject {
    let nanos = |ms: u64| u128::from(ms) * 1_000_000;
    let decide = move |(tokens, at): &mut (u128, u128), hit: Hit| {
        let (now, interval) = (nanos(hit.now), nanos(hit.window_ms).div_ceil(hit.limit.into()));
        let earned = (now - *at) / interval;
        // A full bucket earns nothing, so its next token starts now.
        (*tokens, *at) = match *tokens + earned {
            sum if sum < hit.size.into() => (sum, *at + earned * interval),
            _ => (hit.size.into(), now),
        };
        let lacking = u128::from(hit.cost).saturating_sub(*tokens);
        if lacking == 0 {
            *tokens -= u128::from(hit.cost);
        }
        let wait_ms = || (*at + lacking * interval - now).div_ceil(nanos(1)) as u64;
        hit.verdict(lacking == 0, wait_ms).remaining(*tokens as u64)
    };
    keyed(name, move |hit| (hit.size.into(), nanos(hit.now)), decide)
        .cost()
        .bucket_size()
        .profile(token_bucket().refill(Refill::Token))
        .into()
}

fn window_steps(name: &str) -> Subject {
    let decide = |(tokens, at): &mut (u64, u64), hit: Hit| {
        let steps = (hit.now - *at) / hit.window_ms;
        *tokens = steps.saturating_mul(hit.limit).saturating_add(*tokens).min(hit.size);
        *at += steps * hit.window_ms;
        let lacking = hit.cost.saturating_sub(*tokens);
        if lacking == 0 {
            *tokens -= hit.cost;
        }
        let wait_ms = || *at + lacking.div_ceil(hit.limit) * hit.window_ms - hit.now;
        hit.verdict(lacking == 0, wait_ms).remaining(*tokens)
    };
    keyed(name, |hit| (hit.size, hit.now), decide)
        .cost()
        .bucket_size()
        .profile(token_bucket().refill(Refill::Window))
        .into()
}

fn empty_start(name: &str) -> Subject {
    Subject::new(name, |setup| ((0.0, setup.clock().now_ms()), Settings::new(setup)))
        .hit(|(bucket, settings), call| spend_floats(bucket, settings.hit(call)))
        .cost()
        .bucket_size()
        .profile(token_bucket().starts(Starts::Empty).keys(KeyKind::One))
        .into()
}

/// It makes no promises, since a bucket that is dropped would not keep them.
fn empty_per_key(name: &str) -> Subject {
    let decide = |(tokens, at): &mut (f64, u64), hit: Hit| {
        let level = *tokens + (hit.now - *at) as f64 * per_ms(hit);
        let is_dropped = level > hit.size as f64 + 60_000.0 * per_ms(hit);
        (*tokens, *at) = (if is_dropped { 0.0 } else { level.min(hit.size as f64) }, hit.now);
        let is_allowed = *tokens >= 1.0;
        *tokens -= f64::from(is_allowed);
        is_allowed
    };
    keyed(name, |hit| (0.0, hit.now), decide)
        .bucket_size()
        .profile(token_bucket().starts(Starts::Empty))
        .into()
}

fn leaky(name: &str) -> Subject {
    const PER_SECOND: u64 = 10;
    let profile = token_bucket().limit_min(PER_SECOND).limit_max(PER_SECOND).keys(KeyKind::Plain);
    // Each level is in thousandths of a hit, under a key padded to a fixed width.
    Subject::new(name, |_| HashMap::<[u8; 32], (u64, u64)>::new())
        .hit(|levels, call| {
            let mut key = [0; 32];
            key[..call.key().len()].copy_from_slice(call.key().as_bytes());
            let (level, at) = levels.entry(key).or_default();
            let raised = level.saturating_sub((call.now() - *at) * PER_SECOND) + 1_000;
            let fits = raised <= PER_SECOND * 1_000;
            if fits {
                (*level, *at) = (raised, call.now());
            }
            fits
        })
        .profile(profile.window_min_ms(1_000).window_max_ms(1_000))
        .into()
}

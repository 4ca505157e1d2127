//! GCRA, which keeps only the time at which a key's bucket will be full.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use ratetwin::Algorithm::TokenBucket;
use ratetwin::{Clock, Reply, Setup, Subject};

use super::correct;
use super::dynamodb_items::{Items, KEY_MAX_BYTES, Numbers, ttl};
use crate::BuiltIn;
use crate::keyed::{Hit, Settings, keyed, token_bucket};

pub(super) const ALL: &[BuiltIn] = &[
    correct("correct:float-gcra", TokenBucket, "GCRA in float seconds since the epoch", float_seconds),
    correct(
        "correct:nanosecond-gcra",
        TokenBucket,
        "GCRA in nanoseconds since it was built, by compare-and-swap under real threads",
        nanoseconds,
    ),
    correct(
        "correct:dynamodb-gcra",
        TokenBucket,
        "GCRA in microseconds, in an item that is written if unchanged",
        on_dynamodb,
    ),
];

fn float_seconds(name: &str) -> Subject {
    let decide = |full_at: &mut f64, hit: Hit| {
        let (now, interval) = (hit.now as f64 / 1e3, hit.window_ms as f64 / 1e3 / hit.limit as f64);
        let (backlog, charge) = ((*full_at - now).max(0.0), hit.cost as f64 * interval);
        let room = hit.size as f64 * interval - (backlog + charge);
        if room < 0.0 {
            return hit.refusal(|| (-room * 1e3).ceil() as u64).remaining(0);
        }
        *full_at = full_at.max(now) + charge;
        Reply::from(true).remaining((room / interval) as u64)
    };
    // Until 2106 a sum is off by under half a microsecond. The other bounds keep a burst's total of those
    // under half a token, and under the slack.
    let profile = token_bucket().time_max_ms(1_000 << 32).bucket_size_max(1_000);
    keyed(name, |_| 0.0, decide)
        .cost()
        .bucket_size()
        .profile(profile.limit_max(1_000).window_min_ms(1_000))
        .into()
}

fn nanoseconds(name: &str) -> Subject {
    const NANOS: u64 = 1_000_000;
    /// 64 bits of nanoseconds last 584 years, and a key's time may be two fills ahead.
    const SPAN_MAX_MS: u64 = 380 * 365 * 86_400_000;
    type Cells = Mutex<HashMap<String, Arc<AtomicU64>>>;
    Subject::new(name, |setup| (Cells::default(), setup.clock().now_ms(), Settings::new(setup)))
        .hit_shared(|(cells, built_at, settings), call| {
            let hit = settings.hit(call);
            if hit.cost > hit.size {
                return Reply::error_not_applied("the cost is over the bucket's size");
            }
            let cell = Arc::clone(
                cells.lock().expect("nothing panics under the lock").entry(call.key().into()).or_default(),
            );
            let (now, interval) = ((hit.now - built_at) * NANOS, (hit.window_ms * NANOS / hit.limit).max(1));
            let charged = |full_at: u64| full_at.max(now) + hit.cost * interval;
            let latest = now + hit.size * interval;
            let spend = |full_at| Some(charged(full_at)).filter(|&charged| charged <= latest);
            match cell.try_update(Ordering::SeqCst, Ordering::SeqCst, spend) {
                Ok(before) => Reply::from(true).remaining((latest - charged(before)) / interval),
                Err(before) => hit.refusal(|| (charged(before) - latest).div_ceil(NANOS)),
            }
        })
        .cost()
        .bucket_size()
        .profile(token_bucket().span_max_ms(SPAN_MAX_MS))
        .into()
}

fn on_dynamodb(name: &str) -> Subject {
    let spend = |item: &mut Numbers, hit: Hit| {
        let (now, interval) = (hit.now * 1_000, (hit.window_ms * 1_000).div_ceil(hit.limit));
        if hit.cost > hit.size {
            return false.into();
        }
        let charged = item.get("fullAt").map_or(now, |&held| held.max(now)) + hit.cost * interval;
        let early = charged.saturating_sub(now + hit.size * interval);
        if early == 0 {
            item.extend([("fullAt".into(), charged), ("ttl".into(), ttl(charged / 1_000))]);
        }
        hit.verdict(early == 0, || early.div_ceil(1_000))
    };
    Subject::new_async(name, async |setup: &Setup| (Items::new(setup), Settings::new(setup)))
        .hit(async move |(items, settings), call| {
            items.change(call.key(), |item| spend(item, settings.hit(call))).await
        })
        .cost()
        .bucket_size()
        .clients()
        .on_dynamodb()
        .profile(token_bucket().key_max_bytes(KEY_MAX_BYTES).skew_ms(5_000).late_ms(20_000))
        .into()
}

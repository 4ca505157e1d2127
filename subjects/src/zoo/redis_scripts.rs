//! A token bucket and a sliding log on Redis, each one script in Lua.

use std::cell::Cell;

use ratetwin::Algorithm::{SlidingLog, TokenBucket};
use ratetwin::Rule::{Agreement, AtMostOnce, Expiry};
use ratetwin::{Async, Reply, Setup, Subject, SubjectBuilder};
use redis::{Cmd, FromRedisValue, RedisResult, cmd};

use super::{broken, sound};
use crate::BuiltIn;
use crate::keyed::{Settings, sliding_log, token_bucket};
use crate::redis_pool::Pool;

pub(super) const ALL: &[BuiltIn] = &[
    sound(
        "correct:redis-bucket",
        "a hash of float tokens and a stamp, which expires once the bucket is full",
    )
    .by(|name| {
        bucket(name, UNTIL_FULL, 1)
            .cost()
            .clients()
            .profile(token_bucket().skew_ms(1_000).late_ms(2_000))
            .into()
    })
    .known_as(TokenBucket)
    .on_redis(),
    sound("correct:redis-log", "a sorted set of hits, scored by their times")
        .by(|name| log(name, "").clients().profile(sliding_log().skew_ms(1_000).late_ms(2_000)).into())
        .known_as(SlidingLog)
        .on_redis(),
    broken(
        "zoo:redis-bucket-expires-early",
        Agreement,
        3,
        "a key lives one window, however long its bucket takes to fill",
    )
    .by(|name| bucket(name, "window", 1).into())
    .on_redis(),
    broken(
        "zoo:redis-bucket-expiry-ignores-cost",
        Expiry,
        1,
        "a key lives one token's time, whatever was spent",
    )
    .by(|name| bucket(name, "window / limit", 1).cost().into())
    .on_redis(),
    broken(
        "zoo:redis-bucket-resends",
        AtMostOnce,
        1,
        "a bucket's script is sent again after its reply was lost",
    )
    .by(|name| bucket(name, UNTIL_FULL, 2).into())
    .on_redis(),
    broken("zoo:redis-log-expiry-set-once", Expiry, 2, "only a log's first hit sets its expiry")
        .by(|name| log(name, ", 'NX'").into())
        .on_redis(),
];

/// Covers a slow clock and a late request together.
const GRACE_MS: u64 = 5_000;
const UNTIL_FULL: &str = "at - now + (size - tokens) * window / limit";

struct Client {
    pool: Pool,
    settings: Settings,
    number: usize,
    hits: Cell<u64>,
}

async fn open(setup: &Setup) -> Client {
    Client {
        pool: Pool::new(setup),
        settings: Settings::new(setup),
        number: setup.client(),
        hits: Cell::new(0),
    }
}

impl Client {
    async fn send<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        self.pool.with(async |redis| command.query_async(redis).await).await
    }
}

/// `life` is Lua for how long the key lives, and `tries` how often a script is sent on a connection that breaks.
fn bucket(name: &str, life: &str, tries: u32) -> SubjectBuilder<Async<Client>> {
    let script = format!(
        "local now, cost, limit = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
         local window, size = tonumber(ARGV[4]), tonumber(ARGV[5])
         local held = redis.call('HMGET', KEYS[1], 'tokens', 'at')
         local tokens, last = tonumber(held[1]) or size, tonumber(held[2]) or now
         local at = math.max(last, now)
         tokens = math.min(size, tokens + (at - last) * limit / window)
         if size < cost then return {{0, tokens, 0}} end
         if tokens < cost then return {{0, tokens, at - now + math.ceil((cost - tokens) * window / limit)}} end
         tokens = tokens - cost
         redis.call('HSET', KEYS[1], 'tokens', tokens, 'at', at)
         redis.call('PEXPIRE', KEYS[1], math.ceil({life}) + {GRACE_MS})
         return {{1, tokens, 0}}"
    );
    Subject::new_async(name, open)
        .hit(async move |client, call| {
            let (hit, mut eval) = (client.settings.hit(call), cmd("EVAL"));
            eval.arg(&script).arg(1).arg(call.key()).arg(&[
                hit.now,
                hit.cost,
                hit.limit,
                hit.window_ms,
                hit.size,
            ]);
            let mut sent: RedisResult<(bool, u64, u64)> = client.send(&eval).await;
            for _ in 1..tries {
                if sent.as_ref().is_err_and(|error| error.is_io_error()) {
                    sent = client.send(&eval).await;
                }
            }
            sent.map(|(is_allowed, remaining, wait_ms)| {
                hit.verdict(is_allowed, || wait_ms).remaining(remaining)
            })
        })
        .bucket_size()
        .on_redis()
        .profile(token_bucket())
}

/// `options` is Lua for any further arguments of `PEXPIRE`.
fn log(name: &str, options: &str) -> SubjectBuilder<Async<Client>> {
    let script = format!(
        "local now, limit, window = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
         redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - window)
         local count = redis.call('ZCARD', KEYS[1])
         if count >= limit then return {{0, 0}} end
         redis.call('ZADD', KEYS[1], now, ARGV[4])
         redis.call('PEXPIRE', KEYS[1], window + {GRACE_MS}{options})
         return {{1, limit - count - 1}}"
    );
    Subject::new_async(name, open)
        .hit(async move |client, call| {
            let (hit, mut eval) = (client.settings.hit(call), cmd("EVAL"));
            // Hits of one millisecond need members of their own.
            let member = format!("{}-{}", client.number, client.hits.replace(client.hits.get() + 1));
            eval.arg(&script).arg(1).arg(call.key()).arg(&[hit.now, hit.limit, hit.window_ms]).arg(member);
            let sent: RedisResult<(bool, u64)> = client.send(&eval).await;
            sent.map(|(is_allowed, remaining)| Reply::from(is_allowed).remaining(remaining))
        })
        .on_redis()
        .profile(sliding_log())
}

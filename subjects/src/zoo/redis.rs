//! Faults that belong to Redis: expiry in a second command, and the cache of scripts.

use ratetwin::Rule::{Agreement, Expiry, NoUnprovokedError};
use ratetwin::{Anchor, Async, Boundary, Call, Profile, Setup, Subject, SubjectBuilder};
use redis::aio::MultiplexedConnection as Connection;
use redis::{RedisResult, cmd, pipe};

use super::{broken, end_of_window};
use crate::BuiltIn;
use crate::redis_pool::Pool;

pub(super) const ALL: &[BuiltIn] = &[
    broken(
        "zoo:redis-incr-then-expire",
        Expiry,
        1,
        "a caller that dies between INCR and PEXPIRE leaves a key for ever",
    )
    .by(|name| store(name, incr_then_expire).into())
    .on_redis(),
    broken(
        "zoo:redis-create-then-incr",
        Expiry,
        2,
        "a key that expires between SET NX and INCR comes back for ever",
    )
    .by(|name| store(name, create_then_incr).profile(first_hit().late_ms(2_000).window_min_ms(10_000)).into())
    .on_redis(),
    broken(
        "zoo:redis-expiry-unit",
        Expiry,
        1,
        "an expiry in milliseconds goes to a command that takes seconds",
    )
    .by(|name| store(name, expire_in_seconds).profile(Profile::new()).into())
    .on_redis(),
    broken(
        "zoo:redis-no-grace",
        Agreement,
        2,
        "a key expires as its window ends, so a slow hit finds nothing",
    )
    .by(|name| store(name, expire_at_end).profile(Profile::new().late_ms(2_000)).into())
    .on_redis(),
    broken(
        "zoo:redis-script-not-reloaded",
        NoUnprovokedError,
        2,
        "a script that Redis forgot is never loaded again",
    )
    .by(script_loaded_once)
    .on_redis(),
    broken("zoo:redis-refund-makes-key", Expiry, 1, "a refund with no window leaves a key at -1 for ever")
        .by(bare_refund)
        .on_redis(),
];

const COUNT: &str = "redis.call('SET', KEYS[1], 0, 'PX', ARGV[1], 'NX') return redis.call('INCR', KEYS[1])";

type Store = (Pool, u64);

/// Redis keeps a key through the instant at which it expires.
fn first_hit() -> Profile {
    Profile::new().anchor(Anchor::FirstHit).boundary(Boundary::Old)
}

fn store(
    name: &str,
    hit: impl AsyncFn(&mut Connection, Call<'_>, u64) -> RedisResult<i64> + Send + Sync + 'static,
) -> SubjectBuilder<Async<Store>> {
    Subject::new_async(name, async |setup| (Pool::new(setup), setup.window_ms()))
        .hit(async move |(pool, window_ms), call| {
            pool.with(async |redis| hit(redis, call, *window_ms).await).await
        })
        .on_redis()
        .profile(first_hit())
}

async fn incr_then_expire(redis: &mut Connection, call: Call<'_>, window_ms: u64) -> RedisResult<i64> {
    let count = cmd("INCR").arg(call.key()).query_async(redis).await?;
    if count == 1 {
        cmd("PEXPIRE").arg(call.key()).arg(window_ms).exec_async(redis).await?;
    }
    Ok(count)
}

async fn create_then_incr(redis: &mut Connection, call: Call<'_>, window_ms: u64) -> RedisResult<i64> {
    cmd("SET").arg(call.key()).arg(0).arg("PX").arg(window_ms).arg("NX").exec_async(redis).await?;
    cmd("INCR").arg(call.key()).query_async(redis).await
}

async fn count_on_grid(
    redis: &mut Connection,
    call: Call<'_>,
    end: u64,
    unit: &str,
    expiry: u64,
) -> RedisResult<i64> {
    let name = format!("{end}:{}", call.key());
    let mut both = pipe();
    both.atomic().cmd("SET").arg(&name).arg(0).arg(unit).arg(expiry).arg("NX").ignore().incr(&name, 1);
    both.query_async(redis).await.map(|(count,)| count)
}

async fn expire_in_seconds(redis: &mut Connection, call: Call<'_>, window_ms: u64) -> RedisResult<i64> {
    count_on_grid(redis, call, end_of_window(call.now(), window_ms), "EX", window_ms).await
}

async fn expire_at_end(redis: &mut Connection, call: Call<'_>, window_ms: u64) -> RedisResult<i64> {
    let end = end_of_window(call.now(), window_ms);
    count_on_grid(redis, call, end, "PX", end - call.now()).await
}

fn script_loaded_once(name: &str) -> Subject {
    let open = async |setup: &Setup| {
        let pool = Pool::new(setup);
        let load =
            async |redis: &mut Connection| cmd("SCRIPT").arg("LOAD").arg(COUNT).query_async(redis).await;
        let digest: String = pool.with(load).await.expect("opening meets no faults");
        (pool, digest, setup.window_ms())
    };
    Subject::new_async(name, open)
        .hit(async |(pool, digest, window_ms), call| {
            let mut count = cmd("EVALSHA");
            count.arg(digest).arg(1).arg(call.key()).arg(window_ms);
            pool.with(async |redis| count.query_async::<i64>(redis).await).await
        })
        .on_redis()
        .profile(first_hit())
        .into()
}

fn bare_refund(name: &str) -> Subject {
    let hit = async |redis: &mut Connection, call: Call<'_>, window_ms: u64| {
        cmd("EVAL").arg(COUNT).arg(1).arg(call.key()).arg(window_ms).query_async(redis).await
    };
    store(name, hit)
        .refund(async |(pool, _), call| {
            pool.with(async |redis| cmd("DECR").arg(call.key()).exec_async(redis).await).await
        })
        .into()
}

//! Faults that belong to Redis: expiry in a second command, scripts, slots, sockets and breakers.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

use ratetwin::Rule::{Agreement, Expiry, NoUnprovokedError};
use ratetwin::{Anchor, Async, Boundary, Call, Profile, Reply, Setup, Subject, SubjectBuilder};
use redis::aio::MultiplexedConnection as Connection;
use redis::{Cmd, RedisResult, cmd, pipe};

use super::{broken, end_of_window, sound};
use crate::BuiltIn;
use crate::redis_pool::Pool;

pub(super) const ALL: &[BuiltIn] = &[
    sound("correct:zoo-redis-breaker", "a circuit breaker that opens for a second after three failures")
        .by(|name| breaker(name, 3, 1_000).profile(first_hit().cooldown_ms(1_000)).into())
        .on_redis(),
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
    broken("zoo:redis-refund-race", Agreement, 4, "two refunds that each read first take the count below 0")
        .by(racing_refund)
        .on_redis(),
    broken(
        "zoo:redis-cross-slot",
        NoUnprovokedError,
        1,
        "a script's two keys lie in different slots of a cluster",
    )
    .by(|name| store(name, count_and_mark).profile(first_hit().cluster(true)).into())
    .on_redis(),
    broken(
        "zoo:redis-stale-reply",
        Agreement,
        3,
        "it keeps its socket after a time-out, and reads the last hit's reply",
    )
    .by(socket_kept)
    .on_redis(),
    broken(
        "zoo:redis-breaker-stuck",
        NoUnprovokedError,
        2,
        "its breaker stays open for longer than it declares",
    )
    .by(|name| breaker(name, 1, 3_000).profile(first_hit().cooldown_ms(1_000)).into())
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

async fn count(redis: &mut Connection, call: Call<'_>, window_ms: u64) -> RedisResult<i64> {
    cmd("EVAL").arg(COUNT).arg(1).arg(call.key()).arg(window_ms).query_async(redis).await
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
    store(name, count)
        .refund(async |(pool, _), call| {
            pool.with(async |redis| cmd("DECR").arg(call.key()).exec_async(redis).await).await
        })
        .into()
}

fn racing_refund(name: &str) -> Subject {
    let refund = async |redis: &mut Connection, key: &str| {
        if cmd("GET").arg(key).query_async::<Option<i64>>(redis).await? > Some(0) {
            cmd("DECR").arg(key).exec_async(redis).await?;
        }
        Ok(())
    };
    store(name, count)
        .refund(async move |(pool, _), call| pool.with(async |redis| refund(redis, call.key()).await).await)
        .clients()
        .into()
}

async fn count_and_mark(redis: &mut Connection, call: Call<'_>, window_ms: u64) -> RedisResult<i64> {
    let script = format!("redis.call('SET', KEYS[2], 'seen', 'PX', ARGV[1], 'NX') {COUNT}");
    let keys = ["count", "seen"].map(|kind| format!("{kind}:{}", call.key()));
    cmd("EVAL").arg(script).arg(2).arg(&keys).arg(window_ms).query_async(redis).await
}

fn socket_kept(name: &str) -> Subject {
    const TIMEOUT_MS: u64 = 200;
    let hit = |address: &str, kept: &mut Option<BufReader<TcpStream>>, command: &Cmd| {
        let socket = match kept {
            Some(socket) => socket,
            None => kept.insert(BufReader::new(TcpStream::connect(address)?)),
        };
        socket.get_ref().set_read_timeout(Some(Duration::from_millis(TIMEOUT_MS)))?;
        let mut line = String::new();
        match socket
            .get_mut()
            .write_all(&command.get_packed_command())
            .and_then(|()| socket.read_line(&mut line))
        {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Err(error),
            Ok(0) | Err(_) => *kept = None,
            Ok(_) => {}
        }
        line.trim_start_matches(':').trim_end().parse::<i64>().map_err(io::Error::other)
    };
    Subject::new(name, |setup| (setup.redis_url().replace("redis://", ""), None, setup.window_ms()))
        .hit(move |(address, kept, window_ms), call| {
            hit(address, kept, cmd("EVAL").arg(COUNT).arg(1).arg(call.key()).arg(*window_ms))
        })
        .on_redis()
        .profile(first_hit().reply_timeout_ms(TIMEOUT_MS))
        .into()
}

/// A store, its failures in a row, and the time until which its breaker is open.
type Guarded = (Store, Cell<(u32, u64)>);

/// So many failures in a row make it fail at once, until `open_ms` have passed.
fn breaker(name: &str, failures: u32, open_ms: u64) -> SubjectBuilder<Async<Guarded>> {
    Subject::new_async(name, async |setup| ((Pool::new(setup), setup.window_ms()), Cell::new((0, 0))))
        .hit(async move |((pool, window_ms), state), call| {
            if call.now() < state.get().1 {
                return Reply::error_not_applied("the breaker is open");
            }
            let counted = pool.with(async |redis| count(redis, call, *window_ms).await).await;
            let in_a_row = if counted.is_ok() { 0 } else { state.get().0 + 1 };
            state.set((in_a_row, if in_a_row >= failures { call.now() + open_ms } else { 0 }));
            counted.into()
        })
        .on_redis()
}

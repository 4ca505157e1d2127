//! Stores on the harness's Redis.

use std::sync::LazyLock;
use std::time::Duration;

use ratetwin::{Anchor, Boundary, Call, Profile, Reply, Setup, Subject};
use redis::{Client, Connection, RedisResult, Script, cmd, pipe};

use crate::BuiltIn;
use crate::Kind::Correct;
use crate::redis_pool::Pool;

pub(super) const ALL: &[BuiltIn] = &[
    BuiltIn::new(
        "correct:redis-multi",
        Correct,
        "INCRBY and PEXPIRE in a transaction, on a blocking client",
        multi,
    )
    .on_redis(),
    BuiltIn::new("correct:redis-lua", Correct, "first-hit windows that Redis's own expiry ends, in Lua", lua)
        .on_redis(),
    BuiltIn::new(
        "correct:redis-policy",
        Correct,
        "a limiter whose one script writes a key for each window",
        policy,
    )
    .on_redis(),
    BuiltIn::new(
        "correct:redis-statistics",
        Correct,
        "a total that never expires, beside the counters",
        statistics,
    )
    .on_redis(),
    BuiltIn::new(
        "correct:redis-cluster",
        Correct,
        "two keys in one slot of a cluster, on a client that times out",
        cluster,
    )
    .on_redis(),
    BuiltIn::new(
        "correct:redis-sorted-set",
        Correct,
        "a sorted set for each window, whose scores are the counts",
        sorted_set,
    )
    .on_redis(),
];

const GRACE_MS: u64 = 10_000;

struct Blocking {
    client: Client,
    connection: Option<Connection>,
    window_ms: u64,
}

impl Blocking {
    fn open(setup: &Setup) -> Self {
        let client = Client::open(setup.redis_url()).expect("the harness gives a valid URL");
        Self { client, connection: None, window_ms: setup.window_ms() }
    }

    /// Runs `work` on the counter's name and end, and connects afresh after any failure.
    fn on_counter<T>(
        &mut self,
        call: Call<'_>,
        work: impl FnOnce(&mut Connection, String, u64) -> RedisResult<T>,
    ) -> RedisResult<T> {
        let end = (call.now() / self.window_ms + 1) * self.window_ms;
        let mut connection = self.connection.take().map_or_else(|| self.client.get_connection(), Ok)?;
        let result = work(&mut connection, format!("{}:{end}", call.key()), end)?;
        self.connection = Some(connection);
        Ok(result)
    }
}

fn multi(name: &str) -> Subject {
    Subject::new(name, Blocking::open)
        .hit(|store, call| {
            store.on_counter(call, |redis, name, end| {
                let life_ms = (end - call.now() + GRACE_MS) as i64;
                let (count,): (u64,) =
                    pipe().atomic().incr(&name, call.cost()).pexpire(&name, life_ms).ignore().query(redis)?;
                Ok((count, end))
            })
        })
        .peek(|store, call| {
            let count =
                store.on_counter(call, |redis, name, _| cmd("GET").arg(name).query::<Option<u64>>(redis));
            count.map(Option::unwrap_or_default)
        })
        .cost()
        .clients()
        .on_redis()
        .profile(Profile::new().late_ms(GRACE_MS / 2).skew_ms(GRACE_MS / 2).expiry_max_windows(1))
        .into()
}

static HIT: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local count = redis.call('INCRBY', KEYS[1], ARGV[1])
         redis.call('PEXPIRE', KEYS[1], ARGV[2], 'NX')
         return {count, redis.call('PTTL', KEYS[1])}",
    )
});
static REFUND: LazyLock<Script> = LazyLock::new(|| {
    Script::new("if tonumber(redis.call('GET', KEYS[1]) or 0) > 0 then redis.call('DECR', KEYS[1]) end")
});

fn lua(name: &str) -> Subject {
    Subject::new_async(name, async |setup| (Pool::new(setup), setup.window_ms()))
        .hit(async |(pool, window_ms), call| {
            let counted = pool.with(async |redis| {
                HIT.key(call.key()).arg(call.cost()).arg(window_ms).invoke_async(redis).await
            });
            counted.await.map(|(count, left_ms): (u64, u64)| (count, call.now() + left_ms))
        })
        .peek(async |(pool, _), call| {
            let count =
                pool.with(async |redis| cmd("GET").arg(call.key()).query_async::<Option<u64>>(redis).await);
            count.await.map(Option::unwrap_or_default)
        })
        .refund(async |(pool, _), call| {
            pool.with(async |redis| REFUND.key(call.key()).invoke_async::<()>(redis).await).await
        })
        .forget(async |(pool, _), call| {
            pool.with(async |redis| cmd("DEL").arg(call.key()).exec_async(redis).await).await
        })
        .reset(async |(pool, _)| pool.with(async |redis| cmd("FLUSHDB").exec_async(redis).await).await)
        .cost()
        .clients()
        .on_redis()
        .profile(
            Profile::new().anchor(Anchor::FirstHit).boundary(Boundary::Old).late_ms(2_000).skew_ms(1_000),
        )
        .into()
}

/// Takes a cap and an expiry for each key. Gives the place of the key that refused, from 1, or else 0.
const CHECK: &str = "for nth, key in ipairs(KEYS) do
        if tonumber(redis.call('GET', key) or 0) >= tonumber(ARGV[2 * nth - 1]) then return nth end
        redis.call('INCR', key)
        redis.call('PEXPIREAT', key, ARGV[2 * nth])
    end
    return 0";

fn policy(name: &str) -> Subject {
    Subject::new_async(name, async |setup| Pool::new(setup))
        .check(async |pool, call| {
            let caps: Vec<_> = call.policy().caps().collect();
            let mut script = cmd("EVAL");
            script.arg(CHECK).arg(caps.len());
            for (window, _) in &caps {
                script.arg(format!("{window}:{}:{}", call.now() / window.length_ms(), call.key()));
            }
            for (window, cap) in &caps {
                script.arg(cap).arg((call.now() / window.length_ms() + 1) * window.length_ms() + GRACE_MS);
            }
            let refuser = pool.with(async |redis| script.query_async::<usize>(redis).await).await;
            refuser.map(|place| match place.checked_sub(1).map(|index| caps[index]) {
                Some((window, cap)) => Reply::new().refused_by(window, cap),
                None => true.into(),
            })
        })
        .clients()
        .on_redis()
        .profile(Profile::new().late_ms(GRACE_MS / 2).skew_ms(GRACE_MS / 2).expiry_max_windows(0))
        .into()
}

fn statistics(name: &str) -> Subject {
    Subject::new(name, Blocking::open)
        .hit(|store, call| {
            store.on_counter(call, |redis, name, end| {
                let (name, mut all) = (format!("count:{name}"), pipe());
                all.atomic().incr(&name, 1).pexpire_at(&name, (end + GRACE_MS) as i64).ignore();
                all.incr("stats:hits", 1).ignore().query(redis).map(|(count,): (u64,)| count)
            })
        })
        .clients()
        .on_redis()
        .profile(Profile::new().other_prefixes(&["stats:"]))
        .into()
}

fn cluster(name: &str) -> Subject {
    const TIMEOUT_MS: u64 = 50;
    const HIT: &str = "redis.call('SET', KEYS[2], 'seen', 'PXAT', ARGV[1])
        redis.call('SET', KEYS[1], 0, 'PXAT', ARGV[1], 'NX')
        return redis.call('INCR', KEYS[1])";
    Subject::new(name, Blocking::open)
        .hit(|store, call| {
            store.on_counter(call, |redis, name, end| {
                redis.set_read_timeout(Some(Duration::from_millis(TIMEOUT_MS)))?;
                // The tag starts with a letter, since a key's own brace could leave it empty.
                let keys = ["count", "seen"].map(|kind| format!("{{k{name}}}:{kind}"));
                cmd("EVAL").arg(HIT).arg(2).arg(&keys).arg(end + GRACE_MS).query::<u64>(redis)
            })
        })
        .clients()
        .on_redis()
        .profile(Profile::new().cluster(true).reply_timeout_ms(TIMEOUT_MS))
        .into()
}

fn sorted_set(name: &str) -> Subject {
    Subject::new(name, Blocking::open)
        .hit(|store, call| {
            store.on_counter(call, |redis, _, end| {
                let (name, mut all) = (format!("top:{end}"), pipe());
                all.atomic().zincr(&name, call.key(), 1).pexpire_at(&name, (end + GRACE_MS) as i64).ignore();
                all.query(redis).map(|(count,): (u64,)| count)
            })
        })
        .clients()
        .on_redis()
        .into()
}

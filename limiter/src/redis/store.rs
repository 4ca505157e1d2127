//! The Redis store.

use std::collections::HashSet;
use std::fmt;
use std::sync::LazyLock;

use redis::{Client, Cmd, Script, Value};

use super::RedisStoreBuilder;
use super::connection::Connection;
use super::failure::Failure;
use crate::{AsyncStore, Error, ErrorKind, Tally, window};

/// The increment comes last, so that a script that fails has counted nothing and left no key for ever.
const HIT: &str = "redis.call('SET', KEYS[1], 0, 'PX', ARGV[1], 'NX') return redis.call('INCR', KEYS[1])";
static HIT_SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(HIT));

/// The longest string that Redis takes by default.
const MAX_NAME_BYTES: usize = 512 << 20;
const SCAN_BATCH: u32 = 1_000;

/// An [`AsyncStore`] that counts in Redis, on a Tokio runtime.
///
/// A hit is one atomic script, which is counted at most once and has a time-out. A counter is the
/// Redis key `<prefix>#<window length in ms>:<window index>:<key>`, and lives one window length plus
/// a grace from its first hit.
pub struct RedisStore {
    connection: Connection,
    /// What the name of each of its counters starts with, and no other store's.
    stem: String,
    window_ms: u64,
    life_ms: u64,
}

impl RedisStore {
    /// Starts on a store that counts on this client's server, in windows of `window_ms`.
    pub fn builder(client: Client, window_ms: u64) -> RedisStoreBuilder {
        RedisStoreBuilder::new(client, window_ms)
    }

    pub(super) fn new(connection: Connection, prefix: &str, window_ms: u64, life_ms: u64) -> Self {
        Self { connection, stem: format!("{prefix}#{window_ms}:"), window_ms, life_ms }
    }

    fn name(&self, key: &str, now: u64) -> Result<String, Error> {
        let start = format!("{}{}:", self.stem, now / self.window_ms);
        let bytes = start.len() + key.len();
        if bytes > MAX_NAME_BYTES {
            let message = format!("a Redis key of {bytes} bytes is over the limit of {MAX_NAME_BYTES}");
            return Err(Error::not_counted(ErrorKind::KeyTooLong, message));
        }
        Ok(start + key)
    }

    async fn increment(&self, name: &str) -> Result<i64, Failure> {
        let call = |verb, script| {
            let mut command = redis::cmd(verb);
            command.arg(script).arg(1).arg(name).arg(self.life_ms);
            command
        };
        let deadline = self.connection.deadline();
        let reply = match self.connection.send(&call("EVALSHA", HIT_SCRIPT.get_hash()), deadline).await {
            // EVAL caches the script and runs it in one step, so no second flush can come between.
            Err(failure) if failure.has_code("NOSCRIPT") => {
                self.connection.send(&call("EVAL", HIT), deadline).await
            }
            reply => reply,
        };
        if let Value::Int(count) = reply? { Ok(count) } else { Err(Failure::Unexpected) }
    }

    async fn upkeep(&self, command: &Cmd) -> Result<Value, Error> {
        self.connection.send(command, self.connection.deadline()).await.map_err(Failure::of_upkeep)
    }

    /// The next names of this store's counters, until `cursor` is left as `None`.
    async fn scan(&self, cursor: &mut Option<u64>) -> Result<Option<Vec<Vec<u8>>>, Error> {
        let Some(from) = *cursor else { return Ok(None) };
        let mut command = redis::cmd("SCAN");
        command.arg(from).arg("MATCH").arg(starting_with(&self.stem)).arg("COUNT").arg(SCAN_BATCH);
        let (next, names): (u64, Vec<Vec<u8>>) = redis::from_redis_value(self.upkeep(&command).await?)
            .map_err(|_| Failure::Unexpected.of_upkeep())?;
        *cursor = (next != 0).then_some(next);
        Ok(Some(names))
    }
}

/// The glob pattern for names that start with exactly this text.
fn starting_with(text: &str) -> String {
    let mut pattern = String::new();
    for character in text.chars() {
        if r"\*?[]".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    pattern + "*"
}

impl AsyncStore for RedisStore {
    fn window_length_ms(&self) -> Option<u64> {
        Some(self.window_ms)
    }

    async fn hit(&self, key: &str, now: u64) -> Result<Tally, Error> {
        let end = window::end_of(now, self.window_ms)?;
        let count = self.increment(&self.name(key, now)?).await.map_err(Failure::of_hit)?;
        match u64::try_from(count) {
            Ok(count @ 1..) => Ok(Tally::new(count, end)),
            _ => Err(Error::maybe_counted(ErrorKind::Malformed, "the Redis key holds a negative count")),
        }
    }

    /// Deletes the counters of this prefix and window length. It scans the whole database, and a
    /// counter that is created meanwhile may stay.
    async fn reset(&self) -> Result<(), Error> {
        let mut cursor = Some(0);
        while let Some(names) = self.scan(&mut cursor).await? {
            if !names.is_empty() {
                self.upkeep(redis::cmd("UNLINK").arg(names)).await?;
            }
        }
        Ok(())
    }

    /// Counts the unexpired counters of this prefix and window length. It scans the whole database.
    async fn size(&self) -> Result<u64, Error> {
        // A scan can give a name twice.
        let (mut cursor, mut seen) = (Some(0), HashSet::new());
        while let Some(names) = self.scan(&mut cursor).await? {
            seen.extend(names);
        }
        Ok(seen.len() as u64)
    }

    /// Lets calls on their way finish, and refuses later ones.
    async fn close(&self) -> Result<(), Error> {
        self.connection.close().await;
        Ok(())
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore")
            .field("stem", &self.stem)
            .field("life_ms", &self.life_ms)
            .finish_non_exhaustive()
    }
}

//! What each write did to the stored keys.
//!
//! Keyspace notifications say which keys a command touched, declared or not. Those are looked at
//! afterwards and compared with a copy of how they last looked. Of a large hash only the fields that
//! commands named are looked at, and of another large value only the length. So the cost follows the
//! command, and not what is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::SocketAddr;

use super::key::Key;
use super::link::Link;
use super::look::{Inspector, Seen};
use super::monitor::{Monitor, Named};
use super::reply::{Reply, Value};
use super::snapshot::{Sight, Snapshot};
use crate::Change;

/// A message on this channel follows the notifications of a command on another connection.
const ALL_TOLD: &str = "__keyevent@ratetwin";

/// The most that the notifications of a key say was done to it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Touch {
    Expiry,
    HashFields,
    Anything,
}

#[derive(Default)]
struct Database {
    keys: BTreeMap<Vec<u8>, Snapshot>,
    /// How many keys the server last said that it holds.
    size: usize,
}

/// A copy of every key that the server holds, expired or not, and the connections that keep it true.
pub(super) struct Keyspace {
    server: SocketAddr,
    link: Link,
    /// It slows every command, so it runs only once there is a large hash.
    monitor: Option<Monitor>,
    inspector: Inspector,
    databases: BTreeMap<u32, Database>,
    by_end: BTreeSet<(u64, Key)>,
}

impl Keyspace {
    pub(super) fn watch(server: SocketAddr) -> io::Result<Self> {
        let mut link = Link::connect(server)?;
        // Under RESP3 a subscriber may send commands, whose replies follow all earlier notifications.
        link.ask(&[b"HELLO", b"3"])?;
        link.ask(&[b"CONFIG", b"SET", b"notify-keyspace-events", b"EAn"])?;
        link.ask(&[b"CONFIG", b"SET", b"client-output-buffer-limit", b"pubsub 0 0 0"])?;
        // The background sweep runs on real time, so two runs of one scenario could differ by it.
        link.ask(&[b"DEBUG", b"SET-ACTIVE-EXPIRE", b"0"])?;
        link.queue(&["PSUBSCRIBE", "__keyevent@*"]);
        link.ask(&[b"PING"])?;
        let inspector = Inspector::load(&mut link)?;
        Ok(Self {
            server,
            link,
            monitor: None,
            inspector,
            databases: BTreeMap::new(),
            by_end: BTreeSet::new(),
        })
    }

    /// Must follow each flush of the server's scripts.
    pub(super) fn load_script(&mut self) -> io::Result<()> {
        Inspector::load(&mut self.link).map(drop)
    }

    pub(super) fn clear(&mut self) -> io::Result<()> {
        self.monitor = None;
        self.link.ask(&[b"FLUSHALL", b"ASYNC"])?;
        self.link.take_pushes();
        self.databases.clear();
        self.by_end.clear();
        Ok(())
    }

    /// Deletes what has expired by `now_ms`, so that it stays gone when the clock steps back.
    pub(super) fn sweep(&mut self, now_ms: u64) -> io::Result<()> {
        let expired = self.by_end.iter().take_while(|(gone_at, _)| *gone_at <= now_ms);
        let expired: Vec<Key> = expired.map(|(_, key)| key.clone()).collect();
        // Looking at an expired key makes Redis delete it.
        self.changes(&expired, None, now_ms).map(drop)
    }

    /// Gives the reply to the command that is queued on `client`, which it leaves in `database`.
    /// Where it can, it looks at the `likely` keys in the same round trip.
    pub(super) fn look_behind(
        &mut self,
        client: &mut Link,
        database: u32,
        likely: &[Key],
    ) -> io::Result<(Reply, Option<Seen>)> {
        // Which fields to look at is known only once the command has run.
        if self.monitor.is_some() {
            return Ok((client.reply()?, None));
        }
        let wanted = likely.iter().map(|key| (key, None)).collect();
        let look = self.inspector.ask(client, database, self.databases.keys().copied(), &wanted);
        client.queue(&["PUBLISH", ALL_TOLD, ""]);
        let (reply, seen) = (client.reply()?, look.hear(client)?);
        client.answer()?;
        self.link.await_push(|push| push.get(2).is_some_and(|channel| channel.text() == ALL_TOLD))?;
        Ok((reply, Some(seen)))
    }

    /// What changed since the last call. Naming the `likely` keys only saves a round trip, and so does
    /// what [`Self::look_behind`] has `seen` of them.
    pub(super) fn changes(
        &mut self,
        likely: &[Key],
        seen: Option<Seen>,
        now_ms: u64,
    ) -> io::Result<Vec<Change>> {
        // A line too long to read ends a monitor. Hashes are then read whole, and another starts.
        let named = self.monitor.as_mut().and_then(|monitor| monitor.take_named().ok());
        self.monitor.take_if(|_| named.is_none());

        let mut sights = match seen {
            Some(seen) => self.note_sizes(seen),
            None => self.look(likely.iter().collect(), named.as_ref())?,
        };
        let mut touches = BTreeMap::new();
        for (key, touch) in self.link.take_pushes().iter().filter_map(|push| notification(push)) {
            let most = touches.entry(key).or_insert(touch);
            *most = touch.max(*most);
        }
        let others: BTreeSet<&Key> = touches.keys().filter(|key| !sights.contains_key(key)).collect();
        if !others.is_empty() {
            sights.extend(self.look(others, named.as_ref())?);
        }
        let replaced =
            touches.iter().filter(|(key, touch)| **touch == Touch::Anything && sights[key].is_partial);
        let replaced: BTreeSet<&Key> = replaced.map(|(key, _)| key).collect();
        if !replaced.is_empty() {
            sights.extend(self.look(replaced, None)?);
        }

        let mut changes = Vec::new();
        for (key, sight) in sights {
            let written = touches.get(&key) > Some(&Touch::Expiry);
            changes.extend(self.update(key, sight, written, now_ms)?);
        }
        // A flush removes keys with no notification.
        let flushed = self.databases.iter().filter(|(_, copy)| copy.size != copy.keys.len());
        let suspects: Vec<Key> = flushed
            .flat_map(|(&database, copy)| {
                copy.keys.keys().map(move |name| Key { database, name: name.clone() })
            })
            .collect();
        if !suspects.is_empty() {
            for (key, sight) in self.look(suspects.iter().collect(), None)? {
                changes.extend(self.update(key, sight, false, now_ms)?);
            }
        }
        changes.sort_by(|a, b| a.entry.cmp(&b.entry));
        Ok(changes)
    }

    fn update(&mut self, key: Key, sight: Sight, written: bool, now_ms: u64) -> io::Result<Option<Change>> {
        let keys = &mut self.databases.entry(key.database).or_default().keys;
        let mut snapshot = keys.remove(&key.name).unwrap_or_default();
        self.by_end.remove(&(snapshot.gone_at(), key.clone()));
        let change = snapshot.update(&key, sight, written, now_ms);
        if snapshot.is_large_hash() && self.monitor.is_none() {
            self.monitor = Some(Monitor::start(self.server)?);
        }
        if snapshot.is_held() {
            self.by_end.insert((snapshot.gone_at(), key.clone()));
            keys.insert(key.name, snapshot);
        }
        Ok(change)
    }

    /// Looks at `keys` and at the size of each database, in one round trip.
    fn look(&mut self, keys: BTreeSet<&Key>, named: Option<&Named>) -> io::Result<BTreeMap<Key, Sight>> {
        let wanted = keys.into_iter().map(|key| {
            let copy = self.databases.get(&key.database).and_then(|copy| copy.keys.get(&key.name));
            let named = named.filter(|_| copy.is_some_and(Snapshot::is_large_hash));
            (key, named.map(|named| named.get(key).into_iter().flatten().map(Vec::as_slice).collect()))
        });
        let look = self.inspector.ask(&mut self.link, 0, self.databases.keys().copied(), &wanted.collect());
        let seen = look.hear(&mut self.link)?;
        Ok(self.note_sizes(seen))
    }

    fn note_sizes(&mut self, seen: Seen) -> BTreeMap<Key, Sight> {
        for (database, size) in seen.sizes {
            self.databases.entry(database).or_default().size = size;
        }
        seen.sights
    }
}

/// Reads `pmessage PATTERN __keyevent@DATABASE__:EVENT KEY`.
fn notification(push: &[Value]) -> Option<(Key, Touch)> {
    let [_, _, channel, name] = push else { return None };
    let (database, event) = channel.text().strip_prefix("__keyevent@")?.split_once("__:")?;
    let touch = match event {
        "expire" | "persist" => Touch::Expiry,
        _ if event.starts_with('h') => Touch::HashFields,
        _ => Touch::Anything,
    };
    Some((Key { database: database.parse().ok()?, name: name.bytes().to_vec() }, touch))
}

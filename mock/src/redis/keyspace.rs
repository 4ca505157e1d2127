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
use super::monitor::{Monitor, Named};
use super::reply::Value;
use super::snapshot::{Sight, Snapshot};
use crate::Change;
use crate::exchange::MAX_LISTED;

const INSPECT: &[u8] = include_bytes!("inspect.lua");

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
    selected: u32,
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
        Ok(Self {
            server,
            link,
            monitor: None,
            selected: 0,
            databases: BTreeMap::new(),
            by_end: BTreeSet::new(),
        })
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
        self.changes(&expired, now_ms).map(drop)
    }

    /// What changed since the last call. Naming the `likely` keys only saves a round trip.
    pub(super) fn changes(&mut self, likely: &[Key], now_ms: u64) -> io::Result<Vec<Change>> {
        // A line too long to read ends a monitor. Hashes are then read whole, and another starts.
        let named = self.monitor.as_mut().and_then(|monitor| monitor.take_named().ok());
        self.monitor.take_if(|_| named.is_none());

        let mut sights = self.look(likely.iter().collect(), named.as_ref())?;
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
        for key in &keys {
            self.databases.entry(key.database).or_default();
        }
        // One database at least, so that there is a reply to wait for.
        self.databases.entry(self.selected).or_default();
        let most_digested = MAX_LISTED.to_string();
        let mut asked = Vec::new();
        for (&database, copy) in &self.databases {
            let selects = std::mem::replace(&mut self.selected, database) != database;
            if selects {
                self.link.queue(&["SELECT", &database.to_string()]);
            }
            let mut looks = Vec::new();
            for &key in keys.iter().filter(|key| key.database == database) {
                let named = named.filter(|_| copy.keys.get(&key.name).is_some_and(Snapshot::is_large_hash));
                let mut inspect = vec![&b"EVAL"[..], INSPECT, b"1", &key.name, most_digested.as_bytes()];
                if let Some(named) = named {
                    inspect.push(b"only");
                    inspect.extend(named.get(key).into_iter().flatten().map(Vec::as_slice));
                }
                self.link.queue(&[&b"PEXPIRETIME"[..], &key.name]);
                self.link.queue(&inspect);
                looks.push((key, named.is_some()));
            }
            self.link.queue(&["DBSIZE"]);
            asked.push((selects, looks));
        }
        let mut sights = BTreeMap::new();
        for (copy, (selects, looks)) in self.databases.values_mut().zip(asked) {
            if selects {
                self.link.answer()?;
            }
            for (key, is_partial) in looks {
                sights
                    .insert(key.clone(), Sight::new(&self.link.answer()?, &self.link.answer()?, is_partial));
            }
            copy.size =
                self.link.answer()?.integer().and_then(|size| size.try_into().ok()).unwrap_or_default();
        }
        Ok(sights)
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

//! What each write did to the stored keys.
//!
//! Keyspace notifications say which keys a command touched, declared or not. Those are looked at
//! afterwards and compared with a copy of how they last looked, so the cost follows the keys touched.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::io;
use std::sync::Arc;

use super::command::number;
use super::link::Link;
use super::reply::Value;
use crate::{Change, Expiry, Number};

const INSPECT: &[u8] = include_bytes!("inspect.lua");

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub(super) database: u32,
    pub(super) name: Vec<u8>,
}

impl Key {
    /// The key as text that no other key has.
    pub(super) fn entry(&self) -> Arc<str> {
        match self.database {
            0 => escape(&self.name).into(),
            database => format!("\\db{database}:{}", escape(&self.name)).into(),
        }
    }
}

/// Doubles each backslash, and writes a byte that is not UTF-8 as `\xNN`.
fn escape(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(&chunk.valid().replace('\\', "\\\\"));
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

#[derive(PartialEq)]
struct Snapshot {
    digest: Vec<u8>,
    numbers: BTreeMap<String, f64>,
    /// The first instant at which Redis no longer serves the key.
    gone_at: Option<u64>,
}

impl Snapshot {
    fn new(expiry: &Value, contents: &Value) -> Option<Self> {
        let [digest, fields_expiry, fields] = contents.items() else { return None };
        let last_served = [expiry, fields_expiry].into_iter().filter_map(|it| it.integer()?.try_into().ok());
        let numbers = fields.items().chunks_exact(2).filter_map(|field| {
            let value = number::<f64>(field[1].bytes()).filter(|value| value.is_finite())?;
            Some((escape(field[0].bytes()), value))
        });
        Some(Self {
            digest: digest.bytes().to_vec(),
            numbers: numbers.collect(),
            gone_at: last_served.min().map(|ms: u64| ms + 1),
        })
    }

    fn is_live(&self, now_ms: u64) -> bool {
        self.gone_at.is_none_or(|gone_at| now_ms < gone_at)
    }
}

/// A copy of every key that the server holds, expired or not, and the connection that keeps it true.
pub(super) struct Keyspace {
    link: Link,
    selected: u32,
    databases: BTreeMap<u32, BTreeMap<Vec<u8>, Snapshot>>,
}

impl Keyspace {
    pub(super) fn watch(mut link: Link) -> io::Result<Self> {
        // Under RESP3 a subscriber may send commands, whose replies follow all earlier notifications.
        link.ask(&[b"HELLO", b"3"])?;
        link.ask(&[b"CONFIG", b"SET", b"notify-keyspace-events", b"EA"])?;
        link.ask(&[b"CONFIG", b"SET", b"client-output-buffer-limit", b"pubsub 0 0 0"])?;
        // The background sweep runs on real time, so two runs of one scenario could differ by it.
        link.ask(&[b"DEBUG", b"SET-ACTIVE-EXPIRE", b"0"])?;
        link.queue(&["PSUBSCRIBE", "__keyevent@*"]);
        link.ask(&[b"PING"])?;
        Ok(Self { link, selected: 0, databases: BTreeMap::new() })
    }

    pub(super) fn clear(&mut self) -> io::Result<()> {
        self.link.ask(&[b"FLUSHALL", b"ASYNC"])?;
        self.link.take_pushes();
        self.databases.clear();
        Ok(())
    }

    /// Deletes what has expired by `now_ms`, so that it stays gone when the clock steps back.
    pub(super) fn sweep(&mut self, now_ms: u64) -> io::Result<()> {
        let expired = self.keys_where(|snapshot| !snapshot.is_live(now_ms));
        // Looking at an expired key makes Redis delete it.
        self.changes(&expired, now_ms).map(drop)
    }

    /// What changed since the last call. Naming the `likely` keys only saves a round trip.
    pub(super) fn changes(&mut self, likely: &[Key], now_ms: u64) -> io::Result<Vec<Change>> {
        let mut changes = Vec::new();
        let likely: BTreeSet<Key> = likely.iter().cloned().collect();
        let mut complete = self.look(&likely, now_ms, &mut changes)?;
        let pushes = self.link.take_pushes();
        let others: BTreeSet<Key> =
            pushes.iter().filter_map(|push| notified_key(push)).filter(|key| !likely.contains(key)).collect();
        if !others.is_empty() {
            complete = self.look(&others, now_ms, &mut changes)?;
        }
        if !complete {
            // A flush removes keys with no notification.
            self.look(&self.keys_where(|_| true).into_iter().collect(), now_ms, &mut changes)?;
        }
        changes.sort_by(|a, b| a.entry.cmp(&b.entry));
        Ok(changes)
    }

    fn keys_where(&self, wanted: impl Fn(&Snapshot) -> bool) -> Vec<Key> {
        let all =
            self.databases.iter().flat_map(|(&database, keys)| keys.iter().map(move |it| (database, it)));
        all.filter(|(_, (_, snapshot))| wanted(snapshot))
            .map(|(database, (name, _))| Key { database, name: name.clone() })
            .collect()
    }

    /// Brings the copy of `keys` up to date. Returns whether it then has as many keys as the server.
    fn look(&mut self, keys: &BTreeSet<Key>, now_ms: u64, changes: &mut Vec<Change>) -> io::Result<bool> {
        let mut selects = Vec::new();
        for key in keys {
            self.databases.entry(key.database).or_default();
        }
        // One database at least, so that there is a reply to wait for.
        self.databases.entry(self.selected).or_default();
        let keys_in = |database| keys.iter().filter(move |key| key.database == database);
        for &database in self.databases.keys() {
            let select = std::mem::replace(&mut self.selected, database) != database;
            if select {
                self.link.queue(&["SELECT", &database.to_string()]);
            }
            selects.push(select);
            for key in keys_in(database) {
                self.link.queue(&[&b"PEXPIRETIME"[..], &key.name]);
                self.link.queue(&[&b"EVAL"[..], INSPECT, b"1", &key.name]);
            }
            self.link.queue(&["DBSIZE"]);
        }
        let mut complete = true;
        for ((&database, copy), select) in self.databases.iter_mut().zip(selects) {
            if select {
                self.link.answer()?;
            }
            for key in keys_in(database) {
                let after = Snapshot::new(&self.link.answer()?, &self.link.answer()?);
                let before = copy.remove(&key.name).filter(|before| before.is_live(now_ms));
                if before != after {
                    changes.push(change(key, before.as_ref(), after.as_ref()));
                }
                copy.extend(after.map(|after| (key.name.clone(), after)));
            }
            complete &= self.link.answer()?.integer() == i64::try_from(copy.len()).ok();
        }
        Ok(complete)
    }
}

/// The key in `pmessage PATTERN __keyevent@DATABASE__:EVENT KEY`.
fn notified_key(push: &[Value]) -> Option<Key> {
    let [_, _, channel, name] = push else { return None };
    let (database, _) = channel.text().strip_prefix("__keyevent@")?.split_once("__:")?;
    Some(Key { database: database.parse().ok()?, name: name.bytes().to_vec() })
}

fn change(key: &Key, before: Option<&Snapshot>, after: Option<&Snapshot>) -> Change {
    let names: BTreeSet<&String> = before.into_iter().chain(after).flat_map(|it| it.numbers.keys()).collect();
    let value = |side: Option<&Snapshot>, name: &String| side?.numbers.get(name).copied();
    let numbers = names.into_iter().map(|name| Number {
        name: Cow::Owned(name.clone()),
        before: value(before, name),
        after: value(after, name),
    });
    let expiry = after.map_or(Expiry::Removed, |after| after.gone_at.map_or(Expiry::Never, Expiry::At));
    Change { entry: key.entry(), numbers: numbers.collect(), expiry }
}

//! Runs commands on the real server, at the time that the gate gives.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use super::catalog::Treatment;
use super::clock::VirtualClock;
use super::command::Words;
use super::guard::Guard;
use super::key::Key;
use super::keyspace::Keyspace;
use super::link::Link;
use super::look::Seen;
use super::reply::{Reply, Value};
use super::upstream::Upstream;
use crate::engine::{Description, Effect, Engine};
use crate::{Access, Change, Expiry, Fault, Moment, Outcome, Settings, Status};

/// A client that writes its arguments into the script's text has no end of scripts.
const MAX_SCRIPTS: usize = 256;

pub(super) struct Request {
    pub(super) upstream: Upstream,
    /// The database that the client will be in afterwards, if that is certain.
    pub(super) database: Option<u32>,
    pub(super) words: Words,
    pub(super) treatment: Treatment,
    pub(super) keys: Vec<Key>,
    pub(super) scripts: Vec<ScriptEvent>,
}

/// What a command does to the cache of scripts.
pub(super) enum ScriptEvent {
    Cached(Vec<u8>),
    Flushed,
}

pub(super) struct RedisEngine {
    address: SocketAddr,
    link: Link,
    keyspace: Keyspace,
    clock: Option<VirtualClock>,
    /// Only in a cluster.
    guard: Option<Guard>,
    scripts: BTreeSet<Vec<u8>>,
    scripts_flushed: bool,
    failure: Option<String>,
}

impl RedisEngine {
    pub(super) fn new(
        address: SocketAddr,
        link: Link,
        clock: Option<VirtualClock>,
        guard: Option<Guard>,
    ) -> io::Result<Self> {
        let keyspace = Keyspace::watch(address)?;
        let scripts = BTreeSet::new();
        Ok(Self { address, link, keyspace, clock, guard, scripts, scripts_flushed: false, failure: None })
    }

    pub(super) fn failure(&self) -> Option<String> {
        self.failure.clone()
    }

    /// Asks the server which of `words` are keys.
    pub(super) fn find_keys(&mut self, words: &Words) -> Vec<Vec<u8>> {
        let question = [&b"COMMAND"[..], b"GETKEYS"].into_iter().chain(words.iter().map(Vec::as_slice));
        let reply = self.attempt(|engine| {
            engine.link.queue(&question.collect::<Vec<_>>());
            engine.link.reply()
        });
        reply.iter().flat_map(|reply| reply.value.items()).map(|key| key.bytes().to_vec()).collect()
    }

    /// Leaves a command to go to the server with the client's next one. False if the server has failed.
    pub(super) fn defer(&mut self, upstream: &Upstream, words: &Words) -> bool {
        let deferred = self.attempt(|engine| {
            let guarded = engine.guarded(words)?;
            upstream.with(engine.address, |link| {
                link.defer(guarded.as_ref().unwrap_or(words));
                Ok(())
            })
        });
        deferred.is_some()
    }

    /// The first failure is final: a connection may be left in the middle of a reply.
    fn attempt<T>(&mut self, action: impl FnOnce(&mut Self) -> io::Result<T>) -> Option<T> {
        if self.failure.is_some() {
            return None;
        }
        action(self).map_err(|error| self.failure = Some(format!("redis-server failed: {error}"))).ok()
    }

    fn guarded(&mut self, words: &Words) -> io::Result<Option<Words>> {
        self.guard.as_mut().map_or(Ok(None), |guard| guard.rewrite(words, &mut self.link))
    }

    fn relay(&self, request: &Request, words: &[impl AsRef<[u8]>]) -> io::Result<Reply> {
        request.upstream.with(self.address, |link| {
            link.queue(words);
            link.reply()
        })
    }

    fn run(&mut self, request: &Request, now: Moment, flush: bool) -> io::Result<(Reply, Vec<Change>)> {
        match request.treatment {
            Treatment::Refused(why) => {
                // An unknown command dooms an open transaction, as any rejected command does.
                self.relay(request, &["RATETWIN-REFUSED"])?;
                return Ok((Reply::error(why), Vec::new()));
            }
            Treatment::Gated(_) => self.set_clock(now.wall_ms)?,
            Treatment::Housekeeping => {}
        }
        // It would count the expired keys that the background sweep, which is off, had removed.
        if let Some(clock) = self.clock.as_ref().filter(|_| is_named(request, b"DBSIZE")) {
            self.keyspace.sweep(clock.now_ms())?;
        }
        if flush {
            self.link.ask(&[b"SCRIPT", b"FLUSH"])?;
            self.keyspace.load_script()?;
            self.scripts_flushed = true;
        }
        let guarded = self.guarded(&request.words)?;
        let writes = request.treatment == Treatment::Gated(Access::Write);
        let flushes = request.scripts.iter().any(|event| matches!(event, ScriptEvent::Flushed));
        let (reply, seen) = request.upstream.with(self.address, |link| {
            link.queue(guarded.as_ref().unwrap_or(&request.words));
            match request.database.filter(|_| writes && !flushes) {
                Some(database) => self.keyspace.look_behind(link, database, &request.keys),
                None => Ok((link.reply()?, None)),
            }
        })?;
        if flushes {
            self.keyspace.load_script()?;
        }
        self.note_scripts(request, &reply.value);
        Ok((reply, if writes { self.changes(&request.keys, seen)? } else { Vec::new() }))
    }

    fn set_clock(&mut self, now_ms: u64) -> io::Result<()> {
        let Some(clock) = &mut self.clock else { return Ok(()) };
        if now_ms < clock.now_ms() {
            self.keyspace.sweep(clock.now_ms())?;
        }
        clock.set(now_ms)
    }

    fn changes(&mut self, likely: &[Key], seen: Option<Seen>) -> io::Result<Vec<Change>> {
        if let Some(clock) = &self.clock {
            return self.keyspace.changes(likely, seen, clock.now_ms());
        }
        let real_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        let mut changes = self.keyspace.changes(likely, seen, u64::try_from(real_ms).unwrap_or(u64::MAX))?;
        // An instant on the real clock says nothing of the caller's.
        for change in changes.iter_mut().filter(|change| matches!(change.expiry, Expiry::At(_))) {
            change.expiry = Expiry::Unknown;
        }
        Ok(changes)
    }

    fn note_scripts(&mut self, request: &Request, reply: &Value) {
        // A script that fails as it runs is cached all the same.
        let never_cached: [&[u8]; 3] = [b"ERR Error compiling", b"ERR wrong number", b"EXECABORT"];
        if matches!(reply, Value::Error(why) if never_cached.iter().any(|start| why.starts_with(start))) {
            return;
        }
        for event in &request.scripts {
            match event {
                ScriptEvent::Cached(_) if self.scripts.len() >= MAX_SCRIPTS => {}
                ScriptEvent::Cached(script) => drop(self.scripts.insert(script.clone())),
                ScriptEvent::Flushed => self.scripts_flushed = true,
            }
        }
    }

    fn start_over(&mut self, now: Moment) -> io::Result<()> {
        self.keyspace.clear()?;
        if let Some(clock) = &mut self.clock {
            clock.set(now.wall_ms)?;
        }
        if std::mem::take(&mut self.scripts_flushed) {
            for script in &self.scripts {
                if let Some(guard) = &mut self.guard {
                    guard.load(script, &mut self.link)?;
                } else {
                    self.link.queue(&[&b"SCRIPT"[..], b"LOAD", script]);
                    self.link.reply()?;
                }
            }
        }
        Ok(())
    }
}

impl Engine for RedisEngine {
    type Request = Request;
    type Reply = Reply;

    fn describe(&self, request: &Request) -> Option<Description> {
        let Treatment::Gated(access) = request.treatment else { return None };
        let mut seen = HashSet::new();
        Some(Description {
            operation: String::from_utf8_lossy(request.words.first()?).to_ascii_uppercase().into(),
            access,
            entries: request.keys.iter().map(Key::entry).filter(|it| seen.insert(Arc::clone(it))).collect(),
            partition_key: None,
        })
    }

    fn can_meet(&self, _: &Request, fault: &Fault) -> bool {
        match fault {
            Fault::Dropped { .. }
            | Fault::Timeout { .. }
            | Fault::LandsLate { .. }
            | Fault::SlowRequest { .. }
            | Fault::SlowReply { .. } => true,
            Fault::ServerError { applied, .. } => !applied,
            Fault::FlushScripts => !self.scripts.is_empty(),
            _ => false,
        }
    }

    fn execute(&mut self, request: &Request, now: Moment, fault: Option<&Fault>) -> Effect<Reply> {
        let flush = fault == Some(&Fault::FlushScripts);
        let (reply, changes) = self.attempt(|engine| engine.run(request, now, flush)).unwrap_or_else(|| {
            (Reply::error(&format!("ERR {}", self.failure.as_deref().unwrap_or_default())), Vec::new())
        });
        let outcome = outcome(request, &reply.value);
        Effect { reply, outcome, changes, met_malformed: false, stale: false, half_units: 0 }
    }

    fn error_reply(&mut self, request: &Request, fault: &Fault) -> Reply {
        let why = match fault {
            Fault::ServerError { status: Status::Unavailable, .. } => {
                "LOADING Redis is loading the dataset in memory"
            }
            _ => "ERR internal error",
        };
        if !is_exec(request) {
            return Reply::error(why);
        }
        self.attempt(|engine| engine.relay(request, &["DISCARD"]));
        Reply::error(&format!("EXECABORT Transaction discarded because of: {why}"))
    }

    fn restart(&mut self, _: Settings, now: Moment) {
        self.attempt(|engine| engine.start_over(now));
    }
}

fn is_named(request: &Request, command: &[u8]) -> bool {
    request.words.first().is_some_and(|name| name.eq_ignore_ascii_case(command))
}

fn is_exec(request: &Request) -> bool {
    is_named(request, b"EXEC")
}

fn outcome(request: &Request, reply: &Value) -> Outcome {
    let lacks_script = |reply: &Value| matches!(reply, Value::Error(why) if why.starts_with(b"NOSCRIPT"));
    match reply {
        _ if lacks_script(reply) => Outcome::ScriptMissing,
        Value::Error(_) => Outcome::Rejected,
        // A watched key changed.
        Value::Null if is_exec(request) => Outcome::ConditionFailed,
        Value::List(replies) if is_exec(request) && replies.iter().any(lacks_script) => {
            Outcome::ScriptMissing
        }
        _ => Outcome::Done,
    }
}

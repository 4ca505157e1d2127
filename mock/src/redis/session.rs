//! One client's state on the server: its connection, its database and its open transaction.

use std::sync::Arc;

use super::catalog::{Catalog, Listing, Treatment};
use super::command::{Words, number};
use super::engine::{RedisEngine, Request, ScriptEvent};
use super::key::Key;
use super::reply::{Reply, Value};
use super::upstream::Upstream;
use crate::Access;
use crate::backend::{Backend, Broken};

/// The default of Redis. A queued `SELECT` past it fails at `EXEC`, and the rest runs.
const DATABASES: u32 = 16;

/// What a command does if it runs, or what the queued commands do at `EXEC`.
#[derive(Default)]
struct Plan {
    writes: bool,
    keys: Vec<Key>,
    scripts: Vec<ScriptEvent>,
    selects: Option<u32>,
}

pub(super) struct Session {
    backend: Backend<RedisEngine>,
    catalog: Arc<Catalog>,
    upstream: Upstream,
    database: u32,
    transaction: Option<Plan>,
}

impl Session {
    pub(super) fn new(backend: Backend<RedisEngine>, catalog: Arc<Catalog>) -> Self {
        Self { backend, catalog, upstream: Upstream::default(), database: 0, transaction: None }
    }

    /// Leaves a command that only opens a transaction or adds to it to share the next one's round trip.
    /// False if it has to be run instead.
    pub(super) fn defer(&mut self, words: &Words) -> bool {
        let catalog = Arc::clone(&self.catalog);
        let (name, listing) = catalog.look_up(words);
        let only_queues = match self.transaction {
            None => name == "multi" && words.len() == 1,
            Some(_) => matches!(listing.treatment, Treatment::Gated(_)) && !matches!(name, "exec" | "watch"),
        };
        let is_deferred =
            only_queues && self.backend.with_engine(|engine, _| engine.defer(&self.upstream, words));
        if is_deferred {
            self.follow(name, self.plan(name, listing, words));
        }
        is_deferred
    }

    /// The replies to the deferred commands, whatever became of the one that followed them.
    pub(super) fn deferred_replies(&self) -> Vec<u8> {
        self.upstream.take_deferred()
    }

    pub(super) async fn run(&mut self, words: Words) -> Result<Reply, Broken> {
        let catalog = Arc::clone(&self.catalog);
        let (name, listing) = catalog.look_up(&words);
        let mut plan = self.plan(name, listing, &words);
        let mut treatment = listing.treatment;
        let mut queueing = false;
        if let Some(queued) = self.transaction.take_if(|_| name == "exec") {
            treatment = Treatment::Gated(if queued.writes { Access::Write } else { Access::Read });
            plan = queued;
        } else if self.transaction.is_some() && !matches!(treatment, Treatment::Refused(_)) {
            treatment = Treatment::Housekeeping;
            queueing = true;
        }
        let (keys, scripts) =
            if queueing { Default::default() } else { (plan.keys.split_off(0), plan.scripts.split_off(0)) };
        let database = plan.selects.is_none().then_some(self.database);
        let request = Request { upstream: self.upstream.clone(), database, words, treatment, keys, scripts };
        let reply = self.backend.send(request).await?;
        if !matches!(reply.value, Value::Error(_) | Value::Null) {
            self.follow(name, plan);
        }
        Ok(reply)
    }

    fn plan(&self, name: &str, listing: &Listing, words: &Words) -> Plan {
        let keys = listing.keys(words);
        let keys = keys.unwrap_or_else(|| self.backend.with_engine(|engine, _| engine.find_keys(words)));
        let database = self.transaction.as_ref().and_then(|queued| queued.selects).unwrap_or(self.database);
        let script = match name {
            "eval" | "eval_ro" => words.get(1).cloned().map(ScriptEvent::Cached),
            "script|load" => words.get(2).cloned().map(ScriptEvent::Cached),
            "script|flush" => Some(ScriptEvent::Flushed),
            _ => None,
        };
        Plan {
            writes: listing.treatment == Treatment::Gated(Access::Write),
            keys: keys.into_iter().map(|name| Key { database, name }).collect(),
            scripts: script.into_iter().collect(),
            selects: words.get(1).filter(|_| name == "select").and_then(|index| number(index)),
        }
    }

    /// Keeps step with the server, which has taken a command.
    fn follow(&mut self, name: &str, plan: Plan) {
        match (name, &mut self.transaction) {
            ("multi", _) => self.transaction = Some(Plan::default()),
            ("discard", _) => self.transaction = None,
            ("reset", _) => (self.transaction, self.database) = (None, 0),
            (_, Some(queued)) => {
                queued.writes |= plan.writes;
                queued.keys.extend(plan.keys);
                queued.scripts.extend(plan.scripts);
                queued.selects = plan.selects.filter(|&index| index < DATABASES).or(queued.selects);
            }
            (_, None) => self.database = plan.selects.unwrap_or(self.database),
        }
    }
}

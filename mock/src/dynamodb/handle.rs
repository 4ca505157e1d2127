//! The mock as its users hold it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};

use super::auto_control::AutoControl;
use super::engine::WireEngine;
use super::wire::{Reply, Request};
use super::{FaultsFile, Rule, arn};
use crate::backend::{Backend, Broken};
use crate::{Control, Exchange, Moment};

/// DynamoDB with faults. Clones share the tables.
///
/// [`new`](Self::new) and [`with_faults`](Self::with_faults) make one that runs by itself on tokio's
/// clock, paused or not. [`gated`](Self::gated) makes one that is driven by hand.
#[derive(Clone)]
pub struct DynamoDb(Arc<Shared>);

struct Shared {
    backend: Backend<WireEngine>,
    auto_control: Option<AutoControl>,
    wire_log: Mutex<Option<Vec<WireExchange>>>,
}

/// One request and its reply, as they travelled.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WireExchange {
    /// The operation, such as `UpdateItem`.
    pub operation: String,
    /// The request's body.
    pub request: String,
    /// The reply's status and body, if the caller got one.
    pub reply: Option<(u16, String)>,
}

/// Why a table could not be created.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot create the table {table:?}: {cause}")]
pub struct TableError {
    table: String,
    cause: String,
}

impl DynamoDb {
    /// How many of the latest exchanges a mock that runs by itself keeps.
    pub const LOG_LIMIT: usize = 10_000;

    /// A mock with no tables and no faults, which runs by itself.
    pub fn new() -> Self {
        Self::with_faults(FaultsFile::default())
    }

    /// A mock with the file's settings, tables and rules, which runs by itself.
    pub fn with_faults(faults: FaultsFile) -> Self {
        let backend = Backend::new(WireEngine::new());
        let auto_control = AutoControl::start(backend.clone(), faults.settings, faults.seed);
        let mock =
            Self(Arc::new(Shared { backend, auto_control: Some(auto_control), wire_log: Mutex::default() }));
        for table in &faults.tables {
            table.create_in(&mock).expect("a file's tables were tried when it was read");
        }
        faults.rules.into_iter().for_each(|rule| mock.add_rule(rule));
        mock
    }

    /// A mock with no tables, whose requests wait for [`Control`].
    pub fn gated() -> Self {
        Self(Arc::new(Shared {
            backend: Backend::new(WireEngine::new()),
            auto_control: None,
            wire_log: Mutex::default(),
        }))
    }

    /// The gate and the clocks.
    ///
    /// # Panics
    ///
    /// If the mock is not [`gated`](Self::gated).
    pub fn control(&self) -> Arc<dyn Control> {
        assert!(self.0.auto_control.is_none(), "only DynamoDb::gated() has a Control");
        Arc::new(self.0.backend.clone())
    }

    /// Creates an on-demand table with string keys.
    pub fn create_table(
        &self,
        name: &str,
        hash_key: &str,
        range_key: Option<&str>,
        ttl_attribute: Option<&str>,
    ) -> Result<(), TableError> {
        let keys = || [(hash_key, "HASH")].into_iter().chain(range_key.map(|key| (key, "RANGE")));
        let create = json!({
            "TableName": name,
            "BillingMode": "PAY_PER_REQUEST",
            "KeySchema": Value::from_iter(keys().map(|(key, kind)| json!({"AttributeName": key, "KeyType": kind}))),
            "AttributeDefinitions": Value::from_iter(keys().map(|(key, _)| json!({"AttributeName": key, "AttributeType": "S"}))),
        });
        let enable_ttl = ttl_attribute.map(|attribute| {
            let ttl = json!({"AttributeName": attribute, "Enabled": true});
            ("UpdateTimeToLive", json!({"TableName": name, "TimeToLiveSpecification": ttl}))
        });
        self.catch_up();
        for (operation, body) in [("CreateTable", create)].into_iter().chain(enable_ttl) {
            let body = body.to_string();
            let reply =
                self.0.backend.with_engine(|engine, now| engine.keep_house(operation, body.as_bytes(), now));
            if reply.status != 200 {
                let error: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
                let cause = error["message"].as_str().or(error["Message"].as_str()).unwrap_or_default();
                return Err(TableError { table: name.to_owned(), cause: cause.to_owned() });
            }
        }
        Ok(())
    }

    /// A table's items in order of key text, each attribute in the wire's form, such as `{"N": "3"}`.
    pub fn items(&self, table: &str) -> Vec<BTreeMap<String, Value>> {
        self.catch_up();
        self.0.backend.with_engine(|engine, _| {
            let to_wire = |item: &dynoxide::Item| {
                item.iter().map(|(name, value)| (name.clone(), json!(value))).collect()
            };
            engine.items(arn::table_name(table)).into_iter().map(to_wire).collect()
        })
    }

    /// The latest requests on items, up to [`LOG_LIMIT`](Self::LOG_LIMIT), oldest first.
    pub fn log(&self) -> Vec<Exchange> {
        self.catch_up();
        self.0.backend.with_log(|log| log.latest(Self::LOG_LIMIT).to_vec())
    }

    /// Starts an empty record of every request's and reply's body. It has no bound.
    pub fn record_wire(&self) {
        *self.wire_record() = Some(Vec::new());
    }

    /// What was sent since [`record_wire`](Self::record_wire), in order.
    pub fn wire_log(&self) -> Vec<WireExchange> {
        self.wire_record().clone().unwrap_or_default()
    }

    /// The time on the mock's clocks.
    pub fn now(&self) -> Moment {
        self.catch_up();
        self.0.backend.with_engine(|_, now| now)
    }

    /// Adds a rule after those in force.
    ///
    /// # Panics
    ///
    /// If the mock is [`gated`](Self::gated).
    pub fn add_rule(&self, rule: Rule) {
        self.auto_control().add_rule(rule);
    }

    /// Drops every rule. Requests that are already delayed stay so.
    ///
    /// # Panics
    ///
    /// If the mock is [`gated`](Self::gated).
    pub fn clear_rules(&self) {
        self.auto_control().clear_rules();
    }

    /// Sets the clock by which items expire, in milliseconds since the epoch. It runs on from there.
    ///
    /// # Panics
    ///
    /// If the mock is [`gated`](Self::gated).
    pub fn set_wall_clock(&self, wall_ms: u64) {
        self.auto_control().set_wall_clock(wall_ms);
    }

    fn auto_control(&self) -> &AutoControl {
        self.0.auto_control.as_ref().expect("a gated DynamoDb takes its faults and its time from its Control")
    }

    fn catch_up(&self) {
        if let Some(auto_control) = &self.0.auto_control {
            auto_control.catch_up();
        }
    }

    fn wire_record(&self) -> MutexGuard<'_, Option<Vec<WireExchange>>> {
        self.0.wire_log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The request is sent in the first poll, and from then on cannot be recalled.
    pub(super) async fn send(&self, request: Request) -> Result<Reply, Broken> {
        let text = |body: &[u8]| String::from_utf8_lossy(body).into_owned();
        let recorded = self.wire_record().as_mut().map(|log| {
            let sent = WireExchange {
                operation: request.operation().to_owned(),
                request: text(request.body()),
                reply: None,
            };
            log.push(sent.clone());
            (log.len() - 1, sent)
        });
        let reply = match &self.0.auto_control {
            Some(auto_control) => auto_control.send(request).await?,
            None => self.0.backend.send(request).await?,
        };
        // The record may have been started afresh meanwhile.
        if let Some((at, sent)) = recorded
            && let Some(exchange) = self.wire_record().as_mut().and_then(|log| log.get_mut(at))
            && *exchange == sent
        {
            exchange.reply = Some((reply.status, text(&reply.body)));
        }
        Ok(reply)
    }
}

impl Default for DynamoDb {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for DynamoDb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DynamoDb").field("gated", &self.0.auto_control.is_none()).finish_non_exhaustive()
    }
}

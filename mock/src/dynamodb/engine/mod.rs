//! The wire engine. dynoxide validates requests and evaluates their expressions. A ledger mirrors its
//! items, and supplies what dynoxide has no notion of: earlier versions, lazy expiry and spoilt values.

mod aliases;
mod cancellation;
mod catalog;
mod housekeeping;
mod mentions;
mod plan;
mod reads;
mod record;
mod shortcut;
mod store;
mod tokens;
mod ttl;
mod writes;

use std::collections::HashSet;
use std::sync::Arc;

use dynoxide::{DynoxideError, Item};
use serde_json::Value;

use self::catalog::{Catalog, Target};
use self::record::Record;
use self::shortcut::Shortcuts;
use self::store::Store;
use self::tokens::Tokens;
use super::ledger::Ledger;
use super::rule::Scope;
use super::wire::{ItemRequest, Reply, Request, is_transaction, status_and_body};
use crate::engine::{Description, Effect, Engine};
use crate::{Access, Change, Expiry, Fault, Malformation, Moment, Outcome, Settings};

pub(super) struct WireEngine {
    store: Store,
    catalog: Catalog,
    ledger: Ledger<Arc<Record>>,
    shortcuts: Shortcuts,
    tokens: Tokens,
    /// Whether a fault has spoilt an item since the restart. It spares a query the search for one.
    any_spoilt: bool,
}

/// What the running of a request adds to its reply.
#[derive(Default)]
struct Tally {
    changes: Vec<Change>,
    met_malformed: bool,
    stale: bool,
    half_units: u64,
}

impl WireEngine {
    pub(super) fn new() -> Self {
        Self {
            store: Store::new(),
            catalog: Catalog::default(),
            ledger: Ledger::new(),
            shortcuts: Shortcuts::default(),
            tokens: Tokens::default(),
            any_spoilt: false,
        }
    }

    /// A table's items, in order of name.
    pub(super) fn items(&self, table: &str) -> Vec<&Item> {
        let mut records: Vec<_> = self.ledger.iter().filter(|(_, record)| *record.table == *table).collect();
        records.sort_unstable_by_key(|&(entry, _)| entry);
        records.into_iter().map(|(_, record)| &record.item).collect()
    }

    /// What rules match a request by.
    pub(super) fn scope(&self, request: &Request) -> Scope {
        let mut scope = Scope::default();
        let Request::Items(request) = request else { return scope };
        for part in &request.outline.parts {
            scope.tables.push(part.table_name.clone());
            if let Some((table, key)) =
                self.catalog.get(&part.table_name).zip(part.key_attributes(request.operation))
            {
                scope.key_values.extend(table.key_texts(key).map(String::from));
            }
        }
        scope
    }

    /// Brings the ledger up to date with what the store now holds of one item.
    fn record(&mut self, target: &Target, after: Option<Record>, now: Moment) -> Option<Change> {
        let entry = target.entry.as_ref()?;
        let before = self.ledger.get(entry).map(|record| &**record);
        if before == after.as_ref() {
            return None;
        }
        let expiry = after.as_ref().map_or(Expiry::Removed, |after| self.catalog.expiry(after));
        let numbers = record::numbers(before, after.as_ref());
        self.catalog.mark_written(&target.table);
        self.ledger.write(entry, after.map(Arc::new), expiry, now);
        Some(Change::new(Arc::clone(entry), numbers, expiry))
    }

    fn held(&self, target: &Target) -> Option<&Arc<Record>> {
        self.ledger.get(target.entry.as_ref()?)
    }

    fn spoilt(&self, target: &Target, how: Malformation) -> Option<Record> {
        self.held(target)?.spoil(how, |name| self.catalog.is_structural(&target.table, name))
    }

    fn run(
        &mut self,
        request: &ItemRequest,
        now: Moment,
        fault: Option<&Fault>,
        tally: &mut Tally,
    ) -> dynoxide::Result<Value> {
        let targets: Vec<Target> = self.catalog.targets(request).collect();
        if let Some(&Fault::Malformed(how)) = fault {
            self.any_spoilt = true;
            for target in &targets {
                if let Some(spoilt) = self.spoilt(target, how) {
                    self.store.put(&spoilt)?;
                    self.record(target, Some(spoilt), now);
                }
            }
        }
        tally.met_malformed =
            targets.iter().filter_map(|target| self.held(target)).any(|record| record.is_spoilt());
        match &request.outline.unreadable {
            Some(DynoxideError::ValidationException(cause)) => {
                return Err(DynoxideError::ValidationException(cause.clone()));
            }
            Some(error) => return Err(DynoxideError::SerializationException(error.to_string())),
            None => {}
        }
        if request.operation.starts_with("Batch") && has_duplicates(&targets) {
            return Err(DynoxideError::ValidationException(
                "Provided list of item keys contains duplicates".into(),
            ));
        }
        match request.access {
            Access::Read => self.read(request, &targets, tally),
            Access::Write => {
                self.write(request, &targets, now, matches!(fault, Some(Fault::ConditionFails)), tally)
            }
        }
    }
}

/// Gives a deeply nested request a thread of its own. Unoptimised, dynoxide takes kilobytes of stack for each
/// level, which can be more than the caller has.
fn with_stack_for<T: Send>(request: &ItemRequest, run: impl FnOnce() -> T + Send) -> T {
    if request.outline.parts.iter().all(|part| part.nesting() <= 16) {
        return run();
    }
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(32 << 20).spawn_scoped(scope, run);
        thread
            .expect("a thread can be started")
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// dynoxide misses a number key that is spelt in two ways.
fn has_duplicates(targets: &[Target]) -> bool {
    let mut seen = HashSet::new();
    targets.iter().filter_map(|target| target.entry.as_ref()).any(|entry| !seen.insert(entry))
}

fn outcome_of(result: &dynoxide::Result<Value>) -> Outcome {
    match result {
        Ok(_) => Outcome::Done,
        Err(DynoxideError::ConditionalCheckFailedException(..)) => Outcome::ConditionFailed,
        Err(DynoxideError::TransactionCanceledException(_, reasons))
            if reasons.iter().any(|reason| reason.code == writes::CONDITION_FAILED_CODE) =>
        {
            Outcome::ConditionFailed
        }
        Err(_) => Outcome::Rejected,
    }
}

impl Engine for WireEngine {
    type Request = Request;
    type Reply = Reply;

    fn describe(&self, request: &Request) -> Option<Description> {
        let Request::Items(request) = request else { return None };
        let (mut entries, mut partition_key) = (Vec::new(), None);
        for target in self.catalog.targets(request) {
            entries.extend(target.entry);
            partition_key = partition_key.or(target.partition);
        }
        Some(Description {
            operation: request.operation.into(),
            access: request.access,
            entries,
            partition_key,
        })
    }

    fn can_meet(&self, request: &Request, fault: &Fault) -> bool {
        let Request::Items(request) = request else { return false };
        let mut targets = self.catalog.targets(request);
        match *fault {
            Fault::ConditionFails => self.can_fail_condition(request),
            Fault::Malformed(how) => targets.any(|target| self.spoilt(&target, how).is_some()),
            Fault::TransactionThrottled { .. } => {
                is_transaction(request.operation) && self.reaches_items(request)
            }
            Fault::FlushScripts => false,
            _ => true,
        }
    }

    fn advance(&mut self, now: Moment) {
        self.tokens.advance(now);
        self.ledger.advance(now, |entry, record| self.store.expire(&self.catalog, &entry, &record));
    }

    fn execute(&mut self, request: &Request, now: Moment, fault: Option<&Fault>) -> Effect<Reply> {
        let mut tally = Tally::default();
        let (outcome, reply) = match request {
            Request::Items(request) => {
                let result = with_stack_for(request, || self.run(request, now, fault, &mut tally));
                let outcome = outcome_of(&result);
                let (status, mut body) = status_and_body(result);
                aliases::reveal(&mut body, &request.body, &self.catalog);
                (outcome, Reply::new(status, body))
            }
            Request::Other { operation, body } => (Outcome::Done, self.keep_house(operation, body, now)),
        };
        let Tally { changes, met_malformed, stale, half_units } = tally;
        let half_units = if outcome == Outcome::Rejected { 0 } else { half_units };
        Effect { reply, outcome, changes, met_malformed, stale, half_units }
    }

    fn error_reply(&mut self, request: &Request, fault: &Fault) -> Reply {
        let parts = if let Request::Items(request) = request { &request.outline.parts[..] } else { &[] };
        if let &Fault::TransactionThrottled { code, item } = fault {
            return Reply::of(Err(cancellation::throttled(parts.len(), item, code)));
        }
        let part = parts.first();
        let table = part.map_or("", |part| &part.table_name);
        Reply::of_fault(fault, table, part.and_then(|part| part.index_name.as_deref()))
    }

    fn restart(&mut self, settings: Settings, _: Moment) {
        self.store.empty(&self.catalog, self.ledger.iter().map(|(_, record)| &**record));
        self.ledger.restart(settings);
        self.tokens = Tokens::default();
        self.any_spoilt = false;
        for table in self.catalog.restart() {
            self.store.drop_table(&table);
        }
    }
}

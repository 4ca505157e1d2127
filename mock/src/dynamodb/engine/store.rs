//! The calls into dynoxide.
//!
//! They go to its storage and actions rather than its `Database`, which could empty a table only an item
//! at a time, and times transaction tokens on the real clock. Names go in as aliases, and are still so in
//! the replies and errors that come out.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use dynoxide::actions::vector_lifecycle::VectorIndexLifecycle;
use dynoxide::actions::{
    batch_get_item, batch_write_item, create_table, delete_item, delete_table, describe_table,
    describe_time_to_live, get_item, put_item, query, scan, transact_get_items, transact_write_items,
    update_item, update_time_to_live,
};
use dynoxide::storage::Storage;
use dynoxide::storage_backend::ManualClock;
use dynoxide::{DynoxideError, Item, Result};
use serde::Serialize;
use serde_json::Value;

use super::aliases::{alias, disguised};
use super::catalog::Catalog;
use super::record::Record;
use crate::dynamodb::wire::ItemRequest;

pub(super) struct Store {
    storage: Storage,
    lifecycle: VectorIndexLifecycle,
    /// Whether dynoxide has been asked anything since it was last emptied.
    used: Cell<bool>,
    unsaved: RefCell<BTreeMap<Arc<str>, Unsaved>>,
}

struct Unsaved {
    record: Arc<Record>,
    /// Whether dynoxide holds no earlier version either.
    is_new: bool,
}

/// On SQLite, dynoxide's futures never wait.
fn finish<T>(action: impl Future<Output = Result<T>>) -> Result<T> {
    match pin!(action).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => Err(DynoxideError::InternalServerError("the storage did not answer".into())),
    }
}

pub(super) fn to_json(response: impl Serialize) -> Result<Value> {
    serde_json::to_value(response).map_err(|error| DynoxideError::InternalServerError(error.to_string()))
}

fn answer<T: Serialize>(action: impl Future<Output = Result<T>>) -> Result<Value> {
    to_json(finish(action)?)
}

fn put(storage: &Storage, record: &Record) -> Result<()> {
    let (table_name, item) = (alias(&record.table), record.item.clone());
    finish(put_item::execute(storage, put_item::PutItemRequest { table_name, item, ..Default::default() }))
        .map(drop)
}

impl Store {
    pub(super) fn new() -> Self {
        let storage = Storage::memory().expect("SQLite opens a database in memory");
        Self {
            storage: storage.with_clock(ManualClock::new(0).arc()),
            lifecycle: VectorIndexLifecycle::new(),
            used: Cell::new(false),
            unsaved: RefCell::default(),
        }
    }

    /// The storage, brought up to date.
    fn storage(&self) -> &Storage {
        self.used.set(true);
        for Unsaved { record, .. } in self.unsaved.take().into_values() {
            put(&self.storage, &record).expect("the shortcut makes only valid items");
        }
        &self.storage
    }

    /// Runs a request just as it came. `None` for an operation that the mock lacks.
    pub(super) fn call(&self, operation: &str, body: &[u8]) -> Result<Option<Value>> {
        let (storage, lifecycle) = (self.storage(), &self.lifecycle);
        match operation {
            "GetItem" => answer(get_item::execute(storage, disguised(body)?)),
            "PutItem" => answer(put_item::execute(storage, disguised(body)?)),
            "DeleteItem" => answer(delete_item::execute(storage, disguised(body)?)),
            "BatchGetItem" => answer(batch_get_item::execute(storage, disguised(body)?)),
            "BatchWriteItem" => answer(batch_write_item::execute(storage, disguised(body)?)),
            "TransactGetItems" => answer(transact_get_items::execute(storage, disguised(body)?)),
            "TransactWriteItems" => answer(transact_write_items::execute(storage, disguised(body)?)),
            "CreateTable" => answer(create_table::execute(storage, disguised(body)?)),
            "DescribeTable" => answer(describe_table::execute(storage, disguised(body)?, lifecycle)),
            "DeleteTable" => answer(delete_table::execute(storage, disguised(body)?, lifecycle)),
            "UpdateTimeToLive" => answer(update_time_to_live::execute(storage, disguised(body)?)),
            "DescribeTimeToLive" => answer(describe_time_to_live::execute(storage, disguised(body)?)),
            _ => return Ok(None),
        }
        .map(Some)
    }

    /// `request` must be [`disguised`].
    pub(super) fn update(
        &self,
        request: update_item::UpdateItemRequest,
    ) -> Result<update_item::UpdateItemResponse> {
        finish(update_item::execute(self.storage(), request))
    }

    /// Runs a query or a scan, and gives the capacity units that it used too.
    pub(super) fn read_range(&self, request: &ItemRequest) -> Result<(Value, f64)> {
        let mut asked = true;
        let mut ask_for_capacity = |mode: &mut Option<String>| {
            if matches!(mode.as_deref(), None | Some("NONE")) {
                (*mode, asked) = (Some("TOTAL".into()), false);
            }
        };
        let mut reply = if request.operation == "Query" {
            let mut request: query::QueryRequest = disguised(&request.body)?;
            ask_for_capacity(&mut request.return_consumed_capacity);
            answer(query::execute(self.storage(), request))?
        } else {
            let mut request: scan::ScanRequest = disguised(&request.body)?;
            ask_for_capacity(&mut request.return_consumed_capacity);
            answer(scan::execute(self.storage(), request))?
        };
        let units = reply["ConsumedCapacity"]["CapacityUnits"].as_f64().unwrap_or(0.0);
        if !asked && let Some(members) = reply.as_object_mut() {
            members.remove("ConsumedCapacity");
        }
        Ok((reply, units))
    }

    pub(super) fn get(&self, table: &str, key: Item) -> Result<Option<Item>> {
        let request = get_item::GetItemRequest { table_name: alias(table), key, ..Default::default() };
        Ok(finish(get_item::execute(self.storage(), request))?.item)
    }

    pub(super) fn put(&self, record: &Record) -> Result<()> {
        put(self.storage(), record)
    }

    /// Takes a valid item that dynoxide is to be given before it is next asked anything.
    pub(super) fn put_later(&mut self, entry: Arc<str>, record: Arc<Record>, is_new: bool) {
        let unsaved = self.unsaved.get_mut();
        let is_new = unsaved.get(&entry).map_or(is_new, |earlier| earlier.is_new);
        unsaved.insert(entry, Unsaved { record, is_new });
    }

    #[cfg(test)]
    pub(super) fn has_unsaved(&self) -> bool {
        !self.unsaved.borrow().is_empty()
    }

    /// Deletes an item that the store gave out earlier.
    pub(super) fn discard(&self, catalog: &Catalog, record: &Record) {
        let Some(table) = catalog.get(&record.table) else { return };
        let (table_name, key) = (alias(&record.table), table.key_of(&record.item));
        let request = delete_item::DeleteItemRequest { table_name, key, ..Default::default() };
        finish(delete_item::execute(self.storage(), request)).expect("a stored item's key is valid");
    }

    /// The same, but an item that dynoxide never saw costs it nothing.
    pub(super) fn expire(&mut self, catalog: &Catalog, entry: &str, record: &Record) {
        if self.unsaved.get_mut().remove(entry).is_none_or(|unsaved| !unsaved.is_new) {
            self.discard(catalog, record);
        }
    }

    pub(super) fn disable_ttl(&self, name: &str) {
        self.storage.update_ttl_config(&alias(name), None, false).expect("a table in the catalog exists");
    }

    /// Empties every table. `records` are all the items held.
    pub(super) fn empty<'a>(&self, catalog: &Catalog, records: impl Iterator<Item = &'a Record>) {
        self.unsaved.take();
        if !self.used.take() {
            return;
        }
        for (name, _) in catalog.iter().filter(|(_, table)| table.written && !table.has_indexes()) {
            let emptied = self.storage.conn().execute_batch(&format!("DELETE FROM \"{}\"", alias(name)));
            emptied.expect("dynoxide keeps a table's items under its alias");
        }
        records
            .filter(|record| catalog.get(&record.table).is_some_and(|table| table.has_indexes()))
            .for_each(|record| self.discard(catalog, record));
    }

    /// Drops a table that exists, protected or not.
    pub(super) fn drop_table(&self, name: &str) {
        let request = delete_table::DeleteTableRequest { table_name: alias(name) };
        self.storage()
            .update_deletion_protection(&request.table_name, false)
            .and_then(|()| finish(delete_table::execute(self.storage(), request, &self.lifecycle)))
            .expect("a table in the catalog exists");
    }
}

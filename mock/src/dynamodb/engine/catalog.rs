//! The tables that exist, and which of their items a request addresses.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use dynoxide::types::normalize_dynamo_number;
use dynoxide::{AttributeValue, Item};
use serde_json::Value;

use super::record::Record;
use super::ttl::Ttl;
use crate::Expiry;
use crate::dynamodb::ledger::expiry_of;
use crate::dynamodb::names;
use crate::dynamodb::outline::Part;
use crate::dynamodb::wire::{ItemRequest, Reply};

/// How many tables outlive a restart.
const MAX_LEFT_OVER: usize = 16;
/// Of a hash key, and of a range key.
const MAX_KEY_BYTES: [usize; 2] = [2048, 1024];
/// The members that list a table's indexes, in a `CreateTable` and in a description.
pub(super) const INDEX_LISTS: [&str; 3] =
    ["GlobalSecondaryIndexes", "LocalSecondaryIndexes", "VectorIndexes"];

pub(super) struct Table {
    hash_key: String,
    range_key: Option<String>,
    /// The type of each attribute in a key of the table or of an index.
    key_types: BTreeMap<String, String>,
    pub(super) indexes: Vec<String>,
    pub(super) ttl: Ttl,
    /// Made before the last restart, and not written to since.
    pub(super) left_over: bool,
    pub(super) written: bool,
    last_use: Cell<u64>,
    /// The body of the `CreateTable` that made it, and the reply.
    creation: (Box<[u8]>, Reply),
}

impl Table {
    /// From a `TableDescription`.
    fn described(description: &Value, creation: (Box<[u8]>, Reply)) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let list = |member: &str| description[member].as_array().into_iter().flatten();
        let key = |kind: &str| {
            list("KeySchema").find(|key| key["KeyType"] == kind).map(|key| text(&key["AttributeName"]))
        };
        Self {
            hash_key: key("HASH").unwrap_or_default(),
            range_key: key("RANGE"),
            key_types: list("AttributeDefinitions")
                .map(|attribute| (text(&attribute["AttributeName"]), text(&attribute["AttributeType"])))
                .collect(),
            indexes: INDEX_LISTS.into_iter().flat_map(list).map(|index| text(&index["IndexName"])).collect(),
            ttl: Ttl::default(),
            left_over: false,
            written: false,
            last_use: Cell::new(0),
            creation,
        }
    }

    pub(super) fn has_indexes(&self) -> bool {
        !self.indexes.is_empty()
    }

    /// The key among `attributes`.
    pub(super) fn key_of(&self, attributes: &Item) -> Item {
        self.key_names().filter_map(|name| Some((name.clone(), attributes.get(name)?.clone()))).collect()
    }

    /// The values of the key among `attributes`, as entry names spell them.
    pub(super) fn key_texts<'a>(&self, attributes: &'a Item) -> impl Iterator<Item = Cow<'a, str>> {
        self.key_names().filter_map(|name| self.key_text(name, attributes))
    }

    /// Whether `key` is certainly valid here: the key attributes alone, as strings that DynamoDB has room for.
    fn has_plain_key(&self, key: &Item) -> bool {
        let is_plain = |(name, most): (&String, usize)| match key.get(name) {
            Some(AttributeValue::S(text)) => self.key_types[name] == "S" && (1..=most).contains(&text.len()),
            _ => false,
        };
        key.len() == self.key_names().count() && self.key_names().zip(MAX_KEY_BYTES).all(is_plain)
    }

    fn key_names(&self) -> impl Iterator<Item = &String> {
        [&self.hash_key].into_iter().chain(&self.range_key)
    }

    fn key_text<'a>(&self, name: &str, attributes: &'a Item) -> Option<Cow<'a, str>> {
        match (self.key_types.get(name)?.as_str(), attributes.get(name)?) {
            ("S", AttributeValue::S(text)) => Some(text.into()),
            ("N", AttributeValue::N(number)) => Some(normalize_dynamo_number(number).into()),
            ("B", AttributeValue::B(bytes)) => Some(bytes.iter().map(|byte| format!("{byte:02x}")).collect()),
            _ => None,
        }
    }
}

/// One part of a request, on a table that exists.
pub(super) struct Target<'a> {
    pub(super) part: &'a Part,
    pub(super) table: Arc<str>,
    /// The partition key, where the part fixes one.
    pub(super) partition: Option<Arc<str>>,
    /// The item's name, where the part addresses one item.
    pub(super) entry: Option<Arc<str>>,
}

#[derive(Default)]
pub(super) struct Catalog {
    tables: BTreeMap<Arc<str>, Table>,
    /// The first table addressed since the restart. Its name is left out of entry names.
    main: OnceCell<Arc<str>>,
    uses: Cell<u64>,
}

impl Catalog {
    pub(super) fn get(&self, name: &str) -> Option<&Table> {
        self.tables.get(name)
    }

    pub(super) fn get_mut(&mut self, name: &str) -> Option<&mut Table> {
        self.tables.get_mut(name)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &Table)> {
        self.tables.iter()
    }

    pub(super) fn add(&mut self, name: &str, description: &Value, request: &[u8], reply: Reply) {
        let table = Table::described(description, (request.into(), reply));
        self.mark_used(&table);
        self.tables.insert(name.into(), table);
    }

    /// Makes a left-over table as new, if this same `CreateTable` made it, and gives that request's reply.
    pub(super) fn renew(&mut self, name: &str, request: &[u8]) -> Option<Reply> {
        let table = self.get_mut(name).filter(|table| table.left_over && *table.creation.0 == *request)?;
        (table.left_over, table.ttl) = (false, Ttl::default());
        let table = &self.tables[name];
        self.mark_used(table);
        Some(table.creation.1.clone())
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.tables.remove(name);
    }

    fn mark_used(&self, table: &Table) {
        self.uses.set(self.uses.get() + 1);
        table.last_use.set(self.uses.get());
    }

    pub(super) fn mark_written(&mut self, name: &str) {
        if let Some(table) = self.tables.get_mut(name) {
            (table.written, table.left_over) = (true, false);
        }
    }

    /// Marks every table as left over, and gives up the least recently used of too many.
    pub(super) fn restart(&mut self) -> Vec<Arc<str>> {
        self.main.take();
        for table in self.tables.values_mut() {
            (table.written, table.left_over) = (false, true);
            table.ttl.restart();
        }
        let mut dropped = Vec::new();
        while self.tables.len() > MAX_LEFT_OVER
            && let Some((name, _)) = self.tables.iter().min_by_key(|(_, table)| table.last_use.get())
        {
            let name = Arc::clone(name);
            self.tables.remove(&name);
            dropped.push(name);
        }
        dropped
    }

    pub(super) fn targets<'a>(&self, request: &'a ItemRequest) -> impl Iterator<Item = Target<'a>> {
        request.outline.parts.iter().filter_map(|part| self.target(request.operation, part))
    }

    fn target<'a>(&self, operation: &str, part: &'a Part) -> Option<Target<'a>> {
        let (name, table) = self.tables.get_key_value(part.table_name.as_str())?;
        self.mark_used(table);
        let shown = (self.main.get_or_init(|| Arc::clone(name)) != name).then_some(&**name);
        let text = |key: &str| table.key_text(key, part.key_attributes(operation)?);
        let hash = text(&table.hash_key);
        let entry = hash.as_ref().filter(|_| operation != "Query").and_then(|hash| match &table.range_key {
            Some(range_key) => Some(names::entry(shown, hash, Some(&text(range_key)?))),
            None => Some(names::entry(shown, hash, None)),
        });
        let partition = hash.map(|hash| names::partition(shown, &hash));
        Some(Target { part, table: Arc::clone(name), partition, entry })
    }

    /// The target's key, if it is certainly valid and its table has no indexes.
    pub(super) fn plain_key<'a>(&self, operation: &str, target: &Target<'a>) -> Option<&'a Item> {
        let table = self.get(&target.table).filter(|table| !table.has_indexes())?;
        target.part.key_attributes(operation).filter(|key| table.has_plain_key(key))
    }

    /// Whether an attribute is part of a key, or the TTL.
    pub(super) fn is_structural(&self, table: &str, attribute: &str) -> bool {
        self.get(table).is_some_and(|table| {
            table.key_types.contains_key(attribute) || table.ttl.attribute() == Some(attribute)
        })
    }

    pub(super) fn expiry(&self, record: &Record) -> Expiry {
        let Some(attribute) = self.get(&record.table).and_then(|table| table.ttl.attribute()) else {
            return Expiry::Unknown;
        };
        record.number(attribute).filter(|&ttl| ttl >= 0.0).map_or(Expiry::Never, |ttl| expiry_of(ttl as u64))
    }
}

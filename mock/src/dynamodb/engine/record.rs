//! An item as the ledger holds it.

use std::collections::BTreeSet;
use std::sync::Arc;

use dynoxide::types::item_size;
use dynoxide::{AttributeValue, Item};

use crate::{Malformation, Number};

#[derive(Clone, PartialEq)]
pub(super) struct Record {
    pub(super) table: Arc<str>,
    pub(super) partition: Option<Arc<str>>,
    pub(super) item: Item,
    /// The attributes that a fault spoilt, and that no write has since mended or removed.
    spoilt: BTreeSet<String>,
    bytes: usize,
}

impl Record {
    /// The version that follows `before`.
    pub(super) fn new(
        table: Arc<str>,
        partition: Option<Arc<str>>,
        item: Item,
        before: Option<&Self>,
    ) -> Self {
        let still_spoilt = |name: &&String| {
            item.get(*name).is_some_and(|value| !number(value).is_some_and(|n| n >= 0.0 && n.fract() == 0.0))
        };
        let spoilt =
            before.into_iter().flat_map(|before| &before.spoilt).filter(still_spoilt).cloned().collect();
        Self { table, partition, bytes: item_size(&item), item, spoilt }
    }

    pub(super) fn is_spoilt(&self) -> bool {
        !self.spoilt.is_empty()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn number(&self, name: &str) -> Option<f64> {
        number(self.item.get(name)?)
    }

    /// A copy with its numbers spoilt, if it has any that are not `exempt`.
    pub(super) fn spoil(&self, how: Malformation, exempt: impl Fn(&str) -> bool) -> Option<Self> {
        let bad = match how.number() {
            Some(number) => AttributeValue::N(number.to_string()),
            None => AttributeValue::S(Malformation::TEXT.to_owned()),
        };
        let mut copy = None;
        for name in self.item.keys().filter(|name| self.number(name).is_some() && !exempt(name)) {
            let copy = copy.get_or_insert_with(|| self.clone());
            copy.item.insert(name.clone(), bad.clone());
            copy.spoilt.insert(name.clone());
        }
        copy.map(|copy| Self { bytes: item_size(&copy.item), ..copy })
    }
}

fn number(value: &AttributeValue) -> Option<f64> {
    if let AttributeValue::N(text) = value { text.parse().ok() } else { None }
}

/// Every top-level attribute that is a number on either side of a change.
pub(super) fn numbers(before: Option<&Record>, after: Option<&Record>) -> Vec<Number> {
    let attributes = before.into_iter().chain(after).flat_map(|record| &record.item);
    let names: BTreeSet<&String> =
        attributes.filter(|(_, value)| matches!(value, AttributeValue::N(_))).map(|(name, _)| name).collect();
    let describe = |name: &String| Number {
        name: name.clone().into(),
        before: before.and_then(|record| record.number(name)),
        after: after.and_then(|record| record.number(name)),
    };
    names.into_iter().map(describe).collect()
}

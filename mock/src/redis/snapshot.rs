//! The copy of one key, and the change that a fresh look at it shows.

use std::collections::BTreeMap;

use super::command::number;
use super::key::{Key, escape};
use super::reply::Value;
use crate::exchange::MAX_LISTED;
use crate::{Change, Expiry, Number};

const NEVER: u64 = u64::MAX;

/// A hash's field, or the `value` or `length` of another type.
#[derive(Clone, PartialEq)]
struct Field {
    /// A digest, unless it may be a number.
    value: Vec<u8>,
    gone_at: u64,
}

/// All that is known of a key but its fields.
#[derive(Clone, PartialEq)]
struct Outline {
    kind: String,
    /// `None` for a value too large to digest after every write.
    digest: Option<Vec<u8>>,
    gone_at: u64,
}

/// A key as `inspect.lua` saw it.
pub(super) struct Sight {
    /// `None` if it is absent.
    outline: Option<Outline>,
    fields: BTreeMap<Vec<u8>, Option<Field>>,
    /// Whether only some of a hash's fields were asked for.
    pub(super) is_partial: bool,
}

/// The first instant at which Redis no longer serves what has this expiry.
fn gone_at(expiry: &Value) -> u64 {
    expiry.integer().and_then(|ms| u64::try_from(ms).ok()).map_or(NEVER, |ms| ms + 1)
}

impl Sight {
    pub(super) fn new(expiry: &Value, contents: &Value, is_partial: bool) -> Self {
        let bytes = |value: &Value| (*value != Value::Null).then(|| value.bytes().to_vec());
        let outline = (*contents != Value::Null).then(|| Outline {
            kind: contents.item(0).text().into(),
            digest: bytes(contents.item(1)),
            gone_at: gone_at(expiry),
        });
        let fields = contents.item(2).items().iter().map(|field| {
            let held = bytes(field.item(1)).map(|value| Field { value, gone_at: gone_at(field.item(2)) });
            (field.item(0).bytes().to_vec(), held)
        });
        Self { is_partial: is_partial && outline.is_some(), outline, fields: fields.collect() }
    }
}

/// The default is a key that the server does not hold.
#[derive(Default)]
pub(super) struct Snapshot {
    outline: Option<Outline>,
    fields: BTreeMap<Vec<u8>, Field>,
    /// How many fields go at each instant.
    field_ends: BTreeMap<u64, usize>,
}

impl Snapshot {
    /// Whether the server holds it, expired or not.
    pub(super) fn is_held(&self) -> bool {
        self.outline.is_some()
    }

    pub(super) fn is_large_hash(&self) -> bool {
        self.fields.len() > MAX_LISTED
    }

    /// When it is no longer served. A hash goes with the last of its fields.
    pub(super) fn gone_at(&self) -> u64 {
        match &self.outline {
            None => 0,
            Some(hash) if hash.kind == "hash" => {
                hash.gone_at.min(self.field_ends.last_key_value().map_or(0, |(&last, _)| last))
            }
            Some(other) => other.gone_at,
        }
    }

    /// Takes in a fresh look. `written` says that the server told of a write to the contents.
    pub(super) fn update(&mut self, key: &Key, sight: Sight, written: bool, now_ms: u64) -> Option<Change> {
        let Sight { outline, mut fields, is_partial } = sight;
        if !is_partial {
            for name in self.fields.keys() {
                fields.entry(name.clone()).or_default();
            }
        }
        let before = self.live_outline(now_ms);
        let mut differs = false;
        let mut numbers = Vec::new();
        for (name, new) in fields {
            let old = self.set_field(&name, new.clone()).filter(|_| before.is_some());
            let [old, new] = [old, new].map(|side| side.filter(|field| now_ms < field.gone_at));
            differs |= old != new;
            let [before, after] =
                [old, new].map(|side| number::<f64>(&side?.value).filter(|it| it.is_finite()));
            numbers.extend(before.or(after).map(|_| Number { name: escape(&name).into(), before, after }));
        }
        self.outline = outline;
        let after = self.live_outline(now_ms);
        differs |= before != after || (written && after.as_ref().is_some_and(|it| it.digest.is_none()));
        let expiry = match after.map(|_| self.gone_at()) {
            None => Expiry::Removed,
            Some(NEVER) => Expiry::Never,
            Some(at) => Expiry::At(at),
        };
        // A partial look cannot list them all, so it lists none that stayed the same.
        numbers.retain(|number| !is_partial || number.before != number.after);
        numbers.sort_by(|a, b| a.name.cmp(&b.name));
        differs.then(|| Change::new(key.entry(), numbers, expiry))
    }

    fn live_outline(&self, now_ms: u64) -> Option<Outline> {
        self.outline.clone().filter(|_| now_ms < self.gone_at())
    }

    /// Gives the field that was there.
    fn set_field(&mut self, name: &[u8], field: Option<Field>) -> Option<Field> {
        let old = match field {
            Some(field) => {
                *self.field_ends.entry(field.gone_at).or_default() += 1;
                self.fields.insert(name.to_vec(), field)
            }
            None => self.fields.remove(name),
        }?;
        match self.field_ends.get_mut(&old.gone_at) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.field_ends.remove(&old.gone_at)),
        }
        Some(old)
    }
}

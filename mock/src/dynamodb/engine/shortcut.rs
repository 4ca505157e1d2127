//! A way round dynoxide for an update that it has accepted before, but for its key and its integers, and
//! for a read of one whole item.
//!
//! dynoxide compiles its SQL and parses the expressions anew for each update, which takes twice as long
//! as all that the SDK does. A limiter sends the same few updates over and over. The `mock` benchmarks
//! measure what this saves.

use std::collections::VecDeque;

use dynoxide::{AttributeValue, DynoxideError, Item};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::plan::{Names, Plan, Values};
use super::record::Record;
use super::writes::CONDITION_FAILED_MESSAGE;

const MAX_SHAPES: usize = 32;
/// Well within DynamoDB's limit, so that dynoxide is the one to enforce it.
const MAX_ITEM_BYTES: usize = 64 << 10;
/// Of a key's text, which outweighs any integer.
const MAX_VALUE_BYTES: usize = 2 << 10;

/// An update with none but these members, and only integers for values.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "PascalCase")]
pub(super) struct PlainUpdate<'a> {
    table_name: &'a str,
    #[serde(rename = "Key")]
    _key: IgnoredAny,
    update_expression: &'a str,
    condition_expression: Option<&'a str>,
    expression_attribute_names: Option<Names<'a>>,
    expression_attribute_values: Values<'a>,
    return_values: Option<&'a str>,
    return_values_on_condition_check_failure: Option<&'a str>,
}

impl PlainUpdate<'_> {
    /// All that its validity depends on, the key aside.
    fn shape(&self) -> impl Iterator<Item = Option<&str>> {
        let names = self.expression_attribute_names.as_ref();
        let members = [
            Some(self.table_name),
            Some(self.update_expression),
            self.condition_expression,
            self.return_values,
            self.return_values_on_condition_check_failure,
            names.map(|_| "names"),
        ];
        let names =
            names.into_iter().flatten().flat_map(|(&placeholder, &name)| [Some(placeholder), Some(name)]);
        let values = self.expression_attribute_values.keys().map(|&placeholder| Some(placeholder));
        members.into_iter().chain(names).chain([None]).chain(values)
    }
}

/// The shapes of the updates that dynoxide ran last, each with its plan if it has one.
#[derive(Default)]
pub(super) struct Shortcuts(VecDeque<(Vec<Option<String>>, Option<Plan>)>);

impl Shortcuts {
    fn find(&self, update: &PlainUpdate) -> Option<&Option<Plan>> {
        let known = self.0.iter().find(|(shape, _)| shape.iter().map(Option::as_deref).eq(update.shape()));
        known.map(|(_, plan)| plan)
    }

    /// Notes that dynoxide ran this update to its end.
    pub(super) fn learn(&mut self, update: &PlainUpdate) {
        if self.find(update).is_none() {
            let names = update.expression_attribute_names.clone().unwrap_or_default();
            let plan = Plan::new(update.update_expression, update.condition_expression, &names);
            self.0.push_front((update.shape().map(|part| part.map(str::to_owned)).collect(), plan));
            self.0.truncate(MAX_SHAPES);
        }
    }

    /// The reply and the new item, or `None` if dynoxide must run it. `key` must be a valid one.
    pub(super) fn run(
        &self,
        update: &PlainUpdate,
        key: &Item,
        before: Option<&Record>,
    ) -> Option<dynoxide::Result<(Value, Item)>> {
        let (held_bytes, before) = (before.map_or(0, Record::bytes), before.map(|record| &record.item));
        let (plan, values) = (self.find(update)?.as_ref()?, &update.expression_attribute_values);
        if !plan.holds(before, values)? {
            let item = before.filter(|_| update.return_values_on_condition_check_failure == Some("ALL_OLD"));
            let message = CONDITION_FAILED_MESSAGE.to_owned();
            return Some(Err(DynoxideError::ConditionalCheckFailedException(message, item.cloned())));
        }
        let updated = plan.updated(before, values)?;
        let mut after = before.unwrap_or(key).clone();
        after.extend(updated.clone());
        let reply = match update.return_values {
            None | Some("NONE") => json!({}),
            Some("UPDATED_NEW") => json!({"Attributes": updated}),
            Some("ALL_NEW") => json!({"Attributes": after}),
            Some(_) => return None,
        };
        let names = updated.keys().chain(key.keys());
        let most_bytes = held_bytes + names.map(|name| name.len() + MAX_VALUE_BYTES).sum::<usize>();
        (most_bytes <= MAX_ITEM_BYTES).then_some(Ok((reply, after)))
    }
}

/// The reply to a `GetItem` with a valid key of `table`, or `None` if dynoxide must run it.
pub(super) fn get(body: &[u8], table: &str, item: Option<&Item>) -> Option<Value> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, rename_all = "PascalCase")]
    struct PlainGet<'a> {
        table_name: &'a str,
        #[serde(rename = "Key")]
        _key: IgnoredAny,
        #[serde(default, rename = "ConsistentRead")]
        _consistent_read: bool,
    }

    serde_json::from_slice::<PlainGet>(body).ok().filter(|get| get.table_name == table)?;
    let Some(item) = item else { return Some(json!({})) };
    // dynoxide chooses the order of a set's members.
    let is_scalar = |value| matches!(value, &AttributeValue::S(_) | &AttributeValue::N(_));
    item.values().all(is_scalar).then(|| json!({"Item": item}))
}

#[cfg(test)]
mod tests;

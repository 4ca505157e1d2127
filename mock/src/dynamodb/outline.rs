//! What a request on items addresses, read before it runs.

use std::collections::{BTreeMap, HashMap, HashSet};

use dynoxide::{AttributeValue, DynoxideError, Item};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::wire::decode;
use super::{arn, limits};

#[derive(Default)]
pub(super) struct Outline {
    /// One for each item addressed, or one for a whole query or scan.
    pub(super) parts: Vec<Part>,
    /// A transaction's idempotency token.
    pub(super) token: Option<String>,
    /// Why the body could not be read. Such a request must not run.
    pub(super) unreadable: Option<DynoxideError>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Part {
    /// The plain name, even if the request gives an ARN.
    pub(super) table_name: String,
    pub(super) index_name: Option<String>,
    key: Option<Item>,
    item: Option<Item>,
    consistent_read: Option<bool>,
    condition_expression: Option<Nesting>,
    filter_expression: Option<Nesting>,
    key_condition_expression: Option<Nesting>,
    update_expression: Option<Nesting>,
    expected: Option<BTreeMap<String, IgnoredAny>>,
    return_values_on_condition_check_failure: Option<String>,
    /// The values that a query's key condition requires, by attribute.
    #[serde(skip)]
    equalities: Item,
}

/// How deeply an expression may make dynoxide's parser recurse.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct Nesting(usize);

impl TryFrom<String> for Nesting {
    type Error = String;

    fn try_from(expression: String) -> Result<Self, String> {
        const MAX_NESTING: usize = 300;
        let (mut open, mut deepest) = (0_usize, 0);
        for byte in expression.bytes() {
            open = (open + usize::from(byte == b'(')).saturating_sub(usize::from(byte == b')'));
            deepest = deepest.max(open);
        }
        let words = expression.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let nesting = deepest + words.filter(|word| word.eq_ignore_ascii_case("NOT")).count();
        if nesting > MAX_NESTING {
            return Err(format!(
                "VALIDATION:An expression may nest {MAX_NESTING} parentheses and NOTs at most"
            ));
        }
        Ok(Self(nesting))
    }
}

impl Part {
    /// That of its deepest expression.
    pub(super) fn nesting(&self) -> usize {
        [
            self.condition_expression,
            self.filter_expression,
            self.key_condition_expression,
            self.update_expression,
        ]
        .into_iter()
        .flatten()
        .fold(0, |deepest, Nesting(nesting)| deepest.max(nesting))
    }

    /// Attributes that include the addressed item's key, or those of the key that a query fixes.
    pub(super) fn key_attributes(&self, operation: &str) -> Option<&Item> {
        match operation {
            "Scan" => None,
            "Query" => self.index_name.is_none().then_some(&self.equalities),
            "PutItem" => self.item.as_ref(),
            "GetItem" | "UpdateItem" | "DeleteItem" => self.key.as_ref(),
            _ => self.key.as_ref().or(self.item.as_ref()),
        }
    }

    pub(super) fn is_consistent(&self) -> bool {
        self.consistent_read == Some(true)
    }

    pub(super) fn has_condition(&self) -> bool {
        self.condition_expression.is_some() || self.expected.as_ref().is_some_and(|terms| !terms.is_empty())
    }

    pub(super) fn wants_item_on_failure(&self) -> bool {
        self.return_values_on_condition_check_failure.as_deref() == Some("ALL_OLD")
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Batch<T> {
    request_items: BTreeMap<String, T>,
}

impl<T> Batch<T> {
    fn by_table(self) -> dynoxide::Result<BTreeMap<String, T>> {
        let mut seen = HashSet::new();
        match self.request_items.keys().map(|table| arn::table_name(table)).find(|&name| !seen.insert(name)) {
            Some(name) => Err(DynoxideError::ValidationException(format!(
                "RequestItems may give the table {name} only once, by its name or by its ARN"
            ))),
            None => Ok(self.request_items),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Keys {
    keys: Vec<Item>,
    consistent_read: Option<bool>,
}

/// One member of a batch or a transaction, under the name of its kind.
type Member = BTreeMap<String, Option<Part>>;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Transaction {
    transact_items: Vec<Member>,
    client_request_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct KeyCondition {
    key_condition_expression: Option<String>,
    expression_attribute_names: Option<HashMap<String, String>>,
    expression_attribute_values: Option<Item>,
    key_conditions: Option<BTreeMap<String, Value>>,
}

impl KeyCondition {
    /// A key condition is only terms joined by AND, so each `=` stands between a name and a value.
    fn equalities(self) -> Item {
        let mut found = Item::new();
        let expression = self.key_condition_expression.unwrap_or_default().replace(['(', ')'], " ");
        let sides: Vec<&str> = expression.split('=').collect();
        for pair in sides.windows(2).filter(|pair| !pair[0].ends_with(['<', '>'])) {
            let left = pair[0].split_whitespace().next_back().unwrap_or_default();
            let right = pair[1].split_whitespace().next().unwrap_or_default();
            let (name, value) = if left.starts_with(':') { (right, left) } else { (left, right) };
            let name = self
                .expression_attribute_names
                .as_ref()
                .and_then(|names| names.get(name))
                .map_or(name, |name| name);
            if let Some(value) =
                self.expression_attribute_values.as_ref().and_then(|values| values.get(value))
            {
                found.insert(name.to_owned(), value.clone());
            }
        }
        for (name, term) in self.key_conditions.into_iter().flatten() {
            if term["ComparisonOperator"] == "EQ"
                && let Ok(value) = AttributeValue::deserialize(&term["AttributeValueList"][0])
            {
                found.insert(name, value);
            }
        }
        found
    }
}

fn members(list: Vec<Member>) -> impl Iterator<Item = Part> {
    list.into_iter().flat_map(Member::into_values).flatten()
}

impl Outline {
    pub(super) fn of(operation: &str, body: &[u8]) -> Self {
        Self::read(operation, body)
            .unwrap_or_else(|error| Self { unreadable: Some(error), ..Self::default() })
    }

    fn read(operation: &str, body: &[u8]) -> dynoxide::Result<Self> {
        limits::check(body)?;
        let mut outline = Self::default();
        match operation {
            "BatchGetItem" => {
                for (table, Keys { keys, consistent_read }) in decode::<Batch<Keys>>(body)?.by_table()? {
                    outline.parts.extend(keys.into_iter().map(|key| Part {
                        table_name: table.clone(),
                        key: Some(key),
                        consistent_read,
                        ..Part::default()
                    }));
                }
            }
            "BatchWriteItem" => {
                for (table, writes) in decode::<Batch<Vec<Member>>>(body)?.by_table()? {
                    outline.parts.extend(members(writes).map(|Part { key, item, .. }| Part {
                        table_name: table.clone(),
                        key,
                        item,
                        ..Part::default()
                    }));
                }
            }
            "TransactGetItems" | "TransactWriteItems" => {
                let transaction: Transaction = decode(body)?;
                outline.token = transaction.client_request_token;
                outline.parts.extend(
                    members(transaction.transact_items)
                        .map(|part| Part { consistent_read: Some(true), ..part }),
                );
            }
            "Query" => {
                outline
                    .parts
                    .push(Part { equalities: decode::<KeyCondition>(body)?.equalities(), ..decode(body)? });
            }
            _ => outline.parts.push(decode(body)?),
        }
        for part in &mut outline.parts {
            let prefix = part.table_name.len() - arn::table_name(&part.table_name).len();
            part.table_name.drain(..prefix);
        }
        Ok(outline)
    }
}

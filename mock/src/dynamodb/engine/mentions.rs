//! Where a request's body names tables and indexes.

use std::fmt;
use std::ops::Range;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::catalog::INDEX_LISTS;
use crate::dynamodb::arn;

pub(super) struct Mention {
    /// The bytes of its JSON string, quotes included.
    pub(super) span: Range<usize>,
    /// As the request has it, which for a table may be an ARN.
    pub(super) spelling: String,
    is_table: bool,
}

impl Mention {
    pub(super) fn name(&self) -> &str {
        if self.is_table { arn::table_name(&self.spelling) } else { &self.spelling }
    }
}

/// The table of an operation on one table.
pub(super) fn table(body: &[u8]) -> Option<String> {
    let spelling = text(members_named(serde_json::from_slice(body).ok()?, "TableName").last()?)?;
    Some(arn::table_name(&spelling).to_owned())
}

/// In the body's order. A member of the wrong shape is passed over, for dynoxide to refuse.
pub(super) fn mentions(body: &[u8]) -> serde_json::Result<Vec<Mention>> {
    let mut found = Vec::new();
    let mut note = |raw: &RawValue, is_table| {
        let start = raw.get().as_ptr().addr() - body.as_ptr().addr();
        let span = start..start + raw.get().len();
        found.extend(text(raw).map(|spelling| Mention { span, spelling, is_table }));
    };
    for (name, value) in serde_json::from_slice::<Members>(body)?.0 {
        match text(name).unwrap_or_default().as_str() {
            "TableName" => note(value, true),
            "IndexName" => note(value, false),
            "RequestItems" => members(value).for_each(|(table, _)| note(table, true)),
            "TransactItems" => elements(value)
                .flat_map(members)
                .flat_map(|(_, action)| members_named(action, "TableName"))
                .for_each(|table| note(table, true)),
            list if INDEX_LISTS.contains(&list) => elements(value)
                .flat_map(|index| members_named(index, "IndexName"))
                .for_each(|index| note(index, false)),
            _ => {}
        }
    }
    Ok(found)
}

fn text(raw: &RawValue) -> Option<String> {
    serde_json::from_str(raw.get()).ok()
}

fn elements(list: &RawValue) -> impl Iterator<Item = &RawValue> {
    serde_json::from_str::<Vec<&RawValue>>(list.get()).unwrap_or_default().into_iter()
}

fn members(object: &RawValue) -> impl Iterator<Item = (&RawValue, &RawValue)> {
    serde_json::from_str::<Members>(object.get()).unwrap_or_default().0.into_iter()
}

fn members_named<'a>(object: &'a RawValue, wanted: &'a str) -> impl Iterator<Item = &'a RawValue> {
    members(object).filter_map(move |(name, value)| (text(name)? == wanted).then_some(value))
}

/// An object's names and values, unparsed, since a parsed item is many times the size of its text.
#[derive(Default)]
struct Members<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some(member) = members.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

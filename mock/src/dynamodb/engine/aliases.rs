//! The names under which dynoxide knows tables and indexes.
//!
//! It gives each an SQLite table of the same name. SQLite ignores case, reserves some names, and holds
//! dynoxide's own tables too. So dynoxide sees only aliases, and clients never do.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};

use dynoxide::DynoxideError;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::catalog::Catalog;
use super::mentions::mentions;
use crate::dynamodb::arn;
use crate::dynamodb::wire::decode;

const PREFIX: &str = "alias-";
const ALIAS_BYTES: usize = PREFIX.len() + 16;
/// The members of a reply that hold a client's data. A batch's items are under `Responses`, by table.
const DATA: [&str; 6] = ["Item", "Items", "Attributes", "Keys", "LastEvaluatedKey", "ItemCollectionKey"];

/// A hash, since a name of the greatest length leaves no room for escapes. An invalid name stays as it is,
/// for dynoxide to refuse.
pub(super) fn alias(name: &str) -> String {
    if !arn::is_valid_name(name) {
        return name.to_owned();
    }
    let mut hasher = DefaultHasher::new();
    hasher.write(name.as_bytes());
    format!("{PREFIX}{:016x}", hasher.finish())
}

/// Decodes a request as dynoxide is to see it.
pub(super) fn disguised<T: DeserializeOwned>(body: &[u8]) -> dynoxide::Result<T> {
    let mentions =
        mentions(body).map_err(|error| DynoxideError::SerializationException(error.to_string()))?;
    let (mut disguised, mut copied) = (Vec::with_capacity(body.len() + ALIAS_BYTES), 0);
    for mention in mentions.iter().filter(|mention| arn::is_valid_name(mention.name())) {
        for piece in [&body[copied..mention.span.start], b"\"", alias(mention.name()).as_bytes(), b"\""] {
            disguised.extend_from_slice(piece);
        }
        copied = mention.span.end;
    }
    disguised.extend_from_slice(&body[copied..]);
    decode(&disguised)
}

/// Puts the names back in dynoxide's reply to `request`.
pub(super) fn reveal(reply: &mut Value, request: &[u8], catalog: &Catalog) {
    // Most replies name nothing.
    let spellings = LazyCell::new(|| {
        let mut spellings = HashMap::new();
        for mention in
            mentions(request).into_iter().flatten().filter(|mention| arn::is_valid_name(mention.name()))
        {
            let indexes = catalog.get(mention.name()).into_iter().flat_map(|table| &table.indexes);
            spellings.extend(indexes.map(|index| (alias(index), index.clone())));
            spellings.insert(alias(mention.name()), mention.spelling);
        }
        spellings
    });
    let spelling_of = |alias: &str| spellings.get(alias).map(String::as_str);
    let Value::Object(members) = reply else { return };
    for (name, value) in members.iter_mut().filter(|(name, _)| !DATA.contains(&name.as_str())) {
        match name.as_str() {
            "Responses" => reveal_names(value, &spelling_of),
            // These repeat an ARN that the request gave. A description or a message has the plain name.
            "ConsumedCapacity" | "ItemCollectionMetrics" | "UnprocessedKeys" => {
                reveal_within(value, &spelling_of);
            }
            _ => reveal_within(value, &|alias| spelling_of(alias).map(arn::table_name)),
        }
    }
}

type Lookup<'a, 'b> = &'a dyn Fn(&str) -> Option<&'b str>;

fn reveal_within(value: &mut Value, name_of: Lookup) {
    reveal_names(value, name_of);
    match value {
        Value::String(text) if text.contains(PREFIX) => *text = revealed(text, name_of),
        Value::Array(list) => list.iter_mut().for_each(|value| reveal_within(value, name_of)),
        Value::Object(members) => (members.iter_mut())
            .filter(|(name, _)| !DATA.contains(&name.as_str()))
            .for_each(|(_, value)| reveal_within(value, name_of)),
        _ => {}
    }
}

/// In the names of an object's own members.
fn reveal_names(value: &mut Value, name_of: Lookup) {
    if let Value::Object(members) = value {
        let rename = |(name, value): (String, Value)| (revealed(&name, name_of), value);
        *members = std::mem::take(members).into_iter().map(rename).collect();
    }
}

fn revealed(text: &str, name_of: Lookup) -> String {
    let (mut revealed, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(PREFIX) {
        if let Some(name) = text.get(start..start + ALIAS_BYTES).and_then(name_of) {
            revealed.extend([&text[copied..start], name]);
            copied = start + ALIAS_BYTES;
        }
    }
    revealed + &text[copied..]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Catalog, alias, reveal};

    #[test]
    fn data_that_looks_like_an_alias_is_left_alone() {
        let alias = alias("limits");
        let item = json!({&alias: {"S": alias}});
        let reply = |table: &str| {
            json!({
                "Items": [item],
                "Responses": {table: [item]},
                "CancellationReasons": [{"Item": item, "Message": format!("alias-{table}, {table}")}],
            })
        };
        let mut revealed = reply(&alias);
        reveal(&mut revealed, br#"{"TableName": "limits"}"#, &Catalog::default());
        assert_eq!(revealed, reply("limits"));
    }
}

//! The names that items have in the log.

use std::sync::Arc;

/// `hash | range`, with both values as they are. `table` is `None` for a run's main table.
///
/// Where that alone could be another item's name, a note in brackets follows. A name ends in `]` only if
/// it has a note, and without one its last `|` is the separator, so no two items share a name.
pub(super) fn entry(table: Option<&str>, hash: &str, range: Option<&str>) -> Arc<str> {
    let mut name = match range {
        Some(range) => [hash, " | ", range].concat(),
        None => hash.to_owned(),
    };
    let unclear = name.ends_with(']') || range.is_some_and(|range| range.contains('|'));
    match (table, unclear) {
        (None, false) => {}
        (None, true) => name += &format!(" [{}-byte hash key]", hash.len()),
        (Some(table), false) => name += &format!(" [table {table}]"),
        (Some(table), true) => name += &format!(" [table {table}, {}-byte hash key]", hash.len()),
    }
    name.into()
}

/// The name of the partition key that the items with this hash key share.
pub(super) fn partition(table: Option<&str>, hash: &str) -> Arc<str> {
    entry(table, hash, None)
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::entry;

    #[test]
    fn a_plain_key_reads_plainly() {
        assert_eq!(&*entry(None, "RL#alice", Some("perMin#60")), "RL#alice | perMin#60");
        assert_eq!(&*entry(Some("other"), "alice", None), "alice [table other]");
    }

    #[test]
    fn keys_that_imitate_the_format_keep_their_own_names() {
        let parts = ["", "a", " ", "|", " | ", "| ", " |", "]", " [table two]", " [1-byte hash key]"];
        let texts: Vec<String> = parts.iter().flat_map(|a| parts.map(|b| [a, b].concat())).collect();
        for main_has_range in [false, true] {
            let mut owners = HashMap::new();
            for (table, has_range) in [(None, main_has_range), (Some("two"), true), (Some("three"), false)] {
                for (hash, range) in texts.iter().flat_map(|a| texts.iter().map(move |b| (a, b))) {
                    let key = (table, hash, has_range.then_some(range.as_str()));
                    assert_eq!(*owners.entry(entry(key.0, key.1, key.2)).or_insert(key), key);
                }
            }
        }
    }
}

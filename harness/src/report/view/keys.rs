//! Short labels for keys, such that different keys never look the same.
//!
//! Everything outside printable ASCII is escaped. That shows invisible characters and tells look-alikes
//! apart with no table of either, and leaves `…` free to mean a cut.

use std::collections::BTreeMap;

use crate::history::Run;
use crate::scenario::{KeyId, Keys};
use crate::text::{counted, grouped};

const WHOLE_KEY_COLUMNS: usize = 40;
const WHOLE_ENTRY_COLUMNS: usize = 64;
/// About how many columns are kept at each end of a long key, and on each side of a difference.
const END_COLUMNS: usize = 5;
const SIDE_COLUMNS: usize = 2;
/// A difference this far into two keys is hard to count by eye.
const LATE_BYTES: usize = 16;

pub(super) struct Labels(BTreeMap<KeyId, Label>);

struct Label {
    /// The key, escaped and perhaps cut.
    bare: String,
    /// In quotes, and with its length if it is cut.
    quoted: String,
}

impl Labels {
    pub(super) fn new(run: &Run, calls: &[usize]) -> Self {
        let ids = calls.iter().map(|&index| run.history.records[index].key).filter(|&id| id != Keys::NONE);
        let keys: BTreeMap<KeyId, &str> = ids.map(|id| (id, run.keys.text(id))).collect();
        let mut labels = BTreeMap::<KeyId, Label>::new();
        for (&id, key) in &keys {
            let others = keys.iter().filter(|&(&other, _)| other != id);
            let mut label = Label::new(key, others.map(|(_, other)| shared_bytes(key, other)).max());
            if labels.values().any(|known| known.quoted == label.quoted) {
                label.quoted += &format!(" (key {})", id + 1);
            }
            labels.insert(id, label);
        }
        Self(labels)
    }

    pub(super) fn label(&self, id: KeyId) -> &str {
        self.0.get(&id).map_or("", |label| &label.quoted)
    }

    /// The name of a backend entry, in which the call's key is cut as it is in the call's row.
    pub(super) fn entry(&self, run: &Run, id: KeyId, entry: &str) -> String {
        if let (Some(label), Some((before, after))) = (self.0.get(&id), entry.split_once(run.keys.text(id)))
            && label.bare.contains('…')
        {
            return [shortened(before), label.bare.clone(), shortened(after)].concat();
        }
        shortened(entry)
    }

    /// Says where the wrong call's key parts from the one most like it, if that is far in.
    pub(super) fn late_difference(&self, run: &Run, calls: &[usize], wrong: usize) -> Option<String> {
        let id = |index: usize| run.history.records[index].key;
        self.0.get(&id(wrong)).filter(|label| label.bare.contains('…'))?;
        let (shared, other) = (calls.iter().filter(|&&index| id(index) != id(wrong)))
            .map(|&index| (shared_bytes(run.keys.text(id(wrong)), run.keys.text(id(index))), index))
            .max()?;
        let (first, second) = (other.min(wrong) + 1, other.max(wrong) + 1);
        (shared >= LATE_BYTES).then(|| {
            format!(
                "The keys of calls {first} and {second} share their first {} bytes.",
                grouped(shared as u64)
            )
        })
    }
}

impl Label {
    /// `difference` is the byte at which the key parts from the one most like it.
    fn new(key: &str, difference: Option<usize>) -> Self {
        if columns(key, WHOLE_KEY_COLUMNS + 1) <= WHOLE_KEY_COLUMNS {
            return Self { bare: escaped(key), quoted: format!("\"{}\"", escaped(key)) };
        }
        let around = difference.map(|at| {
            let at = key.floor_char_boundary(at);
            let next = key.ceil_char_boundary((at + 1).min(key.len()));
            (at - tail(&key[..at], SIDE_COLUMNS), next + head(&key[next..], SIDE_COLUMNS))
        });
        let ends = [(0, head(key, END_COLUMNS)), (key.len() - tail(key, END_COLUMNS), key.len())];
        let mut kept: Vec<_> = ends.into_iter().chain(around).collect();
        kept.sort_unstable();
        let (mut bare, mut done) = (String::new(), 0);
        for (start, end) in kept {
            if start > done {
                bare.push('…');
            }
            bare += &escaped(&key[start.max(done)..end.max(done)]);
            done = done.max(end);
        }
        Self { quoted: format!("\"{bare}\" ({})", counted(key.len() as u64, "byte")), bare }
    }
}

fn shared_bytes(one: &str, other: &str) -> usize {
    one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count()
}

fn escaped(text: &str) -> String {
    text.chars().map(escape).collect()
}

fn escape(character: char) -> String {
    match character {
        '\'' => "'".into(),
        '\0' => r"\0".into(),
        other => other.escape_default().to_string(),
    }
}

/// The width of the first `most` characters when escaped.
fn columns(text: &str, most: usize) -> usize {
    text.chars().take(most).map(|character| escape(character).len()).sum()
}

/// The length in bytes of as many characters as it takes to fill `columns`.
fn filling(characters: impl Iterator<Item = char>, columns: usize) -> usize {
    let mut filled = 0;
    let has_room = |&character: &char| {
        let had_room = filled < columns;
        filled += escape(character).len();
        had_room
    };
    characters.take_while(has_room).map(char::len_utf8).sum()
}

fn head(text: &str, columns: usize) -> usize {
    filling(text.chars(), columns)
}

fn tail(text: &str, columns: usize) -> usize {
    filling(text.chars().rev(), columns)
}

fn shortened(text: &str) -> String {
    let start = head(text, WHOLE_ENTRY_COLUMNS / 2);
    let end = text.len() - tail(text, WHOLE_ENTRY_COLUMNS / 2);
    if start < end {
        format!("{}…{}", escaped(&text[..start]), escaped(&text[end..]))
    } else {
        escaped(text)
    }
}

#[cfg(test)]
mod tests {
    use super::{Label, shared_bytes};

    #[test]
    fn two_keys_look_different_wherever_they_differ() {
        for filler in ["a", " ", "é", "\0", "🦀"] {
            for (one, other) in [("x", "y"), ("é", "e\u{301}"), ("é", "è"), ("", "\u{200b}"), ("…", "")]
            {
                for (before, after) in (0..40).flat_map(|before| [0, 1, 7, 300].map(|after| (before, after)))
                {
                    let keys =
                        [one, other].map(|middle| filler.repeat(before) + middle + &filler.repeat(after));
                    let difference = Some(shared_bytes(&keys[0], &keys[1]));
                    let [one, other] = keys.each_ref().map(|key| Label::new(key, difference));
                    assert_ne!(one.quoted, other.quoted, "{keys:?}");
                    assert!(one.quoted.len() < 80 && one.bare.replace('…', "").is_ascii(), "{}", one.quoted);
                }
            }
        }
    }
}

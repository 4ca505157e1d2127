//! Keys, and their names in the log.

use std::fmt::Write;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub(super) database: u32,
    pub(super) name: Vec<u8>,
}

impl Key {
    /// The key as text that no other key has.
    pub(super) fn entry(&self) -> Arc<str> {
        match self.database {
            0 => escape(&self.name).into(),
            database => format!("\\db{database}:{}", escape(&self.name)).into(),
        }
    }
}

/// Doubles each backslash, and writes a byte that is not UTF-8 as `\xNN`.
pub(super) fn escape(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(&chunk.valid().replace('\\', "\\\\"));
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

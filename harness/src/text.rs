//! Showing text that a subject or a file chose, so that it stays text.

use std::fmt::Write;

/// `text` on one line with control and invisible characters escaped, cut to about `most` characters.
pub(crate) fn excerpt(text: &str, most: usize) -> String {
    let mut shown = String::new();
    for character in text.chars().take(most) {
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            other => {
                let _ = write!(shown, "{}", other.escape_debug());
            }
        }
    }
    if text.chars().nth(most).is_some() {
        shown.push('…');
    }
    shown
}

/// `count` followed by `noun`, which takes an "s" unless there is one.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

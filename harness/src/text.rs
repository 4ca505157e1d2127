//! Showing text that a subject or a file chose, so that it stays text, and numbers that people read.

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

/// The whole of `text` on one line, with control and invisible characters escaped.
pub(crate) fn visible(text: &str) -> String {
    excerpt(text, usize::MAX)
}

/// `word` as a POSIX shell must be given it.
pub(crate) fn shell_word(word: &str) -> String {
    shlex::Quoter::new().allow_nul(true).quote(word).unwrap_or_default().into_owned()
}

/// A message followed by the end of a process's standard error, if it wrote any.
pub(crate) fn with_log(message: String, log: &str) -> String {
    with_end_of("standard error", message, log)
}

/// The same for any of its streams.
pub(crate) fn with_end_of(stream: &str, message: String, log: &str) -> String {
    if log.trim().is_empty() {
        return message;
    }
    let lines = log.lines().map(|line| format!("\n  | {}", excerpt(line, 300)));
    format!("{message}\nIts {stream} ends with:{}", lines.collect::<String>())
}

/// Says that `name` is not `what`, such as "a profile field", and which of the `known` ones is most like it.
pub(crate) fn unknown(name: &str, what: &str, known: impl IntoIterator<Item = &'static str>) -> String {
    let name = excerpt(name, 60);
    let plain = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    let likeness = |known: &&str| (1e6 * strsim::jaro_winkler(&plain(&name), &plain(known))) as u32;
    let nearest = known.into_iter().max_by_key(likeness).unwrap_or_default();
    format!("`{name}` is not {what}, and was ignored; the nearest is `{nearest}`")
}

/// `count` followed by `noun`, which takes an "s" unless there is one.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// `1,234,567`.
pub(crate) fn grouped(number: u64) -> String {
    match number {
        ..1_000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1_000), number % 1_000),
    }
}

/// An exact length of time, in the largest unit that keeps it whole.
pub(crate) fn span(ms: u64) -> String {
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "min"), (1_000, "s")];
    let whole = units.into_iter().find(|&(length, _)| ms > 0 && ms.is_multiple_of(length));
    let (length, unit) = whole.unwrap_or((1, "ms"));
    format!("{} {unit}", grouped(ms / length))
}

#[cfg(test)]
mod tests {
    use super::{grouped, span, visible};

    #[test]
    fn numbers_and_spans_stay_exact() {
        assert_eq!([0, 999, 1_000, 12_003_004].map(grouped), ["0", "999", "1,000", "12,003,004"]);
        assert_eq!([0, 1_500, 90_000, 7_200_000].map(span), ["0 ms", "1,500 ms", "90 s", "2 h"]);
    }

    #[test]
    fn nothing_that_moves_a_cursor_or_breaks_xml_is_left() {
        let shown = visible("é\0\n\u{1b}\u{9b}\u{202e}\u{2028}\u{ffff}");
        assert_eq!(shown, r"é\0\n\u{1b}\u{9b}\u{202e}\u{2028}\u{ffff}");
    }
}

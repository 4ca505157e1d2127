//! Breaking text into lines.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Keeping a longer phrase whole would leave the line before it half empty.
const LONGEST_PHRASE: usize = 48;

/// Lines of at most `width` columns. What is in quotes or brackets stays together where it can.
pub(super) fn wrap(text: &str, width: usize) -> Vec<String> {
    let words = phrases(text).into_iter().flat_map(|phrase| {
        if phrase.width() <= width.min(LONGEST_PHRASE) { vec![phrase] } else { phrase.split(' ').collect() }
    });
    fill(words.flat_map(|word| pieces(word, width)), width)
}

/// Puts as many of `items` on each line as fit, with a space between them.
pub(super) fn fill<'a>(items: impl IntoIterator<Item = &'a str>, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        match lines.last_mut() {
            Some(line) if line.width() + 1 + item.width() <= width => *line += &format!(" {item}"),
            _ => lines.push(item.into()),
        }
    }
    lines
}

/// Whether a space is inside a JSON field, a time or a span.
fn binds(before: &str, after: &str) -> bool {
    let next_word = after.split([' ', ',', ';']).next().unwrap_or_default();
    let is_unit = ["ms", "s", "min", "h", "d"].contains(&next_word);
    before.ends_with("\":") || before.ends_with(" until") || is_unit
}

/// Splits at the spaces that are outside quotes and brackets, and bind nothing.
fn phrases(text: &str) -> Vec<&str> {
    let (mut phrases, mut start) = (Vec::new(), 0);
    let (mut is_quoted, mut is_bracketed, mut is_escaped) = (false, false, false);
    for (at, character) in text.char_indices() {
        match character {
            '"' if !is_escaped => is_quoted = !is_quoted,
            '(' | ')' if !is_quoted => is_bracketed = character == '(',
            ' ' if !is_quoted && !is_bracketed && !binds(&text[..at], &text[at + 1..]) => {
                phrases.push(&text[start..at]);
                start = at + 1;
            }
            _ => {}
        }
        is_escaped = character == '\\' && !is_escaped;
    }
    phrases.extend((start < text.len()).then(|| &text[start..]));
    phrases
}

fn pieces(word: &str, width: usize) -> Vec<&str> {
    let (mut pieces, mut start, mut filled) = (Vec::new(), 0, 0);
    for (at, character) in word.char_indices() {
        let columns = character.width().unwrap_or(0);
        if filled + columns > width && at > start {
            pieces.push(&word[start..at]);
            (start, filled) = (at, 0);
        }
        filled += columns;
    }
    pieces.push(&word[start..]);
    pieces
}

/// The narrowest that `text` can be wrapped to without breaking a phrase.
pub(super) fn widest_phrase(text: &str) -> usize {
    phrases(text).into_iter().map(UnicodeWidthStr::width).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::wrap;

    #[test]
    fn a_quoted_key_keeps_its_spaces_and_a_long_word_is_broken() {
        assert_eq!(wrap(r#"hit "a \"  b " (9 bytes)"#, 12), ["hit", r#""a \"  b ""#, "(9 bytes)"]);
        assert_eq!(wrap("日本語日本語 x", 5), ["日本", "語日", "本語", "x"]);
    }
}

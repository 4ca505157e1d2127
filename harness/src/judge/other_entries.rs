//! Leaving out the backend's entries that a subject declares to be no counters.

use std::borrow::Cow;

use crate::history::Run;

/// An entry's name from after the case's namespace and the mark that follows it, if it has them.
pub(crate) fn without_namespace(entry: &str) -> &str {
    // `rt`, ten hexadecimal digits, `c`, and nine more.
    const LENGTH: usize = 22;
    let is_namespace = |&at: &usize| {
        let digits = entry.as_bytes().get(at + 2..at + LENGTH);
        digits.is_some_and(|digits| digits[10] == b'c' && digits.iter().all(u8::is_ascii_hexdigit))
    };
    let rest = entry.match_indices("rt").map(|(at, _)| at).find(is_namespace).map(|at| &entry[at + LENGTH..]);
    rest.map_or(entry, |rest| {
        rest.trim_start_matches(|mark: char| mark.is_ascii_punctuation() || mark == ' ')
    })
}

pub(super) fn without<'a>(run: &'a Run, prefixes: &[String]) -> Cow<'a, Run> {
    if prefixes.is_empty() {
        return Cow::Borrowed(run);
    }
    let is_counter = |entry: &str| {
        !prefixes
            .iter()
            .any(|prefix| entry.starts_with(prefix) || without_namespace(entry).starts_with(prefix))
    };
    let mut run = run.clone();
    for exchange in run.history.requests.iter_mut().map(|request| &mut request.exchange) {
        let had_entries = !exchange.entries.is_empty();
        exchange.changes.retain(|change| is_counter(&change.entry));
        exchange.entries.retain(|entry| is_counter(entry));
        // It stays in the log, since a fault that it meets still excuses its call.
        if had_entries && exchange.entries.is_empty() && exchange.changes.is_empty() {
            exchange.access = ratetwin_mock::Access::Read;
        }
    }
    Cow::Owned(run)
}

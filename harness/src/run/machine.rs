//! Telling a fault of the machine from a fault of the store.

use crate::reply::Outcome;
use crate::text::{excerpt, grouped};

/// How the system, SQLite, Node and Python say that a resource has run out, in lower case.
const EXHAUSTION: &[&str] = &[
    "no space left on device",
    "disk is full",
    "disk quota exceeded",
    "too many open files",
    "cannot allocate memory",
    "enospc",
    "emfile",
];
/// How Postgres and MySQL say that they take no more connections.
const SERVER_FULL: &[&str] =
    &["too many clients already", "remaining connection slots", "too many connections"];
/// With less room than this, any error may come from a failed write.
const LEAST_FREE_BYTES: u64 = 8 << 20;

/// What is wrong with the machine, if that can explain a failure among these outcomes.
pub(super) fn fault<'a>(
    outcomes: impl Iterator<Item = &'a Outcome> + Clone,
    log: &'a str,
    may_use_disk: bool,
) -> Option<String> {
    let mut messages = outcomes.filter_map(|outcome| match outcome {
        Outcome::Failed { message, .. } | Outcome::Crashed(message) => Some(&**message),
        _ => None,
    });
    messages.clone().next()?;
    if let Some(said) = messages.clone().find(|text| has_any(text, SERVER_FULL)) {
        let said = excerpt(said, 300);
        return Some(format!(
            "the server takes no more connections, so close each store's or allow more; it said \"{said}\""
        ));
    }
    let is_exhaustion = |text: &&str| has_any(text, EXHAUSTION);
    let folder = std::env::temp_dir();
    let free = free_bytes(&folder).filter(|&free| may_use_disk && free < LEAST_FREE_BYTES);
    let said = messages.find(is_exhaustion).or_else(|| log.lines().find(is_exhaustion));
    let cause = match free {
        Some(free) => {
            format!("the disk is nearly full, with {} kB free in {}", grouped(free >> 10), folder.display())
        }
        None => said.map(|_| "the machine has run out of disk space, memory or open files")?.into(),
    };
    let said = said
        .filter(|_| free.is_none())
        .map_or_else(String::new, |said| format!("; it said \"{}\"", excerpt(said, 300)));
    Some(format!("{cause}, which is no fault of the store's{said}"))
}

fn has_any(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|words| text.contains(words))
}

#[cfg(unix)]
fn free_bytes(folder: &std::path::Path) -> Option<u64> {
    rustix::fs::statvfs(folder).ok().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

#[cfg(not(unix))]
fn free_bytes(_: &std::path::Path) -> Option<u64> {
    None
}

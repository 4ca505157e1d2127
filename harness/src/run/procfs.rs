//! What Linux tells of processes and their threads.

use std::fs;
use std::path::PathBuf;

/// The folder in `/proc` of each of a process's threads. None on a system without it.
pub(crate) fn threads(process: u32) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// A process, then its descendants as far as the system tells.
pub(crate) fn processes(root: u32) -> Vec<u32> {
    let (mut found, mut visited) = (vec![root], 0);
    while let Some(&parent) = found.get(visited) {
        for children in threads(parent).filter_map(|thread| fs::read_to_string(thread.join("children")).ok())
        {
            found.extend(children.split_whitespace().filter_map(|id| id.parse::<u32>().ok()));
        }
        visited += 1;
    }
    found
}

/// Whether any thread of these processes is running or waits for a core. `None` where there is no telling.
pub(crate) fn is_working(processes: &[u32]) -> Option<bool> {
    let mut states = (processes.iter().flat_map(|&process| threads(process)))
        .filter_map(|thread| fs::read(thread.join("stat")).ok())
        // The state follows the thread's name, which is in brackets and may hold any.
        .filter_map(|stat| stat.get(stat.iter().rposition(|&byte| byte == b')')? + 2).copied())
        .peekable();
    states.peek()?;
    Some(states.any(|state| matches!(state, b'R' | b'D')))
}

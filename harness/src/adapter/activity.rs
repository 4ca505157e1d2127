//! Whether an adapter is still at work, which tells the scheduler that more requests may come.

use std::cell::{Cell, OnceCell};
use std::fs;
use std::time::Duration;

use super::process_tree::{processes, threads};

/// An adapter that has not come to rest so many times running has a thread that never does.
const MOST_RESTLESS_WAITS: u32 = 10;

#[derive(Default)]
pub(crate) struct Activity {
    process: u32,
    /// It and its descendants, looked up once a case.
    tree: OnceCell<Vec<u32>>,
    restless_waits: Cell<u32>,
    held_up: Cell<Duration>,
}

impl Activity {
    pub(super) fn follow(&mut self, process: u32) {
        (self.process, self.tree) = (process, OnceCell::new());
    }

    /// Whether any of its threads is running or waits for a core. `None` where there is no telling.
    pub(crate) fn is_working(&self) -> Option<bool> {
        if self.restless_waits.get() >= MOST_RESTLESS_WAITS {
            return None;
        }
        let tree = self.tree.get_or_init(|| processes(self.process));
        let mut states = (tree.iter().flat_map(|&process| threads(process)))
            .filter_map(|thread| fs::read(thread.join("stat")).ok())
            // The state follows the thread's name, which is in brackets and may hold any.
            .filter_map(|stat| stat.get(stat.iter().rposition(|&byte| byte == b')')? + 2).copied())
            .peekable();
        states.peek()?;
        Some(states.any(|state| matches!(state, b'R' | b'D')))
    }

    /// Notes a wait for the adapter to come to rest, which does not count towards a call's time-out.
    pub(crate) fn note_wait(&self, length: Duration, in_vain: bool) {
        self.held_up.set(self.held_up.get() + length);
        if self.restless_waits.get() < MOST_RESTLESS_WAITS {
            self.restless_waits.set(if in_vain { self.restless_waits.get() + 1 } else { 0 });
        }
    }

    /// All the time for which the scheduler has held its requests back.
    pub(super) fn held_up(&self) -> Duration {
        self.held_up.get()
    }
}

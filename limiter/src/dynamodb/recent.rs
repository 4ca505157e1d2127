//! What the table said in the last five seconds, so that a flood need not ask again.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;
use tokio::time::Instant;

use super::TableError;
use crate::Window;
use crate::window::Step;

pub(super) const LIFETIME_MS: u64 = 5_000;
const CAPACITY: usize = 10_000;

/// A time on both clocks. Either can end an entry, so that neither can stretch its life.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub(super) wall_ms: u64,
    pub(super) monotonic: Instant,
}

impl Moment {
    fn is_fresh_at(self, now: Self) -> bool {
        now.wall_ms.checked_sub(self.wall_ms).is_some_and(|age| age < LIFETIME_MS)
            && now.monotonic - self.monotonic < Duration::from_millis(LIFETIME_MS)
    }
}

/// Something known of one key in one window. One kind never replaces another.
pub(super) enum Fact {
    /// The count, at its cap, that was read after a key-range throttle.
    Flood(u64),
    /// The throttle of a write, after which a read was throttled too.
    Unreadable(TableError),
    /// The count, at its cap, that a failed condition returned.
    Full(u64),
}

struct Entry {
    serial: u64,
    window: Window,
    end: u64,
    fact: Fact,
}

/// Entries by serial number, which is also the order in which they expire.
type Queue = BTreeMap<u64, (Moment, Arc<str>)>;

/// Call [`expire`](Self::expire) before each use. That keeps the queues in order on both clocks,
/// and leaves only live entries.
#[derive(Default)]
pub(super) struct Recent {
    by_key: HashMap<Arc<str>, Vec<Entry>, ahash::RandomState>,
    full: Queue,
    throttled: Queue,
    serials: u64,
}

/// The facts about one key.
#[derive(Clone, Copy)]
pub(super) struct Facts<'a>(&'a [Entry]);

impl<'a> Facts<'a> {
    pub(super) fn of(self, step: Step) -> impl Iterator<Item = &'a Fact> {
        self.0.iter().filter(move |entry| entry.is_of(step)).map(|entry| &entry.fact)
    }
}

impl Entry {
    fn is_of(&self, step: Step) -> bool {
        self.window == step.window && self.end == step.end
    }
}

impl Recent {
    /// Forgets what is too old, and what the wall clock now places in the future.
    pub(super) fn expire(&mut self, now: Moment) {
        while let Some(serial) = stale_end(&self.full, now).or_else(|| stale_end(&self.throttled, now)) {
            self.forget(serial);
        }
    }

    pub(super) fn facts(&self, key: &str) -> Facts<'_> {
        Facts(self.by_key.get(key).map_or(&[], Vec::as_slice))
    }

    pub(super) fn remember(&mut self, key: &str, step: Step, fact: Fact, now: Moment) {
        let same = |entry: &&Entry| entry.is_of(step) && discriminant(&entry.fact) == discriminant(&fact);
        if let Some(older) = self.facts(key).0.iter().find(same) {
            self.forget(older.serial);
        }

        self.serials += 1;
        let key = Arc::<str>::from(key);
        let queue = if matches!(fact, Fact::Full(_)) { &mut self.full } else { &mut self.throttled };
        queue.insert(self.serials, (now, key.clone()));
        let entry = Entry { serial: self.serials, window: step.window, end: step.end, fact };
        self.by_key.entry(key).or_default().push(entry);

        // Losing a `Full` entry costs one write. Losing another kind can let a flood through.
        if self.full.len() + self.throttled.len() > CAPACITY
            && let Some(&serial) = self.full.keys().chain(self.throttled.keys()).next()
        {
            self.forget(serial);
        }
    }

    fn forget(&mut self, serial: u64) {
        if let Some((_, key)) = self.full.remove(&serial).or_else(|| self.throttled.remove(&serial))
            && let Some(entries) = self.by_key.get_mut(&key)
        {
            entries.retain(|entry| entry.serial != serial);
            if entries.is_empty() {
                self.by_key.remove(&key);
            }
        }
    }
}

/// The oldest or the newest entry, if it is no longer fresh.
fn stale_end(queue: &Queue, now: Moment) -> Option<u64> {
    let ends = [queue.first_key_value()?, queue.last_key_value()?];
    ends.iter().find(|(_, (stored, _))| !stored.is_fresh_at(now)).map(|&(&serial, _)| serial)
}

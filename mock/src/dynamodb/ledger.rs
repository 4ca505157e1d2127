//! Items over time: what each holds, what a stale read sees of it, and when its TTL deletes it.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use ahash::AHashMap;

use crate::{Expiry, Moment, Settings};

/// DynamoDB deletes an item once its TTL is below the clock's whole seconds.
pub(super) fn expiry_of(ttl_seconds: u64) -> Expiry {
    Expiry::At(ttl_seconds.saturating_add(1).saturating_mul(1000))
}

struct Slot<V> {
    item: V,
    delete_at_ms: Option<u64>,
}

pub(super) struct Ledger<V> {
    settings: Settings,
    slots: AHashMap<Arc<str>, Slot<V>>,
    /// For each recently written entry: when each write was made, and what it replaced.
    replaced: AHashMap<Arc<str>, VecDeque<(u64, Option<V>)>>,
    /// The same writes, oldest first.
    recent: VecDeque<(u64, Arc<str>)>,
    deletions: BTreeSet<(u64, Arc<str>)>,
}

impl<V: PartialEq> Ledger<V> {
    pub(super) fn new() -> Self {
        Self {
            settings: Settings::default(),
            slots: AHashMap::new(),
            replaced: AHashMap::new(),
            recent: VecDeque::new(),
            deletions: BTreeSet::new(),
        }
    }

    pub(super) fn restart(&mut self, settings: Settings) {
        // Clearing costs by capacity, so one flood must not slow every later run.
        const KEPT_CAPACITY: usize = 64;
        self.settings = settings;
        self.slots.clear();
        self.slots.shrink_to(KEPT_CAPACITY);
        self.replaced.clear();
        self.replaced.shrink_to(KEPT_CAPACITY);
        self.recent.clear();
        self.deletions.clear();
    }

    pub(super) fn get(&self, entry: &str) -> Option<&V> {
        self.slots.get(entry).map(|slot| &slot.item)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &V)> {
        self.slots.iter().map(|(entry, slot)| (entry, &slot.item))
    }

    /// What a read that is not consistent sees of an entry, if that is not what the entry holds.
    pub(super) fn stale(&self, entry: &str) -> Option<Option<&V>> {
        let (_, seen) = self.replaced.get(entry)?.front()?;
        Some(seen.as_ref()).filter(|&seen| seen != self.get(entry))
    }

    /// The entries that may be stale.
    pub(super) fn recently_written(&self) -> impl Iterator<Item = &Arc<str>> {
        self.replaced.keys()
    }

    /// Stores or removes an item.
    pub(super) fn write(&mut self, entry: &Arc<str>, item: Option<V>, expiry: Expiry, now: Moment) {
        let delete_at_ms = self.deletion_time(expiry);
        let old = match item {
            Some(item) => self.slots.insert(Arc::clone(entry), Slot { item, delete_at_ms }),
            None => self.slots.remove(entry),
        };
        self.move_deletion(entry, old.as_ref().and_then(|slot| slot.delete_at_ms), delete_at_ms);
        if self.settings.stale_ms.is_some() {
            let writes = self.replaced.entry(Arc::clone(entry)).or_default();
            // Writes at one instant reach the replicas together, so no read sees a version between them.
            if writes.back().is_none_or(|&(at_ms, _)| at_ms != now.elapsed_ms) {
                writes.push_back((now.elapsed_ms, old.map(|slot| slot.item)));
                self.recent.push_back((now.elapsed_ms, Arc::clone(entry)));
            }
        }
    }

    pub(super) fn set_expiry(&mut self, entry: &Arc<str>, expiry: Expiry) {
        let delete_at_ms = self.deletion_time(expiry);
        let Some(slot) = self.slots.get_mut(entry) else { return };
        let old = std::mem::replace(&mut slot.delete_at_ms, delete_at_ms);
        self.move_deletion(entry, old, delete_at_ms);
    }

    /// Removes every trace of the items that `doomed` picks, past versions included.
    pub(super) fn forget(&mut self, doomed: impl Fn(&V) -> bool) {
        self.slots.retain(|_, slot| !doomed(&slot.item));
        self.deletions.retain(|(_, entry)| self.slots.contains_key(entry));
        self.replaced.retain(|_, writes| !writes.iter().any(|(_, old)| old.as_ref().is_some_and(&doomed)));
    }

    /// Lets writes reach every replica, and deletes the items that are due, handing each to `deleted`.
    pub(super) fn advance(&mut self, now: Moment, mut deleted: impl FnMut(Arc<str>, V)) {
        let horizon_ms = now.elapsed_ms.saturating_sub(self.settings.stale_ms.unwrap_or(0));
        while let Some((_, entry)) = self.recent.pop_front_if(|(at_ms, _)| *at_ms < horizon_ms) {
            let Some(writes) = self.replaced.get_mut(&entry) else { continue };
            writes.pop_front_if(|(at_ms, _)| *at_ms < horizon_ms);
            if writes.is_empty() {
                self.replaced.remove(&entry);
            }
        }
        while self.deletions.first().is_some_and(|(at_ms, _)| *at_ms <= now.wall_ms)
            && let Some((_, entry)) = self.deletions.pop_first()
        {
            self.replaced.remove(&entry);
            if let Some(slot) = self.slots.remove(&entry) {
                deleted(entry, slot.item);
            }
        }
    }

    fn deletion_time(&self, expiry: Expiry) -> Option<u64> {
        let Expiry::At(at_ms) = expiry else { return None };
        at_ms.checked_add(self.settings.delete_after_ms?)
    }

    fn move_deletion(&mut self, entry: &Arc<str>, from_ms: Option<u64>, to_ms: Option<u64>) {
        if from_ms == to_ms {
            return;
        }
        if let Some(at_ms) = from_ms {
            self.deletions.remove(&(at_ms, Arc::clone(entry)));
        }
        self.deletions.extend(to_ms.map(|at_ms| (at_ms, Arc::clone(entry))));
    }
}

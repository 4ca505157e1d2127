//! One window's counts, shared by threads.
//!
//! Each window starts in one table under one lock, which makes a quiet store cheap to create, turn
//! over and drop. It spreads over shards when it grows or threads collide, so that they rarely wait
//! for each other and no table gets large enough for its growth to be felt.
//!
//! Locks are taken root first, then one shard.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::ceiling::{Full, Share};
use super::lock::Lock;
use super::table::{Key, Table};
use crate::sync::{AtomicU64, MutexGuard, SHARDS};

/// A window spreads once its keys fill this much: some 600 keys of 16 bytes.
const SPREAD_BYTES: usize = 16 << 10;
/// A table this small is reused by the next window.
const REUSE_BYTES: usize = 2 << 10;
/// A call stops freeing ended windows once it has freed this much. The next call goes on.
pub(super) const FREE_BYTES: usize = 4 << 20;
/// What a slot needs once it has spread: the shards, and a list of ended tables, the spare's among them.
const SHARDS_BYTES: usize = SHARDS * (size_of::<Shard>() + 4 * size_of::<Table>());
/// Under a ceiling, a window stays in one table unless there is this much room to spread.
const SPREAD_ROOM_BYTES: usize = 1 << 20;

#[repr(C)]
pub(super) struct Slot {
    /// The window's end while its counts are in the shards, or else 0. Written under the root's lock.
    spread_end: AtomicU64,
    shards: OnceLock<Box<[Shard; SHARDS]>>,
    /// Keeps the lock's cache line apart from what every hit reads first.
    _gap: [u64; 7],
    root: Lock<Root>,
}

struct Root {
    /// The window's end, or 0 if there is no window.
    end: u64,
    /// The counts until they spread.
    table: Table,
    /// Whether a thread has had to wait since the last spread.
    contended: bool,
    /// Tables of ended windows that are yet to be freed.
    ended: Vec<Table>,
}

type Shard = Lock<OwnLine>;

/// Keeps a table off its lock's cache line. A hit on a present key only reads this line, so every core
/// keeps a copy, and can fetch the record while the lock's line is still on its way from another core.
#[repr(align(64))]
struct OwnLine {
    table: Table,
}

/// A slot that no other thread can move to another window.
pub(super) struct Held<'a> {
    slot: &'a Slot,
    root: MutexGuard<'a, Root>,
}

impl Slot {
    #[inline]
    pub(super) fn new(share: Share) -> Self {
        let root = Root { end: 0, table: Table::new(share), contended: false, ended: Vec::new() };
        Self { spread_end: AtomicU64::new(0), shards: OnceLock::new(), _gap: [0; 7], root: Lock::new(root) }
    }

    /// [`Table::add_below`] without the root's lock, if the window that ends at `end` is here and spread.
    #[inline(always)]
    pub(super) fn add_if_spread(&self, key: &Key<'_>, end: u64, cap: u64) -> Option<Result<u64, Full>> {
        if self.spread_end.load(Acquire) != end {
            return None;
        }
        let mut shard = self.shards.get()?[shard_of(key)].lock();
        // The window may have ended while this thread waited for the shard.
        if self.spread_end.load(Acquire) == end { Some(shard.table.add_below(key, cap)) } else { None }
    }

    #[inline(always)]
    pub(super) fn hold(&self) -> Held<'_> {
        let root = self.root.try_lock().unwrap_or_else(|| {
            let mut root = self.root.wait();
            root.contended = true;
            root
        });
        Held { slot: self, root }
    }

    /// Frees ended tables until `budget` bytes are gone, holding no lock while it does. True if any was.
    #[cold]
    pub(super) fn free_ended(&self, budget: usize) -> bool {
        let mut freed = 0;
        while freed < budget {
            let mut held = self.hold();
            let Some(table) = held.root.ended.pop() else {
                held.root.ended.shrink_to_fit();
                break;
            };
            drop(held);
            freed += table.bytes();
        }
        freed > 0
    }
}

impl<'a> Held<'a> {
    #[inline]
    pub(super) fn end(&self) -> u64 {
        self.root.end
    }

    pub(super) fn share(&self) -> &Share {
        self.root.table.share()
    }

    /// The shards, if the counts are in them.
    #[inline]
    fn spread_shards(&self) -> Option<&'a [Shard; SHARDS]> {
        if self.slot.spread_end.load(Acquire) == 0 { None } else { self.slot.shards.get().map(Box::as_ref) }
    }

    /// Lets go of the present window and starts the one that ends at `end`.
    pub(super) fn begin(&mut self, end: u64) {
        self.root.end = end;
        if let Some(shards) = self.spread_shards() {
            self.slot.spread_end.store(0, Release);
            let tables = shards.iter().map(|shard| shard.lock().table.take());
            self.root.ended.extend(tables.filter(|table| table.len() > 0));
        } else if self.root.table.bytes() <= REUSE_BYTES {
            self.root.table.clear();
        } else {
            self.root.table.take();
        }
    }

    /// Empties `other` and takes over the freeing of its tables, since it may get no more calls.
    pub(super) fn absorb(&mut self, other: &Slot) {
        let mut other = other.hold();
        other.begin(0);
        self.root.ended.append(&mut other.root.ended);
    }

    /// [`Table::add_below`] in the present window, and then a share of any freeing.
    #[inline(always)]
    pub(super) fn add_below(mut self, key: &Key<'_>, cap: u64) -> Result<u64, Full> {
        if let Some(shards) = self.spread_shards() {
            return shards[shard_of(key)].lock().table.add_below(key, cap);
        }
        let before = self.root.table.add_below(key, cap);
        if !self.root.ended.is_empty() {
            // Spreading waits, because calls on a spread window do not come this way to free.
            let slot = self.slot;
            drop(self);
            slot.free_ended(FREE_BYTES);
        } else if matches!(before, Ok(0)) && (self.root.contended || self.root.table.bytes() > SPREAD_BYTES) {
            // Only a new key spreads the window, so that a present one never allocates.
            self.spread(key);
        }
        before
    }

    #[cold]
    fn spread(&mut self, newest: &Key<'_>) {
        let share = self.share();
        if share.room() < SPREAD_ROOM_BYTES + 2 * self.root.table.bytes()
            || (self.slot.shards.get().is_none() && share.take(SHARDS_BYTES).is_err())
        {
            return;
        }
        let shards = self.slot.shards.get_or_init(|| empty_shards(share));
        let copied = self.root.table.entries().try_for_each(|(bytes, count)| {
            let key = Key::new(bytes, newest.seed);
            shards[shard_of(&key)].lock().table.insert(&key, count)
        });
        // Another window may have taken the room since.
        if copied.is_err() {
            return shards.iter().for_each(|shard| drop(shard.lock().table.take()));
        }
        self.root.table.take();
        self.root.contended = false;
        self.slot.spread_end.store(self.root.end, Release);
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        match self.spread_shards() {
            Some(shards) => shards.iter().map(|shard| shard.lock().table.len()).sum(),
            None => self.root.table.len(),
        }
    }
}

/// Builds them on the heap, since an array would be copied there through the stack.
fn empty_shards(share: &Share) -> Box<[Shard; SHARDS]> {
    let empty = |_| Shard::new(OwnLine { table: Table::new(share.clone()) });
    Box::<[Shard]>::from_iter((0..SHARDS).map(empty)).try_into().ok().expect("there are `SHARDS` of them")
}

/// Uses the hash's low bits, because an index uses the high ones.
#[inline]
fn shard_of(key: &Key<'_>) -> usize {
    key.hash as usize % SHARDS
}

//! Keys and their counts in two allocations, however many keys there are.

use std::hash::{BuildHasher, Hasher};

use ahash::RandomState;
use hashbrown::HashTable;

const COUNT_BYTES: usize = size_of::<u64>();
/// A length byte with this value is followed by the real length.
const LONG: u8 = u8::MAX;
const LONGEST_HEADER: usize = COUNT_BYTES + 1 + size_of::<usize>();
/// Room that a table starts with, so that its first few keys do not each grow it.
const FIRST_KEYS: usize = 7;
const FIRST_BYTES: usize = 192;

/// A key, hashed once for every table that it visits.
#[derive(Clone, Copy)]
pub(super) struct Key<'a> {
    bytes: &'a [u8],
    pub(super) hash: u64,
    pub(super) seed: &'a RandomState,
}

impl<'a> Key<'a> {
    #[inline]
    pub(super) fn new(bytes: &'a [u8], seed: &'a RandomState) -> Self {
        let mut hasher = seed.build_hasher();
        hasher.write(bytes);
        Self { bytes, hash: hasher.finish(), seed }
    }
}

/// A map from keys to counts that never removes one key alone.
#[derive(Default)]
pub(super) struct Table {
    /// Where each record starts.
    index: HashTable<usize>,
    /// Records end to end: a count, a length, a key. A hit finds all three in one cache line.
    records: Vec<u8>,
}

impl Table {
    /// Adds 1 to the key's count if that is below `cap`, which is at least 1. Returns the count before.
    #[inline]
    pub(super) fn add_below(&mut self, key: &Key<'_>, cap: u64) -> u64 {
        let Some(&at) = self.index.find(key.hash, |&at| key_at(&self.records, at) == key.bytes) else {
            self.insert(key, 1);
            return 0;
        };
        let before = count_at(&self.records, at);
        if before < cap {
            self.records[at..at + COUNT_BYTES].copy_from_slice(&(before + 1).to_ne_bytes());
        }
        before
    }

    /// Stores a key that is not here yet.
    pub(super) fn insert(&mut self, key: &Key<'_>, count: u64) {
        let Self { index, records } = self;
        let at = records.len();
        let needed = LONGEST_HEADER + key.bytes.len();
        if records.capacity() - at < needed {
            // Doubling would leave up to half of a large buffer unused.
            records.reserve_exact(needed + FIRST_BYTES + at / 4);
        }
        records.extend_from_slice(&count.to_ne_bytes());
        match u8::try_from(key.bytes.len()) {
            Ok(LONG) | Err(_) => {
                records.push(LONG);
                records.extend_from_slice(&key.bytes.len().to_ne_bytes());
            }
            Ok(short) => records.push(short),
        }
        records.extend_from_slice(key.bytes);

        if index.capacity() == 0 {
            *index = HashTable::with_capacity(FIRST_KEYS);
        }
        index.insert_unique(key.hash, at, |&at| Key::new(key_at(records, at), key.seed).hash);
    }

    /// Every key with its count.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&[u8], u64)> {
        self.index.iter().map(|&at| (key_at(&self.records, at), count_at(&self.records, at)))
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.index.len()
    }

    /// The size of the record buffer, which the index never exceeds by much.
    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.records.capacity()
    }

    /// Forgets every key and keeps the allocations.
    #[inline]
    pub(super) fn clear(&mut self) {
        self.index.clear();
        self.records.clear();
    }
}

#[inline]
fn count_at(records: &[u8], at: usize) -> u64 {
    u64::from_ne_bytes(*records[at..].first_chunk().expect("a record starts with its count"))
}

#[inline]
fn key_at(records: &[u8], at: usize) -> &[u8] {
    let rest = &records[at + COUNT_BYTES + 1..];
    match records[at + COUNT_BYTES] {
        LONG => {
            let (length, rest) = rest.split_first_chunk().expect("a long key follows its length");
            &rest[..usize::from_ne_bytes(*length)]
        }
        short => &rest[..usize::from(short)],
    }
}

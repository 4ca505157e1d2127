//! Keys and their counts in two allocations, however many keys there are.

use std::hash::{BuildHasher, Hasher};
use std::{iter, mem};

use ahash::RandomState;

use super::ceiling::{Full, Share};
use super::index::Index;

const COUNT_BYTES: usize = size_of::<u64>();
/// A length byte with this value is followed by the real length.
const LONG: u8 = u8::MAX;
const LONGEST_HEADER: usize = COUNT_BYTES + 1 + size_of::<usize>();
/// Room that a table starts with, so that its first few keys do not each grow it.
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
pub(super) struct Table {
    /// Where each record starts.
    index: Index,
    /// Records end to end: a count, a length, a key. A hit finds all three together.
    records: Vec<u8>,
    share: Share,
}

impl Drop for Table {
    #[inline]
    fn drop(&mut self) {
        // Freed first, or another thread could allocate the same bytes while these are still held.
        let bytes = mem::take(&mut self.index).bytes() + mem::take(&mut self.records).capacity();
        self.share.give_back(bytes);
    }
}

impl Table {
    #[inline]
    pub(super) fn new(share: Share) -> Self {
        Self { index: Index::default(), records: Vec::new(), share }
    }

    pub(super) fn share(&self) -> &Share {
        &self.share
    }

    /// Moves the counts out, and leaves an empty table.
    pub(super) fn take(&mut self) -> Self {
        mem::replace(self, Self::new(self.share.clone()))
    }

    /// Adds 1 to the key's count if that is below `cap`. Returns the count before.
    ///
    /// A `cap` of 0 adds nothing, and still makes room for a key that is not here.
    #[inline(always)]
    pub(super) fn add_below(&mut self, key: &Key<'_>, cap: u64) -> Result<u64, Full> {
        let Some(at) = self.index.find(key.hash, |at| holds(&self.records, at, key.bytes)) else {
            return if cap == 0 { self.reserve(key) } else { self.insert(key, 1) }.map(|()| 0);
        };
        let count = self.records[at..].first_chunk_mut().expect("a record starts with its count");
        let before = u64::from_ne_bytes(*count);
        *count = (before + u64::from(before < cap)).to_ne_bytes();
        Ok(before)
    }

    #[inline]
    fn reserve(&mut self, key: &Key<'_>) -> Result<(), Full> {
        let (used, old_bytes) = (self.records.len(), self.records.capacity());
        let needed = LONGEST_HEADER + key.bytes.len();
        if old_bytes - used < needed {
            // Doubling would leave up to half of a large buffer unused.
            let more = needed + FIRST_BYTES + used / 4;
            // While a buffer moves, the heap holds both the old one and the new.
            self.share.take(used + more)?;
            self.records.reserve_exact(more);
            self.share.give_back(old_bytes);
        }
        self.index.reserve(&self.share)
    }

    /// Stores a key that is not here yet.
    pub(super) fn insert(&mut self, key: &Key<'_>, count: u64) -> Result<(), Full> {
        self.reserve(key)?;
        let Self { index, records, .. } = self;
        let at = records.len();
        records.extend_from_slice(&count.to_ne_bytes());
        match u8::try_from(key.bytes.len()) {
            Ok(LONG) | Err(_) => {
                records.push(LONG);
                records.extend_from_slice(&key.bytes.len().to_ne_bytes());
            }
            Ok(short) => records.push(short),
        }
        records.extend_from_slice(key.bytes);
        index.insert(key.hash, at);
        Ok(())
    }

    /// Every key with its count.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&[u8], u64)> {
        let mut rest = self.records.as_slice();
        iter::from_fn(move || {
            let count = u64::from_ne_bytes(*rest.first_chunk()?);
            let key;
            (key, rest) = split_key(rest);
            Some((key, count))
        })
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

/// Whether the record at `at` is this key's.
#[inline(always)]
fn holds(records: &[u8], at: usize, key: &[u8]) -> bool {
    if key.len() > 16 {
        return split_key(&records[at..]).0 == key;
    }
    // A short key is compared without a call to `memcmp`, and without waiting for the stored length.
    let Some([length, stored @ ..]) = records[at..].get(COUNT_BYTES..COUNT_BYTES + 1 + key.len()) else {
        return false;
    };
    usize::from(*length) == key.len()
        && match key.first_chunk::<8>() {
            None => stored.iter().eq(key),
            first => stored.first_chunk() == first && stored.last_chunk::<8>() == key.last_chunk(),
        }
}

/// The key of the first of `records`, and the records after it.
#[inline]
fn split_key(records: &[u8]) -> (&[u8], &[u8]) {
    let rest = &records[COUNT_BYTES + 1..];
    match records[COUNT_BYTES] {
        LONG => {
            let (length, rest) = rest.split_first_chunk().expect("a long key follows its length");
            rest.split_at(usize::from_ne_bytes(*length))
        }
        short => rest.split_at(usize::from(short)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Callers cannot make hashes collide, so only a test from inside reaches the comparison.
    #[test]
    fn keys_with_one_hash_are_told_apart_by_any_byte_or_their_length() {
        let seed = RandomState::new();
        for length in (1..40).chain(253..258) {
            let stored = vec![0; length];
            let changed = (0..length).map(|at| [&stored[..at], &[1], &stored[at + 1..]].concat());
            for other in changed.chain([vec![0; length - 1], vec![0; length + 1]]) {
                let mut table = Table::new(Share::default());
                let mut add = |bytes| table.add_below(&Key { bytes, hash: 7, seed: &seed }, 9).unwrap();
                assert_eq!([add(&stored), add(&other), add(&stored)], [0, 0, 1], "{other:?}");
            }
        }
    }
}

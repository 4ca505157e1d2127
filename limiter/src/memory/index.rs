//! Finds a record by its key's hash.
//!
//! A SwissTable keeps its tags apart from its values, which costs a large table one more cache miss
//! on every hit. Here they share a word. Nothing is ever removed, so linear probing is all it takes.

use std::mem;

use super::ceiling::{Full, Share};

/// A word has the top of a hash above this many bits of position. Zero is an empty word.
const POSITION_BITS: u32 = 40;
const FIRST_WORDS: usize = 16;

#[derive(Default)]
pub(super) struct Index {
    /// A power of two of them, or none. At least a quarter are empty, so every probe ends.
    words: Box<[u64]>,
    len: usize,
}

impl Index {
    /// The position that was inserted with `hash` and that `is_match`.
    #[inline(always)]
    pub(super) fn find(&self, hash: u64, is_match: impl Fn(usize) -> bool) -> Option<usize> {
        let mut at = self.home(hash);
        loop {
            let word = *self.words.get(at).filter(|&&word| word != 0)?;
            let position = (word % (1 << POSITION_BITS)) as usize - 1;
            if word >> POSITION_BITS == hash >> POSITION_BITS && is_match(position) {
                return Some(position);
            }
            at = self.after(at);
        }
    }

    /// Makes room for one more position.
    #[inline]
    pub(super) fn reserve(&mut self, share: &Share) -> Result<(), Full> {
        if self.len == self.words.len() / 4 * 3 { self.grow(share) } else { Ok(()) }
    }

    /// Adds a position for which there is room.
    pub(super) fn insert(&mut self, hash: u64, position: usize) {
        let position = position as u64 + 1;
        assert!(position >> POSITION_BITS == 0, "one shard holds less than a terabyte of keys");
        self.place((hash >> POSITION_BITS << POSITION_BITS) + position);
        self.len += 1;
    }

    fn grow(&mut self, share: &Share) -> Result<(), Full> {
        let (words, old_bytes) = ((self.words.len() * 2).max(FIRST_WORDS), self.bytes());
        share.take(words * size_of::<u64>())?;
        let larger = vec![0; words].into();
        // A word holds enough of its hash to find its new place, so no key is read.
        for word in mem::replace(&mut self.words, larger).into_iter().filter(|&word| word != 0) {
            self.place(word);
        }
        share.give_back(old_bytes);
        Ok(())
    }

    fn place(&mut self, word: u64) {
        let mut at = self.home(word);
        while self.words[at] != 0 {
            at = self.after(at);
        }
        self.words[at] = word;
    }

    /// Where the probe for a hash, or for a word made from it, starts.
    #[inline]
    fn home(&self, hash: u64) -> usize {
        (((hash >> POSITION_BITS) * self.words.len() as u64) >> (u64::BITS - POSITION_BITS)) as usize
    }

    #[inline]
    fn after(&self, at: usize) -> usize {
        (at + 1) & (self.words.len() - 1)
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn bytes(&self) -> usize {
        size_of_val(&*self.words)
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        // Filling no words at all costs some processors 150 ns, for the dangling pointer.
        if self.len != 0 {
            self.words.fill(0);
        }
        self.len = 0;
    }
}

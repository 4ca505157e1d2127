//! A scenario's keys with floods spelt out, each stored once and known by a number.

use std::ops::Range;

use ahash::RandomState;
use hashbrown::HashTable;

use super::{Flood, Scenario};

/// Numbers are given in order of first use, so a key's number is also how many came before it.
pub(crate) type KeyId = u32;

#[derive(Clone, Debug, Default)]
pub(crate) struct Keys {
    text: String,
    spans: Vec<Range<u32>>,
    /// Every step's keys, one step after another.
    used: Vec<KeyId>,
    step_starts: Vec<u32>,
}

impl Keys {
    /// Stands in for the key of a call that takes none.
    pub(crate) const NONE: KeyId = KeyId::MAX;

    pub(crate) fn of(scenario: &Scenario) -> Self {
        let uses: usize = scenario.steps.iter().map(|step| step.key_count() as usize).sum();
        let mut keys = Self {
            text: String::with_capacity(64 + 8 * uses),
            spans: Vec::with_capacity(uses),
            used: Vec::with_capacity(uses),
            step_starts: Vec::with_capacity(scenario.steps.len() + 1),
        };
        let mut known = HashTable::with_capacity(uses);
        for step in &scenario.steps {
            keys.step_starts.push(keys.used.len() as u32);
            match (&step.key, step.flood) {
                (None, _) => keys.used.push(Self::NONE),
                (Some(key), None) => keys.add(&mut known, |text| text.push_str(key)),
                (Some(key), Some(flood)) => {
                    for nth in 0..flood.keys {
                        keys.add(&mut known, |text| flood.spell(key, nth, text));
                    }
                }
            }
        }
        keys.step_starts.push(keys.used.len() as u32);
        keys
    }

    #[inline]
    fn add(&mut self, known: &mut HashTable<KeyId>, spell: impl FnOnce(&mut String)) {
        const HASHER: RandomState = RandomState::with_seeds(1, 2, 3, 4);
        let start = self.text.len();
        spell(&mut self.text);
        let key = &self.text[start..];
        let hash = HASHER.hash_one(key);
        let id = if let Some(&id) = known.find(hash, |&id| self.text(id) == key) {
            self.text.truncate(start);
            id
        } else {
            let id = self.spans.len() as KeyId;
            self.spans.push(start as u32..self.text.len() as u32);
            known.insert_unique(hash, id, |&id| HASHER.hash_one(self.text(id)));
            id
        };
        self.used.push(id);
    }

    pub(crate) fn len(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub(crate) fn text(&self, id: KeyId) -> &str {
        self.spans.get(id as usize).map_or("", |span| &self.text[span.start as usize..span.end as usize])
    }

    /// The key and the time of each of a step's calls.
    #[inline]
    pub(crate) fn calls<'a>(
        &'a self,
        scenario: &Scenario,
        index: usize,
    ) -> impl Iterator<Item = (KeyId, u64)> + use<'a> {
        let step = &scenario.steps[index];
        let ids = &self.used[self.step_starts[index] as usize..self.step_starts[index + 1] as usize];
        let (at, every_ms) = (step.at, step.every_ms);
        ids.iter().cycle().zip(0..step.calls()).map(move |(&id, nth)| (id, at + nth * every_ms))
    }
}

impl Flood {
    /// Appends the flood's `nth` key to `text`.
    #[inline]
    pub(crate) fn spell(self, start: &str, nth: u32, text: &mut String) {
        text.push_str(start);
        let number = u64::from(self.from) + u64::from(nth);
        if self.scatter {
            let bits = crate::mix(number);
            text.extend(
                (0..16)
                    .rev()
                    .map(|digit| char::from(b"0123456789abcdef"[(bits >> (4 * digit)) as usize & 15])),
            );
        } else {
            text.push_str(itoa::Buffer::new().format(number));
        }
    }
}

//! A scenario's keys with floods spelt out, each stored once and known by a number.

use std::sync::Arc;

use ahash::RandomState;
use hashbrown::HashTable;

use super::{Flood, Scenario, Step};

/// Numbers are given in order of first use, so a key's number is also how many came before it.
pub(crate) type KeyId = u32;

const HASHER: RandomState = RandomState::with_seeds(1, 2, 3, 4);
/// Up to this many keys, comparing with each is quicker than hashing.
const FEW: usize = 8;

#[derive(Clone, Copy, Debug)]
enum Spelling {
    /// An index into `written`.
    Written(u32),
    /// The start and the end of a piece of `spelt`.
    Spelt(u32, u32),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Keys {
    /// The keys that steps name, which may be long, and those of floods, end to end.
    written: Vec<(Arc<str>, KeyId)>,
    spelt: String,
    spellings: Vec<Spelling>,
    /// Where each step's keys start in this same list and where the last one's end, and then those keys.
    used: Vec<u32>,
}

/// The keys so far that another may turn out to equal.
#[derive(Default)]
struct Known {
    few: [KeyId; FEW],
    count: usize,
    by_hash: HashTable<KeyId>,
}

/// Floods that differ only in their numbers, and whose keys no other step can spell. Such keys are
/// equal just when their numbers are, which spares the hashing.
struct Family<'a> {
    model: &'a Step,
    /// By number, from 0.
    ids: Vec<KeyId>,
}

impl<'a> Family<'a> {
    fn of_largest_flood(scenario: &'a Scenario, uses: usize) -> Option<Self> {
        let model =
            scenario.steps.iter().filter(|step| step.flood.is_some()).max_by_key(|step| step.key_count())?;
        let (mut family, start, mut end) = (Self { model, ids: Vec::new() }, model.key_text(), 0);
        for step in &scenario.steps {
            match (step.key_text(), step.flood) {
                (_, Some(flood)) if family.has(step) => {
                    end = end.max(flood.from as usize + flood.keys as usize)
                }
                (other, Some(_)) if other.starts_with(start) || start.starts_with(other) => return None,
                (other, None) if other.len() > start.len() && other.starts_with(start) => return None,
                _ => {}
            }
        }
        family.ids = (end <= 2 * uses).then(|| vec![Keys::NONE; end])?;
        Some(family)
    }

    fn has(&self, step: &Step) -> bool {
        let scatter = |step: &Step| step.flood.map(|flood| flood.scatter);
        scatter(step) == scatter(self.model) && step.key == self.model.key
    }
}

impl Keys {
    /// Stands in for the key of a call that takes none.
    pub(crate) const NONE: KeyId = KeyId::MAX;

    pub(crate) fn of(scenario: &Scenario) -> Self {
        let mut keys = Self::default();
        keys.list(scenario);
        keys
    }

    /// Replaces its keys with those of `scenario`, in the memory that it has.
    pub(crate) fn list(&mut self, scenario: &Scenario) {
        let steps = scenario.steps.len();
        let uses: usize = scenario.steps.iter().map(|step| step.key_count() as usize).sum();
        self.written.clear();
        self.spelt.clear();
        self.spellings.clear();
        self.used.clear();
        self.used.reserve(steps + 1 + uses);
        self.used.resize(steps + 1, 0);

        let (mut known, mut family) = (Known::default(), Family::of_largest_flood(scenario, uses));
        for (index, step) in scenario.steps.iter().enumerate() {
            self.used[index] = self.used.len() as u32;
            match (&step.key, step.flood, &mut family) {
                (None, ..) => self.used.push(Self::NONE),
                (Some(key), None, _) => self.use_written(key, &mut known),
                (Some(start), Some(flood), Some(family)) if family.has(step) => {
                    self.use_numbered(start, flood, &mut family.ids);
                }
                (Some(start), Some(flood), _) => self.use_spelt(start, flood, &mut known),
            }
        }
        self.used[steps] = self.used.len() as u32;
    }

    #[inline]
    fn use_written(&mut self, key: &Arc<str>, known: &mut Known) {
        // Steps mostly share one allocation of a key, and then not even its bytes need comparing.
        let shared = self.written.iter().take(FEW).find(|(earlier, _)| Arc::ptr_eq(earlier, key));
        let id = shared.map(|&(_, id)| id).or_else(|| self.find(key, known)).unwrap_or_else(|| {
            let id = self.add(Spelling::Written(self.written.len() as u32));
            self.written.push((Arc::clone(key), id));
            self.note(id, known);
            id
        });
        self.used.push(id);
    }

    fn use_spelt(&mut self, start: &str, flood: Flood, known: &mut Known) {
        for nth in 0..flood.keys {
            let from = self.spelt.len();
            flood.spell(start, nth, &mut self.spelt);
            let found = self.find(&self.spelt[from..], known).inspect(|_| self.spelt.truncate(from));
            let id = found.unwrap_or_else(|| {
                let id = self.add(Spelling::Spelt(from as u32, self.spelt.len() as u32));
                self.note(id, known);
                id
            });
            self.used.push(id);
        }
    }

    fn use_numbered(&mut self, start: &str, flood: Flood, ids: &mut [KeyId]) {
        for (nth, id) in (0..flood.keys).zip(&mut ids[flood.from as usize..]) {
            if *id == Self::NONE {
                let from = self.spelt.len();
                flood.spell(start, nth, &mut self.spelt);
                *id = self.add(Spelling::Spelt(from as u32, self.spelt.len() as u32));
            }
            self.used.push(*id);
        }
    }

    #[inline]
    fn add(&mut self, spelling: Spelling) -> KeyId {
        self.spellings.push(spelling);
        self.spellings.len() as KeyId - 1
    }

    #[inline]
    fn find(&self, key: &str, known: &Known) -> Option<KeyId> {
        let has_key = |&id: &KeyId| self.text(id) == key;
        known.few[..known.count.min(FEW)].iter().copied().find(has_key).or_else(|| {
            let hash = (known.count > FEW).then(|| HASHER.hash_one(key))?;
            known.by_hash.find(hash, has_key).copied()
        })
    }

    fn note(&self, id: KeyId, known: &mut Known) {
        let hash = |&id: &KeyId| HASHER.hash_one(self.text(id));
        match known.few.get_mut(known.count) {
            Some(place) => *place = id,
            None => drop(known.by_hash.insert_unique(hash(&id), id, hash)),
        }
        known.count += 1;
    }

    pub(crate) fn len(&self) -> usize {
        self.spellings.len()
    }

    #[inline]
    pub(crate) fn text(&self, id: KeyId) -> &str {
        match self.spellings.get(id as usize) {
            Some(&Spelling::Written(index)) => &self.written[index as usize].0,
            Some(&Spelling::Spelt(start, end)) => &self.spelt[start as usize..end as usize],
            None => "",
        }
    }

    /// The key and the time of each of a step's calls.
    #[inline]
    pub(crate) fn calls<'a>(
        &'a self,
        scenario: &Scenario,
        index: usize,
    ) -> impl Iterator<Item = (KeyId, u64)> + use<'a> {
        let step = &scenario.steps[index];
        let ids = &self.used[self.used[index] as usize..self.used[index + 1] as usize];
        let (at, every_ms, mut place) = (step.at, step.every_ms, 0);
        (0..step.calls()).map(move |nth| {
            let id = ids[place];
            place = if place + 1 == ids.len() { 0 } else { place + 1 };
            (id, at + nth * every_ms)
        })
    }
}

impl Flood {
    /// Appends the flood's `nth` key to `text`.
    #[inline]
    pub(crate) fn spell(self, start: &str, nth: u32, text: &mut String) {
        text.push_str(start);
        let number = u64::from(self.from) + u64::from(nth);
        if self.scatter {
            // No two numbers are mixed into the same bits.
            let digits = crate::mix(number).to_be_bytes().map(|byte| HEX_PAIRS[usize::from(byte)]);
            text.push_str(str::from_utf8(digits.as_flattened()).expect("digits are ASCII"));
        } else {
            text.push_str(itoa::Buffer::new().format(number));
        }
    }
}

const HEX_PAIRS: [[u8; 2]; 256] = {
    let (digits, mut pairs, mut byte) = (b"0123456789abcdef", [[0; 2]; 256], 0);
    while byte < 256 {
        pairs[byte] = [digits[byte >> 4], digits[byte & 15]];
        byte += 1;
    }
    pairs
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::Op;

    /// The starts are chosen so that floods, and floods and plain keys, often spell the same key.
    #[test]
    fn two_calls_have_one_number_just_when_their_keys_are_equal() {
        let scattered = format!("k{:016x}", crate::mix(1));
        let starts = ["", "k", "k1", "1", "k12", "a", "b", &scattered];
        let (mut keys, rng) = (Keys::default(), &mut fastrand::Rng::with_seed(1));
        for _ in 0..3_000 {
            let step = |_| {
                let flood =
                    Flood { keys: rng.u32(1..30), from: rng.u32(..4).pow(4), scatter: rng.u8(..4) == 0 };
                let step = Step::new(Op::Hit, &rng.choice(starts).unwrap().into(), 0);
                Step { flood: rng.bool().then_some(flood), ..step }
            };
            let scenario = Scenario::new(1, 1, (0..4).map(step).collect());
            keys.list(&scenario);

            let mut seen = Vec::new();
            for (index, step) in scenario.steps.iter().enumerate() {
                for (nth, (id, _)) in (0..).zip(keys.calls(&scenario, index)) {
                    let (start, number) = (step.key_text(), step.flood.map_or(0, |flood| flood.from) + nth);
                    let key = match step.flood {
                        Some(flood) if flood.scatter => format!("{start}{:016x}", crate::mix(number.into())),
                        Some(_) => format!("{start}{number}"),
                        None => start.into(),
                    };
                    assert_eq!(keys.text(id), key);
                    assert_eq!(id as usize, seen.iter().position(|old| *old == key).unwrap_or(seen.len()));
                    seen.extend((id as usize == seen.len()).then_some(key));
                }
            }
        }
    }
}

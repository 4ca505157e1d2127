//! The one generator: bytes in, a scenario that fits the subject out.
//!
//! Each part of a scenario reads its own fixed slice of the bytes, so a small change to the bytes is
//! a small change to the scenario. It knows a subject only by its traits.

mod dice;
mod draft;
mod faults;
mod keys;
mod mix;
mod motifs;
mod time;

use std::sync::Arc;

use dice::Dice;
use draft::{Draft, STEP_BYTES};
use mix::Mix;
use motifs::Motif;
pub(crate) use time::PRESENT_MS;

use crate::Ability;
use crate::scenario::Scenario;
use crate::traits::Traits;

const MOTIF_BYTES: usize = 24;
const HEADER_BYTES: usize = mix::BYTES + MOTIF_BYTES;
const MOST_STEPS: usize = 64;
/// A campaign's cases start from one step and reach their full length by this one.
const GROWN_BY: u64 = 48;
/// Keeps each input quick when the bytes alone choose the size, as they do under a fuzzer.
const LARGEST_MOTIF_BY_BYTES: u64 = 300;

/// One part of a subject's behaviour, for a case that leaves the rest out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Focus {
    /// Plain keys under every kind of clock move.
    Clocks,
    /// Keys that careless storage would confuse.
    Keys,
    /// One optional ability, among plain attempts.
    Ability(Ability),
}

#[derive(Clone, Debug)]
pub(crate) struct Generator {
    traits: Traits,
    focus: Option<Focus>,
    plain_keys: [Arc<str>; 3],
}

impl Generator {
    pub(crate) fn new(traits: Traits, focus: Option<Focus>) -> Self {
        Self { traits, focus, plain_keys: ["a", "b", "c"].map(Arc::from) }
    }

    /// A campaign's case. Large ones come at fixed places, so that every campaign has its share.
    pub(crate) fn case(&self, seed: u64, index: u64) -> Scenario {
        let mut rng = fastrand::Rng::with_seed(crate::mix(crate::mix(seed).wrapping_add(index)));
        let longest = if self.traits.backend.is_some() { 24 } else { 40 };
        let steps =
            rng.usize(1..=longest.min(2 + longest * index.min(GROWN_BY) as usize / GROWN_BY as usize));
        let mut bytes = [0; HEADER_BYTES + MOST_STEPS * STEP_BYTES];
        let bytes = &mut bytes[..HEADER_BYTES + steps * STEP_BYTES];
        rng.fill(bytes);
        self.generate(bytes, |_| self.scheduled_motif(index, &mut rng))
    }

    /// The scenario that these bytes stand for.
    pub(crate) fn decode(&self, bytes: &[u8]) -> Scenario {
        self.generate(bytes, |dice| {
            let motif = dice
                .chance(12)
                .then(|| dice.pick(&[Motif::Run, Motif::Flood, Motif::Stream, Motif::Race, Motif::Tour]));
            Some((motif?, 3 + dice.any_magnitude(LARGEST_MOTIF_BY_BYTES) as u32))
        })
    }

    fn scheduled_motif(&self, index: u64, rng: &mut fastrand::Rng) -> Option<(Motif, u32)> {
        // Hidden capacities and narrow counters sit at round numbers, so each size is a little past some.
        let (motif, calls) = match (index % 2_048, index % 256, index % 16) {
            (700, ..) => (Motif::Flood, 131_100),
            (1_500, ..) => (Motif::Run, 65_600),
            (_, 200, _) => (
                [Motif::Flood, Motif::Run, Motif::Race, Motif::Stream][(index / 256 % 4) as usize],
                rng.u32(10_010..=16_400),
            ),
            (_, _, 15) => {
                let motif = [Motif::Tour, Motif::Flood, Motif::Run, Motif::Race, Motif::Stream]
                    [(index / 16 % 5) as usize];
                (
                    motif,
                    if motif == Motif::Tour || (index / 80).is_multiple_of(2) {
                        1_030
                    } else {
                        rng.u32(8..=300)
                    },
                )
            }
            _ => return None,
        };
        match self.focus {
            None => Some((motif, calls)),
            Some(Focus::Keys) if motif == Motif::Tour => Some((motif, calls)),
            Some(Focus::Ability(Ability::Burst)) => Some((Motif::Race, calls.min(16_400))),
            Some(Focus::Ability(Ability::Size)) if motif == Motif::Flood => Some((motif, calls.min(1_030))),
            Some(_) => None,
        }
    }

    fn generate(&self, bytes: &[u8], motif: impl FnOnce(&mut Dice<'_>) -> Option<(Motif, u32)>) -> Scenario {
        let mut dice = Dice::new(bytes);
        let (mix, mut scenario) =
            Mix::roll(&mut dice.split(mix::BYTES), &self.traits, self.focus, &self.plain_keys);
        scenario.steps.reserve(bytes.len().saturating_sub(HEADER_BYTES) / STEP_BYTES + 2);
        let mut draft = Draft::new(&self.traits, mix, scenario);

        let motif_dice = &mut dice.split(MOTIF_BYTES);
        match motif(motif_dice) {
            Some((motif, calls)) => {
                draft.add_motif(motif_dice, motif, calls.min(self.traits.largest_bulk()).max(4))
            }
            None if draft.mix.splices => draft.add_splice(motif_dice),
            None => {}
        }
        for _ in 0..MOST_STEPS {
            draft.add_step(&mut dice.split(STEP_BYTES));
            if dice.is_empty() {
                break;
            }
        }
        draft.scenario
    }
}

#[cfg(test)]
mod tests;

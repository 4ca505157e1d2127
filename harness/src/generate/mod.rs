//! The one generator: bytes in, a scenario that fits the subject out.
//!
//! Each part of a scenario reads its own fixed slice of the bytes, so a small change to the bytes is
//! a small change to the scenario. It knows a subject only by what it declares.

mod dice;
mod draft;
mod faults;
mod interruptions;
mod key_sweep;
mod keys;
mod mix;
mod motifs;
mod pace;
mod races;
mod schedule;
mod scripts;
mod sweeps;
mod throttle_sweep;
mod time;

use dice::Dice;
use draft::{Draft, STEP_BYTES, STEP_BYTES_ON_A_BACKEND};
use mix::Mix;
use motifs::{Motif, Plan};
use pace::Pace;

use crate::Ability;
use crate::info::{Backend, SubjectInfo};
use crate::scenario::Scenario;
use crate::twin::Limit;

const MOTIF_BYTES: usize = 24;
const HEADER_BYTES: usize = mix::BYTES + MOTIF_BYTES;
const MOST_STEPS: usize = 64;
/// A campaign's cases start from one step and reach their full length by this one.
const GROWN_BY: u64 = 48;
/// Keeps each input quick when the bytes alone choose the size, as they do under a fuzzer.
const LARGEST_MOTIF_BY_BYTES: u64 = 300;

/// The flood that even a subject on a backend gets.
const FIRST_LARGE_FLOOD: u32 = 2_100;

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

impl Focus {
    /// Whether its cases use this ability.
    fn includes(self, ability: Ability) -> bool {
        let races = [Ability::Burst, Ability::Peek, Ability::Refund, Ability::Forget];
        self == Self::Ability(ability)
            || (self == Self::Ability(Ability::Overlap) && races.contains(&ability))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Generator {
    info: SubjectInfo,
    focus: Option<Focus>,
    /// The most time that a case may cover, where `info` has less for most cases.
    declared_span_ms: u64,
}

impl Generator {
    pub(crate) fn new(mut info: SubjectInfo, focus: Option<Focus>) -> Self {
        let declared_span_ms = info.profile.span_max_ms;
        if info.service.is_some() {
            schedule::narrow(&mut info);
        }
        Self { info, focus, declared_span_ms }
    }

    /// A campaign's case. Large ones come at fixed places, so that every campaign has its share.
    pub(crate) fn case(&self, seed: u64, index: u64) -> Scenario {
        let mut rng = fastrand::Rng::with_seed(crate::mix(crate::mix(seed).wrapping_add(index)));
        if let Some(scripted) = self.scripted_case(index, &mut rng) {
            return scripted;
        }
        let longest = if self.info.backend.is_some() || self.info.service.is_some() { 24 } else { 40 };
        let steps =
            rng.usize(1..=longest.min(2 + longest * index.min(GROWN_BY) as usize / GROWN_BY as usize));
        // Motifs choose their own limits.
        let plan = self.info.pinned.is_none().then(|| self.scheduled_motif(index, &mut rng)).flatten();
        self.roll(rng, steps, plan)
    }

    /// A case of about so many steps, with no motif.
    pub(crate) fn plain_case(&self, index: u64, steps: usize) -> Scenario {
        self.roll(fastrand::Rng::with_seed(crate::mix(index)), steps.min(MOST_STEPS), None)
    }

    fn step_bytes(&self) -> usize {
        let plain = if self.info.backend.is_some() { STEP_BYTES_ON_A_BACKEND } else { STEP_BYTES };
        plain + self.pace_bytes()
    }

    fn pace_bytes(&self) -> usize {
        if pace::applies(&self.info) { pace::BYTES } else { 0 }
    }

    fn header_bytes(&self) -> usize {
        HEADER_BYTES + self.pace_bytes()
    }

    fn roll(&self, mut rng: fastrand::Rng, steps: usize, plan: Option<Plan>) -> Scenario {
        let mut bytes =
            [0; HEADER_BYTES + pace::BYTES + MOST_STEPS * (STEP_BYTES_ON_A_BACKEND + pace::BYTES)];
        let bytes = &mut bytes[..self.header_bytes() + steps * self.step_bytes()];
        rng.fill(bytes);
        self.generate(bytes, &|_| plan)
    }

    /// The scenario that these bytes stand for.
    pub(crate) fn decode(&self, bytes: &[u8]) -> Scenario {
        self.generate(bytes, &|dice| {
            let motif = dice.chance(16).then(|| dice.pick(Motif::ALL))?;
            let calls = 3 + dice.any_magnitude(LARGEST_MOTIF_BY_BYTES) as u32;
            Some(Plan { motif, calls: calls.min(self.info.largest_bulk()), round: dice.byte().into() })
        })
    }

    fn scheduled_motif(&self, index: u64, rng: &mut fastrand::Rng) -> Option<Plan> {
        use Motif::*;
        // A motif's rounds are its turns in the campaign, from 0.
        let in_turn = |motifs: &[Motif], every: u64| {
            (motifs[(index / every % motifs.len() as u64) as usize], index / every / motifs.len() as u64)
        };
        // Hidden capacities and narrow counters sit at round numbers, so each size is a little past some.
        // Among 200,000 keys, a hash of 32 bits has a collision 99 times in 100.
        let ((motif, round), calls) = match (index % 2_048, index % 256, index % 64) {
            _ if index == 0 => return Some(Plan { motif: Opening, calls: 3, round: 0 }),
            (600, ..) => (in_turn(&[Flood], 2_048), 200_100),
            (650, ..) => (in_turn(&[Run], 2_048), 65_600),
            (_, 200, _) => (in_turn(&[Flood, Race, Echo, Run, Stream], 256), rng.u32(10_010..=16_400)),
            _ if index % 8 == 5 && self.info.backend == Some(Backend::DynamoDb) => {
                (in_turn(&[ThrottleSweep], 8), 60)
            }
            (.., 11) => (in_turn(&[FaultSweep], 64), 100),
            (.., 19 | 51) => (in_turn(&[MixedRace, Interruptions], 32), 100),
            (.., 23 | 55) => (in_turn(&[Landmarks, Gaps], 32), 100),
            (.., 27) => (in_turn(&[DaylightSaving], 64), 100),
            (.., 35) => (in_turn(&[Outage], 64), 100),
            // Each is small in its first round, so that a slow store meets them all before its time is up.
            (.., 15 | 31 | 47 | 63) => match in_turn(&[Flood, KeySweep, Run, Race, Echo, Stream], 16) {
                turn @ (_, 0) => (turn, rng.u32(20..=100)),
                turn @ (KeySweep, round) if round % 4 == 1 => (turn, key_sweep::WHOLE),
                turn @ (Flood, 1) => (turn, FIRST_LARGE_FLOOD),
                turn @ (motif, round) if motif != KeySweep && round % 2 == 1 => (turn, 1_030),
                turn => (turn, rng.u32(8..=300)),
            },
            _ => return None,
        };
        // However slow a backend is, one large flood, run and sweep of keys are worth their time.
        let most = match motif {
            _ if self.info.largest_case.is_some() => self.info.largest_bulk(),
            KeySweep | Flood if round == 1 && calls <= FIRST_LARGE_FLOOD => calls,
            Run if round == 1 => self.info.largest_bulk().max(260),
            ThrottleSweep | MixedRace | Interruptions | Outage => calls,
            _ => self.info.largest_bulk(),
        };
        let (motif, calls) = match (self.focus, motif) {
            (None, _)
            | (Some(Focus::Keys), KeySweep)
            | (Some(Focus::Clocks), Landmarks | Gaps | DaylightSaving) => (motif, calls),
            (_, ThrottleSweep) => return None,
            (Some(Focus::Ability(Ability::Burst)), _) => (Race, calls.min(16_400)),
            (Some(Focus::Ability(Ability::Overlap)), _) => (MixedRace, 100),
            (Some(Focus::Ability(Ability::Size | Ability::Reset)), Flood) => (motif, calls.min(1_030)),
            (
                Some(Focus::Ability(Ability::Forget | Ability::Reset | Ability::Peek | Ability::Refund)),
                KeySweep,
            ) => (motif, calls),
            _ => return None,
        };
        Some(Plan { motif, calls: calls.min(most), round })
    }

    fn generate(&self, bytes: &[u8], motif: &dyn Fn(&mut Dice<'_>) -> Option<Plan>) -> Scenario {
        let (mut input, step_bytes) = (Dice::new(bytes), self.step_bytes());
        let mut take = |length: usize| input.split(length);
        let (mut mix, mut scenario) = Mix::roll(&mut take(mix::BYTES), &self.info, self.focus);
        let pace = pace::applies(&self.info)
            .then(|| Pace::roll(&mut take(pace::BYTES), &self.info, self.focus, &mut mix, &mut scenario));
        let steps = bytes.len().saturating_sub(self.header_bytes()).div_ceil(step_bytes).clamp(1, MOST_STEPS);
        scenario.steps.reserve(steps + 2);
        let mut draft = Draft::new(&self.info, self.focus, mix, pace, scenario);

        let motif_dice = &mut take(MOTIF_BYTES);
        match motif(motif_dice) {
            Some(plan) => draft.add_motif(motif_dice, plan),
            None if draft.mix.splices => draft.add_splice(motif_dice),
            None if draft.mix.straddles => draft.add_straddle(motif_dice),
            None => {}
        }
        // Only a motif changes the settings.
        let store_limit = Limit::of(&self.info, &draft.scenario, None);
        (0..steps).for_each(|_| draft.add_step(&mut take(step_bytes), &store_limit));
        draft.finish()
    }
}

#[cfg(test)]
mod tests;

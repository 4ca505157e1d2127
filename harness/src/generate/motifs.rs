//! Shapes of several steps that chance alone would too seldom line up.

use std::sync::Arc;

use super::dice::Dice;
use super::draft::Draft;
use super::{FIRST_LARGE_FLOOD, time};
use crate::Ability;
use crate::scenario::{Caps, Flood, MAX_AMOUNT, Op, Step};
use crate::twin::Limit;

/// Once a small store may forget, a longer run shows nothing more and is slow to judge.
const LONGEST_RUN_PAST_CAPACITY: u32 = 300;
const LONGEST_OPENING: u64 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Motif {
    /// One key taken past its limit, so that even the shortest campaign sees a store count.
    Opening,
    /// Many keys at one instant, between two looks at a key that must survive them.
    Flood,
    /// Many attempts on one key at one instant, likewise.
    Run,
    /// Many attempts spread over time, on one key or on many.
    Stream,
    /// Overlapping attempts on the same keys.
    Race,
    /// Many confusable keys.
    KeySweep,
    /// A flood whose keys come back one by one, each after a longer silence than the last.
    Echo,
    /// One key across each instant at which a number outgrows its type or a calendar turns.
    Landmarks,
    /// One key after each of the silences that timers, rings and narrow numbers get wrong.
    Gaps,
    /// Each kind of fault in turn, with a look at what it left behind.
    FaultSweep,
    /// DynamoDB's troubles in pairs and triples on one key.
    ThrottleSweep,
    /// Peeks, refunds and forgets that overlap each other and attempts.
    MixedRace,
    /// Each kind of call dropped at each of its waits, and an attempt at each wait of the store's own tasks.
    Interruptions,
    /// Enough failures in a row to open a circuit breaker, and calls until it must have closed.
    Outage,
    /// One key at each local time that comes twice when a zone's clocks go back.
    DaylightSaving,
}

impl Motif {
    pub(super) const ALL: &[Self] = &[
        Self::Run,
        Self::Flood,
        Self::Stream,
        Self::Race,
        Self::KeySweep,
        Self::Echo,
        Self::Landmarks,
        Self::Gaps,
        Self::FaultSweep,
        Self::ThrottleSweep,
        Self::MixedRace,
        Self::Interruptions,
        Self::Outage,
        Self::DaylightSaving,
    ];
}

#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub(super) motif: Motif,
    /// About how many calls it makes.
    pub(super) calls: u32,
    /// Takes a motif through its variants in turn.
    pub(super) round: u64,
}

impl Draft<'_> {
    pub(super) fn add_motif(&mut self, dice: &mut Dice<'_>, Plan { motif, calls, round }: Plan) {
        let calls = calls.max(4);
        // A crowded partition would throttle away what the motif is there to show.
        if round <= 1 || !matches!(motif, Motif::Run | Motif::Flood | Motif::Stream | Motif::Race) {
            self.scenario.table.partitions = None;
        }
        let is_small = self.info.profile.capacity.is_some_and(|capacity| capacity < 64);
        let run_calls = if is_small { calls.min(LONGEST_RUN_PAST_CAPACITY) } else { calls };
        // Long keys times many calls would cost more than they could show.
        self.mix
            .keys
            .iter_mut()
            .filter(|key| key.len() > 300 && calls > 300)
            .for_each(|key| *key = Arc::from("a"));
        match motif {
            Motif::Opening => {
                self.set_limit(2);
                let times = self.info.nearest_limit(2).min(LONGEST_OPENING) as u32 + 1;
                self.push(Step { times, ..self.attempt(&"a".into()) });
            }
            Motif::Flood => self.flood(dice, calls),
            Motif::Run => self.long_run(dice, run_calls, round),
            Motif::Race if self.info.can(Ability::Burst) => self.race(dice, calls),
            Motif::Stream | Motif::Race => self.stream(dice, run_calls),
            Motif::KeySweep => self.key_sweep(dice, calls),
            Motif::Echo => self.echo(dice, run_calls, round),
            Motif::Landmarks => self.landmarks(dice, calls),
            Motif::Gaps => self.gaps(dice, calls),
            Motif::FaultSweep => self.fault_sweep(dice, calls, round),
            Motif::MixedRace => self.mixed_race(dice, calls, round),
            Motif::Interruptions => {
                self.cancellations(calls, round);
                self.task_races(calls, round);
            }
            Motif::Outage => self.outage(dice, calls),
            Motif::DaylightSaving => self.daylight_saving(calls, round),
            Motif::ThrottleSweep => self.throttle_sweep(dice, calls, round),
        }
    }

    /// Sets the limit, or every cap of the first policy, so that a verdict alone shows a wrong count.
    pub(super) fn set_limit(&mut self, limit: u64) {
        let Some(caps) = self.mix.policies.first_mut() else {
            (self.scenario.limit, self.scenario.bucket_size) = (limit, None);
            return self.info.conform_settings(&mut self.scenario);
        };
        let mut capped = Caps::default();
        let windows = caps.enforced().map(|(window, _)| window).take(2);
        windows.for_each(|window| capped.set(window, Some(limit as u32)));
        if capped == Caps::default() {
            capped.set(ratetwin_limiter::Window::PerMin, Some(limit as u32));
        }
        *caps = capped;
    }

    pub(super) fn flood_of(&self, keys: u32, scatter: bool) -> Step {
        Step { flood: Some(Flood { keys: keys.max(1), from: 0, scatter }), ..self.attempt(&"k".into()) }
    }

    fn flood(&mut self, dice: &mut Dice<'_>, calls: u32) {
        self.set_limit(1);
        let (witness, scatter) = (self.attempt(&self.mix.keys[0]), dice.chance(128) || calls > 100_000);
        // Filled exactly, a store with a capacity must still be exact.
        let exactly_full =
            self.info.profile.capacity.filter(|&capacity| capacity <= calls.into() && !dice.chance(80));
        // A flood may move older keys to where a hit still finds them, and another kind of call does not.
        let others: Vec<(Op, Arc<str>)> = [(Op::Peek, "p"), (Op::Refund, "r"), (Op::Forget, "f")]
            .into_iter()
            .filter(|&(op, _)| self.may_use(op) && exactly_full.is_none())
            .map(|(op, key)| (op, key.into()))
            .collect();
        let keys = exactly_full.map_or(calls, |capacity| (capacity as u32).saturating_sub(1));
        self.push(witness.clone());
        others.iter().for_each(|(_, key)| self.push(self.attempt(key)));
        self.now = self.end_of_new_window().filter(|_| dice.chance(100)).map_or(self.now, |end| end - 1);
        let is_seen_whole = keys <= if self.info.backend.is_some() { 300 } else { FIRST_LARGE_FLOOD };
        let (flood, again) =
            (self.flood_of(keys, scatter), self.flood_of(if is_seen_whole { keys } else { 50 }, scatter));
        let last = Step {
            flood: again.flood.map(|flood| Flood { from: keys.max(1) - flood.keys, ..flood }),
            ..again.clone()
        };
        let looks: Vec<Step> = [Step { at: self.now, ..witness }, again]
            .into_iter()
            .chain((!is_seen_whole).then_some(last))
            .collect();
        std::iter::once(flood).chain(looks.clone()).for_each(|step| self.push(step));
        for (op, key) in &others {
            self.push(self.call(*op, key));
            self.push(self.attempt(key));
        }
        // A reset that goes page by page must reach the last one.
        if self.may_use(Op::Reset) && !(self.may_use(Op::Size) && dice.chance(128)) {
            self.push(Step::new(Op::Reset, &self.mix.keys[0], self.now));
            looks.into_iter().for_each(|step| self.push(step));
        }
        self.audit();
    }

    /// Lets every window end, and asks what is still held.
    fn audit(&mut self) {
        let longest = self.mix.policies.first().and_then(|caps| caps.enforced().last());
        let rest_ms = Limit::of(self.info, &self.scenario, longest).rest_ms();
        let later = (self.now + rest_ms + 1).saturating_add(self.info.profile.retain_ms);
        if self.may_use(Op::Size) && !self.info.profile.real_clock && later <= self.horizon() {
            self.now = later;
            self.push(self.attempt(&self.mix.keys[0]));
            self.push(Step::new(Op::Size, &self.mix.keys[0], later));
        }
    }

    fn long_run(&mut self, dice: &mut Dice<'_>, calls: u32, round: u64) {
        // With this limit a counter that wraps or sticks shows, whatever is charged and whatever is told.
        let limit = if calls > 2_000 || round <= 1 {
            u64::from(calls) - 2
        } else {
            dice.pick(&[u64::from(calls) - 2, 1, MAX_AMOUNT, 10_u64.pow(calls.ilog10()), 1 << calls.ilog2()])
        };
        self.set_limit(limit);
        let witness = self.attempt(&"w".into());
        let can_spend_at_once = self.info.can(Ability::Cost) && limit <= self.info.profile.cost_max;
        self.push(Step { cost: if can_spend_at_once { limit } else { 1 }, ..witness.clone() });
        // A periodic clean-up may be too eager only when little of the window is left.
        let is_refilled = self.info.profile.algorithm == crate::Algorithm::TokenBucket && round % 4 < 2;
        let late = self.end_of_new_window().filter(|_| !is_refilled).map_or(self.now, |end| end - 1);
        let early_calls = if late > self.now { calls / 2 } else { 0 };
        for (at, times) in [(self.now, early_calls), (late, calls - early_calls)] {
            if times > 0 {
                self.push(Step { at, times, ..self.attempt(&self.mix.keys[0]) });
            }
        }
        self.push(Step { at: late, ..witness });
    }

    fn stream(&mut self, dice: &mut Dice<'_>, calls: u32) {
        let window_ms = self.shortest_limit().length_ms;
        let every_ms =
            dice.pick(&[window_ms / u64::from(calls), window_ms / 3, window_ms, 1, window_ms / 50, 1_000]);
        let every_ms = every_ms.min(self.horizon().saturating_sub(self.now) / u64::from(calls));
        let keys = dice.pick(&[1, calls / 3, 7, calls]).clamp(1, calls);
        let step = if keys == 1 { self.attempt(&self.mix.keys[0]) } else { self.flood_of(keys, false) };
        self.push(Step {
            times: calls / keys,
            every_ms: if self.info.profile.real_clock { 0 } else { every_ms },
            ..step
        });
        self.audit();
    }

    fn echo(&mut self, dice: &mut Dice<'_>, calls: u32, round: u64) {
        self.set_limit(1);
        let window_ms = self.shortest_limit().length_ms;
        let within_one = dice.pick(&[window_ms / u64::from(calls), 1_000, 1, 60_000]);
        let every_ms = if round % 4 == 3 { within_one } else { window_ms };
        let fitting = self.horizon().saturating_sub(self.now) / every_ms.max(1);
        let flood = self.flood_of(u64::from(calls).min(fitting) as u32, false);
        self.push(flood.clone());
        if fitting > 0 && !self.info.profile.real_clock {
            self.push(Step { at: self.now + every_ms, every_ms, ..flood });
        }
    }

    /// Two keys in two windows, whose names are alike when key and window are joined with no separator.
    pub(super) fn add_splice(&mut self, dice: &mut Dice<'_>) {
        let window_ms = self.shortest_limit().length_ms;
        let Some(([earlier, later], [before, after])) =
            time::splice(dice, window_ms).filter(|(times, _)| times[1] <= self.horizon())
        else {
            return;
        };
        self.set_limit(1);
        for (at, key) in [(earlier, format!("{before}a{after}")), (later, "a".into())] {
            self.now = at;
            self.push(self.attempt(&key.into()));
        }
    }
}

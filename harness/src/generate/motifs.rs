//! Shapes of several steps that chance alone would too seldom line up.

use std::sync::Arc;

use super::dice::Dice;
use super::draft::Draft;
use super::time;
use crate::Ability;
use crate::info::Driver;
use crate::scenario::{Caps, Flood, MAX_AMOUNT, Op, Step};

/// Once a small store may forget, a longer run shows nothing more and is slow to judge.
const LONGEST_RUN_PAST_CAPACITY: u32 = 300;
/// An adapter's burst is all in flight at once.
const MOST_IN_A_BURST_ON_ONE_KEY: u32 = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Motif {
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
        if round == 0 || !matches!(motif, Motif::Run | Motif::Flood | Motif::Stream | Motif::Race) {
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
            Motif::Flood => self.flood(dice, calls),
            Motif::Run => self.long_run(dice, run_calls, round),
            Motif::Race if self.info.can(Ability::Burst) => self.race(dice, calls),
            Motif::Stream | Motif::Race => self.stream(dice, run_calls),
            Motif::KeySweep => self.key_sweep(dice, calls),
            Motif::Echo => self.echo(dice, run_calls, round),
            Motif::Landmarks => self.landmarks(dice, calls),
            Motif::Gaps => self.gaps(dice, calls),
            Motif::FaultSweep => self.fault_sweep(dice, calls, round),
            Motif::ThrottleSweep => self.throttle_sweep(dice, calls, round),
        }
    }

    /// Sets the limit, or every cap of the first policy, so that a verdict alone shows a wrong count.
    pub(super) fn set_limit(&mut self, limit: u64) {
        let Some(caps) = self.mix.policies.first_mut() else { return self.scenario.limit = limit };
        let mut capped = Caps::default();
        let windows = caps.enforced().map(|(window, _)| window).take(2);
        windows.for_each(|window| capped.set(window, Some(limit as u32)));
        if capped == Caps::default() {
            capped.set(ratetwin_limiter::Window::PerMin, Some(limit as u32));
        }
        *caps = capped;
    }

    fn flood_of(&self, keys: u32, scatter: bool) -> Step {
        Step { flood: Some(Flood { keys: keys.max(1), from: 0, scatter }), ..self.attempt(&"k".into()) }
    }

    fn flood(&mut self, dice: &mut Dice<'_>, calls: u32) {
        self.set_limit(1);
        let (witness, scatter) = (self.attempt(&self.mix.keys[0]), dice.chance(128) || calls > 100_000);
        // Filled exactly, a store with a capacity must still be exact.
        let exactly_full =
            self.info.profile.capacity.filter(|&capacity| capacity <= calls.into() && !dice.chance(80));
        let keys = exactly_full.map_or(calls, |capacity| (capacity as u32).saturating_sub(1));
        self.push(witness.clone());
        self.now = self.end_of_new_window().filter(|_| dice.chance(100)).map_or(self.now, |end| end - 1);
        let (flood, again) =
            (self.flood_of(keys, scatter), self.flood_of(if keys <= 2_000 { keys } else { 50 }, scatter));
        let last = Step {
            flood: again.flood.map(|flood| Flood { from: keys.max(1) - flood.keys, ..flood }),
            ..again.clone()
        };
        let looks: Vec<Step> = [Step { at: self.now, ..witness }, again]
            .into_iter()
            .chain((keys > 2_000).then_some(last))
            .collect();
        std::iter::once(flood).chain(looks.clone()).for_each(|step| self.push(step));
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
        let window_ms = longest.map_or(self.scenario.window_ms, |(window, _)| window.length_ms());
        let later = (self.now + window_ms + 1).saturating_add(self.info.profile.retain_ms);
        if self.may_use(Op::Size) && !self.info.profile.real_clock && later <= self.horizon() {
            self.now = later;
            self.push(self.attempt(&self.mix.keys[0]));
            self.push(Step::new(Op::Size, &self.mix.keys[0], later));
        }
    }

    fn long_run(&mut self, dice: &mut Dice<'_>, calls: u32, round: u64) {
        // With this limit a counter that wraps or sticks shows, whatever is charged and whatever is told.
        let limit = if calls > 2_000 || round == 0 {
            u64::from(calls) - 2
        } else {
            dice.pick(&[u64::from(calls) - 2, 1, MAX_AMOUNT, 10_u64.pow(calls.ilog10()), 1 << calls.ilog2()])
        };
        self.set_limit(limit);
        let witness = self.attempt(&"w".into());
        let can_spend_at_once = self.info.can(Ability::Cost) && limit <= self.info.profile.cost_max;
        self.push(Step { cost: if can_spend_at_once { limit } else { 1 }, ..witness.clone() });
        // A periodic clean-up may be too eager only when little of the window is left.
        let late = self.end_of_new_window().map_or(self.now, |end| end - 1);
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

    fn race(&mut self, dice: &mut Dice<'_>, calls: u32) {
        let has_backend = self.info.backend.is_some();
        let lanes = dice.pick(if has_backend { &[2, 3, 4, 16] } else { &[8, 2, 4, 8] }).min(calls.max(2));
        let on_one_key = dice.chance(128) && calls <= 2_000 || has_backend;
        let is_all_at_once = self.info.driver == Driver::Adapter || has_backend;
        let each =
            if on_one_key && is_all_at_once { calls.min(MOST_IN_A_BURST_ON_ONE_KEY) } else { calls } / lanes;
        let each = if has_backend { 1 } else { each.max(1) };
        self.set_limit(if on_one_key { u64::from(each * lanes / 2) } else { 1 });
        let step = if on_one_key {
            Step { times: each, ..self.attempt(&self.mix.keys[0]) }
        } else {
            self.flood_of(each, false)
        };
        for lane in 0..lanes {
            let schedule = if has_backend && lane + 1 == lanes {
                (0..8).map(|_| dice.byte() % 16).collect()
            } else {
                Vec::new()
            };
            self.push(Step {
                overlap: lane > 0,
                client: lane as u8 % self.mix.clients,
                schedule,
                ..step.clone()
            });
        }
        self.push(Step { times: 1, ..step });
    }

    fn echo(&mut self, dice: &mut Dice<'_>, calls: u32, round: u64) {
        self.set_limit(1);
        let window_ms = self.shortest_limit().length_ms;
        let within_one = dice.pick(&[window_ms / u64::from(calls), 1_000, 1, 60_000]);
        let every_ms = if round % 4 == 2 { within_one } else { window_ms };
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

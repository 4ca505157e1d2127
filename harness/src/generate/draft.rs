//! A scenario being written, one step from each slice of bytes.

use std::sync::Arc;

use ratetwin_limiter::Window;

use super::Focus;
use super::dice::Dice;
use super::faults::{self, Room};
use super::mix::Mix;
use super::pace::{self, Pace};
use super::time::{self, Aim};
use crate::info::{Driver, SubjectInfo};
use crate::scenario::{Flood, Injection, MAX_AMOUNT, Op, Scenario, Step, horizon};
use crate::twin::{Limit, States};

/// The bytes for one step, which on a backend also choose its faults.
pub(super) const STEP_BYTES: usize = 28;
pub(super) const STEP_BYTES_ON_A_BACKEND: usize = 56;
const MOST_OVERLAPPING: usize = 16;

pub(super) struct Draft<'a> {
    pub(super) info: &'a SubjectInfo,
    focus: Option<Focus>,
    pub(super) mix: Mix,
    pub(super) scenario: Scenario,
    pub(super) now: u64,
    pub(super) key: usize,
    pub(super) pace: Option<Pace>,
    /// The last time that the subject takes.
    last_time: u64,
    /// The twin's state of each key, as far as the generator can tell, where keys have periods of their own.
    states: Option<States>,
    /// How many steps the present group has, and how much lateness it may still add.
    group: (usize, u64),
    outage: Option<(Injection, usize)>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(
        info: &'a SubjectInfo,
        focus: Option<Focus>,
        mix: Mix,
        pace: Option<Pace>,
        mut scenario: Scenario,
    ) -> Self {
        info.conform_settings(&mut scenario);
        let (now, states) = (
            time::within(mix.start, &scenario, &info.profile),
            Limit::has_own_periods(info).then(States::default),
        );
        let last_time = info.last_time(&scenario, now);
        Self { info, focus, now, mix, scenario, key: 0, pace, last_time, states, group: (0, 0), outage: None }
    }

    /// Near the epoch a slow clock has no time to show, so there every clock is set ahead instead.
    pub(super) fn finish(self) -> Scenario {
        let mut scenario = self.scenario;
        if scenario.has_clock_before_epoch() {
            let slowest = scenario.skew_ms.iter().copied().min().unwrap_or(0);
            scenario.skew_ms.iter_mut().for_each(|skew| *skew -= slowest);
        }
        self.info.conform(&mut scenario);
        scenario
    }

    /// The last time for a call, whose longest window must end before time does.
    pub(super) fn horizon(&self) -> u64 {
        let has_policy = !self.mix.policies.is_empty();
        horizon(if has_policy { Window::PerMonth.length_ms() } else { self.scenario.window_ms })
            .min(self.last_time)
    }

    /// Whether a motif may make this call besides its attempts.
    pub(super) fn may_use(&self, op: Op) -> bool {
        op.ability().is_some_and(|ability| {
            self.info.can(ability) && self.focus.is_none_or(|focus| focus.includes(ability))
        })
    }

    /// The store's limit, or the shortest of the case's first policy.
    pub(super) fn shortest_limit(&self) -> Limit {
        Limit::of(
            self.info,
            &self.scenario,
            self.mix.policies.first().and_then(|caps| caps.enforced().next()),
        )
    }

    /// When the answers of a key that is first hit now would next change, if the clock can go there.
    pub(super) fn end_of_new_window(&self) -> Option<u64> {
        let end = self.first_change(&self.shortest_limit());
        Some(end).filter(|&end| end <= self.horizon() && !self.info.profile.real_clock)
    }

    /// Adds an attempt on `key` at a later time, unless the clock cannot go there.
    pub(super) fn attempt_at(&mut self, key: &Arc<str>, at: u64) {
        if (self.now..=self.horizon()).contains(&at) && !self.info.profile.real_clock {
            self.push(Step { at, ..self.attempt(key) });
        }
    }

    /// An attempt on `key` at the present time, under the case's first policy.
    pub(super) fn attempt(&self, key: &Arc<str>) -> Step {
        Step { policy: self.mix.policies.first().copied(), ..Step::new(self.info.attempt(), key, self.now) }
    }

    /// Any call on `key` at the present time.
    pub(super) fn call(&self, op: Op, key: &Arc<str>) -> Step {
        if op.is_attempt() { self.attempt(key) } else { Step::new(op, key, self.now) }
    }

    /// Adds a step that the next may not overlap.
    pub(super) fn push(&mut self, step: Step) {
        self.now = step.last_at();
        self.group = (0, 0);
        self.scenario.steps.push(step);
    }

    /// The first instant after the present at which the twin's answers change for a new key.
    fn first_change(&self, limit: &Limit) -> u64 {
        let end = |now| limit.first_period(now).map(|period| period.end).filter(|&end| end > self.now);
        end(self.now).or_else(|| end(self.now + 1)).unwrap_or_else(|| {
            self.now + limit.length_ms.saturating_sub(self.info.profile.clock_slack_in_force()).max(1)
        })
    }

    /// When they next change for the present key, or failing that for another.
    fn next_change(&self, limit: &Limit) -> u64 {
        let Some(states) = &self.states else { return self.first_change(limit) };
        let keys = [self.key].into_iter().chain(0..self.mix.keys.len());
        let mut ends =
            keys.filter_map(|key| states.period(limit, key as u32, self.now)).map(|period| period.end);
        ends.find(|&end| end >= self.now).unwrap_or_else(|| self.first_change(limit))
    }

    #[inline]
    pub(super) fn add_step(&mut self, dice: &mut Dice<'_>, store_limit: &Limit) {
        let pacing = &mut dice.split(if self.pace.is_some() { pace::BYTES } else { 0 });
        let (what, when) = (&mut dice.split(8), &mut dice.split(10));
        let (how, trouble) = (&mut dice.split(8), &mut dice.split(STEP_BYTES_ON_A_BACKEND));
        let mix = &self.mix;
        let (stays, key) = (what.chance(mix.same_key_chance), what.below(mix.keys.len()));
        self.key = if stays { self.key } else { key };
        let is_other = what.chance(mix.other_chance) && !mix.others.is_empty();
        let op = if is_other { what.pick(&mix.others) } else { self.info.attempt() };
        let mut step = Step::new(op, &mix.keys[self.key], self.now);
        step.client = what.below(mix.clients.into()) as u8;
        let limit = if op == Op::Check {
            let mut capped = step.policy.insert(what.pick(&mix.policies)).enforced();
            let count = capped.clone().count();
            &Limit::of(self.info, &self.scenario, capped.nth(what.below(2 * count).saturating_sub(count)))
        } else {
            store_limit
        };

        let (may_overlap, before) = (mix.overlap_chance > 0 && self.info.may_overlap(op), self.now);
        step.overlap =
            may_overlap && (1..MOST_OVERLAPPING).contains(&self.group.0) && how.chance(mix.overlap_chance);
        if !step.overlap {
            self.group = (0, self.info.late_ms());
        }
        let is_paced = self.pace.is_some() && self.pace_step(pacing, &mut step, limit);
        if !is_paced {
            self.move_clock(when, &mut step, limit);
        }
        let roll = what.byte();
        step.late_timers = self.mix.has_late_timers && step.at > before && roll & 1 == 1;
        step.task_turns = if step.late_timers { (roll >> 4 & 7).saturating_sub(3) } else { 0 };
        step.cancel_at_wait = (self.mix.has_cancellations && roll >= 192)
            .then(|| [1, 1, 1, 2, 2, 3, 4, 5][usize::from(roll >> 1 & 7)]);
        if op.is_attempt() && !is_paced && (self.mix.cost_chance > 0 || self.mix.bulk_chance > 0) {
            self.enlarge(how, &mut step, limit.length_ms);
        }
        self.add_trouble(trouble, &mut step, limit);

        if let Some(states) = &mut self.states {
            states.assume(op, Limit::all(self.info, &self.scenario, &step), self.key as u32, step.at);
        }
        if self.pace.is_some() {
            self.follow(&step);
        }
        self.now = step.last_at();
        self.group.0 = if may_overlap && step.every_ms == 0 { self.group.0 + 1 } else { 0 };
        self.scenario.steps.push(step);
    }

    fn move_clock(&mut self, dice: &mut Dice<'_>, step: &mut Step, limit: &Limit) {
        // The first step stays at the start, which is aimed already.
        if !dice.chance(self.mix.move_chance) || self.scenario.steps.is_empty() {
            return;
        }
        // Aim by the caller's own clock.
        let end = self.next_change(limit).saturating_add_signed(-self.scenario.skew_of(step.client));
        let aim = Aim { now: self.now, window_ms: limit.length_ms, end, profile: &self.info.profile };
        let at = if dice.chance(self.mix.back_chance) && !step.overlap {
            time::backward(dice, &aim)
        } else {
            let kind = nth_set_bit(self.mix.moves.into(), time::KINDS_OF_MOVE, dice);
            time::forward(dice, kind, &aim)
        };
        if at > self.horizon() {
            return;
        }
        if step.overlap {
            let Some(left) =
                self.group.1.checked_sub(at - self.now).filter(|_| self.info.driver == Driver::Futures)
            else {
                return;
            };
            self.group.1 = left;
        }
        (self.now, step.at) = (at, at);
    }

    /// Now and then makes an attempt cost more, or makes it a short run or flood.
    fn enlarge(&mut self, dice: &mut Dice<'_>, step: &mut Step, window_ms: u64) {
        let limit = step.smallest_cap().map_or(self.scenario.bucket_size(), |(_, cap)| cap);
        if dice.chance(self.mix.cost_chance) {
            let costs = [
                2,
                3,
                limit,
                limit + 1,
                limit.saturating_sub(1),
                2,
                127,
                255,
                40_000,
                65_535,
                (1 << 24) + 1,
                MAX_AMOUNT,
            ];
            let cost = if dice.chance(64) { dice.pick(&costs) } else { dice.pick(&costs[..6]) };
            step.cost = cost.clamp(1, self.info.profile.cost_max.clamp(1, MAX_AMOUNT));
        }
        if !dice.chance(self.mix.bulk_chance) {
            return;
        }
        let most = if step.overlap || self.info.backend.is_some() { 4 } else { 32 };
        let (count, kind) = (2 + dice.below(most) as u32, dice.below(4));
        match kind {
            0 | 1 => {
                step.times = if kind == 0 { count } else { count.max(limit.min(most as u64) as u32 + 1) }
            }
            2 => step.flood = Some(Flood { keys: count, from: 0, scatter: false }),
            _ => {
                let every_ms =
                    dice.pick(&[window_ms / 2, window_ms, 1, window_ms / 7, window_ms - 1, window_ms + 1]);
                let is_in_time =
                    step.at + every_ms * u64::from(count) <= self.horizon() && self.mix.move_chance > 0;
                (step.times, step.every_ms) = (count, if is_in_time && !step.overlap { every_ms } else { 0 });
            }
        }
    }

    fn add_trouble(&mut self, dice: &mut Dice<'_>, step: &mut Step, limit: &Limit) {
        // Without a backend or a future to poll, there is nothing for a schedule to choose.
        if self.mix.overlap_chance > 0 && (self.info.backend.is_some() || self.info.driver == Driver::Futures)
        {
            let (length, choices) = (dice.pick(&[0, 0, 1, 2, 4, 4]), dice.byte());
            step.schedule = (0..length).map(|nth| choices >> (2 * nth) & 3).collect();
        }
        if let Some((injection, steps_left)) = self.outage.take() {
            step.faults.push(injection.clone());
            self.outage = (steps_left > 1).then_some((injection, steps_left - 1));
        } else if self.mix.fault_chance > 0 && dice.chance(self.mix.fault_chance) {
            if dice.chance(12) {
                self.outage = Some((faults::outage(dice, self.info), 1 + dice.below(5)));
                return;
            }
            let family = nth_set_bit(self.mix.families.into(), faults::FAMILIES, dice);
            let room = Room { late_ms: self.group.1, to_boundary_ms: self.next_change(limit) - self.now };
            faults::afflict(dice, family, step, self.info, room);
            self.group.1 -= self.info.lateness_ms(step);
        }
    }
}

/// One of the `kinds` that `mask` has on, or any if it has none.
fn nth_set_bit(mask: u32, kinds: usize, dice: &mut Dice<'_>) -> usize {
    let mask = if mask == 0 { (1 << kinds) - 1 } else { mask };
    let without_lowest = (0..dice.below(mask.count_ones() as usize)).fold(mask, |mask, _| mask & (mask - 1));
    without_lowest.trailing_zeros() as usize
}

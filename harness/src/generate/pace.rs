//! Steps that are aimed by what a key may spend: at the instants when the twin's answer next changes, and in
//! bursts and polls that are as long as it takes to get there.

use ratetwin_reference::model::{Bounds, Call, Model, Settings};
use ratetwin_reference::registry::Twin;
use ratetwin_reference::wait;

use super::Focus;
use super::dice::Dice;
use super::draft::Draft;
use super::mix::Mix;
use super::time::{self, PERIODS};
use crate::info::SubjectInfo;
use crate::scenario::{Keys, MAX_AMOUNT, Op, Scenario, Step};
use crate::twin::{Limit, States};
use crate::{Ability, Algorithm};

/// For a case's settings, and for each of its steps.
pub(super) const BYTES: usize = 18;
/// A limit that is pinned above this is reached only by a campaign's first case.
const LARGEST_PINNED_LIMIT: u64 = 2_000;
/// A scenario's keys have a limit in all, and a few are very long.
const KEY_BYTES_IN_A_RUN: u64 = 2 << 20;

/// Plain windows are aimed at by their ends, unless their limit is too high to be reached by chance.
pub(super) fn applies(info: &SubjectInfo) -> bool {
    !info.has_plain_windows() || info.profile.limit_min > 1 || info.can(Ability::BucketSize)
}

pub(super) struct Pace {
    /// In 256, for each attempt.
    chance: u8,
    /// The algorithm that is aimed at. Under `any`, the subject is likely to be one of the others.
    algorithm: Algorithm,
    may_cost: bool,
    /// How many more calls the case's bursts and polls may make.
    room: u64,
    states: States,
}

impl Pace {
    /// Also chooses the settings that windows do not have.
    pub(super) fn roll(
        dice: &mut Dice<'_>,
        info: &SubjectInfo,
        focus: Option<Focus>,
        mix: &mut Mix,
        scenario: &mut Scenario,
    ) -> Self {
        let chance =
            dice.pick(if focus == Some(Focus::Keys) { &[0, 0, 60, 0] } else { &[230, 160, 255, 40] });
        // Most of these do not divide a round window, and the last give a token in less than a millisecond.
        let rate = dice.pick(&[3, 7, 6, 10, 11, 60, 97, 300, 1_000, 1_500, 100_000, 3_000_000, MAX_AMOUNT]);
        let (has_size, is_fast) = (info.can(Ability::BucketSize), dice.chance(72));
        if is_fast && mix.policies.is_empty() && (has_size || rate <= 100 || mix.cost_chance > 0) {
            scenario.limit = rate;
        }
        let (limit, window_ms) = (scenario.limit, scenario.window_ms);
        let sizes = [1, 2, 2, 3, 3, 2, 1, 4, 5, 10, limit, limit, 2 * limit, limit + 1, 100, 1 << 24];
        let size = dice.pick(&sizes).min(MAX_AMOUNT);
        scenario.bucket_size = has_size.then_some(size);
        let any_length = time::window(&mut dice.split(7), &info.profile);
        let block_ms = dice.pick(&[
            window_ms,
            2 * window_ms,
            window_ms.div_ceil(2),
            window_ms.div_ceil(10),
            any_length,
            any_length,
        ]);
        scenario.block_ms = info.can(Ability::Block).then_some(block_ms);

        let guess = dice.pick(&[
            Algorithm::TokenBucket,
            Algorithm::SlidingLog,
            Algorithm::FixedWindow,
            Algorithm::SlidingCounter,
        ]);
        let room = dice.pick(if info.backend.is_some() { &[12, 24, 12, 40] } else { &[24, 60, 24, 300] });
        if chance > 128 {
            mix.same_key_chance = mix.same_key_chance.max(200);
        }
        Self {
            chance,
            algorithm: if info.profile.algorithm == Algorithm::Any { guess } else { info.profile.algorithm },
            may_cost: mix.cost_chance > 0,
            room: (room + 3 * (info.profile.limit_min.min(LARGEST_PINNED_LIMIT) - 1))
                .min(info.largest_case.map_or(u64::MAX, u64::from)),
            states: States::default(),
        }
    }

    fn twin(&self, limit: &Limit) -> Twin {
        Twin::new(Settings { algorithm: self.algorithm, ..*limit.twin.settings() })
    }
}

impl Draft<'_> {
    /// A hit as the twin takes it, at this time by the scenario's clock.
    fn hit_at(&self, step: &Step, at: u64, cost: u64) -> Call<'static> {
        let mut hit =
            Call { cost, ..Call::hit_at(at.saturating_add_signed(self.scenario.skew_of(step.client))) };
        hit.at.opened_at = self.scenario.steps.first().map_or(at, |first| first.at).min(hit.at.now);
        hit
    }

    /// Keeps the twin's state of the present key up with a step.
    pub(super) fn follow(&mut self, step: &Step) {
        let Some(mut pace) = self.pace.take_if(|pace| pace.chance > 0 && step.flood.is_none()) else {
            return;
        };
        for limit in Limit::all(self.info, &self.scenario, step) {
            let (twin, key) = (pace.twin(&limit), self.key as u32);
            match step.op {
                Op::Hit | Op::Check => (0..step.calls()).for_each(|nth| {
                    let hit = self.hit_at(step, step.at + nth * step.every_ms, step.cost);
                    pace.states.follow(limit.id(), &twin, key, &hit);
                }),
                Op::Forget => pace.states.forget(&twin, key),
                Op::Reset => pace.states.forget(&twin, Keys::NONE),
                _ => {}
            }
        }
        self.pace = Some(pace);
    }

    /// Now and then chooses an attempt's time and size, and says so.
    pub(super) fn pace_step(&mut self, dice: &mut Dice<'_>, step: &mut Step, limit: &Limit) -> bool {
        let is_free = step.op.is_attempt() && !step.overlap;
        let Some(mut pace) = self.pace.take_if(|pace| dice.chance(pace.chance) && is_free) else {
            return false;
        };
        let twin = pace.twin(limit);
        let state = pace.states.of(limit.id(), &twin, self.key as u32);
        let spend_at = |at: u64| twin.may_spend(state, &self.hit_at(step, at, 1).at);
        let (size, slack_ms) =
            (*twin.settings().largest_cost().start(), u64::from(twin.settings().clock_slack_ms));
        let token_ms =
            dice.pick(&[limit.length_ms / limit.cap, limit.length_ms / limit.cap, limit.length_ms]).max(1);

        let (kind, when) = (dice.below(16), &mut dice.split(6));
        let until =
            |cost: u64, is_certain| wait::until(&twin, state, &self.hit_at(step, self.now, cost), is_certain);
        let mut around = |cost: u64| match when.below(8) {
            0..=2 => until(cost, true),
            3 | 4 => until(cost, false).map(|ms| ms.saturating_sub(1)),
            5 => until(cost, false).map(|ms| ms + slack_ms),
            6 => until(cost, true).map(|ms| ms + token_ms / 2),
            _ => until(cost, true).map(|ms| ms + when.up_to(token_ms)),
        };
        let gap_ms = match kind {
            _ if self.scenario.steps.is_empty() || self.mix.move_chance == 0 => 0,
            0..=2 => 0,
            3..=8 => {
                around((spend_at(self.now).most.max(0).cast_unsigned() + 1).min(size)).unwrap_or(token_ms)
            }
            9 => around(size).unwrap_or(token_ms),
            10 | 11 => when.up_to(token_ms),
            12 => when.up_to(limit.rest_ms()),
            13 => {
                limit.length_ms * when.pick(&[1, 2, 1, 3]) + when.pick(&[0, slack_ms + 1, 1_000 + slack_ms])
            }
            14 => (limit.rest_ms() + token_ms) * when.pick(&[1, 2, 10]),
            _ => when.pick(PERIODS),
        };
        let at = Some(self.now + gap_ms).filter(|&at| at <= self.horizon()).unwrap_or(self.now);

        let Bounds { least, most } = spend_at(at);
        let (least, over) = (least.max(1).cast_unsigned(), most.max(0).cast_unsigned() + 1);
        let most_cost = if pace.may_cost { self.info.profile.cost_max.clamp(1, MAX_AMOUNT) } else { 1 };
        let polls = dice.pick(&[2, 3, 7, 3, 10, 50]);
        let (times, every_ms, cost) = match dice.below(16) {
            0..=3 => (1, 0, 1),
            4 => (2, 0, 1),
            5..=10 if over > pace.room => (1, 0, dice.pick(&[least, least, over])),
            5..=8 => (over, 0, 1),
            // Spaced by more than the slack, a burst's last token is no tie.
            9 | 10 => (over, slack_ms + 1, 1),
            11 | 12 => (
                polls * dice.pick(&[1, 1, 2, 3]) + 2,
                dice.pick(&[token_ms / polls, token_ms / polls + 1, 7]),
                1,
            ),
            13 => (
                over + polls,
                dice.pick(&[token_ms + slack_ms + 1, token_ms * 3 / 2, token_ms, token_ms * 9 / 10]),
                1,
            ),
            _ => (1, 0, dice.pick(&[least, over, 2])),
        };
        let times = times.min(pace.room.min(KEY_BYTES_IN_A_RUN / (step.key_text().len() as u64 + 1)).max(2));
        let is_in_time = times > 1 && at + every_ms * times <= self.horizon() && self.mix.move_chance > 0;
        pace.room = pace.room.saturating_sub(times - 1);
        (step.at, step.times, step.cost) = (at, times as u32, cost.min(most_cost));
        step.every_ms = if is_in_time { every_ms } else { 0 };
        (self.now, self.pace) = (at, Some(pace));
        true
    }
}

//! Motifs of calls that overlap.

use std::sync::Arc;

use super::dice::Dice;
use super::draft::Draft;
use crate::Ability;
use crate::info::Driver;
use crate::scenario::{Op, Step};

/// An adapter's burst is all in flight at once.
const MOST_IN_A_BURST_ON_ONE_KEY: u32 = 48;
/// Threads meet in the same few instructions only if each makes many calls.
const CALLS_A_THREAD: u32 = 8;

impl Draft<'_> {
    pub(super) fn race(&mut self, dice: &mut Dice<'_>, calls: u32) {
        let has_backend = self.info.backend.is_some();
        let lanes = dice.pick(if has_backend { &[2, 3, 4, 16] } else { &[8, 2, 4, 8] }).min(calls.max(2));
        let on_one_key = dice.chance(128) && calls <= 2_000 || has_backend;
        let is_all_at_once = self.info.is_external() || has_backend;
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

    /// Each pair of calls races on a key of its own, which is then taken past its limit.
    pub(super) fn mixed_race(&mut self, dice: &mut Dice<'_>, calls: u32, round: u64) {
        if !self.info.can(Ability::Overlap) {
            return;
        }
        // With this limit the verdicts that follow tell every count apart.
        self.set_limit(3);
        let mut ops =
            Vec::from_iter([Op::Refund, Op::Forget, Op::Peek].into_iter().filter(|&op| self.may_use(op)));
        let others = ops.len();
        ops.push(self.info.attempt());
        let pairs = (0..others).flat_map(|one| (one..ops.len()).map(move |other| [one, other]));
        let is_left_to_chance = self.info.backend.is_none() && self.info.driver != Driver::Futures;
        let times = if is_left_to_chance && round % 2 == 1 { CALLS_A_THREAD } else { 1 };
        for (mut pair, letter) in pairs.zip('a'..).take(1 + calls as usize / 8) {
            let (key, roll) = (Arc::<str>::from(letter.to_string()), dice.byte());
            // The first round is the plainest race: one hit before it, and each call taking a turn in turn.
            let roll = if round == 0 { 0 } else { roll };
            self.push(Step { times: times + u32::from(roll & 1), ..self.attempt(&key) });
            pair.rotate_left(usize::from(roll >> 1 & 1));
            for (lane, op) in (0..).zip(pair.map(|nth| ops[nth])) {
                let turns =
                    (2..8).map(|bit| roll >> bit & 1).filter(|_| lane > 0 && roll > 3 && !is_left_to_chance);
                self.push(Step {
                    times,
                    overlap: lane > 0,
                    client: lane % self.mix.clients,
                    schedule: turns.collect(),
                    ..self.call(op, &key)
                });
            }
            self.push(Step { times: 4, ..self.attempt(&key) });
        }
        for (&op, key) in ops[..others].iter().filter(|&&op| op != Op::Peek).zip(["x", "y"]) {
            // In the first round, each of the three calls has had one turn when the first stalls.
            let turns = if round == 0 { 3 } else { 1 + dice.below(8) };
            self.overtake(op, &key.into(), if is_left_to_chance { 0 } else { turns });
        }
    }

    /// An attempt stalls after some `turns`, while `op` takes from its key and another attempt adds to it.
    ///
    /// The entry may then look as it did when it was read, and hold another count: the ABA problem.
    fn overtake(&mut self, op: Op, key: &Arc<str>, turns: usize) {
        let can_cost_two = self.info.can(Ability::Cost) && self.info.profile.cost_max >= 2;
        self.push(Step { cost: 1 + u64::from(can_cost_two), ..self.attempt(key) });
        self.push(self.attempt(key));
        self.push(Step { overlap: true, client: 1 % self.mix.clients, ..self.call(op, key) });
        let schedule = if turns == 0 { Vec::new() } else { [vec![0; turns], vec![1; 6]].concat() };
        self.push(Step { overlap: true, client: 1 % self.mix.clients, schedule, ..self.attempt(key) });
        self.push(Step { times: 4, ..self.attempt(key) });
    }
}

//! Motifs in which calls, or the store's own tasks, are cut into.

use std::ops::Range;
use std::sync::Arc;

use super::dice::Dice;
use super::draft::Draft;
use super::faults;
use crate::info::Driver;
use crate::scenario::{Op, Step};
use crate::twin::Limit;

/// Later rounds go on to later waits.
const WAITS_A_ROUND: u32 = 6;
const MOST_WAITS: u32 = 24;
/// Longer than most stores leave between their sweeps.
const SWEEP_DUE_MS: u64 = 3_600_000;
/// More than any common circuit breaker takes to open.
const FAILURES_IN_A_ROW: u32 = 24;

fn waits(round: u64) -> Range<u32> {
    let first = 1 + (round % u64::from(MOST_WAITS / WAITS_A_ROUND)) as u32 * WAITS_A_ROUND;
    first..first + WAITS_A_ROUND
}

impl Draft<'_> {
    /// Each wait has a key of its own, on which a call is dropped when the key is new and when it is full.
    pub(super) fn cancellations(&mut self, calls: u32, round: u64) {
        if self.info.driver != Driver::Futures {
            return;
        }
        // With this limit a verdict shows a count that was lost, or that was raised twice.
        self.set_limit(2);
        let mut ops = vec![self.info.attempt()];
        ops.extend([Op::Refund, Op::Peek, Op::Forget].into_iter().filter(|&op| self.may_use(op)));
        let drops = waits(round).flat_map(|wait| ops.iter().map(move |&op| (wait, op)));
        for ((wait, op), letter) in drops.zip('a'..).take(1 + calls as usize / 4) {
            let key = Arc::<str>::from(letter.to_string());
            for times in [3, 1] {
                self.push(Step { cancel_at_wait: Some(wait), ..self.call(op, &key) });
                self.push(Step { times, ..self.attempt(&key) });
            }
        }
    }

    /// A key comes back while the task that clears its old window is part-way, and again once that is done.
    pub(super) fn task_races(&mut self, calls: u32, round: u64) {
        if !self.info.has_late_timers() || self.info.profile.real_clock {
            return;
        }
        self.set_limit(2);
        let key = Arc::<str>::from("t");
        let limits = Limit::all(self.info, &self.scenario, &self.attempt(&key));
        let rest_ms = SWEEP_DUE_MS + 2 * limits.map(|limit| limit.rest_ms()).max().unwrap_or(0);
        self.push(self.attempt(&key));
        for turns in waits(round).take(calls as usize / 4) {
            let at = self.now + rest_ms;
            if at < self.horizon() {
                self.push(Step { at, late_timers: true, task_turns: turns as u8, ..self.attempt(&key) });
                self.push(Step { at: at + 1, times: 2, ..self.attempt(&key) });
            }
        }
    }

    pub(super) fn outage(&mut self, dice: &mut Dice<'_>, calls: u32) {
        if self.info.backend.is_none() {
            return;
        }
        let (key, faults) = (Arc::from("a"), vec![faults::outage(dice, self.info)]);
        self.push(self.attempt(&key));
        self.push(Step { times: FAILURES_IN_A_ROW.min(calls), faults, ..self.attempt(&key) });
        self.push(self.attempt(&key));
        let (ended, cooldown_ms) = (self.now, self.info.profile.cooldown_ms);
        for after_ms in [cooldown_ms / 2, cooldown_ms.saturating_add(1), cooldown_ms.saturating_add(2)] {
            self.attempt_at(&key, ended.saturating_add(after_ms));
        }
    }
}

//! Motifs in which calls do not get to finish.

use std::sync::Arc;

use super::dice::Dice;
use super::draft::Draft;
use super::faults;
use crate::info::Driver;
use crate::scenario::{Op, Step};

/// Later rounds go on to later waits.
const WAITS_A_ROUND: u32 = 6;
const MOST_WAITS: u32 = 24;
/// More than any common circuit breaker takes to open.
const FAILURES_IN_A_ROW: u32 = 24;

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
        let first = 1 + (round % u64::from(MOST_WAITS / WAITS_A_ROUND)) as u32 * WAITS_A_ROUND;
        let drops = (first..first + WAITS_A_ROUND).flat_map(|wait| ops.iter().map(move |&op| (wait, op)));
        for ((wait, op), letter) in drops.zip('a'..).take(1 + calls as usize / 4) {
            let key = Arc::<str>::from(letter.to_string());
            for times in [3, 1] {
                self.push(Step { cancel_at_wait: Some(wait), ..self.call(op, &key) });
                self.push(Step { times, ..self.attempt(&key) });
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

//! Motifs that go through a list of instants, silences or faults, leaving none to chance.

use std::sync::Arc;

use ratetwin_mock::{Access, Fault};

use super::dice::Dice;
use super::draft::Draft;
use super::faults::{self, Room};
use super::time::{FALL_BACKS, HOUR, LANDMARKS, LONGEST_LAG_MS, MINUTE, PERIODS, RINGS};
use crate::info::{Backend, Driver};
use crate::scenario::{Injection, Step};

/// Past the time in which a subject must recover from a fault.
const CALM_MS: u64 = 5_001;

/// As many neighbours in the list as there is room for.
fn stretch<'a>(dice: &mut Dice<'_>, list: &'a [u64], room: u32) -> &'a [u64] {
    let length = list.len().min(room.max(1) as usize);
    &list[dice.below(list.len() - length + 1)..][..length]
}

impl Draft<'_> {
    pub(super) fn landmarks(&mut self, dice: &mut Dice<'_>, calls: u32) {
        self.set_limit(1);
        let (key, window_ms) = (Arc::from("a"), self.shortest_limit().length_ms);
        let lead_ms = dice.pick(&[1, window_ms / 2, 1, window_ms]);
        if !self.info.profile.real_clock {
            self.now = 0;
        }
        for &landmark in stretch(dice, LANDMARKS, calls / 3) {
            for at in [landmark.saturating_sub(lead_ms), landmark, landmark + window_ms + 1] {
                self.attempt_at(&key, at);
            }
        }
    }

    /// One key is hit at a local time and again when that time comes back, and another just across the change.
    pub(super) fn daylight_saving(&mut self, calls: u32, round: u64) {
        if self.info.profile.real_clock {
            return;
        }
        self.set_limit(1);
        let wanted = [MINUTE, HOUR, 1_000, self.scenario.window_ms][(round % 4) as usize];
        if self.mix.policies.is_empty() {
            self.scenario.window_ms = self.info.profile.nearest_window(wanted).unwrap_or(wanted);
        }
        let zones = FALL_BACKS.iter().cycle().skip((round as usize) % FALL_BACKS.len());
        let zones = zones.take(FALL_BACKS.len().min(1 + calls as usize / 3));
        let around = |&at: &u64| [(at - HOUR / 2, "a"), (at + HOUR / 2, "a"), (at - 1, "b"), (at, "b")];
        let mut hits = Vec::from_iter(zones.flat_map(around));
        hits.sort_unstable();
        hits.dedup();
        self.now = 0;
        hits.into_iter().for_each(|(at, key)| self.attempt_at(&key.into(), at));
    }

    pub(super) fn gaps(&mut self, dice: &mut Dice<'_>, calls: u32) {
        self.set_limit(1);
        let (key, window_ms) = (Arc::from("a"), self.shortest_limit().length_ms);
        let rings = RINGS.iter().map(|slots| slots.saturating_mul(window_ms));
        let mut gaps: Vec<u64> = PERIODS.iter().copied().chain(rings).collect();
        gaps.sort_unstable();
        let overshoot = dice.pick(&[0, 0, 1]);
        self.push(self.attempt(&key));
        for gap in stretch(dice, &gaps, calls) {
            self.attempt_at(&key, self.now.saturating_add(*gap).saturating_add(overshoot));
        }
    }

    /// Each fault meets a key of its own, once new and once counted. Rounds alternate between a call's
    /// first request and its second. Where writes cannot be told apart, each later one loses its reply too.
    pub(super) fn fault_sweep(&mut self, dice: &mut Dice<'_>, calls: u32, round: u64) {
        if self.info.backend.is_none() {
            return;
        }
        // With this limit a verdict shows a count that is one too high.
        self.set_limit(4);
        let (skip, ms) = ((round % 2) as u32, dice.pick(&[1, 100, 1_500]).min(self.info.late_ms()));
        let plain = self.attempt(&"".into());
        let round_trips = (1..faults::MOST_ROUND_TRIPS).filter(|_| self.info.has_opaque_backend());
        let lost_replies = round_trips.map(|skip| (skip, Fault::Dropped { applied: true }));
        let placed = faults::one_of_each(self.info, ms).map(|fault| (skip, fault)).chain(lost_replies);
        let faulted = placed.map(|(skip, fault)| Step {
            faults: vec![Injection::once(Some(Access::Write), skip, fault)],
            ..plain.clone()
        });
        let cancelled = (self.info.driver == Driver::Futures)
            .then(|| Step { cancel_after: Some(skip + 1), ..plain.clone() });
        let room = self.info.largest_case.map_or(usize::MAX, |_| calls as usize / 4);

        let mut keys = Vec::new();
        for (step, letter) in faulted.chain(cancelled).zip('a'..).take(room) {
            let key = Arc::<str>::from(letter.to_string());
            for times in [1, 2] {
                self.push(Step { key: Some(Arc::clone(&key)), ..step.clone() });
                self.push(Step { times, ..self.attempt(&key) });
            }
            // A reply that was left on the connection shows on a new key, before the next fault can clear it.
            self.push(self.attempt(&format!("{key}{key}").into()));
            keys.push(key);
        }
        let later = self.now
            + dice.pick(&[self.shortest_limit().length_ms, 0])
            + CALM_MS
            + keys.len() as u64 * 2 * ms;
        keys.iter().for_each(|key| self.attempt_at(key, later));
    }

    /// A request that sets out just before its key's window ends, and arrives after.
    pub(super) fn add_straddle(&mut self, dice: &mut Dice<'_>) {
        self.set_limit(1);
        let (key, Some(end)) = (Arc::from("a"), self.end_of_new_window()) else { return };
        if self.info.backend == Some(Backend::DynamoDb) {
            (self.scenario.table.delete_after_ms, self.scenario.table.partitions) = (Some(0), None);
        }
        let ms = faults::delay(dice, Room { late_ms: self.info.late_ms(), to_boundary_ms: 2 });
        let skip = dice.pick(&[0, 0, 1]);
        // The slowest clock and the slowest request at once need the most grace.
        let is_extreme = dice.chance(80) && self.mix.back_chance == 0;
        let behind_ms = if is_extreme { self.info.profile.skew_ms.min(LONGEST_LAG_MS) } else { 0 };
        if behind_ms > 0 {
            self.scenario.skew_ms = vec![-(behind_ms as i64)];
        }
        let ms = if is_extreme { self.info.late_ms().min(LONGEST_LAG_MS) } else { ms };
        let slow = Injection::once(None, skip, Fault::SlowRequest { ms });
        self.push(Step { at: self.now + behind_ms, ..self.attempt(&key) });
        self.push(Step { at: end - 1 + behind_ms, faults: vec![slow], ..self.attempt(&key) });
    }
}

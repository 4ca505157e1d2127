//! The virtual clock of one run, and the records stamped by it.

use std::ops::Range;

use ratetwin_mock::Moment;

use crate::history::Record;
use crate::reply::Outcome;
use crate::scenario::{KeyId, Scenario};

pub(crate) struct Timeline<'a> {
    scenario: &'a Scenario,
    /// What turns a step's time into the clock's. It is 0 except on the real clock.
    shift: u64,
    last_at: u64,
    clock: u64,
    latest: u64,
    elapsed: u64,
    ticks: u32,
}

impl<'a> Timeline<'a> {
    pub(crate) fn new(scenario: &'a Scenario, start_ms: u64) -> Self {
        let shift = start_ms.wrapping_sub(scenario.start());
        Self { scenario, shift, last_at: start_ms, clock: start_ms, latest: start_ms, elapsed: 0, ticks: 0 }
    }

    /// Heads for the next call's time, and says how far ahead it is. A time before the last call's
    /// steps the clock back. One that slow calls have already passed is now.
    #[inline]
    pub(crate) fn aim(&mut self, at: u64) -> u64 {
        let at = at.wrapping_add(self.shift);
        if at < self.last_at {
            self.clock = at;
        }
        self.last_at = at;
        at.saturating_sub(self.clock)
    }

    #[inline]
    pub(crate) fn pass(&mut self, ms: u64) {
        self.clock += ms;
        self.elapsed += ms;
        self.latest = self.latest.max(self.clock);
    }

    /// Lets a millisecond go by that no clock shows.
    pub(crate) fn pass_unseen(&mut self) {
        self.elapsed += 1;
    }

    #[inline]
    pub(crate) fn go_to(&mut self, at: u64) {
        let ahead = self.aim(at);
        self.pass(ahead);
    }

    #[inline]
    pub(crate) fn now(&self, client: u8) -> u64 {
        self.clock.saturating_add_signed(self.scenario.skew_of(client))
    }

    /// A backend's clock does not step back with its clients'.
    pub(crate) fn moment(&self) -> Moment {
        Moment { elapsed_ms: self.elapsed, wall_ms: self.latest }
    }

    /// Takes `count` places in the order of starts and ends, and gives the first.
    #[inline]
    pub(crate) fn tick(&mut self, count: u32) -> u32 {
        self.ticks += count;
        self.ticks - count
    }

    /// A call that begins now. It counts as hung until it is given another outcome.
    #[inline]
    pub(crate) fn record(&self, step: usize, key: KeyId, ticks: Range<u32>) -> Record {
        let now = self.now(self.scenario.steps[step].client);
        Record {
            step: step as u32,
            key,
            now,
            latest: now + (self.latest - self.clock),
            began_ms: self.elapsed,
            ended_ms: self.elapsed,
            ticks,
            applied: 0..0,
            outcome: Outcome::Hung,
        }
    }
}

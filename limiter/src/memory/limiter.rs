//! The memory limiter.

use std::fmt;

use ahash::RandomState;

use super::counters::Counters;
use super::table::Key;
use crate::window::Plan;
use crate::{Clock, Decision, Error, Limiter, Policy, SystemClock, Window};

/// A [`Limiter`] in this process's memory, shared by threads.
///
/// Each window length is kept as a [`MemoryStore`](crate::MemoryStore) keeps its own: the latest
/// window that a check has reached, and one spare for a clock that steps back.
pub struct MemoryLimiter<C = SystemClock> {
    clock: C,
    seed: RandomState,
    counters: [Counters; Window::ALL.len()],
}

impl MemoryLimiter {
    /// An empty limiter on the system's clock.
    pub fn new() -> Self {
        Self::with_clock(SystemClock)
    }
}

impl Default for MemoryLimiter {
    fn default() -> Self {
        Self::new()
    }
}

impl<C: Clock> MemoryLimiter<C> {
    /// An empty limiter on `clock`.
    pub fn with_clock(clock: C) -> Self {
        Self { clock, seed: RandomState::new(), counters: Default::default() }
    }

    /// How many counters are held: one for each key in each window.
    pub fn size(&self) -> u64 {
        self.counters.iter().map(Counters::len).sum()
    }

    /// Forgets every count.
    pub fn reset(&self) {
        self.counters.iter().for_each(Counters::reset);
    }
}

impl<C: Clock> Limiter for MemoryLimiter<C> {
    fn check(&self, key: &str, policy: &Policy) -> Result<Decision, Error> {
        let now = self.clock.now_ms();
        let plan = Plan::new(policy, now)?;
        let key = Key::new(key.as_bytes(), &self.seed);
        for step in plan.steps() {
            if self.counters[step.window as usize].add_below(&key, step.end, step.cap) >= step.cap {
                return Ok(step.refuse(now, step.end));
            }
        }
        Ok(Decision::Allowed)
    }
}

impl<C> fmt::Debug for MemoryLimiter<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryLimiter").finish_non_exhaustive()
    }
}

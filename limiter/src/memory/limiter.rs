//! The memory limiter.

use std::{array, fmt};

use ahash::RandomState;

use super::ceiling::{Full, Share};
use super::counters::{Counters, retry_with_room};
use super::table::Key;
use crate::window::{self, Step};
use crate::{Checked, Clock, Decision, Error, Limiter, Policy, SystemClock, Window};

/// A [`Limiter`] in this process's memory, shared by threads.
///
/// Each window length is kept as a [`MemoryStore`](crate::MemoryStore) keeps its own: the latest
/// window that a check has reached, and one spare for a clock that steps back.
pub struct MemoryLimiter<C = SystemClock> {
    clock: C,
    seed: RandomState,
    counters: [Counters; Window::ALL.len()],
    has_ceiling: bool,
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
        let counters = array::from_fn(|_| Counters::new(Share::default()));
        Self { clock, seed: RandomState::new(), counters, has_ceiling: false }
    }

    /// This new limiter, holding at most `bytes` of heap, which is 8,192 or more. The window lengths that
    /// checks use get equal shares. Use it with one policy, since the keys of one can crowd out another's.
    ///
    /// A new key for which there is no room is an error of the kind [`Full`](crate::ErrorKind::Full).
    /// The keys that are held go on counting, and there is room again when their windows end.
    pub fn with_ceiling(self, bytes: usize) -> Result<Self, Error> {
        Ok(Self { counters: Share::of(bytes, self.size())?.map(Counters::new), has_ceiling: true, ..self })
    }

    /// How many counters are held: one for each key in each window.
    pub fn size(&self) -> u64 {
        self.counters.iter().map(Counters::len).sum()
    }

    /// Forgets every count.
    pub fn reset(&self) {
        self.counters.iter().for_each(Counters::reset);
    }

    #[inline(always)]
    fn add_below(&self, key: &Key<'_>, step: Step, cap: u64, now: u64) -> Result<u64, Full> {
        let counters = &self.counters[step.window as usize];
        counters
            .add_below(key, step.end, cap)
            .or_else(|Full| retry_with_room(&self.counters, now, || counters.add_below(key, step.end, cap)))
    }

    /// Makes room in each window that the check will reach. Otherwise keys that a full day turns away
    /// would fill each minute, and shut out those that the day holds.
    #[inline(never)]
    fn make_room(&self, key: &Key<'_>, steps: impl Iterator<Item = Step>, now: u64) -> Result<(), Full> {
        for step in steps {
            if self.add_below(key, step, 0, now)? >= step.cap {
                break;
            }
        }
        Ok(())
    }
}

impl<C: Clock> Limiter for MemoryLimiter<C> {
    fn check(&self, key: &str, policy: &Policy) -> Result<Decision, Error> {
        self.check_with_quota(key, policy).map(Checked::decision)
    }

    #[inline(always)]
    fn check_with_quota(&self, key: &str, policy: &Policy) -> Result<Checked, Error> {
        let now = self.clock.now_ms();
        let steps = window::steps(policy, now)?;
        let key = Key::new(key.as_bytes(), &self.seed);
        if self.has_ceiling && policy.caps().count() > 1 {
            self.make_room(&key, steps.clone(), now).map_err(|full| full.into_error(false))?;
        }
        let mut allowed = Checked::from(Decision::Allowed);
        for (index, step) in steps.enumerate() {
            let before =
                self.add_below(&key, step, step.cap, now).map_err(|full| full.into_error(index > 0))?;
            if before >= step.cap {
                return Ok(step.refuse(now, step.end).into());
            }
            allowed = allowed.and(step.quota(before + 1, now));
        }
        Ok(allowed)
    }
}

impl<C> fmt::Debug for MemoryLimiter<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryLimiter").finish_non_exhaustive()
    }
}

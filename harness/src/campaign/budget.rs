//! How long one part of a campaign may go on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::KeyKind;
use crate::info::{ServiceClock, SubjectInfo};
use crate::run::Stopwatch;

/// How long a default search, shrinking, or the test of a hint may take on a quiet machine.
pub(super) fn allowance(info: &SubjectInfo) -> Duration {
    Duration::from_secs(match (info.backend, &info.service) {
        (Some(_), _) => 60,
        (_, Some(_)) => 12,
        _ => 20,
    })
}

/// The same for a search, which in real time also waits for keys to rest.
pub(super) fn search_allowance(info: &SubjectInfo) -> Duration {
    match info.has_clock(ServiceClock::Real) {
        true if info.can_wait_out_a_rest() => 3 * allowance(info) + real_waits(info) * 4 / 3,
        true => 3 * allowance(info),
        false => allowance(info),
    }
}

/// About how long a default search of a service waits in real time. With no keys, a rest comes before each case.
pub(super) fn real_waits(info: &SubjectInfo) -> Duration {
    Duration::from_millis(info.rest_ms()) * if info.profile.keys == KeyKind::One { 9 } else { 3 } / 2
}

pub(super) struct Budget {
    deadline: Option<Instant>,
    allowance: Option<Duration>,
    stopwatch: Stopwatch,
    is_spent: Arc<AtomicBool>,
}

impl Budget {
    /// It ends at `deadline` by the wall clock, or after the work that a quiet machine does in `allowance`.
    pub(super) fn new(deadline: Option<Instant>, allowance: Option<Duration>) -> Self {
        Self {
            deadline,
            allowance,
            stopwatch: Stopwatch::start(std::process::id()),
            is_spent: Arc::default(),
        }
    }

    /// What workers look at. It is set by [`Self::update`].
    pub(super) fn flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.is_spent)
    }

    /// Reads the clocks, and gives the share of the allowance that is gone.
    pub(super) fn update(&mut self) -> f64 {
        let share =
            self.allowance.map_or(0.0, |allowance| self.stopwatch.elapsed().div_duration_f64(allowance));
        if share >= 1.0 || self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            self.is_spent.store(true, Ordering::Relaxed);
        }
        share
    }
}

//! Fixed-window arithmetic.

use std::time::Duration;

use crate::{Decision, Error, ErrorKind, Policy, Quota, Refusal, Window};

/// Refuses a window with no length.
pub(crate) fn validate_length(window_ms: u64) -> Result<(), Error> {
    match window_ms {
        0 => Err(Error::not_counted(ErrorKind::InvalidConfig, "a window lasts at least 1 ms")),
        _ => Ok(()),
    }
}

/// The end of the window of `length` that holds `now`. It is never 0.
#[inline]
pub(crate) fn end_of(now: u64, length: u64) -> Result<u64, Error> {
    (now / length * length).checked_add(length).ok_or_else(out_of_range)
}

#[cold]
fn out_of_range() -> Error {
    Error::not_counted(ErrorKind::TimeOutOfRange, "the window's end does not fit in 64 bits")
}

/// One capped window of a check.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub(crate) window: Window,
    pub(crate) cap: u64,
    pub(crate) end: u64,
}

impl Step {
    /// What is left of this window at `count`, as seen at `now`.
    #[inline]
    pub(crate) fn quota(self, count: u64, now: u64) -> Quota {
        Quota::new(
            self.window,
            self.cap.saturating_sub(count),
            self.end,
            Duration::from_millis(self.end - now),
        )
    }

    /// A refusal by this window until `reset_at`, as seen at `now`.
    #[inline]
    pub(crate) fn refuse(self, now: u64, reset_at: u64) -> Decision {
        let wait = Duration::from_millis(reset_at - now);
        Decision::Refused(Refusal::new(self.window, self.cap, reset_at, wait))
    }
}

/// The capped windows of a check, smallest first, all fixed before any is counted.
pub(crate) struct Plan {
    steps: [Step; Window::ALL.len()],
    len: usize,
}

impl Plan {
    #[inline]
    pub(crate) fn new(policy: &Policy, now: u64) -> Result<Self, Error> {
        let unused = Step { window: Window::PerMin, cap: 0, end: 0 };
        let mut plan = Self { steps: [unused; Window::ALL.len()], len: 0 };
        for (window, cap) in policy.caps() {
            plan.steps[plan.len] = Step { window, cap, end: end_of(now, window.length_ms())? };
            plan.len += 1;
        }
        Ok(plan)
    }

    #[inline]
    pub(crate) fn steps(&self) -> &[Step] {
        &self.steps[..self.len]
    }
}

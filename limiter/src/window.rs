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

/// The capped windows of a check, smallest first. It fails before any is counted, or not at all.
#[inline]
pub(crate) fn steps(policy: &Policy, now: u64) -> Result<impl Iterator<Item = Step> + Clone, Error> {
    if now.checked_add(Window::PerMonth.length_ms()).is_none() {
        policy.caps().try_for_each(|(window, _)| end_of(now, window.length_ms()).map(drop))?;
    }
    let end = move |length: u64| (now / length + 1) * length;
    Ok(Window::ALL.iter().filter_map(move |&window| {
        Some(Step { window, cap: policy.cap(window)?, end: end(window.length_ms()) })
    }))
}

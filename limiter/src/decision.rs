//! A limiter's answer.

use std::time::Duration;

use crate::Window;

/// Whether an attempt may go ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Decision {
    /// Every capped window was below its cap.
    Allowed,
    /// A window was at its cap.
    Refused(Refusal),
}

impl Decision {
    /// Whether the attempt may go ahead.
    pub const fn is_allowed(self) -> bool {
        matches!(self, Self::Allowed)
    }

    /// The refusal, if this is one.
    pub const fn refusal(self) -> Option<Refusal> {
        match self {
            Self::Allowed => None,
            Self::Refused(refusal) => Some(refusal),
        }
    }
}

/// Which window refused an attempt, and when to try again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    window: Window,
    limit: u64,
    reset_at: u64,
    retry_after: Duration,
}

impl Refusal {
    /// A refusal by `window`, whose cap is `limit`, until `reset_at`, which is `retry_after` away.
    pub const fn new(window: Window, limit: u64, reset_at: u64, retry_after: Duration) -> Self {
        Self { window, limit, reset_at, retry_after }
    }

    /// The window that was at its cap.
    pub const fn window(self) -> Window {
        self.window
    }

    /// That window's cap.
    pub const fn limit(self) -> u64 {
        self.limit
    }

    /// When to try again, in milliseconds since the Unix epoch.
    pub const fn reset_at(self) -> u64 {
        self.reset_at
    }

    /// The wait until [`reset_at`](Self::reset_at) on the limiter's own clock.
    pub const fn retry_after(self) -> Duration {
        self.retry_after
    }
}

/// A [`Decision`], and what remains after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Checked {
    decision: Decision,
    quota: Option<Quota>,
}

impl Checked {
    /// This, having also been counted in the window that `quota` describes.
    #[inline]
    pub fn and(self, quota: Quota) -> Self {
        // Of two that are as near to running out, more comes only when the later has ended.
        let is_nearer = |held: &Quota| (held.remaining, quota.reset_at) < (quota.remaining, held.reset_at);
        Self { quota: self.quota.filter(is_nearer).or(Some(quota)), ..self }
    }

    /// Whether the attempt may go ahead, and if not, why.
    pub const fn decision(self) -> Decision {
        self.decision
    }

    /// Whether the attempt may go ahead.
    pub const fn is_allowed(self) -> bool {
        self.decision.is_allowed()
    }

    /// The window that refused, or else the one that is nearest to its cap. `None` if the policy caps
    /// nothing, or the limiter does not tell.
    pub const fn quota(self) -> Option<Quota> {
        self.quota
    }
}

impl From<Decision> for Checked {
    #[inline]
    fn from(decision: Decision) -> Self {
        let spent = |it: Refusal| Quota::new(it.window, 0, it.reset_at, it.retry_after);
        Self { decision, quota: decision.refusal().map(spent) }
    }
}

/// What a key has left in one window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    window: Window,
    remaining: u64,
    reset_at: u64,
    reset_after: Duration,
}

impl Quota {
    /// `remaining` attempts in `window` until `reset_at`, which is `reset_after` away.
    pub const fn new(window: Window, remaining: u64, reset_at: u64, reset_after: Duration) -> Self {
        Self { window, remaining, reset_at, reset_after }
    }

    /// The window.
    pub const fn window(self) -> Window {
        self.window
    }

    /// How many more attempts it allows.
    pub const fn remaining(self) -> u64 {
        self.remaining
    }

    /// When it allows more, in milliseconds since the Unix epoch.
    pub const fn reset_at(self) -> u64 {
        self.reset_at
    }

    /// The wait until [`reset_at`](Self::reset_at) on the limiter's own clock.
    pub const fn reset_after(self) -> Duration {
        self.reset_after
    }
}

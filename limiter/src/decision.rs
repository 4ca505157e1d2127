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

//! What sets a service apart from a store: it has one setting, and its clock may not be ratetwin's.

use super::SubjectInfo;
use super::fit::require;
use crate::scenario::Scenario;

/// A service's clock is moved only forward, and many programs count nanoseconds in 64 bits.
const LONGEST_SPAN_MS: u64 = 100 * 365 * 86_400_000;
/// A saved scenario is waited out in real time for this long, whatever a search would wait.
const LONGEST_REPLAY_MS: u64 = 3_600_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "http"), allow(dead_code))]
pub(crate) enum ServiceClock {
    /// Ratetwin's, which stands still between its moves.
    Stopped,
    /// Ratetwin's, which runs between its moves because the service cannot answer otherwise.
    Running,
    Real,
}

#[derive(Clone, Debug)]
pub(crate) struct ServiceInfo {
    pub(crate) clock: ServiceClock,
    /// Whether its timers can fall behind a clock that jumps, as those of another process can.
    pub(crate) may_lag: bool,
    /// Whether there is only the one, which cases must take turns on.
    pub(crate) is_shared: bool,
    /// What tells its callers apart, as `--key` names it.
    pub(crate) key: String,
}

/// The settings that a profile has no range for, on a subject that takes only one of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pinned {
    pub(crate) bucket_size: Option<u64>,
    pub(crate) block_ms: Option<u64>,
}

impl SubjectInfo {
    /// The profile's fields that [`pin`](Self::pin) sets.
    pub(super) const PINNED_FIELDS: [&str; 4] = ["limit_min", "limit_max", "window_min_ms", "window_max_ms"];

    /// Makes it take only the settings of this scenario.
    pub(crate) fn pin(&mut self, &Scenario { limit, window_ms, bucket_size, block_ms, .. }: &Scenario) {
        let profile = self.profile.limit_min(limit).limit_max(limit).window_step_ms(1);
        self.profile = profile.window_min_ms(window_ms).window_max_ms(window_ms);
        self.pinned = Some(Pinned { bucket_size, block_ms });
    }

    pub(crate) fn has_clock(&self, clock: ServiceClock) -> bool {
        self.service.as_ref().is_some_and(|service| service.clock == clock)
    }

    /// Whether a scenario's date reaches the subject. A service gets only the time between its calls.
    pub(crate) fn takes_dates(&self) -> bool {
        !self.profile.real_clock && self.service.is_none()
    }
}

impl Scenario {
    pub(super) fn fits_service(&self, info: &SubjectInfo) -> Result<(), &'static str> {
        if let Some(Pinned { bucket_size, block_ms }) = info.pinned {
            require(self.bucket_size() == bucket_size.unwrap_or(self.limit), "its bucket has another size")?;
            require(self.block_ms() == block_ms.unwrap_or(self.window_ms), "its block has another length")?;
        }
        if info.service.is_none() {
            return Ok(());
        }
        require(self.span_ms() <= LONGEST_SPAN_MS, "a service's clock is moved by 100 years at most")?;
        require(
            !info.has_clock(ServiceClock::Real)
                || self.span_ms() <= LONGEST_REPLAY_MS.max(info.longest_wait_ms),
            "it takes over an hour, and the service is on the real clock",
        )
    }
}

//! Which scenarios are waited out in real time, on a subject whose clock cannot be set.

use super::{Driver, ServiceClock, SubjectInfo};
use crate::scenario::{END_OF_TIME_MS, Scenario};
use crate::{Ability, Profile};

/// Servers such as Memcached keep time in whole seconds, which no check in long windows would have shown.
const UNDECLARED_SLACK_MS: u64 = 1_000;
/// Most servers expire entries in whole seconds.
const SHORT_WINDOWS_MS: std::ops::RangeInclusive<u64> = 1_000..=6_000;
/// How long a key's rest may take, unless a campaign is given more time. A minute's window needs two.
pub(super) const LONGEST_WAIT_MS: u64 = 150_000;

impl SubjectInfo {
    /// A store on the real clock, as it is in the cases that wait: plain hits, in the shortest window that will do.
    pub(crate) fn in_short_windows(&self) -> Option<Self> {
        (self.profile.real_clock && !self.can(Ability::Policy)).then_some(())?;
        let slack_ms = self.profile.clock_slack_ms.unwrap_or(UNDECLARED_SLACK_MS);
        let profile = self.profile.real_clock(false).clock_slack_ms(slack_ms);
        let wanted_ms = slack_ms.saturating_mul(3).max(1).min(u32::MAX.into()).next_multiple_of(1_000);
        let window_ms = profile.nearest_window(wanted_ms).filter(|ms| SHORT_WINDOWS_MS.contains(ms))?;
        let profile = Profile {
            window_min_ms: window_ms,
            window_max_ms: Some(window_ms),
            span_max_ms: profile.span_max_ms.min(4 * window_ms),
            ..profile.time_min_ms(0).time_max_ms(END_OF_TIME_MS).backward(false).skew_ms(0).flood_aware(false)
        };
        let mut info =
            Self { profile, driver: Driver::Blocking, backend: None, abilities: 0, ..self.clone() };
        [Ability::BucketSize, Ability::Block]
            .into_iter()
            .filter(|&it| self.can(it))
            .for_each(|it| info.offer(it));
        Some(info)
    }

    pub(crate) fn is_in_real_time(&self, scenario: &Scenario) -> bool {
        let is_short = |short: Self| short.profile.window_min_ms == scenario.window_ms;
        self.has_clock(ServiceClock::Real) || self.in_short_windows().is_some_and(is_short)
    }
}

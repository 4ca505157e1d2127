//! Whether a scenario stays within what a subject declares, so that it is fair to run it.

use ratetwin_mock::{Fault, Settings};

use super::{Op, Scenario, Step, delay_ms};
use crate::Ability;
use crate::traits::{Backend, Driver, Traits};

/// How many requests a fault with no `count` is taken to delay: six windows, four tries each.
const UNCOUNTED_REQUESTS: u32 = 24;

fn require(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl Step {
    /// The longest that its faults can hold up one call.
    pub(crate) fn lateness_ms(&self) -> u64 {
        let delays = self.faults.iter().map(|injection| {
            delay_ms(&injection.fault).saturating_mul(injection.count.unwrap_or(UNCOUNTED_REQUESTS).into())
        });
        delays.fold(0, u64::saturating_add)
    }

    fn fits(&self, traits: &Traits) -> Result<(), &'static str> {
        require(self.op != Op::Hit || !traits.can(Ability::Policy), "it takes `check`, not `hit`")?;
        require(self.op != Op::Check || traits.can(Ability::Policy), "it takes `hit`, not `check`")?;
        require(
            self.op.ability().is_none_or(|ability| traits.can(ability)),
            "it does not offer one of the scenario's calls",
        )?;
        require(self.client == 0 || traits.can(Ability::Clients), "it does not offer `clients`")?;
        require(self.cost == 1 || traits.can(Ability::Cost), "it does not offer `cost`")?;
        require(self.cost <= traits.profile.cost_max.max(1), "a cost is above its `cost_max`")?;
        require(
            !self.has_faults() || traits.backend.is_some(),
            "faults need a backend that the harness supplies",
        )?;
        require(
            self.cancel_after.is_none() || traits.driver == Driver::Futures,
            "its calls cannot be cancelled",
        )?;
        let forces_failure = self.faults.iter().any(|injection| injection.fault == Fault::ConditionFails);
        require(
            !forces_failure || traits.takes_forced_failures(),
            "a forced conditional failure is only for `flood_aware` limiters",
        )
    }
}

impl Scenario {
    /// Says why the subject cannot be held to this scenario, if it cannot.
    pub(crate) fn fits(&self, traits: &Traits) -> Result<(), &'static str> {
        let profile = &traits.profile;
        self.steps.iter().try_for_each(|step| step.fits(traits))?;
        require(
            traits.can(Ability::Policy) || profile.nearest_window(self.window_ms) == Some(self.window_ms),
            "it does not support the scenario's window",
        )?;
        require(
            self.table == Settings::default() || traits.backend == Some(Backend::DynamoDb),
            "`table` needs the DynamoDB backend",
        )?;
        require(self.skew_spread_ms() <= profile.skew_ms, "clocks differ by more than its `skew_ms`")?;

        // Such a clock would stand still at 0 while time passed.
        require(!self.has_clock_before_epoch(), "a client's clock would be before the epoch")?;

        let steps_back = self.steps.windows(2).any(|pair| pair[1].at < pair[0].last_at());
        require(!steps_back || profile.backward, "it does not declare `backward`")?;
        require(!steps_back || self.skew_spread_ms() == 0, "a clock that steps back cannot also be skewed")?;
        let stands_still =
            || self.steps.iter().all(|step| step.last_at() == self.start() && step.at == self.start());
        require(!profile.real_clock || stands_still(), "its clock cannot be controlled")?;

        for group in self.groups() {
            let steps = &self.steps[group];
            let span_ms = steps[steps.len() - 1].at - steps[0].at;
            require(steps.len() == 1 || traits.can(Ability::Burst), "it does not offer `burst`")?;
            require(
                span_ms == 0 || traits.driver == Driver::Futures,
                "its overlapping calls must share one time",
            )?;
            let lateness_ms = steps.iter().map(Step::lateness_ms).fold(span_ms, u64::saturating_add);
            require(
                lateness_ms <= traits.late_ms(),
                "requests would arrive later than its `late_ms` (a delay with no `count` is taken 24 times)",
            )?;
        }
        Ok(())
    }
}

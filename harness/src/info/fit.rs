//! Whether a scenario stays within what a subject declares, so that it is fair to run it.

use ratetwin_mock::{Fault, Settings};

use super::{Backend, Driver, SubjectInfo};
use crate::Ability;
use crate::scenario::{Op, Scenario, Step};

pub(super) fn require(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl Step {
    fn fits(&self, info: &SubjectInfo) -> Result<(), &'static str> {
        require(self.op != Op::Hit || !info.can(Ability::Policy), "it takes `check`, not `hit`")?;
        require(self.op != Op::Check || info.can(Ability::Policy), "it takes `hit`, not `check`")?;
        require(
            self.op.ability().is_none_or(|ability| info.can(ability)),
            "it does not offer one of the scenario's calls",
        )?;
        require(self.client == 0 || info.can(Ability::Clients), "it does not offer `clients`")?;
        require(self.cost == 1 || info.can(Ability::Cost), "it does not offer `cost`")?;
        require(self.cost <= info.profile.cost_max.max(1), "a cost is above its `cost_max`")?;
        require(
            (self.faults.is_empty() && self.cancel_after.is_none()) || info.backend.is_some(),
            "faults need a backend that the harness supplies",
        )?;
        require(!self.is_cancelled() || info.driver == Driver::Futures, "its calls cannot be cancelled")?;
        require(!self.obeys_wait || info.service.is_some(), "`obeys_wait` is only for services")?;
        let forces_failure = self.faults.iter().any(|injection| injection.fault == Fault::ConditionFails);
        require(
            !forces_failure || info.takes_forced_failures(),
            "a forced conditional failure is only for `flood_aware` limiters",
        )
    }
}

impl Scenario {
    /// Says why the subject cannot be held to this scenario, if it cannot.
    pub(crate) fn fits(&self, info: &SubjectInfo) -> Result<(), &'static str> {
        let profile = &info.profile;
        if let Some(short) = info.in_short_windows().filter(|_| info.is_in_real_time(self)) {
            return self.fits(&short);
        }
        self.fits_service(info)?;
        self.earlier.iter().try_for_each(|earlier| earlier.fits(info))?;
        self.steps.iter().try_for_each(|step| step.fits(info))?;
        require(
            info.can(Ability::Policy) || profile.nearest_window(self.window_ms) == Some(self.window_ms),
            "it does not support the scenario's window",
        )?;
        self.keeps_to_ranges(info)?;
        require(
            self.table == Settings::default() || info.backend == Some(Backend::DynamoDb),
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
            require(steps.len() == 1 || info.can(Ability::Burst), "it does not offer `burst`")?;
            require(
                steps.len() == 1 || steps.iter().all(|step| info.may_overlap(step.op)),
                "it does not offer `overlap`",
            )?;
            require(
                span_ms == 0 || info.driver == Driver::Futures,
                "its overlapping calls must share one time",
            )?;
            let lateness_ms =
                steps.iter().map(|step| info.lateness_ms(step)).fold(span_ms, u64::saturating_add);
            require(
                lateness_ms <= info.late_ms(),
                "requests would arrive later than its `late_ms` (a delay with no `count` is taken 24 times)",
            )?;
        }
        Ok(())
    }
}

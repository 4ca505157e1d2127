//! The hint that a subject is a correct limiter of another design than it declares.

use crate::campaign::cases::{Counterexample, Ending};
use crate::campaign::identify::{holds, is_any};
use crate::campaign::known::Standard;
use crate::campaign::run::CampaignRun;
use crate::campaign::trials::Trials;
use crate::profile::Choice;
use crate::text::counted;
use crate::{Ability, Algorithm, Profile, Refill};

/// A design that time let pass fewer cases than this is not named.
const FEWEST_CASES: u64 = 64;

impl CampaignRun<'_> {
    pub(super) fn design_hint(&self, found: &Counterexample, trials: Trials<'_>) -> Option<String> {
        let (info, run, mut budget) = (&self.standard.info, &found.run, trials.budget());
        // A design shows in plain calls. What needs a fault or a clock out of step, another twin only excuses.
        let is_in_order =
            run.scenario.skew_spread_ms() == 0 && run.history.records.iter().all(|it| it.latest == it.now);
        (is_in_order && run.scenario.steps.iter().all(|step| !step.has_faults())).then_some(())?;
        // Most faulty limiters pass as `any`, and many faulty windows and logs as a bucket that steps by windows.
        let is_bucket = info.profile.algorithm == Algorithm::TokenBucket || info.offers(Ability::BucketSize);
        let is_loose = |other: &Standard| {
            is_any(other) || (other.info.profile.refill == Some(Refill::Window) && !is_bucket)
        };
        let explains =
            |other: &_| !is_loose(other) && run.scenario.fits(&other.info).is_ok() && holds(other, run);
        let search = |standard| self.try_standard(standard, info.cases(), &mut budget);
        let last = self.try_designs(self.designs().filter(explains), search).pop()?;
        let has_passed = matches!(last.ending, None | Some(Ending::CutShort))
            && last.tally.undecided == 0
            && !last.tally.only_refused(&last.standard.info);
        // A search that ends sooner than the one that found the failure says nothing of it.
        (has_passed && last.tally.cases >= self.tally.cases.max(FEWEST_CASES).min(info.cases()))
            .then_some(())?;

        let (fitting, has_policy) = (last.standard.info.profile, info.can(Ability::Policy));
        let [was, is] = [info.profile, fitting].map(|profile| profile.choices(has_policy));
        let plain = |profile: Profile| Profile::new().algorithm(profile.algorithm).choices(has_policy);
        let said = Vec::from_iter(was.iter().filter(|it| !plain(info.profile).contains(it)));
        let is_needed = |it: &&Choice| match said.iter().find(|old| old.field == it.field) {
            Some(old) => old != it,
            None if it.field == "algorithm" => !was.contains(it),
            None => !plain(fitting).contains(it),
        };
        let needed =
            is.iter().filter(is_needed).map(|it| (it.field, [format!("{:?}", it.name), it.rust.clone()]));
        let dropped = said.iter().filter(|old| is.iter().all(|it| it.field != old.field));
        Some(format!(
            "it behaves as {}; if that is intended, declare it in the profile with {}{} (it then passes {})",
            fitting.design_in_words(),
            self.declaration(needed),
            String::from_iter(dropped.map(|old| format!(", without `{}`", old.field))),
            counted(last.tally.cases, "case")
        ))
    }
}

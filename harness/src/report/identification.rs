//! Which design a subject was found to have.

use serde_json::{Map, Value, json};

use super::{Failure, SubjectReport, Verdict};
use crate::info::SubjectInfo;
use crate::{Ability, Algorithm, Profile};

/// What [`Campaign::identify`](crate::Campaign::identify) found. It displays as the terminal report, without colour.
#[derive(Clone, Debug)]
#[must_use]
pub struct Identification {
    pub(super) report: SubjectReport,
    pub(super) fit: Option<Fit>,
}

/// The narrowest profile that fits.
#[derive(Clone, Debug)]
pub(crate) struct Fit {
    pub(super) profile: Profile,
    /// The whole of it as an adapter declares it, with its design spelt out.
    pub(super) fields: Map<String, Value>,
    /// For a Rust subject, the calls that declare its design.
    pub(super) rust: Option<String>,
    /// Where only `any` fits, the twin that comes closest.
    pub(crate) nearest: Option<Profile>,
}

fn design(profile: &Profile, has_policy: bool) -> Map<String, Value> {
    profile.choices(has_policy).iter().map(|it| (it.field.into(), it.name.into())).collect()
}

impl Fit {
    /// Only its design and its clock's slack, as an adapter declares them.
    pub(super) fn design(&self) -> Value {
        let mut fields = design(&self.profile, false);
        fields.extend(self.profile.clock_slack_ms.map(|ms| ("clock_slack_ms".into(), ms.into())));
        fields.into()
    }

    pub(crate) fn new(info: &SubjectInfo) -> Self {
        let (profile, has_policy) = (info.profile, info.can(Ability::Policy));
        let mut fields = design(&profile, has_policy);
        fields.extend(info.declared().into_iter().map(|(name, value)| (name.into(), value)));
        let calls = profile.choices(has_policy).into_iter().map(|it| format!(".{}({})", it.field, it.rust));
        Self { profile, fields, rust: (!info.is_external()).then(|| calls.collect()), nearest: None }
    }
}

impl Identification {
    pub(crate) fn new(report: SubjectReport, fit: Option<Fit>) -> Self {
        Self { fit: fit.filter(|_| report.problems.is_empty()), report }
    }

    /// A pass if a profile fits, a failure if not even [`Algorithm::Any`] does, and otherwise inconclusive.
    pub fn verdict(&self) -> Verdict {
        match self.fit {
            Some(_) => Verdict::Pass,
            None if self.report.problems.is_empty() => Verdict::Fail,
            None => Verdict::Inconclusive,
        }
    }

    /// The narrowest profile that fits: the subject's own ranges and slacks, with the design that it has.
    pub fn profile(&self) -> Option<Profile> {
        self.fit.as_ref().map(|fit| fit.profile)
    }

    /// That profile's algorithm.
    pub fn algorithm(&self) -> Option<Algorithm> {
        self.profile().map(|profile| profile.algorithm)
    }

    /// Where only [`Algorithm::Any`] fits, the profile that comes closest.
    pub fn nearest(&self) -> Option<Profile> {
        self.fit.as_ref()?.nearest
    }

    /// A shrunk case in which the subject differs from the nearest twin, or where nothing fits from `any`.
    pub fn difference(&self) -> Option<&Failure> {
        self.report.failures.first()
    }

    /// What kept it from an answer.
    pub fn problems(&self) -> &[String] {
        &self.report.problems
    }

    /// The same as JSON, in format 1.
    pub fn to_json(&self) -> String {
        let (report, difference) = (&self.report, self.difference());
        let has_policy = difference.is_some_and(|failure| failure.info.can(Ability::Policy));
        let json = json!({
            "format": super::json::FORMAT,
            "profile": self.fit.as_ref().map(|fit| &fit.fields),
            "name": report.name,
            "seed": report.seed,
            "cases": report.cases,
            "nearest": self.nearest().map(|nearest| design(&nearest, has_policy)),
            "difference": difference.map(super::json::failure),
            "warnings": report.warnings,
            "problems": report.problems,
        });
        format!("{json:#}\n")
    }
}

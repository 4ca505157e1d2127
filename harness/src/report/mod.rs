//! What a campaign found, and the forms in which it is shown.

#[cfg(feature = "html")]
mod html;
mod identification;
mod json;
#[cfg(feature = "junit")]
mod junit;
mod terminal;
mod view;
mod violation;
mod words;

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use identification::Fit;
pub use identification::Identification;
use words::{number, said};

use crate::history::Run;
use crate::info::{ServiceClock, SubjectInfo};
use crate::judge::{Signature, Violation};
use crate::{Reached, Rule, Scenario};

/// What a run says of a subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// Cases ran and every rule held.
    Pass,
    /// Nothing was found, and something kept the check from being complete.
    Inconclusive,
    /// The subject broke a rule.
    Fail,
}

impl Verdict {
    /// The name that reports use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Inconclusive => "inconclusive",
            Self::Fail => "fail",
        }
    }
}

/// The reports on several subjects, as one. It displays as the terminal report, without colour.
#[derive(Clone, Debug)]
pub struct Report {
    subjects: Vec<SubjectReport>,
}

impl Report {
    /// Gathers reports of one campaign.
    pub fn new(subjects: impl IntoIterator<Item = SubjectReport>) -> Self {
        Self { subjects: subjects.into_iter().collect() }
    }

    /// The worst of the subjects' verdicts, and inconclusive if there are none.
    pub fn verdict(&self) -> Verdict {
        self.subjects.iter().map(SubjectReport::verdict).max().unwrap_or(Verdict::Inconclusive)
    }

    /// The report on each subject.
    pub fn subjects(&self) -> &[SubjectReport] {
        &self.subjects
    }
}

/// Where a campaign's cases came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Search,
    Exhaustive,
    Replay,
}

/// Something that was not checked, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skip {
    what: String,
    why: &'static str,
}

impl Skip {
    pub(crate) const IGNORED: &str = "it is ignored";

    pub(crate) fn new(what: impl Into<String>, why: &'static str) -> Self {
        Self { what: what.into(), why }
    }

    /// An ability, a rule or a file.
    pub fn what(&self) -> &str {
        &self.what
    }

    /// The reason.
    pub fn why(&self) -> &str {
        self.why
    }
}

/// What a campaign found in one subject. It displays as the terminal report, without colour, and with `{:#}` as the verbose one.
#[derive(Clone, Debug)]
#[must_use = "a report that nobody reads checks nothing; call `assert_passed`"]
pub struct SubjectReport {
    pub(crate) name: String,
    pub(crate) seed: u64,
    pub(crate) mode: Mode,
    pub(crate) cases: u64,
    /// How many of the cases were saved scenarios.
    pub(crate) replayed: u64,
    pub(crate) calls: u64,
    pub(crate) elapsed: Duration,
    pub(crate) reached: Reached,
    /// What a campaign on such a subject should reach, and this one did not.
    pub(crate) missed: Vec<&'static str>,
    pub(crate) skipped: Vec<Skip>,
    /// Saved scenarios that do not fit the subject.
    pub(crate) unfit: Vec<Skip>,
    pub(crate) failures: Vec<Failure>,
    pub(crate) problems: Vec<String>,
    pub(crate) interrupted: bool,
    pub(crate) digest: u64,
    /// What it declares, as an adapter would write it.
    pub(crate) profile: Vec<(&'static str, serde_json::Value)>,
    pub(crate) warnings: Vec<String>,
    pub(crate) waived: Vec<Waiver>,
    /// Saved scenarios with a race that is not scheduled, and all their runs.
    pub(crate) races: (u64, u64),
    /// Time or a signal ended the search, and so its number of cases is needed to repeat it.
    pub(crate) is_cut_short: bool,
    /// The time that the default budget allows, if that is what ended it.
    pub(crate) ended_after: Option<Duration>,
    /// The clock that a service ran on.
    pub(crate) clock: Option<ServiceClock>,
    /// For a service that was checked as `any`, the narrowest design that its answers fit.
    pub(crate) fits: Option<Fit>,
}

/// A known fault that the search passed over.
#[derive(Clone, Debug)]
pub(crate) struct Waiver {
    pub(crate) name: String,
    pub(crate) rule: Rule,
    /// In how many cases it showed.
    pub(crate) cases: u64,
}

impl SubjectReport {
    pub(crate) fn empty(name: &str, seed: u64) -> Self {
        Self {
            name: name.into(),
            seed,
            mode: Mode::Search,
            cases: 0,
            replayed: 0,
            calls: 0,
            elapsed: Duration::ZERO,
            reached: Reached::default(),
            missed: Vec::new(),
            skipped: Vec::new(),
            unfit: Vec::new(),
            failures: Vec::new(),
            problems: Vec::new(),
            interrupted: false,
            digest: 0,
            profile: Vec::new(),
            warnings: Vec::new(),
            waived: Vec::new(),
            races: (0, 0),
            is_cut_short: false,
            ended_after: None,
            clock: None,
            fits: None,
        }
    }

    /// The subject's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A failure outranks any problem.
    pub fn verdict(&self) -> Verdict {
        match (self.failures.is_empty(), self.problems.is_empty()) {
            (false, _) => Verdict::Fail,
            (true, false) => Verdict::Inconclusive,
            (true, true) => Verdict::Pass,
        }
    }

    /// For tests.
    ///
    /// # Panics
    ///
    /// With the whole report, unless the verdict is a pass.
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.verdict() == Verdict::Pass, "\n{self}");
    }

    /// How many scenarios ran, shrinking aside. In an exhaustive search, how many histories.
    pub fn cases(&self) -> u64 {
        self.cases
    }

    /// How many calls they made.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// How often each kind of situation came up.
    pub fn reached(&self) -> &Reached {
        &self.reached
    }

    /// The situations that a campaign on such a subject should reach, and that this one did not.
    pub fn missed(&self) -> &[&str] {
        &self.missed
    }

    /// The abilities and rules that were not checked.
    pub fn skipped(&self) -> &[Skip] {
        &self.skipped
    }

    /// The saved scenarios that were not run, because they ask for more than the subject declares.
    pub fn unfit(&self) -> &[Skip] {
        &self.unfit
    }

    /// The failures, in the order in which they were found.
    pub fn failures(&self) -> &[Failure] {
        &self.failures
    }

    /// What kept the check from being complete.
    pub fn problems(&self) -> &[String] {
        &self.problems
    }

    /// What did not change the verdict and is likely a mistake, such as a misspelt field.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The options that run the same generated cases again, if the clock decided how many there were.
    pub(crate) fn repeat(&self) -> Option<String> {
        let cases = self.cases - self.replayed;
        (self.is_cut_short && self.mode == Mode::Search && cases > 0)
            .then(|| format!("--seed {} --cases {cases}", self.seed))
    }

    /// A fingerprint of every history. Two runs of one version with the same digest saw the same things.
    pub fn digest(&self) -> u64 {
        self.digest
    }
}

/// What came of running a failing scenario again.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reruns {
    pub(crate) runs: u64,
    pub(crate) failures: u64,
}

impl Reruns {
    pub(crate) fn is_flaky(self) -> bool {
        self.failures < self.runs
    }

    pub(crate) fn never_failed(self) -> bool {
        self.runs > 0 && self.failures == 0
    }
}

/// What shrinking found that a failure cannot do without.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    /// It was shrunk to the end, so all that is left in its scenario.
    pub(crate) all_that_is_left: bool,
    /// Its times, which are soon after the epoch.
    pub(crate) early_days: bool,
}

/// A broken rule, and the scenario that shows it. It displays as it does in the terminal report.
#[derive(Clone)]
pub struct Failure {
    pub(crate) violation: Violation,
    pub(crate) run: Run,
    pub(crate) info: SubjectInfo,
    /// The run's scenario as it is saved.
    pub(crate) scenario: Scenario,
    /// How many cases it took to find, and how many calls that case made.
    pub(crate) found_after: u64,
    pub(crate) found_calls: u64,
    pub(crate) reruns: Reruns,
    pub(crate) needs: Needs,
    pub(crate) hint: Option<String>,
    pub(crate) file: Option<PathBuf>,
    /// The command that replays it.
    pub(crate) replay: Option<String>,
}

impl Failure {
    /// A failure as it was first seen: not shrunk, saved or run again.
    pub(crate) fn new(violation: Violation, run: Run, info: SubjectInfo) -> Self {
        let (scenario, found_calls) = (Scenario::clone(&run.scenario), run.scenario.calls());
        let (reruns, needs, hint, file, replay) = Default::default();
        Self {
            violation,
            run,
            info,
            scenario,
            found_after: 1,
            found_calls,
            reruns,
            needs,
            hint,
            file,
            replay,
        }
    }

    /// The rule that was broken.
    pub fn rule(&self) -> Rule {
        self.violation.rule
    }

    /// What went wrong, in one sentence.
    pub fn sentence(&self) -> String {
        format!("Call {} {}.", self.violation.record + 1, self.complaint())
    }

    /// The scenario, shrunk unless it was replayed from a file.
    pub fn scenario(&self) -> &Scenario {
        &self.scenario
    }

    /// How many calls the scenario makes.
    pub fn calls(&self) -> u64 {
        self.scenario.calls()
    }

    /// How many cases the campaign had run when it found this.
    pub fn found_after(&self) -> u64 {
        self.found_after
    }

    /// Whether the scenario passed on some later run. The report shows a history in which it failed.
    pub fn is_flaky(&self) -> bool {
        self.reruns.is_flaky()
    }

    /// Whether this has the other's symptom and all that the other needs, and so may be the same fault.
    pub(crate) fn repeats(&self, other: &Self) -> bool {
        let signature = |it: &Self| Signature::of(&it.run, &it.info, &it.violation);
        signature(other).covers(&signature(self))
    }

    /// A likely cause, or a profile under which this would be no failure, if one was confirmed.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    /// Where the scenario is saved.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{self}")
    }
}

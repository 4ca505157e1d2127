//! What is said of a whole campaign on one subject.

use std::time::Duration;

use serde_json::Value;

use crate::info::ServiceClock;
use crate::report::{Mode, Report, Skip, SubjectReport, Verdict};
use crate::text::{counted, excerpt, grouped, visible};
use crate::{Ability, Algorithm, Rule};

const NAME_CHARS: usize = 200;
const PROBLEM_LINE_CHARS: usize = 1_000;

pub(crate) struct SubjectView {
    pub(crate) name: String,
    pub(crate) verdict: Verdict,
    /// Such as "12 cases, 288 calls, 4 ms, seed 7".
    pub(crate) effort: String,
    pub(crate) interrupted: Option<&'static str>,
    /// The lines of each.
    pub(crate) problems: Vec<Vec<String>>,
    pub(crate) warnings: Vec<String>,
    /// What the subject declares and how far the run went, each under a label.
    pub(crate) facts: Vec<(&'static str, String)>,
    /// The abilities and rules that were not checked, and then the other skips with their reasons.
    pub(crate) skipped_in_brief: Vec<String>,
    /// One line for each reason.
    pub(crate) skipped: Vec<String>,
    pub(crate) unfit: Vec<String>,
}

impl SubjectView {
    pub(crate) fn new(report: &SubjectReport) -> Self {
        let lines =
            |problem: &String| problem.lines().map(|line| excerpt(line, PROBLEM_LINE_CHARS)).collect();
        let unfit = |(why, files): (&str, Vec<String>)| match &files[..] {
            [only] => format!("{only}: {why}"),
            _ => format!("{}: {why}", counted(files.len() as u64, "saved scenario")),
        };
        Self {
            name: excerpt(&report.name, NAME_CHARS),
            verdict: report.verdict(),
            effort: effort(report),
            interrupted: report
                .interrupted
                .then_some("the run was stopped early, and this is what it had seen"),
            problems: report.problems.iter().map(lines).collect(),
            warnings: report.warnings.iter().map(|warning| visible(warning)).collect(),
            facts: facts(report),
            skipped_in_brief: skipped_in_brief(report),
            skipped: with_reasons(&report.skipped),
            unfit: by_reason(&report.unfit).into_iter().map(unfit).collect(),
        }
    }
}

fn facts(report: &SubjectReport) -> Vec<(&'static str, String)> {
    let (extent, mut facts) = (report.reached.extent, Vec::new());
    if report.cases > 0 && report.failures.is_empty() {
        let declared = report.profile.iter().map(|(name, value)| match value {
            Value::Bool(true) => (*name).into(),
            Value::String(text) => format!("{name}={text}"),
            other => format!("{name}={}", excerpt(&other.to_string(), NAME_CHARS)),
        });
        let declared = Some(Vec::from_iter(declared).join(", ")).filter(|text| !text.is_empty());
        facts.push(("profile", declared.unwrap_or_else(|| "the default".into())));
        let fields = Some(extent.fields().join(", "))
            .filter(|text| !text.is_empty())
            .unwrap_or_else(|| "no answer".into());
        let [count, limit] = [extent.count, extent.limit].map(grouped);
        let keys = counted(extent.keys, "key");
        let reach = match extent.limit {
            0 => format!("a count of {count} and {keys}, with no limit reached"),
            _ => format!("a count of {count}, a limit of {limit} and {keys}"),
        };
        facts.push(("judged", format!("{fields}; up to {reach}")));
    }
    facts.extend(report.clock.map(|clock| match clock {
        ServiceClock::Stopped => ("clock", "ratetwin's".into()),
        ServiceClock::Running => {
            ("clock", "ratetwin's, left running because the service waits on a timer to answer".into())
        }
        ServiceClock::Real => ("clock", "real".into()),
    }));
    if let Some(fit) = report.fits.as_ref().filter(|_| report.verdict() == Verdict::Pass) {
        let loose = "under `any`, up to twice the limit would go unnoticed";
        facts.push(match fit.profile.algorithm {
            Algorithm::Any => ("fits", format!("no narrower twin that this run could tell; {loose}")),
            _ => ("fits", format!("{}; {loose}, so hold it to that with", fit.profile.design_in_words())),
        });
        facts.extend(
            (fit.profile.algorithm != Algorithm::Any).then(|| ("", format!("--profile '{}'", fit.design()))),
        );
    }
    let (races, runs) = report.races;
    if races > 0 {
        let (races, runs) = (counted(races, "saved scenario"), counted(runs, "time"));
        facts.push((
            "races",
            format!("{races} marked flaky or with a race that is not scheduled, run {runs} in all"),
        ));
    }
    for waiver in &report.waived {
        let (name, cases) = (visible(&waiver.name), counted(waiver.cases, "case"));
        facts.push(("waived", format!("{name}: it breaks {}, and showed in {cases}", waiver.rule)));
    }
    if let Some(options) = report.repeat() {
        let noun = if report.clock.is_some() { "service" } else { "store" };
        let why = report
            .ended_after
            .map(|time| format!("the {noun} is slow, so the default ended after {} s; ", time.as_secs()));
        facts.push(("budget", format!("{}{options} repeats this run", why.unwrap_or_default())));
    }
    facts
}

fn with_reasons(skips: &[Skip]) -> Vec<String> {
    by_reason(skips).into_iter().map(|(why, names)| format!("{}: {why}", names.join(", "))).collect()
}

fn skipped_in_brief(report: &SubjectReport) -> Vec<String> {
    let is_ability = |skip: &Skip| Ability::ALL.iter().any(|ability| ability.name() == skip.what());
    let is_usual = |skip: &Skip| {
        is_ability(skip) || (skip.what().parse::<Rule>().is_ok() && skip.why() != Skip::IGNORED)
    };
    let (usual, others): (Vec<_>, Vec<_>) = report.skipped.iter().cloned().partition(is_usual);
    let names = Vec::from_iter(usual.iter().map(Skip::what)).join(", ");
    (!names.is_empty()).then_some(names).into_iter().chain(with_reasons(&others)).collect()
}

fn effort(report: &SubjectReport) -> String {
    let generated = report.cases.saturating_sub(report.replayed);
    let mut parts = Vec::new();
    if report.replayed > 0 || report.mode == Mode::Replay {
        parts.push(format!("{} replayed", counted(report.replayed, "saved scenario")));
    }
    match report.mode {
        Mode::Replay => {}
        _ if generated == 0 && report.replayed > 0 => {}
        Mode::Search => parts.push(counted(generated, "case")),
        Mode::Exhaustive if generated == 1 => parts.push("1 history".into()),
        Mode::Exhaustive => parts.push(format!("{} histories", grouped(generated))),
    }
    parts.extend([counted(report.calls, "call"), elapsed(report.elapsed)]);
    parts.extend((report.mode == Mode::Search).then(|| format!("seed {}", report.seed)));
    parts.join(", ")
}

fn elapsed(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{} ms", time.as_millis()),
        1..120 => format!("{:.1} s", time.as_secs_f64()),
        seconds => format!("{} min {} s", seconds / 60, seconds % 60),
    }
}

fn by_reason(skips: &[Skip]) -> Vec<(&str, Vec<String>)> {
    let mut groups: Vec<(&str, Vec<String>)> = Vec::new();
    for skip in skips {
        match groups.iter_mut().find(|(why, _)| *why == skip.why()) {
            Some((_, names)) => names.push(visible(skip.what())),
            None => groups.push((skip.why(), vec![visible(skip.what())])),
        }
    }
    groups
}

/// Such as "6 subjects: 5 passed, 1 failed (zoo:late-boundary)".
pub(crate) fn summary(report: &Report) -> String {
    const NAMED_SUBJECTS: usize = 3;
    let outcome = |(verdict, word): (Verdict, &str)| {
        let subjects = report.subjects.iter().filter(|subject| subject.verdict() == verdict);
        let names: Vec<String> = subjects.map(|subject| excerpt(&subject.name, NAME_CHARS)).collect();
        match names.len() {
            0 => None,
            count @ ..=NAMED_SUBJECTS if verdict != Verdict::Pass => {
                Some(format!("{count} {word} ({})", names.join(", ")))
            }
            count => Some(format!("{count} {word}")),
        }
    };
    let words =
        [(Verdict::Pass, "passed"), (Verdict::Fail, "failed"), (Verdict::Inconclusive, "inconclusive")];
    let mut outcomes: Vec<String> = words.into_iter().filter_map(outcome).collect();
    outcomes
        .extend(report.subjects.iter().any(|subject| subject.interrupted).then(|| "then interrupted".into()));
    let subjects = counted(report.subjects.len() as u64, "subject");
    if outcomes.is_empty() { subjects } else { format!("{subjects}: {}", outcomes.join(", ")) }
}

//! What is said of a whole campaign on one subject.

use std::time::Duration;

use crate::report::{Mode, Report, Skip, SubjectReport, Verdict};
use crate::text::{counted, excerpt, grouped, visible};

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
            skipped: (by_reason(&report.skipped).into_iter())
                .map(|(why, names)| format!("{}: {why}", names.join(", ")))
                .collect(),
            unfit: by_reason(&report.unfit).into_iter().map(unfit).collect(),
        }
    }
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

//! The terminal report.

mod identification;
mod page;
mod table;
mod wrap;

use std::fmt;

use anstyle::{AnsiColor, Style};
use page::Page;
use table::Table;
use wrap::{fill, wrap};

use super::view::{FailureView, SubjectView, summary};
use super::{Failure, Report, Skip, SubjectReport, Verdict};
use crate::Reached;
use crate::text::counted;

const WIDTH: usize = 110;
/// The column that holds labels such as "not reached".
const LABEL_WIDTH: usize = 15;
/// A scenario that was not saved is printed, unless it is longer than this.
const PRINTED_SCENARIO_BYTES: usize = 4_000;

const BOLD: Style = Style::new().bold();
const FAINT: Style = Style::new().dimmed();
const GOOD: Style = AnsiColor::Green.on_default().bold();
const BAD: Style = AnsiColor::Red.on_default().bold();
const FAULT: Style = AnsiColor::Yellow.on_default();

impl SubjectReport {
    /// The terminal report, coloured with ANSI escapes.
    pub fn to_ansi(&self) -> String {
        Page::render(true, |page| write_subject(page, self, false))
    }

    /// The same with a count of each situation that came up, and the reason for each skip.
    pub fn to_verbose_ansi(&self) -> String {
        Page::render(true, |page| write_subject(page, self, true))
    }
}

impl Report {
    /// One line that gives the verdict and counts the subjects, coloured with ANSI escapes.
    pub fn summary_to_ansi(&self) -> String {
        Page::render(true, |page| write_summary(page, self))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [only] = self.subjects() {
            return only.fmt(f);
        }
        self.subjects.iter().try_for_each(|subject| subject.fmt(f).and_then(|()| writeln!(f)))?;
        f.write_str(&Page::render(false, |page| write_summary(page, self)))
    }
}

impl fmt::Display for SubjectReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_verbose = f.alternate();
        f.write_str(&Page::render(false, |page| write_subject(page, self, is_verbose)))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Page::render(false, |page| write_failure(page, self)))
    }
}

fn write_verdict(page: &mut Page, verdict: Verdict) -> &mut Page {
    let style = match verdict {
        Verdict::Pass => GOOD,
        Verdict::Inconclusive => FAULT.bold(),
        Verdict::Fail => BAD,
    };
    page.styled(style, &verdict.name().to_uppercase()).plain("  ")
}

fn write_summary(page: &mut Page, report: &Report) {
    write_verdict(page, report.verdict()).plain(&summary(report)).end_line();
}

fn write_subject(page: &mut Page, report: &SubjectReport, is_verbose: bool) {
    let view = SubjectView::new(report);
    let room = WIDTH - LABEL_WIDTH;
    let wrapped = |lines: &[String]| lines.iter().flat_map(|line| wrap(line, room)).collect::<Vec<_>>();
    write_verdict(page, view.verdict).styled(BOLD, &view.name).plain("  ").plain(&view.effort).end_line();
    write_doubts(page, &view);
    for (label, fact) in &view.facts {
        // One with no label is for pasting, so it is never wrapped.
        let lines = if label.is_empty() { vec![fact.clone()] } else { wrap(fact, room) };
        page.hanging(FAINT, &format!("  {label}"), LABEL_WIDTH, &lines);
    }
    if report.cases > 0 && (is_verbose || report.failures.is_empty()) {
        if is_verbose {
            page.hanging(FAINT, "  reached", LABEL_WIDTH, &list(reached(&report.reached), room));
        }
        page.hanging(FAULT, "  not reached", LABEL_WIDTH, &missed(&report.missed, is_verbose, room));
        let skipped = if is_verbose { &view.skipped } else { &view.skipped_in_brief };
        page.hanging(FAINT, "  skipped", LABEL_WIDTH, &wrapped(skipped));
    }
    if report.failures.is_empty() {
        page.hanging(FAINT, "  did not fit", LABEL_WIDTH, &wrapped(&view.unfit));
    } else {
        // Only what was asked for and not done, so that the failure stays in view.
        let ignored = report.skipped.iter().filter(|skip| skip.why() == Skip::IGNORED).map(Skip::what);
        page.hanging(FAINT, "  ignored", LABEL_WIDTH, &list(ignored, room));
        let unfit = (!report.unfit.is_empty()).then(|| counted(report.unfit.len() as u64, "saved scenario"));
        page.hanging(FAINT, "  did not fit", LABEL_WIDTH, unfit.as_slice());
    }
    for failure in &report.failures {
        page.end_line();
        write_failure(page, failure);
    }
}

fn write_doubts(page: &mut Page, view: &SubjectView) {
    page.hanging(FAULT, "  interrupted", LABEL_WIDTH, &Vec::from_iter(view.interrupted.map(String::from)));
    view.problems.iter().for_each(|lines| page.hanging(FAULT.bold(), "  problem", LABEL_WIDTH, lines));
    for warning in &view.warnings {
        page.hanging(FAULT, "  warning", LABEL_WIDTH, &wrap(warning, WIDTH - LABEL_WIDTH));
    }
}

/// A short run misses much, and the first few tell that it was short.
fn missed(labels: &[&str], is_verbose: bool, width: usize) -> Vec<String> {
    const NAMED: usize = 4;
    let (named, rest) =
        labels.split_at(if is_verbose || labels.len() <= NAMED + 1 { labels.len() } else { NAMED });
    let more = (!rest.is_empty()).then(|| format!("and {} more", rest.len()));
    list(named.iter().map(|&label| label.to_owned()).chain(more), width)
}

/// Items with dots between them, since some hold a comma, and none broken across lines.
fn list(items: impl IntoIterator<Item = impl fmt::Display>, width: usize) -> Vec<String> {
    let items: Vec<String> = items.into_iter().map(|item| format!("{item} ·")).collect();
    let lines = fill(items.iter().map(String::as_str), width);
    lines.iter().map(|line| line.trim_end_matches(" ·").into()).collect()
}

/// Each situation with about how often it came up. Those of one family name it once.
fn reached(reached: &Reached) -> Vec<String> {
    let (reasons, rest): (Vec<_>, Vec<_>) =
        reached.counts().partition(|(label, _)| label.starts_with("throttle reason: "));
    let mut families: Vec<(&str, Vec<String>)> = Vec::new();
    for (label, count) in &rest {
        let (family, member) = label.split_once(": ").unwrap_or(("", label));
        let item = format!("{member} {}", roughly(*count));
        match families.iter_mut().find(|(known, _)| *known == family && !family.is_empty()) {
            Some((_, members)) => members.push(item),
            None => families.push((family, vec![item])),
        }
    }
    let mut items = Vec::new();
    for (family, mut members) in families {
        if family == "throttle" && !reasons.is_empty() {
            members.push(counted(reasons.len() as u64, "different reason"));
        }
        if !family.is_empty() {
            members[0].insert_str(0, &format!("{family} ("));
            members.last_mut().into_iter().for_each(|last| last.push(')'));
        }
        items.append(&mut members);
    }
    items
}

/// Rounds down, so that it never claims more than was reached.
fn roughly(count: u64) -> String {
    let units = [(1_000_000_000, 'G'), (1_000_000, 'M'), (1_000, 'k')];
    match units.into_iter().find(|&(unit, _)| count >= unit) {
        None => count.to_string(),
        Some((unit, letter)) if count < 10 * unit => {
            format!("{}.{}{letter}", count / unit, count * 10 / unit % 10)
        }
        Some((unit, letter)) => format!("{}{letter}", count / unit),
    }
}

fn write_case(page: &mut Page, view: &FailureView) {
    page.plain("Broken rule: ").styled(BAD, view.rule.name()).end_line();
    wrap(&view.sentence, WIDTH).iter().for_each(|line| page.styled(BOLD, line).end_line());
    page.end_line();
    page.hanging(FAINT, "", 2, &wrap(&view.settings, WIDTH - 2));
    page.end_line();
    Table::new(view).write(page);
    page.end_line();

    let mut labelled = |style: Style, label: &str, text: &str| {
        page.hanging(style, label, label.len() + 1, &wrap(text, WIDTH - label.len() - 1));
    };
    view.notes.iter().for_each(|note| labelled(BOLD, "note:", note));
    view.flaky.iter().for_each(|flaky| labelled(FAULT.bold(), "flaky:", flaky));
    view.hint.iter().for_each(|hint| labelled(AnsiColor::Cyan.on_default().bold(), "hint:", hint));
    if !view.log.is_empty() {
        let (label, writer) = if view.is_service { ("output:", "service") } else { ("stderr:", "adapter") };
        page.styled(BOLD, label).plain(&format!(" the last that the {writer} wrote")).end_line();
        view.log.iter().for_each(|line| page.styled(FAINT, "  │ ").plain(line).end_line());
    }
}

fn write_failure(page: &mut Page, failure: &Failure) {
    let view = FailureView::new(failure);
    write_case(page, &view);
    match &view.file {
        Some(file) => page.styled(BOLD, "saved:").plain(" ").plain(file).end_line(),
        None => write_scenario(page, failure),
    }
    if let Some(replay) = &view.replay {
        page.styled(BOLD, "replay:").plain(" ").plain(replay).end_line();
    }
}

fn write_scenario(page: &mut Page, failure: &Failure) {
    let json = failure.scenario.to_json();
    page.styled(BOLD, "scenario:");
    if json.len() > PRINTED_SCENARIO_BYTES {
        return page.plain(" not saved, and too long to print; `Campaign::save_in` keeps it").end_line();
    }
    page.end_line();
    page.hanging(FAINT, "", 2, &json.lines().map(crate::text::visible).collect::<Vec<_>>());
}

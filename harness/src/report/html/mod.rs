//! The HTML report: one page with no script, which fetches nothing.

mod answers;
mod level;
mod timeline;

use answers::Answers;
use askama::Template;
use level::Level;
use timeline::Timeline;

use super::view::{FailureView, Row, SubjectView, summary};
use super::{Failure, Report, SubjectReport};
use crate::text::grouped;

const STYLE: &str = include_str!("../../../templates/report.css");
/// A longer scenario is left to its file.
const SHOWN_SCENARIO_BYTES: usize = 20_000;

#[derive(Template)]
#[template(path = "report.html")]
struct Page {
    verdict: &'static str,
    summary: String,
    subjects: Vec<SubjectPart>,
}

struct SubjectPart {
    id: String,
    view: SubjectView,
    failures: Vec<FailurePart>,
    reached: Vec<Tally>,
    missed: Vec<&'static str>,
}

struct FailurePart {
    id: String,
    view: FailureView,
    has_clients: bool,
    has_faults: bool,
    timeline: Timeline,
    answers: Option<Answers>,
    level: Option<Level>,
    scenario: Option<String>,
}

/// One bar of the chart of what was reached.
struct Tally {
    label: String,
    count: String,
    percent: u32,
}

impl Report {
    /// The report as one self-contained HTML page, with a timeline of each failure.
    pub fn to_html(&self) -> String {
        let subjects = (1..).zip(&self.subjects).map(|(nth, subject)| SubjectPart::new(nth, subject));
        let page =
            Page { verdict: self.verdict().name(), summary: summary(self), subjects: subjects.collect() };
        page.render().expect("the page only formats numbers and strings") + "\n"
    }
}

impl SubjectPart {
    fn new(nth: usize, report: &SubjectReport) -> Self {
        let id = format!("subject-{nth}");
        let failure = |(nth, failure)| FailurePart::new(format!("{id}-failure-{nth}"), failure);
        // Counts differ by many orders of magnitude, and the rare ones matter most.
        let scale = |count: u64| (count as f64).ln_1p();
        let most = report.reached.counts().map(|(_, count)| count).max().unwrap_or(1);
        let tally = |(label, count)| Tally {
            label,
            count: grouped(count),
            percent: (100.0 * scale(count) / scale(most)).round() as u32,
        };
        Self {
            view: SubjectView::new(report),
            failures: (1usize..).zip(&report.failures).map(failure).collect(),
            reached: report.reached.counts().map(tally).collect(),
            missed: report.missed.clone(),
            id,
        }
    }
}

impl FailurePart {
    fn new(id: String, failure: &Failure) -> Self {
        let view = FailureView::new(failure);
        let timeline = Timeline::new(failure, &view);
        let has_clients = view.calls().any(|call| !call.client.is_empty());
        let has_faults = view.calls().any(|call| !call.fault.is_empty());
        Self {
            id,
            has_clients,
            has_faults,
            answers: Answers::new(failure, &view, &timeline),
            level: Level::new(failure, &view),
            scenario: Some(failure.scenario.to_json()).filter(|json| json.len() <= SHOWN_SCENARIO_BYTES),
            timeline,
            view,
        }
    }

    fn drawing_height(&self) -> u32 {
        self.timeline.height + self.answers.as_ref().map_or(0, |answers| answers.height)
    }

    fn scaled_height(&self) -> u32 {
        self.drawing_height() * self.timeline.percent / 100
    }

    /// How many of the table's columns follow the call's number.
    fn columns(&self) -> usize {
        4 + usize::from(self.has_clients) + usize::from(self.has_faults)
    }
}

//! The JUnit XML report: a suite for each subject, and a test case for each rule.

use quick_junit::{NonSuccessKind, Property, TestCase, TestCaseStatus, TestSuite};

use super::view::SubjectView;
use super::{Failure, Report, SubjectReport};
use crate::Rule;
use crate::text::visible;

impl Report {
    /// The report as JUnit XML. Characters that XML cannot hold are shown as escapes.
    pub fn to_junit(&self) -> String {
        let mut report = quick_junit::Report::new("ratetwin");
        report.set_time(self.subjects.iter().map(|subject| subject.elapsed).sum());
        report.add_test_suites(self.subjects.iter().map(suite));
        report.to_string().expect("writing to a string cannot fail")
    }
}

fn suite(report: &SubjectReport) -> TestSuite {
    let view = SubjectView::new(report);
    let mut cases: Vec<(String, TestCaseStatus)> = Vec::new();
    // With no case run, no rule has held.
    for &rule in Rule::ALL.iter().filter(|_| report.cases > 0 || !report.failures.is_empty()) {
        let failures: Vec<&Failure> =
            report.failures.iter().filter(|failure| failure.rule() == rule).collect();
        match failures[..] {
            [] if report.skipped.iter().any(|skip| skip.what() == rule.name()) => {}
            [] => cases.push((rule.name().into(), TestCaseStatus::success())),
            [only] => cases.push((rule.name().into(), failed(only))),
            _ => cases.extend((1..).zip(failures).map(|(nth, failure)| {
                let file = failure.file().map_or_else(|| nth.to_string(), |file| file.display().to_string());
                (format!("{rule}: {}", visible(&file)), failed(failure))
            })),
        }
    }
    for skip in report.skipped.iter().chain(&report.unfit) {
        let mut status = TestCaseStatus::skipped();
        status.set_message(skip.why());
        cases.push((visible(skip.what()), status));
    }
    if let Some(first) = view.problems.iter().flatten().next() {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_type("inconclusive").set_message(first).set_description(view.problems.concat().join("\n"));
        cases.push(("the check is complete".into(), status));
    }

    let mut suite = TestSuite::new(&view.name);
    suite.set_time(report.elapsed).set_system_out(format!("{report:#}"));
    let facts = [("seed", report.seed), ("cases", report.cases), ("calls", report.calls)];
    suite.add_properties(facts.map(|(name, value)| Property::new(name, value.to_string())));
    suite.add_property(Property::new("interrupted", report.interrupted.to_string()));
    suite.add_test_cases(cases.into_iter().map(|(name, status)| {
        let mut case = TestCase::new(name, status);
        case.set_classname(&view.name);
        case
    }));
    suite
}

fn failed(failure: &Failure) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
    status.set_type(failure.rule().name());
    status.set_message(visible(&failure.sentence())).set_description(failure.to_string());
    status
}

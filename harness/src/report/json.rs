//! The JSON report.

use serde_json::{Map, Value, json};

use super::{Failure, Fit, Mode, Report, SubjectReport, Verdict, Waiver, said};
use crate::history::{History, Record};
use crate::info::ServiceClock;
use crate::judge::Problem;
use crate::message::{Ending, Message};

pub(super) const FORMAT: u32 = 1;

impl Report {
    /// The report as JSON, in format 1.
    pub fn to_json(&self) -> String {
        let report = json!({
            "format": FORMAT,
            "verdict": self.verdict().name(),
            "seed": self.subjects.first().map(|subject| subject.seed),
            "subjects": self.subjects.iter().map(subject).collect::<Vec<_>>(),
        });
        format!("{report:#}\n")
    }
}

fn subject(report: &SubjectReport) -> Value {
    let skips = || report.skipped.iter().chain(&report.unfit);
    let extent = report.reached.extent;
    let waiver = |it: &Waiver| json!({"file": it.name, "rule": it.rule.name(), "cases": it.cases});
    json!({
        "name": report.name,
        "verdict": report.verdict().name(),
        "cases": report.cases,
        "calls": report.calls,
        "seconds": report.elapsed.as_secs_f64(),
        "replayed": report.replayed,
        "exhaustive": report.mode == Mode::Exhaustive,
        "interrupted": report.interrupted,
        "digest": format!("{:016x}", report.digest),
        "reached": report.reached.counts().map(|(label, count)| (label, count.into())).collect::<Map<_, _>>(),
        "profile": report.profile.iter().map(|(name, value)| ((*name).into(), value.clone())).collect::<Map<_, _>>(),
        "clock": report.clock.map(|clock| if clock == ServiceClock::Real { "real" } else { "virtual" }),
        "fits": report.fits.as_ref().filter(|_| report.verdict() == Verdict::Pass).map(Fit::design),
        "fields": extent.fields(),
        "highest_count": extent.count,
        "highest_limit": extent.limit,
        "most_keys": extent.keys,
        "repeat": report.repeat(),
        "race_runs": report.races.1,
        "warnings": report.warnings,
        "waived": report.waived.iter().map(waiver).collect::<Vec<_>>(),
        "missed": report.missed,
        "skipped": skips().map(|skip| skip.what()).collect::<Vec<_>>(),
        "skipped_because": skips().map(|skip| (skip.what().into(), skip.why().into())).collect::<Map<_, _>>(),
        "problems": report.problems,
        "failures": report.failures.iter().map(failure).collect::<Vec<_>>(),
    })
}

pub(super) fn failure(failure: &Failure) -> Value {
    let record = &failure.run.history.records[failure.violation.record];
    let bounds =
        if let Problem::Answer { legal, .. } = &failure.violation.problem { legal.bounds } else { None };
    json!({
        "rule": failure.rule().name(),
        "message": failure.sentence(),
        "expected": failure.expected(),
        "actual": said(failure.run.step(record).op, &record.outcome),
        "least": bounds.map(|bounds| bounds.least.max(0)),
        "most": bounds.map(|bounds| bounds.most.max(0)),
        "calls": failure.calls(),
        "found_after": failure.found_after,
        "flaky": failure.is_flaky(),
        "reruns": failure.reruns.runs,
        "failed_reruns": failure.reruns.failures,
        "notes": super::view::needs(failure),
        "hint": failure.hint,
        "requests": requests(failure),
        "log": failure.run.history.log,
        "file": failure.file.as_ref().map(|file| file.to_string_lossy()),
        "replay": failure.replay,
        "scenario": failure.scenario,
    })
}

/// What passed between ratetwin and a service, up to a few hundred calls before the wrong one.
fn requests(failure: &Failure) -> Vec<Value> {
    const MOST: usize = 500;
    let History { records, messages, .. } = &failure.run.history;
    let calls = (1..).zip(records.iter().zip(messages));
    let shown = calls.skip((failure.violation.record + 1).saturating_sub(MOST)).take(MOST);
    let request = |(call, (record, message)): (u64, (&Record, &Message))| {
        let status = match message.ending {
            Ending::Status(status) | Ending::Endless(status) => Some(status),
            Ending::Closed | Ending::Nothing => None,
        };
        let headers = Map::from_iter(
            message.fields.iter().map(|(name, value)| ((*name).into(), value.as_str().into())),
        );
        json!({
            "call": call,
            "at": record.now,
            "request": message.request,
            "kept_connection": message.is_kept,
            "status": status,
            "headers": headers,
        })
    };
    shown.map(request).collect()
}

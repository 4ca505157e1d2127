//! What a failure needs beyond its calls, which tells a reader how much to worry.

use crate::report::Failure;
use crate::scenario::Extreme;
use crate::text::{counted, grouped, span};

const MEAN_YEAR_MS: u64 = 31_556_952_000;

pub(in crate::report) fn needs(failure: &Failure) -> Vec<String> {
    let scenario = &failure.run.scenario;
    let around = |at: u64| format!("a clock around the year {}", 1970 + at / MEAN_YEAR_MS);
    let extremes =
        scenario.extremes().filter(|_| failure.needs.all_that_is_left).map(|extreme| match extreme {
            Extreme::Time(at) => around(at),
            Extreme::Window(ms) => format!("a window of {}", span(ms)),
            Extreme::Limit(limit) => format!("a limit of {}", grouped(limit)),
            Extreme::BucketSize(size) => format!("a bucket of {}", grouped(size)),
            Extreme::Block(ms) => format!("a block of {}", span(ms)),
            Extreme::Cost(cost) => format!("a cost of {}", grouped(cost)),
            Extreme::KeyBytes(bytes) => format!("a key of {} bytes", grouped(bytes as u64)),
        });
    let extremes = Vec::from_iter(
        failure.needs.early_days.then(|| around(scenario.start())).into_iter().chain(extremes),
    );
    let mut notes = Vec::new();
    if !extremes.is_empty() {
        let extremes = extremes.join(" and ");
        notes.push(format!(
            "This needs an extreme value: {extremes}. With the ordinary ones that were tried, it passed."
        ));
    }
    if !scenario.earlier.is_empty() {
        notes.push(format!(
            "This passes in a new process. It needs what {} left behind there, so the saved scenario runs {} first.",
            counted(scenario.earlier.len() as u64, "earlier case"),
            if scenario.earlier.len() == 1 { "that" } else { "those" }
        ));
    }
    if scenario.steps.iter().any(|step| step.task_turns > 0) {
        notes.push("A call with tasks at a turn comes while a task that a timer woke is still at work, between two of its waits.".into());
    }
    if scenario.steps.iter().any(|step| step.late_timers && step.task_turns == 0) {
        notes.push("A call with late timers comes after the clock has moved, and before the store's timers have run.".into());
    }
    notes
}

//! At most once, as the backend's log shows it, for a call whose own answer cannot.
//!
//! Nothing is assumed of the layout. A counter is any number that only ever rose by the call's cost.
//! Where the log shows no numbers, the rule is judged by later answers alone.

use std::collections::BTreeMap;

use super::evidence::{Evidence, NO_BACKEND, heard};
use super::{Problem, Ruling};
use crate::history::may_have_written;

#[derive(Default)]
struct Rises {
    count: u64,
    unheard: bool,
    irregular: bool,
}

pub(super) fn check(evidence: &Evidence<'_>) -> Ruling {
    if evidence.info.backend.is_none() {
        return NO_BACKEND;
    }
    let mut looked = false;
    for index in 0..evidence.records.len() {
        if evidence.writes(index).any(|write| may_have_written(write) && heard(write).is_none()) {
            looked = true;
            if let Some(problem) = counted_twice(evidence, index) {
                return Ruling::Broken(index, problem);
            }
        }
    }
    Ruling::held_if(looked, "no write lost its reply")
}

fn counted_twice(evidence: &Evidence<'_>, index: usize) -> Option<Problem> {
    let record = &evidence.records[index];
    // A count or a remainder that is shown speaks for itself, and is judged with the answers.
    let answer = record.outcome.answer().filter(|answer| answer.count.or(answer.remaining).is_none())?;
    (answer.allowed == Some(true) && evidence.knows_requests(index)).then_some(())?;

    let (cost, mut numbers) = (evidence.run.step(record).cost, BTreeMap::<(&str, &str), Rises>::new());
    for (write, change) in
        evidence.writes(index).flat_map(|write| write.changes.iter().map(move |it| (write, it)))
    {
        for number in change.numbers.iter().filter(|number| number.before != number.after) {
            let rises = numbers.entry((&change.entry, &number.name)).or_default();
            rises.count += 1;
            rises.unheard |= heard(write).is_none();
            rises.irregular |= number.after != Some(number.before.unwrap_or(0.0) + cost as f64);
        }
    }
    numbers.retain(|_, rises| !rises.irregular);
    // If every limit has a number that rose once, any other is a version or a statistic.
    let rose_once = numbers.values().filter(|rises| rises.count == 1).count();
    let (&(entry, name), rises) = numbers.iter().find(|(_, rises)| rises.count > 1 && rises.unheard)?;
    let problem = Problem::Resent { entry: entry.into(), attribute: name.into(), times: rises.count };
    (rose_once < evidence.limits(record).count()).then_some(problem)
}

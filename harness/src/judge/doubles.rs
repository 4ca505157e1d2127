//! At most once, as the backend's log shows it, for a call whose own answer cannot.
//!
//! Nothing is assumed of the layout. A counter is any number that only ever rose by the call's cost.

use std::collections::BTreeMap;

use super::Violation;
use super::evidence::{Evidence, heard};
use crate::Rule;
use crate::text::excerpt;

#[derive(Default)]
struct Rises {
    count: u64,
    unheard: bool,
    irregular: bool,
}

pub(super) fn check(evidence: &Evidence<'_>) -> Option<Violation> {
    evidence.records.iter().enumerate().find_map(|(index, record)| {
        // A count or a remainder that is shown speaks for itself, and is judged with the answers.
        record
            .outcome
            .answer()
            .filter(|answer| answer.allowed == Some(true) && answer.count.or(answer.remaining).is_none())?;
        evidence.writes(index).find(|write| !write.changes.is_empty() && heard(write).is_none())?;
        evidence.knows_requests(index).then_some(())?;

        let cost = evidence.run.step(record).cost;
        let mut numbers = BTreeMap::<(&str, &str), Rises>::new();
        for write in evidence.writes(index) {
            for (change, number) in write
                .changes
                .iter()
                .flat_map(|change| change.numbers.iter().map(move |number| (change, number)))
            {
                if number.before != number.after {
                    let rises = numbers.entry((&change.entry, &number.name)).or_default();
                    rises.count += 1;
                    rises.unheard |= heard(write).is_none();
                    rises.irregular |= number.after != Some(number.before.unwrap_or(0.0) + cost as f64);
                }
            }
        }
        numbers.retain(|_, rises| !rises.irregular);
        // If every window has a number that rose once, any other is a version or a statistic.
        let rose_once = numbers.values().filter(|rises| rises.count == 1).count();
        let ((entry, name), rises) = numbers.iter().find(|(_, rises)| rises.count > 1 && rises.unheard)?;
        (rose_once < evidence.slots(record).count()).then(|| {
            let complaint = format!(
                "raised `{}` of {} by {}, because a write whose reply was lost was sent again",
                excerpt(name, 40),
                excerpt(entry, 80),
                rises.count * cost
            );
            Violation::new(Rule::AtMostOnce, index, complaint, format!("counted as {cost} at most"))
        })
    })
}

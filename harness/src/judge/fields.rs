//! What a service's header fields say of its limit, and whether they can be read at all.

use super::{Evidence, Problem, Ruling};
use crate::Rule;
use crate::message::{Defect, Meaning};

/// The first defect under each rule.
pub(super) fn check(evidence: &Evidence<'_>) -> Vec<(Rule, Ruling)> {
    let mut rulings = Vec::<(Rule, Ruling)>::new();
    for (index, message) in evidence.run.history.messages.iter().enumerate() {
        for defect in &message.defects {
            let rule = match defect {
                Defect::Malformed { meaning: Meaning::Wait, .. } => Rule::HonestWait,
                Defect::Malformed { meaning: Meaning::Remaining, .. } => Rule::HonestRemaining,
                Defect::Malformed { meaning: Meaning::Limit, .. } | Defect::OtherLimit { .. } => {
                    Rule::Agreement
                }
            };
            if rulings.iter().all(|(broken, _)| *broken != rule) {
                rulings.push((rule, Ruling::Broken(index, Problem::Field(defect.clone()))));
            }
        }
    }
    rulings
}

//! Recovery: once faults are five seconds past, answers follow from the counts that the backend holds.

use ratetwin_reference::Counter;

use super::action::agrees;
use super::evidence::{Course, Evidence, is_troubled};
use super::{FIVE_SECONDS, Violation};
use crate::Rule;
use crate::reply::{Answer, Outcome};
use crate::report::said;
use crate::scenario::Op;

pub(super) fn check(evidence: &Evidence<'_>) -> Option<Violation> {
    let mut calm_from: Option<u64> = None;
    for (index, record) in evidence.records.iter().enumerate() {
        if record.outcome == Outcome::Cancelled || evidence.requests(index).any(is_troubled) {
            let landings =
                evidence.requests(index).filter_map(|exchange| Some(exchange.applied?.at.elapsed_ms));
            calm_from = calm_from.max(Some(landings.fold(record.ended_ms, u64::max) + FIVE_SECONDS));
        } else if calm_from.is_some_and(|calm_from| record.began_ms >= calm_from)
            && evidence.overlapping(index).next().is_none()
            && evidence.course(index) == Course::Ordinary
            && let Some(violation) = check_call(evidence, index)
        {
            return Some(violation);
        }
    }
    None
}

fn check_call(evidence: &Evidence<'_>, index: usize) -> Option<Violation> {
    let record = &evidence.records[index];
    let (step, answer, ledger) = (evidence.run.step(record), record.outcome.answer()?, evidence.ledger()?);
    step.op.is_attempt().then_some(())?;
    let mut expected = "allowed".to_owned();
    let mut is_right = answer.allowed == Some(true);
    for slot in evidence.slots(record) {
        let held = ledger.held(record, slot, record.applied.start.into())?;
        let (after, allowed) = slot.counting.hit(Counter { end: 0, count: held }, step.cost, slot.cap);
        if step.op == Op::Hit {
            let shown = Answer { reset_at: None, ..*answer };
            is_right = agrees(&shown, after, allowed, held + step.cost - after.count, slot.cap, 0);
            expected = format!("count {}", after.count);
        } else if !allowed {
            is_right = answer.allowed == Some(false)
                && answer.refusal.is_none_or(|named| named.window == slot.window);
            expected = format!("refused by {}", slot.name());
            break;
        }
    }
    (!is_right).then(|| {
        let actual = said(step.op, &record.outcome);
        let complaint = format!("answered \"{actual}\" 5 s or more after the last fault, but what the backend holds gives \"{expected}\"");
        Violation::new(Rule::Recovery, index, complaint, expected)
    })
}

//! Recovery: once faults are five seconds past, answers follow from the counts that the backend holds.

use ratetwin_reference::model::{self, Answer, Model};

use super::evidence::{Evidence, is_troubled};
use super::stored_counts::StoredCounts;
use super::{Legal, Problem, Ruling, hot_partition};
use crate::reply::Outcome;
use crate::scenario::Op;
use crate::twin::LIMITS;

/// How long any subject has to recover from a fault.
pub(super) const RECOVERY_MS: u64 = 5_000;

pub(super) fn check(evidence: &Evidence<'_>) -> Ruling {
    if let Some(skipped) = evidence.skip_untimed() {
        return skipped;
    }
    let (mut calm_from, mut looked) = (None::<u64>, false);
    for (index, record) in evidence.records.iter().enumerate() {
        if record.outcome == Outcome::Cancelled || evidence.requests(index).any(is_troubled) {
            let landings =
                evidence.requests(index).filter_map(|exchange| Some(exchange.applied?.at.elapsed_ms));
            calm_from = calm_from.max(Some(landings.fold(record.ended_ms, u64::max) + RECOVERY_MS));
        } else if calm_from.is_some_and(|calm_from| record.began_ms >= calm_from)
            && evidence.overlapping(index).next().is_none()
            && hot_partition::cause(evidence, index).is_none()
        {
            match evidence.stored_counts().as_ref().map(|counts| compare(evidence, counts, index)) {
                Err(&reason) => return Ruling::NotApplicable(reason),
                Ok(Some(Err(legal))) => return Ruling::Broken(index, Problem::NotRecovered(legal)),
                Ok(compared) => looked |= compared.is_some(),
            }
        }
    }
    Ruling::held_if(looked, "no call came 5 s or more after a fault")
}

/// Whether an attempt's answer follows from what the backend held as it began. If not, those that would.
fn compare(evidence: &Evidence<'_>, counts: &StoredCounts<'_>, index: usize) -> Option<Result<(), Legal>> {
    let (record, twin) = (&evidence.records[index], evidence.store_limit.twin);
    let (op, mut states, mut legal) =
        (evidence.run.step(record).op, [(); LIMITS].map(|()| twin.start()), Legal::default());
    let said = record.outcome.answer().filter(|_| op.is_attempt())?;
    for limit in evidence.limits(record) {
        (_, states[limit.id()]) = counts.held(record, &limit, record.applied.start.into())?;
    }
    // When a window ends is not among what the stored counts tell.
    let hit = evidence.call(index, model::Op::Hit, Answer { reset_at: None, ..said.for_twin() });
    if op == Op::Hit && twin.step(&mut states[0], &hit, &mut drop) {
        return Some(Ok(()));
    }
    legal.gather(evidence, index, 0, &states);
    let mut refusers = legal.answers.iter().filter(|(.., answer)| !answer.allowed).map(|answer| answer.0);
    let is_legal = match (op, said.allowed) {
        (Op::Hit, _) => false,
        (_, Some(false)) => refusers.any(|window| said.refusal.is_none_or(|named| named.window == window)),
        (_, allowed) => allowed.is_some() && legal.may_allow,
    };
    Some(if is_legal { Ok(()) } else { Err(legal) })
}

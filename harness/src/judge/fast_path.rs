//! The simplest explanation, which spares nearly every key the search: calls took effect in the order
//! in which they began, each by its likeliest reading, and failed ones not at all.

use ratetwin_reference::model::{self, Call, Model};

use super::evidence::Evidence;
use super::operation::Kind;
use crate::scenario::{KeyId, Op};
use crate::twin::States;

/// The keys whose answers it does not explain, in order of number.
pub(super) fn unexplained_keys(evidence: &Evidence<'_>) -> Vec<KeyId> {
    let (mut states, mut unexplained) = (States::with_capacity(evidence.run.keys.len()), Vec::new());
    for (index, record) in evidence.records.iter().enumerate() {
        let Some(said) = record.outcome.answer() else { continue };
        // Most calls are plain hits, whose one step is much quicker to take than to build.
        if evidence.run.step(record).op == Op::Hit && said.shows_count() && !evidence.profile.flood_aware {
            let (twin, hit) =
                (&evidence.store_limit.twin, evidence.call(index, model::Op::Hit, said.for_twin()));
            if !twin.step(states.of(0, twin, record.key), &hit, &mut drop) {
                unexplained.push(record.key);
            }
            continue;
        }
        let mut is_over = false;
        evidence.answered_steps(index, said, &mut |step| {
            let mut take = |call: &Call| {
                step.model.step(states.of(step.limit, &step.model, record.key), call, &mut drop)
            };
            match step.kind {
                _ if is_over => {}
                Kind::Forget => states.forget(&step.model, record.key),
                Kind::MayAdmit if take(&step.admitted()) => {}
                Kind::Plain | Kind::MayAdmit if take(&step.call) => is_over = step.kind == Kind::MayAdmit,
                _ => unexplained.push(record.key),
            }
        });
    }
    unexplained.sort_unstable();
    unexplained.dedup();
    unexplained
}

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
        if evidence.run.step(record).op == Op::Hit && evidence.is_whole(said) && !evidence.profile.flood_aware
        {
            let twin = &evidence.store_limit.twin;
            let state = states.of(0, twin, record.key);
            let hit = evidence.call(index, model::Op::Hit, evidence.for_twin(said));
            let is_legal = twin.step(state, &hit, &mut drop)
                && evidence.wait_ms(index).is_none_or(|ms| {
                    twin.step(
                        state,
                        &evidence.call(index, model::Op::Wait(ms), evidence.for_twin(said)),
                        &mut drop,
                    )
                });
            if !is_legal {
                unexplained.push(record.key);
            }
            continue;
        }
        let (mut is_over, mut was_refused) = (false, None);
        evidence.answered_steps(index, said, &mut |step| {
            let mut take = |call: &Call| {
                step.model.step(states.of(step.limit, &step.model, record.key), call, &mut drop)
            };
            match step.kind {
                _ if is_over => {}
                Kind::Forget => states.forget(&step.model, record.key),
                Kind::MayAdmit if take(&step.admitted()) => {}
                Kind::MayRefuse if take(&step.call) => was_refused = Some(true),
                Kind::MayRefuse if take(&step.unanswered()) => was_refused = was_refused.or(Some(false)),
                Kind::Plain | Kind::MayAdmit if take(&step.call) => is_over = step.kind == Kind::MayAdmit,
                _ => unexplained.push(record.key),
            }
        });
        unexplained.extend((was_refused == Some(false)).then_some(record.key));
    }
    unexplained.sort_unstable();
    unexplained.dedup();
    unexplained
}

//! No over-admission in real time, for a subject that declares only `any`.
//!
//! Suppose that a new key is allowed 6 hits in 3 ms under a limit of 5. The twin must accept that, since a window
//! may have ended, or a token have come, in those 3 ms. But if a token takes 12 s, the chance of that is 1 in 4,000.
//! So when new keys, one after another, are each allowed too many, those chances multiply until none is left.

use super::{Evidence, Problem, Ruling};
use crate::Algorithm;
use crate::history::Record;

/// A correct subject is blamed no more often than this.
const LEAST_CHANCE: f64 = 1e-9;

pub(super) fn check(evidence: &Evidence<'_>) -> Option<Ruling> {
    let settings = evidence.store_limit.twin.settings();
    let (most, token_ms) =
        (*settings.largest_cost().end(), settings.window_ms as f64 / settings.limit as f64);
    let has_short_block = settings.block_ms > 0 && (settings.block_ms as f64) < token_ms;
    (evidence.run.history.is_timed && settings.algorithm == Algorithm::Any && !has_short_block)
        .then_some(())?;
    let is_allowed = |record: &Record| record.outcome.answer().is_some_and(|said| said.allowed == Some(true));
    let (mut is_used, mut end) = (vec![false; evidence.run.keys.len()], 0);
    let (mut keys, mut chance) = (0, 1.0);
    for burst in evidence.records.chunk_by(|one, other| one.key == other.key) {
        end += burst.len();
        if std::mem::replace(&mut is_used[burst[0].key as usize], true) || burst.len() as u64 <= most {
            continue;
        }
        let mut allowed = (end - burst.len()..).zip(burst).filter(|(_, record)| is_allowed(record));
        let Some((index, extra)) = allowed.nth(most as usize) else {
            (keys, chance) = (0, 1.0);
            continue;
        };
        let share = (extra.clock().end - burst[0].now + u64::from(settings.clock_slack_ms)) as f64 / token_ms;
        if share <= 0.5 {
            // The first is free, since all keys may share the one instant at which a window ends.
            (keys, chance) = (keys + 1, if keys == 0 { 1.0 } else { chance * share });
        }
        if chance < LEAST_CHANCE {
            return Some(Ruling::Broken(index, Problem::NewKeys { keys, most }));
        }
    }
    None
}

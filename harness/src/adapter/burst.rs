//! Overlapping calls, as the protocol can carry them.

use std::ops::Range;

use crate::run::{Job, burst_order};
use crate::scenario::KeyId;

/// An adapter may give each hit of a burst a thread.
const MOST_HITS: usize = 256;

/// The steps and keys of each burst. A burst has one `now`, so clients whose clocks differ take turns.
pub(crate) fn bursts(job: &Job<'_>, group: Range<usize>) -> Vec<Vec<(usize, KeyId)>> {
    let skew = |&(step, _): &(usize, KeyId)| job.scenario.skew_of(job.scenario.steps[step].client);
    let mut bursts: Vec<Vec<(usize, KeyId)>> = Vec::new();
    for call in burst_order(job, group) {
        match bursts.iter_mut().rfind(|burst| skew(&burst[0]) == skew(&call)) {
            Some(burst) if burst.len() < MOST_HITS => burst.push(call),
            _ => bursts.push(vec![call]),
        }
    }
    bursts
}

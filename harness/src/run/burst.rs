//! Overlapping calls, for a subject that is sent them all at once.

use std::ops::Range;

use super::{Burst, Job};

/// An adapter may give each hit of a burst a thread.
const MOST_HITS: usize = 256;

/// Takes one call from each step in turn, so that neighbours are the calls that are meant to race.
/// A burst has one `now`, so clients whose clocks differ go in different bursts.
pub(crate) fn bursts(job: &Job<'_>, steps: Range<usize>) -> Vec<Burst> {
    let calls_of =
        |step| job.keys.calls(job.scenario, step).enumerate().map(move |(nth, (key, _))| (nth, step, key));
    let (mut calls, mut bursts) = (Vec::from_iter(steps.flat_map(calls_of)), Vec::<Burst>::new());
    let skew = |step: usize| job.scenario.skew_of(job.scenario.steps[step].client);
    calls.sort_unstable();
    for (_, step, key) in calls {
        match bursts.iter_mut().rfind(|burst| skew(burst[0].0) == skew(step)) {
            Some(burst) if burst.len() < MOST_HITS => burst.push((step, key)),
            _ => bursts.push(vec![(step, key)]),
        }
    }
    bursts
}

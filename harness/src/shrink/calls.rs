//! Edits that make fewer calls.

use std::ops::Range;

use super::Edits;
use crate::scenario::{EARLY_DAYS_MS, Scenario, Step};

/// Removes steps, leaving the groups that they were in apart from each other.
pub(super) fn remove(scenario: &mut Scenario, steps: Range<usize>) {
    let all_overlapped = scenario.steps.drain(steps.clone()).all(|step| step.overlap);
    if let Some(next) = scenario.steps.get_mut(steps.start) {
        next.overlap &= all_overlapped;
    }
}

/// One call of a step, as a step of its own.
pub(super) fn single_call(step: &Step, nth: u64) -> Step {
    let key = step.flood.map(|flood| {
        let mut key = String::new();
        flood.spell(step.key_text(), (nth % u64::from(flood.keys)) as u32, &mut key);
        key.into()
    });
    Step {
        key: key.or(step.key.clone()),
        at: step.at + nth * step.every_ms,
        flood: None,
        times: 1,
        every_ms: 0,
        ..step.clone()
    }
}

/// The halves of so many things, then the quarters, and so on down to each alone.
fn parts(count: usize) -> impl Iterator<Item = Range<usize>> {
    let sizes = (1..usize::BITS).map(move |halvings| count >> halvings).take_while(|&size| size > 0);
    sizes.flat_map(move |size| (0..count).step_by(size).map(move |start| start..count.min(start + size)))
}

pub(super) fn drop_earlier_cases(scenario: &Scenario, edits: &mut Edits) {
    for part in parts(scenario.earlier.len()) {
        edits.add(move |scenario| drop(scenario.earlier.drain(part.clone())));
    }
    for (nth, earlier) in scenario.earlier.iter().enumerate() {
        edits.add(move |scenario| {
            let earlier = &mut scenario.earlier[nth];
            earlier.steps = vec![single_call(&earlier.steps[0], 0)];
        });
        for part in parts(earlier.steps.len()) {
            edits.add(move |scenario| remove(&mut scenario.earlier[nth], part.clone()));
        }
    }
}

pub(super) fn drop_steps(scenario: &Scenario, edits: &mut Edits) {
    let count = scenario.steps.len();
    for part in parts(count) {
        edits.add(move |scenario| remove(scenario, part.clone()));
    }
    // A scenario that starts in the early days is run in the present. Without those steps, the rest would not be moved.
    let early = scenario.steps.iter().take_while(|step| step.at < EARLY_DAYS_MS).count();
    if (1..count).contains(&early) {
        edits.add(move |scenario| {
            if let Some(moved) = scenario.at_present() {
                *scenario = moved;
                remove(scenario, 0..early);
            }
        });
    }
    // Two steps can cancel out, as a hit and its refund do, or prop each other up.
    for second in (1..count).take_while(|_| count <= 8) {
        for first in 0..second {
            edits.add(move |scenario| {
                [second, first].into_iter().for_each(|index| remove(scenario, index..index + 1))
            });
        }
    }
}

pub(super) fn lower_all(scenario: &mut Scenario, by: u64) {
    let size = scenario.bucket_size.as_mut().unwrap_or(&mut scenario.limit);
    *size = size.saturating_sub(by).max(1);
    for caps in scenario.steps.iter_mut().filter_map(|step| step.policy.as_mut()) {
        caps.enforced()
            .for_each(|(window, cap)| caps.set(window, Some(cap.saturating_sub(by).max(1) as u32)));
    }
}

/// It takes a limit's worth of calls to reach a limit, so the two must come down together.
pub(super) fn lower_limits(scenario: &Scenario, edits: &mut Edits) {
    let caps = scenario.steps.iter().flat_map(|step| step.caps().enforced()).map(|(_, cap)| cap);
    let highest = caps.max().unwrap_or(scenario.bucket_size());
    if highest == 1 {
        return;
    }
    edits.add(move |scenario| lower_all(scenario, highest));
    for (index, step) in scenario.steps.iter().enumerate().filter(|(_, step)| step.op.is_attempt()) {
        let (times, cost) = (u64::from(step.times), step.cost);
        edits.search(times.min(highest - 1), move |scenario, fewer| {
            lower_all(scenario, fewer * cost);
            scenario.steps[index].times -= fewer as u32;
            if fewer == times {
                remove(scenario, index..index + 1);
            }
        });
        edits.search(cost.min(highest) - 1, move |scenario, less| {
            lower_all(scenario, less);
            scenario.steps[index].cost -= less;
        });
    }
    edits.search(highest - 1, lower_all);
}

/// Joins neighbours: like steps into a run, and two hits into one that costs as much.
pub(super) fn merge_steps(scenario: &Scenario, edits: &mut Edits) {
    for (index, pair) in scenario.steps.windows(2).enumerate() {
        let (first, second) = (&pair[0], &pair[1]);
        if first.op == second.op && first.key == second.key && first.every_ms == 0 && !second.overlap {
            let (times, spent) = (second.times, second.cost * u64::from(second.times));
            edits.add(move |scenario| {
                remove(scenario, index + 1..index + 2);
                scenario.steps[index].cost += spent;
            });
            if first.calls() + second.calls() > 3 {
                edits.add(move |scenario| {
                    remove(scenario, index + 1..index + 2);
                    scenario.steps[index].times += times;
                });
            }
        }
    }
}

//! Edits that make fewer calls.

use std::ops::Range;

use super::{Edits, halvings};
use crate::scenario::{Scenario, Step};

/// Removes steps, leaving the groups that they were in apart from each other.
fn remove(scenario: &mut Scenario, steps: Range<usize>) {
    let all_overlapped = scenario.steps.drain(steps.clone()).all(|step| step.overlap);
    if let Some(next) = scenario.steps.get_mut(steps.start) {
        next.overlap &= all_overlapped;
    }
}

/// One call of a step, as a step of its own.
fn single_call(step: &Step, nth: u64) -> Step {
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

fn keep_first_calls(step: &mut Step, calls: u64) {
    match &mut step.flood {
        Some(flood) if calls <= flood.keys.into() => (flood.keys, step.times) = (calls as u32, 1),
        _ => step.times = calls.div_ceil(step.key_count().into()) as u32,
    }
}

/// The failing call alone, then with only its own key's past, then with all of the past.
pub(super) fn cut_around(index: usize, nth: u64, edits: &mut Edits) {
    let cut_after = move |scenario: &mut Scenario| {
        let group = scenario.groups().find(|group| group.contains(&index)).unwrap_or(0..index + 1);
        scenario.steps.truncate(group.end);
        if group.len() == 1 {
            keep_first_calls(&mut scenario.steps[index], nth + 1);
        }
    };
    edits.add(move |scenario| scenario.steps = vec![single_call(&scenario.steps[index], nth)]);
    edits.add(move |scenario| {
        cut_after(scenario);
        let (failing, mut spelling) = (single_call(&scenario.steps[index], nth).key, String::new());
        for step in scenario.steps.iter_mut().filter(|step| step.every_ms == 0) {
            let Some(flood) = step.flood else { continue };
            let has_failing_key = (0..flood.keys).any(|nth| {
                spelling.clear();
                flood.spell(step.key_text(), nth, &mut spelling);
                Some(&*spelling) == failing.as_deref()
            });
            if has_failing_key {
                (step.key, step.flood) = (failing.clone(), None);
            }
        }
        while let Some(other) =
            scenario.steps.iter().position(|step| step.key.is_some() && step.key != failing)
        {
            remove(scenario, other..other + 1);
        }
    });
    edits.add(cut_after);
}

pub(super) fn drop_steps(scenario: &Scenario, edits: &mut Edits) {
    let count = scenario.steps.len();
    for size in halvings(count as u64 / 2).map(|size| size as usize) {
        for start in (0..count).step_by(size) {
            edits.add(move |scenario| remove(scenario, start..count.min(start + size)));
        }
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

pub(super) fn shorten_bulk(scenario: &Scenario, edits: &mut Edits) {
    for (index, step) in scenario.steps.iter().enumerate() {
        // Racing steps must shrink together, or they stop racing.
        let racers = scenario.groups().find(|group| group.start == index && group.len() > 1);
        for steps in racers.into_iter().chain(std::iter::once(index..index + 1)) {
            let mut on_steps = |edit: fn(&mut Step, u32), amount: u64| {
                let steps = steps.clone();
                edits.add(move |scenario| {
                    scenario.steps[steps.clone()].iter_mut().for_each(|step| edit(step, amount as u32))
                });
            };
            halvings(u64::from(step.times) - 1).for_each(|fewer| on_steps(drop_last_rounds, fewer));
            halvings(u64::from(step.key_count()) - 1).for_each(|fewer| on_steps(drop_last_keys, fewer));
            halvings(u64::from(step.key_count()) - 1).for_each(|fewer| on_steps(drop_first_keys, fewer));
            halvings(if step.every_ms > 0 { u64::from(step.times) - 1 } else { 0 })
                .for_each(|fewer| on_steps(drop_first_rounds, fewer));
        }
        if step.calls() > 1 && (step.flood.is_some() || step.every_ms > 0) {
            for kept in [2, 3, 4].into_iter().filter(|&kept| kept <= step.calls()) {
                edits.add(move |scenario| spread_out(scenario, index, kept));
            }
        }
        if step.flood.is_some_and(|flood| flood.keys == 1) {
            edits.on_step(index, |step| {
                *step = Step { times: step.times, every_ms: step.every_ms, ..single_call(step, 0) }
            });
        }
    }
}

fn drop_last_rounds(step: &mut Step, fewer: u32) {
    step.times = step.times.saturating_sub(fewer).max(1);
}

fn drop_first_rounds(step: &mut Step, fewer: u32) {
    let fewer = fewer.min(step.times - 1);
    step.at += u64::from(fewer) * u64::from(step.key_count()) * step.every_ms;
    step.times -= fewer;
}

fn drop_last_keys(step: &mut Step, fewer: u32) {
    if let Some(flood) = &mut step.flood {
        flood.keys = flood.keys.saturating_sub(fewer).max(1);
    }
}

fn drop_first_keys(step: &mut Step, fewer: u32) {
    if let Some(flood) = &mut step.flood {
        let fewer = fewer.min(flood.keys - 1);
        (flood.from, flood.keys) = (flood.from.saturating_add(fewer), flood.keys - fewer);
        step.at += u64::from(fewer) * step.every_ms;
    }
}

/// Keeps only a step's first call and its last few, each as a step.
fn spread_out(scenario: &mut Scenario, index: usize, kept: u64) {
    let step = scenario.steps[index].clone();
    let calls = std::iter::once(0).chain(step.calls() + 1 - kept..step.calls());
    scenario.steps.splice(index..=index, calls.map(|nth| single_call(&step, nth)));
}

fn lower_all(scenario: &mut Scenario, by: u64) {
    scenario.limit = scenario.limit.saturating_sub(by).max(1);
    for caps in scenario.steps.iter_mut().filter_map(|step| step.policy.as_mut()) {
        caps.enforced()
            .for_each(|(window, cap)| caps.set(window, Some(cap.saturating_sub(by).max(1) as u32)));
    }
}

/// It takes a limit's worth of calls to reach a limit, so the two must come down together.
pub(super) fn lower_limits(scenario: &Scenario, edits: &mut Edits) {
    let caps = scenario.steps.iter().flat_map(|step| step.caps().enforced()).map(|(_, cap)| cap);
    let highest = caps.max().unwrap_or(scenario.limit);
    if highest == 1 {
        return;
    }
    edits.add(move |scenario| lower_all(scenario, highest));
    for (index, step) in scenario.steps.iter().enumerate().filter(|(_, step)| step.op.is_attempt()) {
        let (times, cost) = (u64::from(step.times), step.cost);
        for fewer in halvings(times.min(highest - 1)) {
            edits.add(move |scenario| {
                lower_all(scenario, fewer * cost);
                scenario.steps[index].times -= fewer as u32;
                if fewer == times {
                    remove(scenario, index..index + 1);
                }
            });
        }
        for less in halvings(cost.min(highest) - 1) {
            edits.add(move |scenario| {
                lower_all(scenario, less);
                scenario.steps[index].cost -= less;
            });
        }
    }
    halvings(highest - 1).for_each(|by| edits.add(move |scenario| lower_all(scenario, by)));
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

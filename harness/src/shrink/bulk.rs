//! Edits on floods and runs.

use super::calls::single_call;
use super::{Edits, STEPS_AT_A_GLANCE};
use crate::scenario::{Flood, Scenario, Step};

/// Puts one flood or run in place of many like steps, where it is their number that matters.
pub(super) fn gather(scenario: &Scenario, edits: &mut Edits) {
    let failing = scenario.steps.iter().rev().find_map(|step| step.key.as_ref());
    let are_alike = |one: &Step, other: &Step| {
        (one.op, one.at, one.calls(), other.calls()) == (other.op, other.at, 1, 1)
            && (one.key.as_ref() == failing) == (other.key.as_ref() == failing)
    };
    let mut end = 0;
    for like in scenario.steps.chunk_by(are_alike) {
        let (steps, count) = (end..end + like.len(), like.len() as u32);
        end = steps.end;
        let run = (like.len() > 3).then(|| Step { times: count, ..like[0].clone() });
        let flood =
            run.as_ref().filter(|run| like.len() > STEPS_AT_A_GLANCE && run.key.is_some()).map(|run| Step {
                key: Some("k".into()),
                flood: Some(Flood { keys: count, from: 0, scatter: false }),
                times: 1,
                ..run.clone()
            });
        for gathered in run.into_iter().chain(flood) {
            let steps = steps.clone();
            edits.add(move |scenario| drop(scenario.steps.splice(steps.clone(), [gathered.clone()])));
        }
    }
}

pub(super) fn shorten(scenario: &Scenario, edits: &mut Edits) {
    for (index, step) in scenario.steps.iter().enumerate() {
        let (rounds, keys) = (u64::from(step.times), u64::from(step.key_count()));
        if step.calls() > 2 && (keys > 1 || step.every_ms > 0) {
            for kept in [2, 3, 4].into_iter().filter(|&kept| kept <= step.calls()) {
                edits.add(move |scenario| spread_out(scenario, index, kept));
            }
        }
        // Where one key of the many matters, halving finds it in far fewer calls than trimming an end.
        if keys > 4 {
            edits.on_step(index, move |step| drop_last_keys(step, keys / 2));
            edits.on_step(index, move |step| drop_first_keys(step, keys / 2));
            edits.add(move |scenario| {
                let last = single_call(&scenario.steps[index], rounds * keys - 1);
                drop_last_keys(&mut scenario.steps[index], keys / 2);
                scenario.steps.insert(index + 1, last);
            });
        }
        // Racing steps must shrink together, or they stop racing.
        let racers =
            scenario.steps[index + 1..].iter().take_while(|later| later.overlap && !step.overlap).count();
        for last in (racers > 0).then_some(index + racers).into_iter().chain([index]) {
            let mut trim = |most: u64, trim: fn(&mut Step, u64)| {
                edits.search(most, move |scenario, fewer| {
                    scenario.steps[index..=last].iter_mut().for_each(|step| trim(step, fewer))
                });
            };
            trim(rounds - 1, drop_last_rounds);
            trim(keys - 1, drop_last_keys);
            trim(keys - 1, drop_first_keys);
            trim(if step.every_ms > 0 { rounds - 1 } else { 0 }, drop_first_rounds);
        }
        // Where only the number of calls matters, one key does for all.
        if let Some(calls) = step.flood.and(u32::try_from(step.calls()).ok()) {
            let own = single_call(step, 0).key;
            for key in [scenario.steps.iter().rev().find_map(|step| step.key.clone()), own] {
                edits.on_step(index, move |step| {
                    (step.key, step.flood, step.times) = (key.clone(), None, calls)
                });
            }
        }
    }
}

fn drop_last_rounds(step: &mut Step, fewer: u64) {
    step.times = step.times.saturating_sub(fewer as u32).max(1);
}

fn drop_first_rounds(step: &mut Step, fewer: u64) {
    let fewer = (fewer as u32).min(step.times - 1);
    step.at += u64::from(fewer) * u64::from(step.key_count()) * step.every_ms;
    step.times -= fewer;
}

fn drop_last_keys(step: &mut Step, fewer: u64) {
    if let Some(flood) = &mut step.flood {
        flood.keys = flood.keys.saturating_sub(fewer as u32).max(1);
    }
}

fn drop_first_keys(step: &mut Step, fewer: u64) {
    if let Some(flood) = &mut step.flood {
        let fewer = (fewer as u32).min(flood.keys - 1);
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

//! Edits that make a rate, a bucket and a block small and round, and move each call to suit them.

use super::Edits;
use super::time::FAMILIAR_WINDOWS;
use crate::info::SubjectInfo;
use crate::scenario::{Op, Scenario, Step};

/// A limit and its window. The last has a token's time that is no whole number of milliseconds.
const SMALL_RATES: [(u64, u64); 3] = [(1, 60_000), (2, 60_000), (7, 1_000)];

/// Keeps each time's place among the tokens, whose spacing goes from `old_ms` to `new_ms`. A time within
/// `near_ms` of a token keeps its distance from it, since that is likely what matters.
fn retime(scenario: &mut Scenario, (old_ms, new_ms): (f64, f64), near_ms: f64) {
    let scale = |span: u64| {
        let tokens = span as f64 / old_ms;
        let offset = span as f64 - tokens.round() * old_ms;
        let is_near = offset.abs() <= near_ms && 4.0 * near_ms < old_ms;
        (if is_near { tokens.round() * new_ms + offset } else { tokens * new_ms }).round().min(1e18) as u64
    };
    let origin = scenario.steps.iter().map(|step| step.at).min().unwrap_or(0);
    for step in &mut scenario.steps {
        (step.at, step.every_ms) = (origin + scale(step.at - origin), scale(step.every_ms));
    }
}

pub(super) fn simplify(scenario: &Scenario, info: &SubjectInfo, edits: &mut Edits) {
    if info.has_plain_windows() && scenario.bucket_size.is_none() {
        return;
    }
    let (limit, window_ms) = (scenario.limit, scenario.window_ms);
    let near_ms = (2 * info.profile.clock_slack_in_force() + 1) as f64;
    // A fault may need the limit and the size in some ratio, and then neither comes down far by itself.
    for divisor in [1_000, 10, 2] {
        edits.add(move |scenario| {
            let costs = scenario.steps.iter_mut().map(|step| &mut step.cost);
            let amounts = costs.chain([&mut scenario.limit]).chain(&mut scenario.bucket_size);
            amounts.for_each(|amount| *amount = amount.div_ceil(divisor));
        });
    }
    // Each success starts the passes again, so the smallest cut is a tenth.
    let limits = [1, 2, 3, 7, 10, 100, 1_000, limit / 2, limit - limit.div_ceil(10), limit];
    for new_limit in limits.into_iter().filter(|new| (1..=limit).contains(new)) {
        let same_rate = (u128::from(window_ms) * u128::from(new_limit) / u128::from(limit)).max(1) as u64;
        for new_ms in FAMILIAR_WINDOWS.iter().copied().chain([window_ms, same_rate]) {
            let spacings = (window_ms as f64 / limit as f64, new_ms as f64 / new_limit as f64);
            for spacings in [(1.0, 1.0), spacings] {
                edits.add(move |scenario| {
                    (scenario.limit, scenario.window_ms) = (new_limit, new_ms);
                    retime(scenario, spacings, near_ms);
                });
            }
        }
    }
    let Some(block_ms) = scenario.block_ms else { return };
    for &new_ms in FAMILIAR_WINDOWS {
        for spacings in [(1.0, 1.0), (block_ms as f64, new_ms as f64)] {
            edits.add(move |scenario| {
                scenario.block_ms = Some(new_ms);
                retime(scenario, spacings, near_ms);
            });
        }
    }
}

/// Tries every short rhythm of plain hits under a few small settings. A fault that a long run brought out by
/// degrees often shows in three or four hits, at times to which no single edit leads.
pub(super) fn try_rhythms(scenario: &Scenario, info: &SubjectInfo, edits: &mut Edits) {
    let first = &scenario.steps[0];
    if info.has_plain_windows() || first.op != Op::Hit {
        return;
    }
    let most_calls = (scenario.calls() - 1).min(if info.backend.is_some() { 3 } else { 4 });
    let sizes: &[_] = if scenario.bucket_size.is_some() { &[Some(1), Some(2)] } else { &[None] };
    let past_ms = info.profile.clock_slack_in_force() + 1;
    for calls in 2..=most_calls as u32 {
        for (&size, (limit, window_ms)) in sizes.iter().flat_map(|size| SMALL_RATES.map(|rate| (size, rate)))
        {
            let token_ms = window_ms / limit;
            let gaps = [0, past_ms, token_ms / 2 + past_ms, token_ms, token_ms + past_ms, token_ms * 3 / 2];
            for rhythm in 0..gaps.len().pow(calls - 1) {
                edits.add(move |scenario| {
                    (scenario.limit, scenario.window_ms, scenario.bucket_size) = (limit, window_ms, size);
                    let mut at = scenario.steps[0].at;
                    scenario.steps.clear();
                    for nth in 0..calls {
                        scenario.steps.push(Step::new(Op::Hit, &"a".into(), at));
                        at += gaps[rhythm / gaps.len().pow(nth) % gaps.len()];
                    }
                });
            }
        }
    }
}

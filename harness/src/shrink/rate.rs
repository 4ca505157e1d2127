//! Edits that make a rate, a bucket and a block small and round, and move each call to suit them.

use super::Edits;
use super::time::FAMILIAR_WINDOWS;
use crate::info::SubjectInfo;
use crate::scenario::Scenario;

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
    let limits = [1, 2, 3, 7, 10, 100, 1_000, limit / 2, limit - 1, limit];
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

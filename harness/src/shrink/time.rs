//! Edits that make the window rounder and times earlier.

use super::Edits;
use crate::scenario::Scenario;

const DAY_MS: u64 = 86_400_000;
pub(super) const FAMILIAR_WINDOWS: &[u64] =
    &[60_000, 1_000, 3_600_000, 86_400_000, 2_592_000_000, 1_500, 100, 1];

pub(super) fn window_rank(window_ms: u64) -> u64 {
    let familiar = FAMILIAR_WINDOWS.iter().position(|&familiar| familiar == window_ms);
    familiar.map_or(FAMILIAR_WINDOWS.len() as u64 + window_ms, |rank| rank as u64)
}

/// Changes the window and keeps each call's place in its own, counting windows from `origin`.
fn rescale(scenario: &mut Scenario, new_ms: u64, origin: u64, new_origin: u64) {
    let old_ms = std::mem::replace(&mut scenario.window_ms, new_ms);
    let scale = |span: u64| {
        let offset = match span % old_ms {
            near_start @ (0 | 1) => near_start,
            offset if offset == old_ms - 1 => new_ms - 1,
            offset => (u128::from(offset) * u128::from(new_ms) / u128::from(old_ms)) as u64,
        };
        (span / old_ms).saturating_mul(new_ms).saturating_add(offset)
    };
    scenario.block_ms = scenario.block_ms.map(|ms| scale(ms).max(1));
    for step in &mut scenario.steps {
        (step.at, step.every_ms) = (scale(step.at - origin).saturating_add(new_origin), scale(step.every_ms));
    }
}

pub(super) fn simplify_window(scenario: &Scenario, edits: &mut Edits) {
    let (window_ms, earliest) =
        (scenario.window_ms, scenario.steps.iter().map(|step| step.at).min().unwrap_or(0));
    let others = FAMILIAR_WINDOWS.iter().copied().chain([
        window_ms / 2,
        window_ms - window_ms % 1_000,
        window_ms - window_ms % DAY_MS,
    ]);
    for new_ms in others.filter(|&new_ms| new_ms > 0 && window_rank(new_ms) < window_rank(window_ms)) {
        // From the grid, from the first hit, and leaving the times alone.
        edits.add(move |scenario| rescale(scenario, new_ms, earliest - earliest % window_ms, 0));
        edits.add(move |scenario| rescale(scenario, new_ms, earliest, 0));
        edits.add(move |scenario| rescale(scenario, new_ms, 0, 0));
        edits.add(move |scenario| scenario.window_ms = new_ms);
        // In the shortest windows the first or second millisecond is also the last, which may be what matters.
        if window_ms <= 2 {
            edits.add(move |scenario| {
                rescale(scenario, new_ms, earliest - earliest % window_ms, 0);
                let in_last_ms = scenario.steps.iter_mut().filter(|step| step.at % new_ms == window_ms - 1);
                in_last_ms.for_each(|step| step.at = step.at.saturating_add(new_ms - window_ms.min(new_ms)));
            });
        }
    }
}

pub(super) fn close_gaps(scenario: &Scenario, edits: &mut Edits) {
    let mut lengths: Vec<u64> = scenario
        .steps
        .iter()
        .flat_map(|step| step.caps().enforced())
        .map(|(window, _)| window.length_ms())
        .collect();
    lengths.push(scenario.window_ms);
    lengths.sort_unstable_by(|one, other| other.cmp(one));
    lengths.dedup();

    for (index, step) in scenario.steps.iter().enumerate() {
        let before = index.checked_sub(1).map_or(0, |previous| scenario.steps[previous].last_at());
        if step.at < before {
            edits.on_step(index, move |step| step.at = before);
            continue;
        }
        let earliest_after = scenario.steps[index..].iter().map(|step| step.at).min().unwrap_or(0);
        let (gap, room) = (step.at - before, (step.at - before).min(earliest_after));
        let shift_rest = move |scenario: &mut Scenario, by: u64| {
            scenario.steps[index..].iter_mut().for_each(|step| step.at -= by);
        };
        let mut shift_once = |by: u64| {
            edits.search(u64::from(0 < by && by <= room), move |scenario, _| shift_rest(scenario, by))
        };
        // Whole windows and whole days keep each call's place in them.
        shift_once(room);
        lengths.iter().chain([&DAY_MS]).for_each(|length| shift_once(room - room % length));
        lengths.iter().for_each(|length| shift_once(step.at % length));
        // A gap that must be a multiple of something unknown can only lose factors.
        for factor in
            [2, 3, 5, 7, 11, 13].into_iter().filter(|factor| gap % factor == 0 && gap / factor > lengths[0])
        {
            shift_once(gap - gap / factor);
        }
        for &length in &lengths {
            edits.search(room / length, move |scenario, windows| shift_rest(scenario, windows * length));
        }
        edits.search(room, shift_rest);
        // Steps at one instant move together, since overlapping ones must.
        let together = index + scenario.steps[index..].iter().take_while(|later| later.at == step.at).count();
        edits.search(if together < scenario.steps.len() { gap } else { 0 }, move |scenario, by| {
            scenario.steps[index..together].iter_mut().for_each(|step| step.at -= by)
        });
        edits.search_step(index, step.every_ms, |step, less| step.every_ms -= less);
    }
}

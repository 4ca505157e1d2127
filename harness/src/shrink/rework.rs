//! Ways out of a scenario from which no call can simply be dropped, though fewer would do.

use std::sync::Arc;

use ratetwin_mock::Fault;

use super::Edits;
use super::calls::{lower_all, remove, single_call};
use crate::Ability;
use crate::generate::Generator;
use crate::info::SubjectInfo;
use crate::scenario::{Injection, Scenario, Step};

/// The tries grow with the square of the calls.
const MOST_CALLS_TO_MEND: u64 = 6;
const LONGEST_FRESH_CASE: u64 = 6;
/// A longer scenario is likelier not to be the shortest, and its other faces are rarer.
const FRESH_CASES: u64 = 512;
const FRESH_CASES_PAST_FOUR_CALLS: u64 = 6_000;

/// Changes what is left, at one of its steps, to do the work of the step that was dropped.
type Mend = fn(&mut Scenario, usize, &Step);

const TAKE_OVERS: &[Mend] = &[
    |_, _, _| {},
    |left, _, _| lower_all(left, 1),
    |left, at, gone| left.steps[at].key = gone.key.clone(),
    |left, at, gone| left.steps[at].client = gone.client,
    |left, at, gone| left.steps[at].policy = gone.policy,
    |left, at, gone| left.steps[at].cost += gone.cost,
    |left, at, gone| {
        left.steps[at].faults.extend(gone.faults.iter().cloned());
        (left.steps[at].cancel_after, left.steps[at].cancel_at_wait) =
            (gone.cancel_after, gone.cancel_at_wait);
    },
    // Over a socket, a fault that was aimed at one call may have met a request of the other.
    |left, at, _| {
        left.steps[at]
            .faults
            .iter_mut()
            .for_each(|injection| injection.skip = injection.skip.saturating_sub(1))
    },
    // A request that waited while another call began is a slow request.
    |left, at, gone| {
        let ms = gone.at.saturating_sub(left.steps[at].at);
        left.steps[at].faults.extend((ms > 0).then(|| Injection::once(None, 0, Fault::SlowRequest { ms })));
    },
    // One call can fill every window that several did.
    |left, at, gone| {
        for (window, cap) in gone.caps().enforced() {
            left.steps[at].policy.iter_mut().for_each(|caps| caps.set(window, Some(cap as u32)));
        }
    },
];

const RETIMINGS: &[Mend] = &[
    |left, at, gone| move_to(left, at, gone.at),
    |left, at, gone| move_to(left, at, gone.at + 1),
    |left, at, gone| move_to(left, at, gone.at.saturating_sub(1)),
    |left, at, gone| {
        let by = left.steps[at].at.saturating_sub(gone.at);
        left.steps[at..].iter_mut().for_each(|step| step.at = step.at.saturating_sub(by));
    },
    // One call is later and the last keeps its distance from it, whatever the clock does between them.
    |left, at, gone| {
        let (by, last) = (gone.at.saturating_sub(left.steps[at].at), left.steps.len() - 1);
        [at, last].into_iter().for_each(|index| left.steps[index].at += by);
    },
    |left, at, _| move_to(left, at, time_before(left, at) + 1),
    |left, at, _| move_to(left, at, time_before(left, at) + window_ms(left, at) - 1),
    |left, at, _| move_to(left, at, time_before(left, at) + window_ms(left, at)),
    |left, at, _| move_to(left, at, time_before(left, at) + 2 * window_ms(left, at)),
    // Past what a limiter remembers, and past the time that any subject has to recover.
    |left, at, _| left.steps[at..].iter_mut().for_each(|step| step.at += 5_001),
];

fn time_before(scenario: &Scenario, index: usize) -> u64 {
    index.checked_sub(1).map_or(0, |previous| scenario.steps[previous].at)
}

fn window_ms(scenario: &Scenario, index: usize) -> u64 {
    scenario.steps[index].smallest_cap().map_or(scenario.window_ms, |(window, _)| window.length_ms())
}

/// Moves a step, and with it those after it that were at the same instant or would now be earlier.
fn move_to(scenario: &mut Scenario, index: usize, at: u64) {
    let from = scenario.steps[index].at;
    scenario.steps[index..]
        .iter_mut()
        .filter(|step| step.at == from || step.at < at)
        .for_each(|step| step.at = at);
}

/// Drops one call, and changes one other thing to make up for it.
pub(super) fn drop_and_mend(scenario: &Scenario, _: &SubjectInfo, edits: &mut Edits) {
    let calls = scenario.calls();
    if calls > MOST_CALLS_TO_MEND {
        return;
    }
    // Times matter through the gaps between them, and one call has none.
    for &mend in TAKE_OVERS.iter().chain(if calls > 2 { RETIMINGS } else { &[] }) {
        for (dropped, at) in
            (0..calls as usize).flat_map(|dropped| (0..calls as usize - 1).map(move |at| (dropped, at)))
        {
            edits.add(move |scenario| {
                let singles = scenario
                    .steps
                    .iter()
                    .flat_map(|step| (0..step.calls()).map(|nth| single_call(step, nth)));
                scenario.steps = singles.collect();
                let gone = scenario.steps[dropped].clone();
                remove(scenario, dropped..dropped + 1);
                mend(scenario, at, &gone);
            });
        }
    }
}

/// Looks among new, shorter cases for another face of the fault. They use no ability that the
/// scenario does not, so that a failure of `refund` stays one.
pub(super) fn start_afresh(scenario: &Scenario, info: &SubjectInfo, edits: &mut Edits) {
    // What is stored can be wrong after one call. Without a backend, two calls are as good as the least.
    if scenario.calls() <= if info.backend.is_some() { 1 } else { 2 } {
        return;
    }
    let mut narrowed = SubjectInfo { abilities: 0, ..info.clone() };
    [Ability::BucketSize, Ability::Block]
        .into_iter()
        .filter(|&it| info.can(it))
        .for_each(|it| narrowed.offer(it));
    for step in &scenario.steps {
        let features = [
            (step.cost > 1, Ability::Cost),
            (step.overlap, Ability::Burst),
            (step.overlap, Ability::Overlap),
            (step.client > 0, Ability::Clients),
        ];
        let used = features.into_iter().filter_map(|(is_used, ability)| is_used.then_some(ability));
        used.chain(step.op.ability())
            .filter(|&ability| info.can(ability))
            .for_each(|ability| narrowed.offer(ability));
    }
    let (generator, steps) =
        (Arc::new(Generator::new(narrowed, None)), (scenario.calls() - 1).min(LONGEST_FRESH_CASE));
    let most = if scenario.calls() > 4 { FRESH_CASES_PAST_FOUR_CALLS } else { FRESH_CASES };
    for index in 0..most.min(info.cases() / 2) {
        let generator = Arc::clone(&generator);
        edits.add(move |scenario| {
            *scenario = generator.plain_case(index, steps as usize);
            scenario.steps.truncate(steps as usize);
        });
    }
}

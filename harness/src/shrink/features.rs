//! Edits that take away faults, overlaps, clients, windows and the like.

use ratetwin_limiter::Window;
use ratetwin_mock::{Exception, Fault, Settings};

use super::Edits;
use crate::scenario::{Caps, Injection, Scenario, Step, delay_ms, delay_mut};

/// How many things beyond plain attempts a reader has to take in.
pub(super) fn count(scenario: &Scenario) -> usize {
    let of_injection = |injection: &Injection| {
        let detail = match &injection.fault {
            Fault::Throttle { exception, reasons } => {
                reasons.len() + usize::from(*exception != Exception::Throttling)
            }
            Fault::TransactionThrottled { item, .. } => usize::from(*item > 0),
            fault => usize::from(delay_ms(fault) > 0),
        };
        4 + detail + usize::from(injection.count.is_some_and(|count| count > 1))
    };
    let of_step = |step: &Step| {
        let flags = [
            step.overlap,
            step.client > 0,
            step.cost > 1,
            step.every_ms > 0,
            step.late_timers,
            step.obeys_wait,
        ];
        flags.into_iter().filter(|&flag| flag).count()
            + step.flood.map_or(0, |flood| 1 + usize::from(flood.scatter))
            + usize::from(step.cancel_after.is_some())
            + 2 * usize::from(step.cancel_at_wait.is_some())
            + usize::from(step.task_turns)
            + step.schedule.len()
            + step.caps().written().count()
            + step.faults.iter().map(of_injection).sum::<usize>()
    };
    let table = scenario.table;
    let settings = [table.stale_ms.is_some(), table.delete_after_ms.is_some()];
    scenario.steps.iter().map(of_step).sum::<usize>()
        + settings.into_iter().filter(|&setting| setting).count()
        + scenario.skew_ms.len()
        + scenario.steps.windows(2).filter(|pair| pair[1].at < pair[0].last_at()).count()
}

/// Whether a step has a feature, and how to take it away.
type Strip = (fn(&Step) -> bool, fn(&mut Step));

const STRIPS: &[Strip] = &[
    (|step| !step.faults.is_empty(), |step| step.faults.clear()),
    (|step| step.cancel_after.is_some(), |step| step.cancel_after = None),
    (|step| step.cancel_at_wait.is_some(), |step| step.cancel_at_wait = None),
    (|step| step.late_timers, |step| (step.late_timers, step.task_turns) = (false, 0)),
    (|step| step.obeys_wait, |step| step.obeys_wait = false),
    (|step| step.overlap, |step| step.overlap = false),
    (|step| !step.schedule.is_empty(), |step| step.schedule.clear()),
    (|step| step.client > 0, |step| step.client = 0),
    (|step| step.cost > 1, |step| step.cost = 1),
    (|step| step.every_ms > 0, |step| step.every_ms = 0),
    (|step| step.flood.is_some(), |step| step.flood.iter_mut().for_each(|flood| flood.scatter = false)),
];

fn on_every_policy(edits: &mut Edits, edit: impl Fn(&mut Caps) + Send + 'static) {
    edits.add(move |scenario| {
        scenario.steps.iter_mut().filter_map(|step| step.policy.as_mut()).for_each(&edit)
    });
}

pub(super) fn strip_all(scenario: &Scenario, edits: &mut Edits) {
    for &(_, strip) in STRIPS.iter().filter(|(has, _)| scenario.steps.iter().any(has)) {
        edits.add(move |scenario| scenario.steps.iter_mut().for_each(strip));
    }
    if !scenario.skew_ms.is_empty() {
        edits.add(|scenario| scenario.skew_ms.clear());
        edits.add(|scenario| scenario.skew_ms.truncate(scenario.clients()));
    }
    if scenario.table != Settings::default() {
        edits.add(|scenario| scenario.table.partitions = None);
        edits.add(|scenario| scenario.table.stale_ms = None);
        edits.add(|scenario| scenario.table.delete_after_ms = None);
    }
    if let Some(last) = scenario.steps.last().map(|step| step.client).filter(|&client| client > 0) {
        edits.add(move |scenario| swap_clients(scenario, last));
    }
    let Some(last) = scenario.steps.iter().rev().find_map(|step| step.policy) else { return };
    on_every_policy(edits, move |caps| *caps = last);
    for &window in Window::ALL {
        on_every_policy(edits, move |caps| caps.set(window, None));
        // With a window gone, the faults aimed at those after it are one write early.
        edits.add(move |scenario| scenario.steps.iter_mut().for_each(|step| drop_window(step, window)));
    }
}

/// Makes `client` the first, and the first `client`, each keeping its clock.
fn swap_clients(scenario: &mut Scenario, client: u8) {
    for step in scenario.steps.iter_mut().filter(|step| step.client == 0 || step.client == client) {
        step.client = client - step.client;
    }
    if usize::from(client) < scenario.skew_ms.len() {
        scenario.skew_ms.swap(0, client.into());
    }
}

pub(super) fn drop_window(step: &mut Step, window: Window) {
    let Some(position) = step.caps().enforced().position(|(capped, _)| capped == window) else { return };
    step.policy.iter_mut().for_each(|caps| caps.set(window, None));
    let skips = step.faults.iter_mut().map(|injection| &mut injection.skip);
    skips.chain(&mut step.cancel_after).filter(|skip| **skip as usize > position).for_each(|skip| *skip -= 1);
}

pub(super) fn strip_each(scenario: &Scenario, edits: &mut Edits) {
    for (index, step) in scenario.steps.iter().enumerate() {
        STRIPS.iter().filter(|(has, _)| has(step)).for_each(|&(_, strip)| edits.on_step(index, strip));
        for (window, _) in step.caps().written() {
            edits.on_step(index, move |step| step.policy.iter_mut().for_each(|caps| caps.set(window, None)));
            edits.on_step(index, move |step| drop_window(step, window));
        }
        // Over a socket a call's waits depend on timing, and its requests do not.
        for requests in 1..=step.cancel_at_wait.unwrap_or(0).min(8) {
            edits.on_step(index, move |step| {
                (step.cancel_after, step.cancel_at_wait) = (Some(requests), None)
            });
        }
        for nth in (0..step.schedule.len()).rev() {
            edits.on_step(index, move |step| {
                step.schedule.remove(nth);
            });
        }
        for (nth, injection) in step.faults.iter().enumerate() {
            edits.on_step(index, move |step| drop(step.faults.remove(nth)));
            edits.on_step(index, move |step| step.faults[nth].count = Some(1));
            for simpler in simpler_faults(&injection.fault) {
                edits.on_step(index, move |step| step.faults[nth].fault = simpler.clone());
            }
        }
    }
}

fn simpler_faults(fault: &Fault) -> Vec<Fault> {
    match fault {
        &Fault::Timeout { applied, .. } => vec![Fault::Dropped { applied }],
        Fault::LandsLate { .. } => vec![Fault::Dropped { applied: true }, Fault::LandsLate { ms: 0 }],
        &Fault::TransactionThrottled { code, .. } => vec![Fault::TransactionThrottled { code, item: 0 }],
        Fault::Throttle { exception, reasons } => {
            let alone = reasons
                .iter()
                .map(|&reason| Fault::Throttle { exception: *exception, reasons: vec![reason] });
            alone
                .chain([Fault::Throttle { exception: Exception::Throttling, reasons: reasons.clone() }])
                .collect()
        }
        _ => Vec::new(),
    }
}

pub(super) fn lower_numbers(scenario: &Scenario, edits: &mut Edits) {
    for pair in Window::ALL.windows(2).filter(|_| scenario.steps.iter().any(|step| step.policy.is_some())) {
        for &smaller in Window::ALL.iter().take_while(|&&window| window <= pair[0]) {
            let larger = pair[1];
            on_every_policy(edits, move |caps| {
                if let Some((_, cap)) = caps.written().find(|&(window, _)| window == larger) {
                    caps.set(larger, None);
                    caps.set(smaller, Some(cap));
                }
            });
        }
    }
    for (client, &skew) in scenario.skew_ms.iter().enumerate() {
        edits.search(skew.unsigned_abs(), move |scenario, less| {
            scenario.skew_ms[client] -= skew.signum() * less as i64
        });
    }
    for (index, step) in scenario.steps.iter().enumerate() {
        edits.search_step(index, step.cost - 1, |step, less| step.cost -= less);
        for earlier in 1..step.cancel_at_wait.unwrap_or(0).min(8) {
            edits.on_step(index, move |step| step.cancel_at_wait = Some(earlier));
        }
        for fewer in 0..step.task_turns.min(8) {
            edits.on_step(index, move |step| step.task_turns = fewer);
        }
        for lower in 1..step.client {
            edits.on_step(index, move |step| step.client = lower);
        }
        if step.flood.is_some_and(|flood| flood.from > 0) {
            edits.on_step(index, |step| step.flood.iter_mut().for_each(|flood| flood.from = 0));
        }
        for (window, cap) in step.caps().enforced() {
            edits.search_step(index, cap - 1, move |step, less| {
                step.policy.iter_mut().for_each(|caps| caps.set(window, Some((cap - less) as u32)))
            });
        }
        for (nth, &choice) in step.schedule.iter().enumerate() {
            (0..choice.min(3)).for_each(|lower| edits.on_step(index, move |step| step.schedule[nth] = lower));
        }
        for (nth, injection) in step.faults.iter().enumerate() {
            edits.search_step(index, injection.skip.into(), move |step, less| {
                step.faults[nth].skip -= less as u32
            });
            edits.search_step(index, delay_ms(&injection.fault), move |step, less| {
                delay_mut(&mut step.faults[nth].fault).into_iter().for_each(|ms| *ms -= less)
            });
        }
    }
}

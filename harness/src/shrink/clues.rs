//! Edits that the failing run itself suggests.

use std::sync::Arc;

use ratetwin_mock::Access;

use super::Edits;
use super::calls::{remove, single_call};
use crate::history::Run;
use crate::scenario::{Flood, Injection, Scenario, Step};

/// Writing each call out as a step is worth a try up to this many.
const MOST_SCRIPTED_CALLS: usize = 2_000;

pub(crate) struct Clues {
    /// The failing call's step, and how many of that step's calls came before it.
    culprit: (usize, u64),
    /// The same calls, with each throttle that a partition's budget caused written on its step.
    scripted: Option<Vec<Step>>,
}

impl Clues {
    pub(crate) fn of(run: &Run, failing: usize) -> Self {
        let records = &run.history.records;
        let step = records[failing].step;
        let earlier = records[..failing].iter().filter(|record| record.step == step).count();
        let is_crowded = run.scenario.table.partitions.is_some() && records.len() <= MOST_SCRIPTED_CALLS;
        Self { culprit: (step as usize, earlier as u64), scripted: is_crowded.then(|| script_throttles(run)) }
    }

    /// The clues for the same scenario at an earlier time.
    pub(crate) fn moved_back(mut self, ms: u64) -> Self {
        self.scripted.iter_mut().flatten().for_each(|step| step.at -= ms);
        self
    }

    /// Worth trying after any success. The last is tried first.
    pub(super) fn edits(self, scenario: &Scenario) -> Edits {
        let (mut edits, (index, nth)) = (Edits::default(), self.culprit);
        if let Some(steps) = self.scripted {
            edits.add(move |scenario| (scenario.steps, scenario.table.partitions) = (steps.clone(), None));
        }
        let step = &scenario.steps[index];
        let has_more = scenario.steps[index + 1..].iter().any(|later| !later.overlap);
        if has_more
            || (step.calls() - nth > step.key_count().into() || step.times == 1 && step.calls() > nth + 1)
                && !is_racing(scenario, index)
        {
            edits.add(move |scenario| cut_after(scenario, index, nth));
        }
        edits
    }

    /// The same after bolder guesses: the failing call alone, with one earlier call on its key, with
    /// all of those, and with everything since the last of them.
    pub(super) fn first_edits(self, scenario: &Scenario) -> Edits {
        let (index, nth) = self.culprit;
        let failing = single_call(&scenario.steps[index], nth);
        let mut edits = self.edits(scenario);
        let mut guess = |trim: fn(&mut Scenario, &Option<Arc<str>>)| {
            let key = failing.key.clone();
            edits.add(move |scenario| {
                cut_after(scenario, index, nth);
                trim(scenario, &key);
            });
        };
        guess(single_out);
        guess(keep_only);
        guess(|scenario, key| {
            keep_only(scenario, key);
            remove(scenario, 0..scenario.steps.len().saturating_sub(2));
        });
        edits.add(move |scenario| scenario.steps = vec![failing.clone()]);
        edits
    }
}

fn is_racing(scenario: &Scenario, index: usize) -> bool {
    scenario.steps[index..].iter().take(2).any(|step| step.overlap)
}

fn cut_after(scenario: &mut Scenario, index: usize, nth: u64) {
    let overlapping = scenario.steps[index + 1..].iter().take_while(|step| step.overlap).count();
    scenario.steps.truncate(index + 1 + overlapping);
    if !is_racing(scenario, index) {
        let (step, calls) = (&mut scenario.steps[index], nth + 1);
        match &mut step.flood {
            Some(flood) if calls <= flood.keys.into() => (flood.keys, step.times) = (calls as u32, 1),
            _ => step.times = calls.div_ceil(step.key_count().into()) as u32,
        }
    }
}

/// Where the key comes in the step's flood.
fn place_in_flood(step: &Step, key: &Option<Arc<str>>) -> Option<u32> {
    let (flood, key, mut spelling) = (step.flood?, key.as_deref()?, String::new());
    (0..flood.keys).rev().find(|&nth| {
        spelling.clear();
        flood.spell(step.key_text(), nth, &mut spelling);
        spelling == key
    })
}

/// Drops the calls on every other key.
fn keep_only(scenario: &mut Scenario, key: &Option<Arc<str>>) {
    let mut is_joined = true;
    scenario.steps.retain_mut(|step| {
        if let Some(place) = place_in_flood(step, key) {
            let every_ms = step.every_ms * u64::from(step.key_count());
            *step = Step {
                times: step.times,
                every_ms: if step.times > 1 { every_ms } else { 0 },
                ..single_call(step, place.into())
            };
        }
        let is_kept = step.key.is_none() || (step.key == *key && step.flood.is_none());
        step.overlap &= is_joined;
        is_joined = is_kept || step.overlap;
        is_kept
    });
}

/// Gives the key a step of its own in each flood that has it, and drops the keys before it there.
fn single_out(scenario: &mut Scenario, key: &Option<Arc<str>>) {
    let is_plain = |step: &Step| step.times == 1 && !step.overlap;
    let Some(first) =
        scenario.steps.iter().position(|step| is_plain(step) && place_in_flood(step, key).is_some())
    else {
        return;
    };
    // In the last step alone, the keys before it are all that it can have been confused with.
    for index in
        (first..scenario.steps.len()).rev().filter(|_| first + 1 < scenario.steps.len()).collect::<Vec<_>>()
    {
        let step = scenario.steps[index].clone();
        let (Some(flood), Some(place)) = (step.flood, place_in_flood(&step, key).filter(|_| is_plain(&step)))
        else {
            continue;
        };
        let later =
            Flood { keys: flood.keys - place - 1, from: flood.from.saturating_add(place + 1), ..flood };
        let rest =
            Step { flood: Some(later), at: step.at + u64::from(place + 1) * step.every_ms, ..step.clone() };
        scenario.steps.splice(
            index..=index,
            [single_call(&step, place.into())].into_iter().chain((later.keys > 0).then_some(rest)),
        );
    }
}

fn script_throttles(run: &Run) -> Vec<Step> {
    let mut sent = vec![Vec::new(); run.history.records.len()];
    for request in run.history.requests.iter().filter(|request| !request.senders.is_empty()) {
        sent[request.senders.start].push(&request.exchange);
    }
    let mut made = vec![0; run.scenario.steps.len()];
    let script = |(record, requests): (&crate::history::Record, Vec<&ratetwin_mock::Exchange>)| {
        let nth = &mut made[record.step as usize];
        let mut step = single_call(run.step(record), *nth);
        *nth += 1;
        for access in [Access::Read, Access::Write] {
            let alike = || requests.iter().filter(|exchange| exchange.access == access);
            let Some((skip, first)) = alike().enumerate().find(|(_, exchange)| exchange.hot_partition) else {
                continue;
            };
            let count =
                alike().skip(skip).position(|exchange| !exchange.hot_partition).map(|count| count as u32);
            step.faults.extend(first.fault.clone().map(|fault| Injection {
                on: Some(access),
                skip: skip as u32,
                count,
                fault,
            }));
        }
        step
    };
    run.history.records.iter().zip(sent).map(script).collect()
}

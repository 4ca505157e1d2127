//! The one shrinker. It proposes simpler scenarios, and its caller says which still fail.

mod bulk;
mod calls;
mod clues;
mod features;
mod keys;
mod rate;
mod rework;
mod time;

use std::sync::Arc;

use ahash::{AHashSet, RandomState};
pub(crate) use clues::Clues;

use crate::info::SubjectInfo;
use crate::scenario::{Scenario, Step, delay_ms};

type Change = dyn Fn(&mut Scenario, u64) + Send;

/// A change by some amount from 1 to `most`. The shrinker looks for the largest that still fails.
struct Edit {
    most: u64,
    change: Box<Change>,
}

/// The ways in which one pass would simplify a scenario, boldest first.
#[derive(Default)]
struct Edits(Vec<Edit>);

type Pass = fn(&Scenario, &mut Edits);
type LastResort = fn(&Scenario, &SubjectInfo, &mut Edits);

/// Fewer calls come first, since they make every later try cheaper.
const PASSES: &[Pass] = &[
    calls::drop_earlier_cases,
    bulk::gather,
    calls::drop_steps,
    features::strip_all,
    bulk::shorten,
    calls::lower_limits,
    features::strip_each,
    calls::merge_steps,
    time::simplify_window,
    keys::simplify,
    time::close_gaps,
    features::lower_numbers,
];

/// These make many tries for a seldom gain, so they wait until no pass gets further.
const LAST_RESORTS: &[LastResort] = &[rate::simplify, rework::drop_and_mend, rework::start_afresh];

/// More steps than this are harder to read than a flood or a run that stands for them.
const STEPS_AT_A_GLANCE: usize = 6;

impl Edits {
    fn add(&mut self, edit: impl Fn(&mut Scenario) + Send + 'static) {
        self.search(1, move |scenario, _| edit(scenario));
    }

    fn search(&mut self, most: u64, change: impl Fn(&mut Scenario, u64) + Send + 'static) {
        if most > 0 {
            self.0.push(Edit { most, change: Box::new(change) });
        }
    }

    fn on_step(&mut self, index: usize, edit: impl Fn(&mut Step) + Send + 'static) {
        self.add(move |scenario| edit(&mut scenario.steps[index]));
    }

    fn search_step(&mut self, index: usize, most: u64, change: impl Fn(&mut Step, u64) + Send + 'static) {
        self.search(most, move |scenario, amount| change(&mut scenario.steps[index], amount));
    }
}

/// Orders scenarios by how much there is to read. Every accepted edit lowers it, so shrinking ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Weight {
    /// More calls with ordinary values make a better case than fewer with extreme ones.
    extremes: usize,
    earlier: u64,
    calls: u64,
    /// A throttle that is written on its step is plainer than one that a budget brings about.
    has_partitions: bool,
    features: usize,
    steps: usize,
    amounts: u64,
    window: u64,
    keys: u64,
    times: u128,
    numbers: u64,
}

impl Weight {
    fn of(scenario: &Scenario) -> Self {
        let steps = || scenario.steps.iter();
        let amounts =
            |step: &Step| step.cost + step.caps().written().map(|(_, cap)| u64::from(cap)).sum::<u64>();
        let numbers = |step: &Step| {
            let faults =
                step.faults.iter().map(|injection| delay_ms(&injection.fault) + u64::from(injection.skip));
            let choices = step.schedule.iter().copied().chain([step.client]).map(u64::from);
            let choices = choices.chain(step.cancel_at_wait.map(u64::from));
            let windows = step.caps().written().map(|(window, _)| window as u64);
            faults.chain(choices).chain(windows).sum::<u64>()
                + step.flood.map_or(0, |flood| u64::from(flood.from))
        };
        Self {
            extremes: scenario.extremes().count(),
            earlier: scenario.earlier.iter().map(|earlier| 1 + earlier.calls()).sum(),
            calls: scenario.calls(),
            has_partitions: scenario.table.partitions.is_some(),
            features: features::count(scenario) + scenario.steps.len().saturating_sub(STEPS_AT_A_GLANCE),
            steps: scenario.steps.len(),
            amounts: scenario.limit + scenario.bucket_size.unwrap_or(0) + steps().map(amounts).sum::<u64>(),
            window: time::window_rank(scenario.window_ms) + scenario.block_ms.map_or(0, time::window_rank),
            keys: steps().filter_map(|step| step.key.as_deref()).map(keys::rank).sum(),
            times: steps().map(|step| u128::from(step.at) + u128::from(step.last_at())).sum(),
            numbers: steps().map(numbers).sum::<u64>()
                + scenario.skew_ms.iter().map(|skew| skew.unsigned_abs()).sum::<u64>(),
        }
    }
}

/// The search for one edit's amount: all of it, then 1, and only if that much is possible a bisection.
#[derive(Clone, Copy, Default)]
struct Bisection {
    /// The largest amount with which the scenario still failed, and the smallest with which it did not.
    kept: u64,
    lost: Option<u64>,
}

impl Bisection {
    fn amount(self, most: u64) -> u64 {
        match self.lost {
            None => most,
            Some(_) if self.kept == 0 => 1,
            Some(lost) => self.kept.midpoint(lost),
        }
    }

    fn is_over(self) -> bool {
        self.lost.is_none_or(|lost| lost - self.kept <= 1)
    }
}

pub(crate) struct Shrinker {
    best: Arc<Scenario>,
    weight: Weight,
    /// What the best scenario's own run suggests. These go before the pass, the last one first.
    shortcuts: Edits,
    /// An index into the passes and then the last resorts.
    pass: usize,
    /// The pass's edits and the scenario that they were listed for, unless they need listing again.
    listed: Option<(Edits, Arc<Scenario>)>,
    next: usize,
    bisection: Bisection,
    /// How many passes have ended since the last success.
    fruitless: usize,
    /// The hashes of the candidate that is out, and of those that did not fail.
    proposed: u64,
    rejected: AHashSet<u64>,
    last_resorts: &'static [LastResort],
}

impl Shrinker {
    pub(crate) fn new(failing: Arc<Scenario>, clues: Option<Clues>) -> Self {
        Self {
            shortcuts: clues.map(|clues| clues.first_edits(&failing)).unwrap_or_default(),
            weight: Weight::of(&failing),
            best: failing,
            pass: 0,
            listed: None,
            next: 0,
            bisection: Bisection::default(),
            fruitless: 0,
            proposed: 0,
            rejected: AHashSet::new(),
            last_resorts: LAST_RESORTS,
        }
    }

    /// Makes it only simplify the scenario in hand, and never look for another.
    pub(crate) fn without_last_resorts(self) -> Self {
        Self { last_resorts: &[], ..self }
    }

    pub(crate) fn best(&self) -> &Arc<Scenario> {
        &self.best
    }

    /// The next scenario to try. It stays the same until it is accepted or rejected.
    pub(crate) fn candidate(&mut self, info: &SubjectInfo) -> Option<Scenario> {
        const HASHER: RandomState = RandomState::with_seeds(1, 2, 3, 4);
        loop {
            let mut candidate = self.edited(info)?;
            if let Some(first) = candidate.steps.first_mut() {
                first.overlap = false;
            }
            if Weight::of(&candidate) < self.weight {
                self.proposed = HASHER.hash_one(&candidate);
                if !self.rejected.contains(&self.proposed)
                    && candidate.validate().is_ok()
                    && candidate.fits(info).is_ok()
                {
                    return Some(candidate);
                }
            }
            self.pass_over();
        }
    }

    pub(crate) fn reject(&mut self) {
        self.rejected.insert(self.proposed);
        self.pass_over();
    }

    pub(crate) fn accept(&mut self, still_failing: Arc<Scenario>, clues: Option<Clues>) {
        let was_shortcut = !self.shortcuts.0.is_empty();
        self.shortcuts = clues.map(|clues| clues.edits(&still_failing)).unwrap_or_default();
        (self.weight, self.best, self.fruitless) = (Weight::of(&still_failing), still_failing, 0);
        self.bisection.kept = self.bisection.amount(0);
        if self.pass >= PASSES.len() {
            (self.pass, self.next) = (0, 0);
        } else if !was_shortcut && self.shortcuts.0.is_empty() && !self.bisection.is_over() {
            return;
        }
        // What comes next in the new list is about what would have come next in the old.
        (self.listed, self.bisection) = (None, Bisection::default());
    }

    fn edited(&mut self, info: &SubjectInfo) -> Option<Scenario> {
        let apply = |edit: &Edit, base: &Scenario, amount: u64| {
            let mut edited = base.clone();
            (edit.change)(&mut edited, amount);
            edited
        };
        if let Some(shortcut) = self.shortcuts.0.last() {
            return Some(apply(shortcut, &self.best, 1));
        }
        while self.pass < PASSES.len() + self.last_resorts.len() {
            let (edits, base) = self.listed.get_or_insert_with(|| {
                let mut edits = Edits::default();
                match PASSES.get(self.pass) {
                    Some(pass) => pass(&self.best, &mut edits),
                    None => self.last_resorts[self.pass - PASSES.len()](&self.best, info, &mut edits),
                }
                (edits, Arc::clone(&self.best))
            });
            if let Some(edit) = edits.0.get(self.next) {
                return Some(apply(edit, base, self.bisection.amount(edit.most)));
            }
            self.fruitless += 1;
            // The pass of the last success is gone through once more, from its start.
            self.pass = if self.fruitless > PASSES.len() {
                self.fruitless - 1
            } else {
                (self.pass + 1) % PASSES.len()
            };
            (self.listed, self.next) = (None, 0);
        }
        None
    }

    fn pass_over(&mut self) {
        let (None, Some((edits, _))) = (self.shortcuts.0.pop(), &self.listed) else { return };
        self.bisection.lost = Some(self.bisection.amount(edits.0[self.next].most));
        if self.bisection.is_over() {
            self.next += 1;
            if std::mem::take(&mut self.bisection).kept > 0 {
                self.listed = None;
            }
        }
    }
}

#[cfg(test)]
mod tests;

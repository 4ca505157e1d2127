//! The one shrinker. It proposes simpler scenarios, and its caller says which still fail.

mod calls;
mod features;
mod keys;
mod time;

use std::sync::Arc;

use crate::scenario::{Scenario, Step, delay_ms};
use crate::traits::Traits;

type Edit = Box<dyn Fn(&mut Scenario) + Send>;

/// The ways in which one pass would simplify a scenario, boldest first.
#[derive(Default)]
struct Edits(Vec<Edit>);

type Pass = fn(&Scenario, &mut Edits);

/// Fewer calls come first, since they make every later try cheaper.
const PASSES: &[Pass] = &[
    calls::drop_steps,
    features::strip_all,
    calls::shorten_bulk,
    calls::lower_limits,
    features::strip_each,
    calls::merge_steps,
    time::simplify_window,
    keys::simplify,
    time::close_gaps,
    features::lower_numbers,
];

impl Edits {
    fn add(&mut self, edit: impl Fn(&mut Scenario) + Send + 'static) {
        self.0.push(Box::new(edit));
    }

    fn on_step(&mut self, index: usize, edit: impl Fn(&mut Step) + Send + 'static) {
        self.add(move |scenario| edit(&mut scenario.steps[index]));
    }
}

/// `most`, half of it, a quarter and so on down to 1: the amounts of a binary search.
fn halvings(most: u64) -> impl Iterator<Item = u64> {
    std::iter::successors(Some(most), |&amount| Some(amount / 2)).take_while(|&amount| amount > 0)
}

/// Orders scenarios by how much there is to read. Every accepted edit lowers it, so shrinking ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Weight {
    calls: u64,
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
            let windows = step.caps().written().map(|(window, _)| window as u64);
            faults.chain(choices).chain(windows).sum::<u64>()
                + step.flood.map_or(0, |flood| u64::from(flood.from))
        };
        Self {
            calls: scenario.calls(),
            features: features::count(scenario),
            steps: scenario.steps.len(),
            amounts: scenario.limit + steps().map(amounts).sum::<u64>(),
            window: time::window_rank(scenario.window_ms),
            keys: steps().filter_map(|step| step.key.as_deref()).map(keys::rank).sum(),
            times: steps().map(|step| u128::from(step.at) + u128::from(step.last_at())).sum(),
            numbers: steps().map(numbers).sum::<u64>()
                + scenario.skew_ms.iter().map(|skew| skew.unsigned_abs()).sum::<u64>(),
        }
    }
}

pub(crate) struct Shrinker {
    best: Arc<Scenario>,
    weight: Weight,
    /// `None` while trying the cuts around the failing call.
    pass: Option<usize>,
    edits: Edits,
    next: usize,
    /// How many passes have ended since the last success.
    fruitless: usize,
}

impl Shrinker {
    /// `culprit` is the step of the failing call, and how many of that step's calls came before it.
    pub(crate) fn new(failing: Arc<Scenario>, culprit: Option<(usize, u64)>) -> Self {
        let mut edits = Edits::default();
        culprit.into_iter().for_each(|(step, nth)| calls::cut_around(step, nth, &mut edits));
        Self { weight: Weight::of(&failing), best: failing, pass: None, edits, next: 0, fruitless: 0 }
    }

    pub(crate) fn best(&self) -> &Arc<Scenario> {
        &self.best
    }

    /// The next scenario to try. It stays the same until it is accepted or rejected.
    pub(crate) fn candidate(&mut self, traits: &Traits) -> Option<Scenario> {
        while self.fruitless <= PASSES.len() {
            let Some(edit) = self.edits.0.get(self.next) else {
                self.fruitless += 1;
                self.start_pass(self.pass.map_or(0, |pass| (pass + 1) % PASSES.len()), 0);
                continue;
            };
            let mut candidate = Scenario::clone(&self.best);
            edit(&mut candidate);
            if let Some(first) = candidate.steps.first_mut() {
                first.overlap = false;
            }
            if Weight::of(&candidate) < self.weight
                && candidate.validate().is_ok()
                && candidate.fits(traits).is_ok()
            {
                return Some(candidate);
            }
            self.next += 1;
        }
        None
    }

    pub(crate) fn reject(&mut self) {
        self.next += 1;
    }

    pub(crate) fn accept(&mut self, still_failing: Arc<Scenario>) {
        (self.weight, self.best, self.fruitless) = (Weight::of(&still_failing), still_failing, 0);
        // What comes next in the new list is about what would have come next in the old.
        self.start_pass(self.pass.unwrap_or(0), self.pass.map_or(0, |_| self.next));
    }

    fn start_pass(&mut self, pass: usize, next: usize) {
        self.edits.0.clear();
        PASSES[pass](&self.best, &mut self.edits);
        (self.pass, self.next) = (Some(pass), next);
    }
}

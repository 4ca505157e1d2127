//! A model-based proptest suite for a rate limiter, as its author would write one.
//!
//! It follows the contract in the manual and shares no code with ratetwin's generator, twin or judge.
//! Keep it ignorant of the zoo: a strategy that is aimed at a planted fault would spoil the comparison.

mod cases;
mod model;
mod play;
mod spec;
mod usage;

use futures_util::FutureExt;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use ratetwin::__bare::Bare;

use cases::Case;
use spec::Spec;

/// The suite for one store.
pub(super) struct Suite<'a> {
    store: &'a Bare,
    spec: Spec,
    cases: BoxedStrategy<Case>,
    runner: TestRunner,
}

impl<'a> Suite<'a> {
    /// An error names what the store declares and the suite has no model for.
    pub(super) fn new(store: &'a Bare, seed: u64) -> Result<Self, String> {
        let spec = Spec::of(store)?;
        let config =
            Config { rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() };
        Ok(Self { store, cases: cases::cases(&spec, store), spec, runner: TestRunner::new(config) })
    }

    /// Runs so many more cases, and shrinks nothing. An error is the first failure.
    pub(super) fn run(&mut self, cases: u32) -> Result<(), String> {
        (0..cases).try_for_each(|_| {
            let case = self.cases.new_tree(&mut self.runner).expect("no strategy rejects a value").current();
            let test = play::play(self.store, &self.spec, &case);
            if !self.store.is_async() {
                return test.now_or_never().expect("a synchronous store does not wait");
            }
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
            tokio::task::LocalSet::new().block_on(&runtime.expect("a runtime starts"), test)
        })
    }
}

#[cfg(test)]
mod tests {
    use ratetwin_subjects::{BuiltIn, Kind};

    use super::Suite;

    /// `None` for a store that the suite cannot drive.
    fn run(store: BuiltIn) -> Option<Result<(), String>> {
        Some(
            Suite::new(store.subject().__bare()?, 1)
                .ok()?
                .run(if std::env::var_os("LONG_SWEEPS").is_some() { 200 } else { 20 }),
        )
    }

    #[test]
    fn it_passes_every_correct_store_that_it_can_drive() {
        let stores = BuiltIn::all().filter(|store| {
            store.kind() == Kind::Correct || ["memory-store", "memory-limiter"].contains(&store.name())
        });
        let results = Vec::from_iter(stores.filter_map(|store| Some((store.name(), run(store)?))));
        let failures = Vec::from_iter(results.iter().filter(|(_, result)| result.is_err()));
        assert!(failures.is_empty(), "{failures:#?}");
        assert!(results.len() >= 30, "it drove only {results:?}");
    }

    #[test]
    fn it_catches_a_window_that_starts_late() {
        let failure = run(BuiltIn::named("zoo:late-boundary").unwrap()).unwrap().unwrap_err();
        assert!(failure.starts_with("a wrong "), "{failure}");
    }
}

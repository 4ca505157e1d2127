//! The generator and the shrinker as a proptest strategy.

use std::fmt;
use std::sync::Arc;

use proptest::prelude::any;
use proptest::strategy::{NewTree, Strategy, ValueTree};
use proptest::test_runner::TestRunner;

use crate::Scenario;
use crate::generate::Generator;
use crate::info::SubjectInfo;
use crate::shrink::Shrinker;

/// Draws on this many of a campaign's first cases, which stop short of its largest floods.
const CASES: u64 = 512;

/// A proptest strategy for scenarios that fit one subject. See [`Checker::scenarios`](crate::Checker::scenarios).
#[derive(Clone, Debug)]
pub struct Scenarios {
    pub(crate) generator: Generator,
    pub(crate) info: SubjectInfo,
}

/// One generated scenario, and its way down to a simpler one.
pub struct ScenarioTree {
    info: SubjectInfo,
    shrinker: Shrinker,
    candidate: Option<Arc<Scenario>>,
}

impl Strategy for Scenarios {
    type Tree = ScenarioTree;
    type Value = Scenario;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        let (seed, index) = (any::<u64>(), 0..CASES).new_tree(runner)?.current();
        let shrinker = Shrinker::new(Arc::new(self.generator.case(seed, index)), None);
        Ok(ScenarioTree { info: self.info.clone(), shrinker, candidate: None })
    }
}

impl ScenarioTree {
    fn propose(&mut self) -> bool {
        self.candidate = self.shrinker.candidate(&self.info).map(Arc::new);
        self.candidate.is_some()
    }
}

impl ValueTree for ScenarioTree {
    type Value = Scenario;

    fn current(&self) -> Scenario {
        Scenario::clone(self.candidate.as_ref().unwrap_or(self.shrinker.best()))
    }

    fn simplify(&mut self) -> bool {
        if let Some(still_failing) = self.candidate.take() {
            self.shrinker.accept(still_failing, None);
        }
        self.propose()
    }

    /// Falls back to the last scenario that failed. The next `simplify` tries another way down.
    fn complicate(&mut self) -> bool {
        self.candidate.take().inspect(|_| self.shrinker.reject()).is_some()
    }
}

impl fmt::Debug for ScenarioTree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ScenarioTree").field(&self.current()).finish()
    }
}

//! Checking scenarios one at a time, for property tests and fuzz targets.

use std::fmt;
use std::sync::Arc;

use crate::generate::Generator;
use crate::info::SubjectInfo;
use crate::judge::judge;
use crate::report::Failure;
use crate::rule::Rules;
use crate::run::{Executor, Halt, Timeouts, WorkerPool};
use crate::strategy::Scenarios;
use crate::{Error, Reached, Scenario, Subject};

pub(crate) const OUT_OF_BUDGET: &str = "the judge ran out of budget";

/// A subject, ready to run scenarios on the calling thread.
///
/// Unlike a [`Campaign`](crate::Campaign) it does not shrink, and cannot rescue a thread that a subject
/// blocks. It starts a runtime of its own for an asynchronous subject, so use it outside of one.
///
/// ```
/// use proptest::test_runner::{Config, TestCaseError, TestRunner};
/// use ratetwin::{Checker, Subject};
/// use ratetwin_limiter::{MemoryStore, Store};
///
/// let subject = Subject::new("memory", |setup| MemoryStore::new(setup.window_ms()).unwrap())
///     .hit(|store, call| store.hit(call.key(), call.now()));
/// let checker = Checker::new(subject)?;
/// let mut runner = TestRunner::new(Config::with_cases(50));
/// runner.run(&checker.scenarios(), |scenario| match checker.check(&scenario)? {
///     None => Ok(()),
///     Some(failure) => Err(TestCaseError::fail(failure.to_string())),
/// })?;
/// assert!(checker.reached().count("same instant") > 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Checker {
    info: SubjectInfo,
    generator: Generator,
    state: std::cell::RefCell<(Executor, Reached)>,
}

impl Checker {
    /// Connects to the subject, which starts its backend or its adapter.
    pub fn new(subject: impl Into<Subject>) -> Result<Self, Error> {
        let (pool, info) = WorkerPool::start(&subject.into().connect(), Timeouts::default())?;
        let state = (Executor::new(pool, Arc::default()), Reached::default()).into();
        Ok(Self { generator: Generator::new(info.clone(), None), info, state })
    }

    /// The generator as a proptest strategy, which shrinks as a campaign does.
    pub fn scenarios(&self) -> Scenarios {
        Scenarios { generator: self.generator.clone(), info: self.info.clone() }
    }

    /// The scenario that a fuzzer's bytes stand for on this subject.
    pub fn decode(&self, bytes: &[u8]) -> Scenario {
        self.generator.decode(bytes)
    }

    /// Runs and judges a scenario. An error means that there is no verdict: the scenario does not fit
    /// the subject, the subject cannot be used, or the judge ran out of budget.
    pub fn check(&self, scenario: &Scenario) -> Result<Option<Failure>, Error> {
        scenario.validate().map_err(Error::new)?;
        scenario
            .fits(&self.info)
            .map_err(|why| Error::new(format!("the scenario does not fit {}: {why}", self.info.name)))?;
        let (executor, reached) = &mut *self.state.borrow_mut();
        let ran = executor.run_and_judge(&Arc::new(scenario.clone()), |run| {
            let judgement = judge(run, &self.info, Rules::default());
            let has_failed = !judgement.violations.is_empty();
            (judgement, has_failed)
        });
        let (run, judgement) = ran.map_err(|halt| match halt {
            Halt::Unusable(cause) => Error::new(cause),
            Halt::Stopped => Error::new("the run was stopped"),
        })?;
        reached.observe(&run, &self.info);
        let Some(violation) = judgement.violations.into_iter().next() else {
            executor.recycle(run);
            return if judgement.out_of_budget { Err(Error::new(OUT_OF_BUDGET)) } else { Ok(None) };
        };
        Ok(Some(Failure::new(violation, run, self.info.clone())))
    }

    /// What all the scenarios so far have reached.
    pub fn reached(&self) -> Reached {
        self.state.borrow().1.clone()
    }
}

impl fmt::Debug for Checker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checker").field("subject", &self.info.name).finish_non_exhaustive()
    }
}

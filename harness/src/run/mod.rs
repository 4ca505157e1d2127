//! Running a scenario on a subject, which gives a history.

mod burst;
mod direct;
mod executor;
mod lane;
mod log;
mod machine;
mod panics;
mod process_tree;
mod procfs;
mod reconnection;
mod runtime;
mod scheduler;
mod setup;
mod stopwatch;
mod supplied;
mod timed;
mod timeline;
mod timers;
mod transport;
mod watch;

use std::sync::Arc;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

pub(crate) use burst::bursts;
pub(crate) use direct::directly;
pub(crate) use executor::{Executor, Halt};
pub(crate) use log::Log;
pub(crate) use panics::{catch_future, catch_panic};
pub(crate) use process_tree::ProcessTree;
pub(crate) use procfs::{is_working, processes, threads};
pub(crate) use reconnection::Reconnection;
pub(crate) use runtime::OwnRuntime;
pub use setup::{Call, Setup};
pub(crate) use stopwatch::Stopwatch;
pub(crate) use supplied::{Supplied, Supply};
use timed::OnRealClock;
pub(crate) use timed::in_time;
#[cfg(feature = "http")]
pub(crate) use timed::{Timed, nap};
pub(crate) use timeline::Timeline;
pub(crate) use timers::Timers;
pub(crate) use transport::{Burst, LONG_SETTLING, SHORT_SETTLING, Transport};
pub(crate) use watch::{Watch, WorkerPool};

use crate::Error;
use crate::info::SubjectInfo;
use crate::reply::Outcome;
use crate::scenario::{KeyId, Keys, Scenario};

pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

/// How long to wait for a subject, and when to stop waiting at all.
#[derive(Clone, Debug)]
pub(crate) struct Timeouts {
    pub(crate) timeout: Duration,
    pub(crate) stop: Arc<AtomicBool>,
    /// Set when the time for the work in hand is up. The case ends early, and what it did is still judged.
    pub(crate) out_of_time: Arc<AtomicBool>,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { timeout: DEFAULT_TIMEOUT, stop: Arc::default(), out_of_time: Arc::default() }
    }
}

impl Timeouts {
    pub(crate) fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    pub(crate) fn is_out_of_time(&self) -> bool {
        self.out_of_time.load(Ordering::Relaxed)
    }
}

/// One scenario to run. Its history goes into the watch's journal as it grows.
pub(crate) struct Job<'a> {
    pub(crate) scenario: &'a Scenario,
    pub(crate) keys: &'a Keys,
    /// The first step's time, or the real time for a subject whose clock cannot be controlled.
    pub(crate) start_ms: u64,
    pub(crate) watch: &'a Watch,
    pub(crate) timeouts: &'a Timeouts,
    /// A service's clock is to be moved in small steps, with time for its timers to run after each.
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    pub(crate) is_patient: bool,
}

impl<'a> Job<'a> {
    /// How many calls have begun.
    fn made(&self) -> usize {
        self.watch.journal().history.records.len()
    }

    /// Whether to make no more calls. If so, the history says that it was cut short.
    #[inline]
    pub(crate) fn must_end(&self) -> bool {
        let must_end = self.timeouts.is_stopped() || self.timeouts.is_out_of_time();
        if must_end {
            self.watch.journal().history.cut_short = true;
        }
        must_end
    }

    #[inline]
    pub(crate) fn call(&self, step: usize, key: KeyId, now: u64) -> Call<'a> {
        Call { step: &self.scenario.steps[step], key: self.keys.text(key), now, limit: self.scenario.limit }
    }
}

/// Why a scenario has no history.
#[derive(Debug)]
pub(crate) enum RunError {
    /// The store could not be opened.
    Open(Outcome),
    /// The adapter or the backend is of no use, which is no verdict on the store.
    Unusable(String),
}

/// Starts a subject, and any backend that it needs.
pub(crate) type Connect = dyn Fn(&Timeouts) -> Result<Box<dyn Session>, Error> + Send + Sync;

/// A live connection to a subject, which runs one scenario at a time.
pub(crate) trait Session: Send {
    fn info(&self) -> &SubjectInfo;

    fn run(&mut self, job: &Job<'_>) -> Result<(), RunError>;

    /// Leaves behind whatever earlier cases did to the subject's process, if it has one of its own.
    fn restart(&mut self) {}

    #[cfg_attr(not(feature = "tcp"), allow(dead_code))]
    fn supplied(&self) -> &Supplied;

    /// Whether the subject may have written to a temporary folder.
    fn may_use_disk(&self) -> bool;

    /// Before a failure is believed, says why its answers may not belong to its calls.
    fn audit(&mut self) -> Result<(), String> {
        Ok(())
    }
}

pub(crate) type SharedCall<'a> = dyn Fn(Call<'_>) -> Outcome + Sync + 'a;

/// The open instances of a synchronous subject.
pub(crate) trait BlockingClients {
    fn call(&mut self, client: usize, call: Call<'_>) -> Outcome;

    /// Hands `borrow` a way to make calls from any thread.
    fn lend(&self, borrow: &mut dyn FnMut(&SharedCall<'_>));
}

/// A name that no other case has, in this process or another. All have the same length.
pub(crate) fn new_namespace() -> String {
    // Not from `fastrand`, whose thread-local state each case seeds.
    static PROCESS: LazyLock<u64> = LazyLock::new(|| {
        std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id())
    });
    static CASES: AtomicU64 = AtomicU64::new(0);
    format!("rt{:010x}c{:09x}", *PROCESS >> 24, CASES.fetch_add(1, Ordering::Relaxed))
}

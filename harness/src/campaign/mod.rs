//! A campaign: replay what was saved, search for a failure, shrink it, and report.

mod budget;
mod cases;
mod costs;
mod examine;
mod hints;
mod identify;
mod investigate;
mod known;
mod progress;
mod real_time;
mod run;
mod saved;
mod shrinking;
mod source;
mod summary;
mod trials;
mod world;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub use progress::Progress;
pub use saved::Saved;

use crate::rule::Rules;
use crate::run::Timeouts;
use crate::{Error, Focus, Identification, Rule, Subject, SubjectReport};

type Listener = dyn Fn(Progress<'_>) + Send + Sync;

/// How to check a subject. The same seed gives the same cases and the same report, on any number of threads.
///
/// ```
/// use ratetwin::{Campaign, Rule, Subject};
///
/// // A store that never starts a new window.
/// let subject = Subject::new("endless", |_| std::collections::HashMap::<String, u64>::new())
///     .hit(|counts, call| *counts.entry(call.key().into()).and_modify(|count| *count += 1).or_insert(1));
/// let report = Campaign::new().seed(7).check(subject);
/// assert_eq!((report.failures()[0].rule(), report.failures()[0].calls()), (Rule::Agreement, 2));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Campaign {
    pub(crate) seed: u64,
    cases: Option<u64>,
    time: Option<Duration>,
    largest_case: Option<u32>,
    keep_going: bool,
    waivers: Vec<Saved>,
    jobs: usize,
    shard: Shard,
    ignored: Rules,
    focus: Option<Focus>,
    exhaustive: bool,
    hints: bool,
    pub(crate) save_in: Option<PathBuf>,
    replay_from: Option<PathBuf>,
    program: String,
    timeouts: Timeouts,
    listener: Option<Arc<Listener>>,
}

/// One machine's share of a campaign that several run. Together the shares are the whole, with no overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u64,
    count: u64,
}

impl Shard {
    /// Share `number` of `count`, numbered from 1.
    pub fn new(number: u64, count: u64) -> Result<Self, Error> {
        if !(1..=count).contains(&number) {
            return Err(Error::new(format!(
                "there is no shard {number} of {count}: shards are numbered from 1 to their count"
            )));
        }
        Ok(Self { index: number - 1, count })
    }

    /// The campaign's number for this shard's `nth` case. Each block of cases is dealt out in a new
    /// order, or one shard would get all those that are large.
    fn case(self, nth: u64) -> u64 {
        if self.count == 1 {
            return nth;
        }
        let place = (u128::from(self.index) + u128::from(crate::mix(nth))) % u128::from(self.count);
        nth.saturating_mul(self.count).saturating_add(place as u64)
    }
}

impl std::str::FromStr for Shard {
    type Err = Error;

    /// Reads `I/N`, such as `2/4`.
    fn from_str(text: &str) -> Result<Self, Error> {
        let numbers = text
            .split_once('/')
            .and_then(|(number, count)| Some((number.parse().ok()?, count.parse().ok()?)));
        let (number, count) = numbers.ok_or_else(|| Error::new("a shard is written I/N, such as 2/4"))?;
        Self::new(number, count)
    }
}

impl Default for Campaign {
    fn default() -> Self {
        Self::new()
    }
}

impl Campaign {
    /// The default budget, on one thread, with a random seed. It saves nothing.
    ///
    /// A slow subject gets only the cases that a quiet machine runs in 20 seconds, or in a minute on a backend.
    pub fn new() -> Self {
        Self {
            // Short enough to type, and exact in any JSON reader.
            seed: std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ()) >> 32,
            cases: None,
            time: None,
            largest_case: None,
            keep_going: false,
            waivers: Vec::new(),
            jobs: 1,
            shard: Shard { index: 0, count: 1 },
            ignored: Rules::default(),
            focus: None,
            exhaustive: false,
            hints: true,
            save_in: None,
            replay_from: None,
            program: "ratetwin".into(),
            timeouts: Timeouts::default(),
            listener: None,
        }
    }

    /// The same seed gives the same cases.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// How many cases to generate, over all shards. Each is run to its end, however long that takes.
    pub fn cases(self, cases: u64) -> Self {
        Self { cases: Some(cases), ..self }
    }

    /// Searches for this long, or until the cases run out if their number is set too.
    pub fn time(self, time: Duration) -> Self {
        Self { time: Some(time), ..self }
    }

    /// Caps generated floods and runs at this many calls, for a slow store. That hides larger faults.
    pub fn largest_case(self, calls: u32) -> Self {
        Self { largest_case: Some(calls), ..self }
    }

    /// Passes over a known fault, which is given by a scenario that shows it. Other faults are still reported.
    pub fn waive(mut self, scenario: impl Into<Saved>) -> Self {
        self.waivers.push(scenario.into());
        self
    }

    /// Spends the whole budget, and reports each distinct fault once.
    pub fn keep_going(self, keep_going: bool) -> Self {
        Self { keep_going, ..self }
    }

    /// How many threads search. 0 means one for each core.
    pub fn jobs(self, jobs: usize) -> Self {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        Self { jobs: if jobs == 0 { cores() } else { jobs }, ..self }
    }

    /// Runs only this share of the cases. Every shard needs the same seed and number of cases.
    pub fn shard(self, shard: Shard) -> Self {
        Self { shard, ..self }
    }

    /// How long one call may take before it is a hang: 5 seconds by default, and from 1 ms to a day.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeouts.timeout = timeout.clamp(Duration::from_millis(1), Duration::from_secs(86_400));
        self
    }

    /// Leaves out a rule whose failure is known, so that it hides no other.
    pub fn ignore(self, rule: Rule) -> Self {
        Self { ignored: self.ignored.with(rule), ..self }
    }

    /// Generates cases about one thing only.
    pub fn focus(self, focus: Focus) -> Self {
        Self { focus: Some(focus), ..self }
    }

    /// In place of generated cases, tries every history of a small world: two clients, three calls,
    /// two windows, every interleaving and every placement of up to two faults.
    pub fn exhaustive(self, exhaustive: bool) -> Self {
        Self { exhaustive, ..self }
    }

    /// Whether to look for a profile under which a failing subject would pass. It does by default.
    pub fn hints(self, hints: bool) -> Self {
        Self { hints, ..self }
    }

    /// Saves each shrunk failure in this folder.
    pub fn save_in(self, folder: impl Into<PathBuf>) -> Self {
        Self { save_in: Some(folder.into()), ..self }
    }

    /// Replays the scenarios in this folder, if it exists, before generating any.
    pub fn replay_first(self, folder: impl Into<PathBuf>) -> Self {
        Self { replay_from: Some(folder.into()), ..self }
    }

    /// What printed replay commands call the `ratetwin` program.
    pub fn program(self, program: impl Into<String>) -> Self {
        Self { program: program.into(), ..self }
    }

    /// Ends the campaign soon after `stop` is set, keeping what it has found.
    pub fn stop_on(mut self, stop: Arc<AtomicBool>) -> Self {
        self.timeouts.stop = stop;
        self
    }

    /// Tells `listener` how the campaign is getting on, about 20 times a second.
    pub fn on_progress(self, listener: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// Checks a subject.
    pub fn check(&self, subject: impl Into<Subject>) -> SubjectReport {
        run::on_subject(self, subject.into(), run::CampaignRun::check)
    }

    /// Finds the narrowest profile that a subject's answers fit, whatever design it declares.
    ///
    /// It keeps to the subject's ranges, slacks and abilities, and gives each design the campaign's cases.
    /// Expiry, waits and the other rules that no design excuses are left to [`check`](Self::check). It saves nothing.
    ///
    /// ```
    /// use ratetwin::{Algorithm, Campaign, Subject};
    /// use ratetwin_limiter::{MemoryStore, Store};
    ///
    /// let subject = Subject::new("memory", |setup| MemoryStore::new(setup.window_ms()).unwrap())
    ///     .hit(|store, call| store.hit(call.key(), call.now()));
    /// assert_eq!(Campaign::new().cases(100).identify(subject).algorithm(), Some(Algorithm::FixedWindow));
    /// ```
    pub fn identify(&self, subject: impl Into<Subject>) -> Identification {
        identify::identify(self, subject.into())
    }

    /// Runs saved scenarios on a subject, and reports each that fails. One that does not fit the
    /// subject is listed as skipped.
    pub fn replay(&self, subject: impl Into<Subject>, saved: &[Saved]) -> SubjectReport {
        run::on_subject(self, subject.into(), |run| run.replay(saved))
    }
}

impl fmt::Debug for Campaign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Campaign")
            .field("seed", &self.seed)
            .field("cases", &self.cases)
            .finish_non_exhaustive()
    }
}

//! Running a source's scenarios on several threads until one fails.
//!
//! Threads take batches in any order, but results are added up in order of number. So the first
//! failure and every count are the same however many threads there are.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::source::Source;
use super::world::World;
use crate::history::Run;
use crate::info::{Driver, SubjectInfo};
use crate::judge::{Coverage, Violation, judge};
use crate::rule::Rules;
use crate::run::{Executor, Halt, WorkerPool};
use crate::{Reached, lock};

/// Enough of the quickest cases that threads seldom meet at the lock.
const QUICK_BATCH: u64 = 16;

#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    pub(super) cases: u64,
    pub(super) calls: u64,
    pub(super) reached: Reached,
    pub(super) coverage: Coverage,
    /// A sum over the histories, so that neither order nor shards change it.
    pub(super) digest: u64,
    /// Cases on which the judge ran out of budget.
    pub(super) undecided: u64,
    pub(super) cut_short: u64,
}

impl Tally {
    pub(super) fn add(&mut self, other: &Self) {
        self.cases += other.cases;
        self.calls += other.calls;
        self.reached.add(&other.reached);
        self.coverage.add(&other.coverage);
        self.digest = self.digest.wrapping_add(other.digest);
        self.undecided += other.undecided;
        self.cut_short += other.cut_short;
    }
}

pub(super) struct Counterexample {
    pub(super) run: Run,
    pub(super) violation: Violation,
}

/// Why a search ended before its source did.
pub(super) enum Ending {
    /// In this unit.
    Found(u64, Box<Counterexample>),
    Unusable(String),
    /// Time ran out, or it was told to stop.
    CutShort,
}

pub(super) struct CaseRunner {
    pub(super) source: Arc<Source>,
    pub(super) first_unit: u64,
    pub(super) info: SubjectInfo,
    pub(super) muted: Rules,
    pub(super) deadline: Option<Instant>,
    pub(super) jobs: usize,
}

#[derive(Default)]
struct Batches {
    next_batch: u64,
    /// What each worker has in hand, for its replacement to start again.
    in_hand: Vec<Option<u64>>,
    /// Finished batches that wait for an earlier one.
    waiting: BTreeMap<u64, (Tally, Option<Ending>)>,
    added_up: u64,
    tally: Tally,
    is_ending: bool,
    ending: Option<Ending>,
}

impl Batches {
    fn finish(&mut self, worker: usize, batch: u64, result: (Tally, Option<Ending>)) {
        self.in_hand[worker] = None;
        self.is_ending |= result.1.is_some();
        self.waiting.insert(batch, result);
        // A failure in a later batch outranks an earlier one that was merely cut short.
        while matches!(self.ending, None | Some(Ending::CutShort))
            && let Some((tally, ending)) = self.waiting.remove(&self.added_up)
        {
            self.tally.add(&tally);
            self.added_up += 1;
            self.ending = ending.or(self.ending.take());
        }
    }
}

impl CaseRunner {
    /// `tick` is told the tally so far and how many units that covers.
    pub(super) fn run(
        self,
        pool: &Arc<WorkerPool>,
        tick: &mut dyn FnMut(&Tally, u64),
    ) -> (Tally, Option<Ending>) {
        let is_quick = self.info.backend.is_none() && self.info.driver != Driver::Adapter;
        let size = if is_quick && matches!(*self.source, Source::Generated { .. }) { QUICK_BATCH } else { 1 };
        let (first_unit, units) = (self.first_unit, self.source.units().saturating_sub(self.first_unit));
        let jobs = self.jobs.min(usize::try_from(units.div_ceil(size)).unwrap_or(usize::MAX));
        let batches = Arc::new(Mutex::new(Batches { in_hand: vec![None; jobs], ..Batches::default() }));

        let shared = Arc::clone(&batches);
        let work = move |worker: usize, executor: &mut Executor| loop {
            let batch = {
                let batches = &mut *lock(&shared);
                if batches.in_hand[worker].is_none()
                    && !batches.is_ending
                    && batches.next_batch < units.div_ceil(size)
                {
                    batches.in_hand[worker] = Some(batches.next_batch);
                    batches.next_batch += 1;
                }
                let Some(batch) = batches.in_hand[worker] else { return };
                batch
            };
            let start = batch * size;
            let result = self
                .run_batch(executor, first_unit + start..first_unit + units.min(start.saturating_add(size)));
            if executor.is_abandoned() {
                return;
            }
            lock(&shared).finish(worker, batch, result);
        };
        let supervised = pool.supervise(jobs, work, &mut || {
            let (tally, done) = {
                let batches = lock(&batches);
                (batches.tally.clone(), batches.added_up * size)
            };
            tick(&tally, first_unit + done);
        });
        let batches = &mut *lock(&batches);
        (std::mem::take(&mut batches.tally), supervised.err().map(Ending::Unusable).or(batches.ending.take()))
    }

    fn run_batch(&self, executor: &mut Executor, units: std::ops::Range<u64>) -> (Tally, Option<Ending>) {
        let (mut tally, mut ending) = (Tally::default(), None);
        executor.timeouts.may_cut_short = matches!(*self.source, Source::Generated { .. });
        for unit in units {
            let mut runs = 0;
            self.source.visit(unit, &mut |scenario| {
                let is_late = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
                let mut run = match if is_late { Err(Halt::Stopped) } else { executor.run(scenario) } {
                    Ok(run) => run,
                    Err(halt) => {
                        ending = Some(if let Halt::Unusable(cause) = halt { Ending::Unusable(cause) } else { Ending::CutShort });
                        return None;
                    }
                };
                let judgement = judge(&run, &self.info, self.muted);
                let is_repeat = matches!(&*self.source, Source::World(_, shard) if World::is_repeat(shard.case(unit), runs));
                runs += 1;
                if !is_repeat {
                    tally.cases += 1;
                    tally.calls += run.history.records.len() as u64;
                    tally.reached.observe(&run, &self.info);
                    tally.coverage.add(&judgement.coverage);
                    tally.digest = tally.digest.wrapping_add(crate::mix(run.digest()));
                    tally.undecided += u64::from(judgement.out_of_budget);
                    tally.cut_short += u64::from(run.history.cut_short);
                }
                if let Some(violation) = judgement.violation {
                    ending = Some(Ending::Found(unit, Box::new(Counterexample { run, violation })));
                    return None;
                }
                let turns = std::mem::take(&mut run.history.turns);
                executor.recycle(run);
                Some(turns)
            });
            if ending.is_some() {
                break;
            }
        }
        (tally, ending)
    }
}

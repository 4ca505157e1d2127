//! Running a source's scenarios on several threads until one fails.
//!
//! Threads take batches in any order, but results are added up in order of number. So the first
//! failure and every count are the same however many threads there are.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use super::budget::Budget;
use super::identify::holds;
use super::known::Standard;
use super::source::Source;
use super::trials::runs_to_pass;
use super::world::World;
use crate::adapter::wire::MOST_UNKNOWN_FIELDS;
use crate::history::Run;
use crate::info::SubjectInfo;
use crate::judge::{Coverage, Signature, Symptom, Violation};
use crate::reply::Outcome;
use crate::run::{Executor, Halt, WorkerPool};
use crate::scenario::{Op, Scenario};
use crate::{Reached, Rule, Starts, lock};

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
    /// For each known fault, by index, the cases in which it showed.
    pub(super) passed_over: BTreeMap<usize, u64>,
    /// Saved scenarios with a race that is not scheduled, and all their runs.
    pub(super) races: (u64, u64),
    pub(super) unknown_fields: BTreeSet<String>,
    pub(super) warnings: BTreeSet<&'static str>,
}

impl Tally {
    /// A bucket that starts empty may be dropped whenever it is full, so its twin can excuse every refusal.
    pub(super) fn only_refused(&self, info: &SubjectInfo) -> bool {
        info.profile.starts == Some(Starts::Empty)
            && self.coverage.why_skipped(Rule::NoFalseRefusal).is_some()
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.cases += other.cases;
        self.calls += other.calls;
        self.reached.add(&other.reached);
        self.coverage.add(&other.coverage);
        self.digest = self.digest.wrapping_add(other.digest);
        self.undecided += other.undecided;
        other
            .passed_over
            .iter()
            .for_each(|(&fault, cases)| *self.passed_over.entry(fault).or_default() += cases);
        self.races = (self.races.0 + other.races.0, self.races.1 + other.races.1);
        self.warnings.extend(&other.warnings);
        let room = MOST_UNKNOWN_FIELDS.saturating_sub(self.unknown_fields.len());
        self.unknown_fields.extend(other.unknown_fields.iter().take(room).cloned());
    }
}

#[derive(Clone)]
pub(super) struct Counterexample {
    pub(super) run: Run,
    pub(super) violation: Violation,
    /// The known faults that showed before it, by index.
    pub(super) passed_over: Vec<usize>,
}

impl Counterexample {
    /// On virtual timers a call that waits for ever takes no real time.
    pub(super) fn waits_for_hang(&self, info: &SubjectInfo) -> bool {
        let history = &self.run.history;
        history.records.iter().any(|record| record.outcome == Outcome::Hung)
            && (!info.has_virtual_timers() || history.abandoned)
    }

    pub(super) fn lacks_verdict(&self) -> bool {
        let record = &self.run.history.records[self.violation.record];
        self.run.step(record).op == Op::Hit
            && record.outcome.answer().is_some_and(|said| said.allowed.is_none())
    }

    pub(super) fn symptom(&self) -> Symptom {
        Symptom::of(&self.run, &self.violation)
    }

    pub(super) fn signature(&self, info: &SubjectInfo) -> Signature {
        Signature::of(&self.run, info, &self.violation)
    }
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
    pub(super) standard: Standard,
    pub(super) jobs: usize,
    /// The designs that every run so far fits, where that is to be reported.
    pub(super) designs: Option<Arc<Mutex<Vec<Standard>>>>,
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
        while self.ending.is_none()
            && let Some((tally, ending)) = self.waiting.remove(&self.added_up)
        {
            self.tally.add(&tally);
            self.added_up += 1;
            self.ending = ending;
        }
    }

    /// Cases after one that was cut short are not counted, so that a number of cases repeats the run.
    /// A failure among them is still kept.
    fn end(&mut self) -> (Tally, Option<Ending>) {
        let is_unfinished = self.in_hand.iter().any(Option::is_some);
        let mut ending = self.ending.take().or(is_unfinished.then_some(Ending::CutShort));
        let mut later = std::mem::take(&mut self.waiting).into_values();
        if matches!(ending, Some(Ending::CutShort))
            && let Some((tally, found)) = later.find(|(_, ending)| matches!(ending, Some(Ending::Found(..))))
        {
            self.tally.add(&tally);
            ending = found;
        }
        (std::mem::take(&mut self.tally), ending)
    }
}

impl CaseRunner {
    /// `tick` is told the tally so far, and how much of the source or the budget that has taken.
    pub(super) fn run(
        self,
        pool: &Arc<WorkerPool>,
        budget: &mut Budget,
        tick: &mut dyn FnMut(&Tally, f64),
    ) -> (Tally, Option<Ending>) {
        let is_quick = self.standard.info.backend.is_none() && !self.standard.info.is_external();
        let size = if is_quick && matches!(*self.source, Source::Generated { .. }) { QUICK_BATCH } else { 1 };
        let (first_unit, units) = (self.first_unit, self.source.units().saturating_sub(self.first_unit));
        let is_shared = self.standard.info.service.as_ref().is_some_and(|service| service.is_shared);
        let jobs = if is_shared { 1 } else { self.jobs }
            .min(usize::try_from(units.div_ceil(size)).unwrap_or(usize::MAX));
        let batches = Arc::new(Mutex::new(Batches { in_hand: vec![None; jobs], ..Batches::default() }));

        let (shared, out_of_time) = (Arc::clone(&batches), budget.flag());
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
            executor.timeouts.out_of_time = Arc::clone(&out_of_time);
            let result = self
                .run_batch(executor, first_unit + start..first_unit + units.min(start.saturating_add(size)));
            if executor.is_abandoned() {
                return;
            }
            lock(&shared).finish(worker, batch, result);
        };
        budget.update();
        let supervised = pool.supervise(jobs, Arc::new(work), &mut || {
            let (tally, done) = {
                let batches = lock(&batches);
                (batches.tally.clone(), batches.added_up * size)
            };
            tick(&tally, budget.update().max((first_unit + done) as f64 / (first_unit + units) as f64));
        });
        let (tally, ending) = lock(&batches).end();
        (tally, supervised.err().map(Ending::Unusable).or(ending))
    }

    fn run_batch(&self, executor: &mut Executor, units: std::ops::Range<u64>) -> (Tally, Option<Ending>) {
        let (mut tally, mut ending) = (Tally::default(), None);
        for unit in units {
            let mut runs = 0;
            self.source.visit(unit, &mut |scenario| {
                let is_repeat = matches!(&*self.source, Source::World(_, shard) if World::is_repeat(shard.case(unit), runs));
                runs += 1;
                let mut uncounted = None;
                let tally = if is_repeat { uncounted.insert(Tally::default()) } else { &mut tally };
                let ran = self.run_case(executor, unit, &scenario, tally);
                let mut run = ran.map_err(|end| ending = Some(end)).ok()?;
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

    fn run_case(
        &self,
        executor: &mut Executor,
        unit: u64,
        scenario: &Arc<Scenario>,
        tally: &mut Tally,
    ) -> Result<Run, Ending> {
        let (info, is_saved) = (&self.standard.info, matches!(*self.source, Source::Listed(_)));
        // A saved scenario gets what it was confirmed with: a new process, and many runs if it may pass by chance.
        let (wanted, mut runs) = (if is_saved { runs_to_pass(scenario, info) } else { 1 }, 0);
        if is_saved {
            executor.restart();
        }
        let (mut run, finding) = loop {
            let ran = if executor.timeouts.is_out_of_time() {
                Err(Halt::Stopped)
            } else {
                self.standard.run(executor, scenario)
            };
            let (run, finding) = ran.map_err(|halt| match halt {
                Halt::Unusable(cause) => Ending::Unusable(cause),
                Halt::Stopped => Ending::CutShort,
            })?;
            runs += 1;
            if runs == wanted || finding.violation.is_some() {
                break (run, finding);
            }
        };
        if run.history.cut_short && finding.violation.is_none() {
            return Err(Ending::CutShort);
        }

        tally.cases += 1;
        tally.calls += run.history.records.len() as u64;
        tally.digest = tally.digest.wrapping_add(crate::mix(run.digest()));
        tally.undecided += u64::from(finding.out_of_budget);
        tally.unknown_fields.append(&mut run.history.unknown_fields);
        tally.warnings.extend(run.history.warnings.iter().filter(|_| finding.violation.is_none()));
        if let Some(designs) = self.designs.as_ref().filter(|_| finding.violation.is_none()) {
            lock(designs).retain(|design| holds(design, &run));
        }
        finding.passed_over.iter().for_each(|&fault| *tally.passed_over.entry(fault).or_default() += 1);
        if wanted > 1 {
            tally.races = (tally.races.0 + 1, tally.races.1 + runs);
        }
        if let Some(coverage) = &finding.coverage {
            tally.reached.observe(&run, info);
            tally.coverage.add(coverage);
        }
        match finding.violation {
            Some(violation) => Err(Ending::Found(
                unit,
                Box::new(Counterexample { run, violation, passed_over: finding.passed_over }),
            )),
            None => Ok(run),
        }
    }
}

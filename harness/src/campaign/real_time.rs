//! A failure that was found in real time, where each further try takes as long again.

use std::sync::Arc;
use std::time::Duration;

use super::cases::Counterexample;
use super::known::Standard;
use crate::history::{History, Record, Run};
use crate::judge::Problem;
use crate::scenario::{Keys, Scenario, Step};

/// How long shrinking may take, and the longest scenario that is run again at all.
pub(super) const TIME_TO_SHRINK: Duration = Duration::from_secs(8);
const LONGEST_RERUN_MS: u64 = 6_000;

impl Counterexample {
    /// Whether it takes so long that it is reported as it was seen.
    pub(super) fn is_too_slow_to_rerun(&self, standard: &Standard) -> bool {
        let lasted_ms = self.run.history.records[self.violation.record].ended_ms;
        standard.info.is_in_real_time(&self.run.scenario) && lasted_ms > LONGEST_RERUN_MS
    }

    /// With fewer keys, a replay on a slower machine would no longer show it.
    pub(super) fn needs_all_its_keys(&self) -> bool {
        matches!(self.violation.problem, Problem::NewKeys { .. })
    }

    /// Only the failing key's calls, up to the failure, if what was seen of them is a failure by itself.
    /// Keys wait side by side, so this drops most of a case without running anything.
    pub(super) fn on_its_key(&self, standard: &Standard) -> Option<Self> {
        let (run, wrong) = (&self.run, &self.run.history.records[self.violation.record]);
        let is_own = |record: &Record| record.key == wrong.key && record.ticks.start < wrong.ticks.end;
        let has_waited =
            standard.info.is_in_real_time(&run.scenario) && run.scenario.span_ms() >= run.scenario.window_ms;
        (has_waited && !run.scenario.has_overlap()).then_some(())?;
        let mut history = History { is_timed: true, log: run.history.log.clone(), ..History::default() };
        let (mut steps, mut last_step) = (Vec::<Step>::new(), None);
        for (index, record) in run.history.records.iter().enumerate().filter(|(_, record)| is_own(record)) {
            match steps.last_mut().filter(|_| last_step == Some(record.step)) {
                Some(step) => step.times += 1,
                None => steps.push(Step {
                    key: Some("a".into()),
                    flood: None,
                    times: 1,
                    ..run.step(record).clone()
                }),
            }
            last_step = Some(record.step);
            history.records.push(Record { step: steps.len() as u32 - 1, key: 0, ..record.clone() });
            history.messages.extend(run.history.messages.get(index).cloned());
        }
        let scenario = Arc::new(Scenario { steps, ..Scenario::clone(&run.scenario) });
        let mut run = Run { keys: Keys::of(&scenario), scenario, history };
        let finding = standard.judge(&mut run);
        // A first hit that is refused tells of other keys.
        let violation = finding.violation.filter(|it| it.record > 0 || self.violation.record == 0)?;
        Some(Self { run, violation, passed_over: finding.passed_over })
    }
}

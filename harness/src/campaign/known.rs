//! Faults that are waived or already reported, and judging a run past them.

use std::path::PathBuf;
use std::sync::Arc;

use crate::history::Run;
use crate::info::SubjectInfo;
use crate::judge::{Coverage, Signature, Symptom, Violation, judge};
use crate::rule::Rules;
use crate::run::{Executor, Halt};
use crate::scenario::Scenario;

#[derive(Clone, Debug)]
pub(super) struct KnownFault {
    /// One for each way in which it has shown.
    pub(super) signatures: Vec<Signature>,
    pub(super) file: Option<PathBuf>,
}

/// All that decides whether a run counts as failing.
#[derive(Clone, Debug)]
pub(super) struct Standard {
    pub(super) info: SubjectInfo,
    pub(super) ignored: Rules,
    pub(super) known: Vec<KnownFault>,
}

#[derive(Default)]
pub(super) struct Finding {
    /// The first that is not known.
    pub(super) violation: Option<Violation>,
    /// The known faults that showed, by index.
    pub(super) passed_over: Vec<usize>,
    /// `None` if one of those leaves the run with nothing to tell.
    pub(super) coverage: Option<Coverage>,
    pub(super) out_of_budget: bool,
}

impl Standard {
    pub(super) fn without_known(&self) -> Self {
        Self { info: self.info.clone(), ignored: self.ignored, known: Vec::new() }
    }

    pub(super) fn recognise(&self, signature: &Signature) -> Option<usize> {
        self.known.iter().position(|fault| fault.signatures.iter().any(|known| known.covers(signature)))
    }

    pub(super) fn run(
        &self,
        executor: &mut Executor,
        scenario: &Arc<Scenario>,
    ) -> Result<(Run, Finding), Halt> {
        executor.run_and_judge(scenario, |run| {
            let finding = self.judge(run);
            let has_failed = finding.violation.is_some();
            (finding, has_failed)
        })
    }

    /// A field that a known fault gets wrong is taken out of the run's answers.
    pub(super) fn judge(&self, run: &mut Run) -> Finding {
        let mut finding = Finding::default();
        'afresh: loop {
            let judgement = judge(run, &self.info, self.ignored);
            (finding.coverage, finding.out_of_budget) = (Some(judgement.coverage), judgement.out_of_budget);
            for violation in judgement.violations {
                let signature = (!self.known.is_empty()).then(|| Signature::of(run, &self.info, &violation));
                let Some((fault, symptom)) =
                    signature.and_then(|it| Some((self.recognise(&it)?, it.symptom)))
                else {
                    return Finding { violation: Some(violation), ..finding };
                };
                if !finding.passed_over.contains(&fault) {
                    finding.passed_over.push(fault);
                }
                if symptom == Symptom::Count {
                    return Finding { coverage: None, out_of_budget: false, ..finding };
                }
                if symptom.strip(run) {
                    continue 'afresh;
                }
            }
            return finding;
        }
    }
}

//! What a campaign does with a failure: it is passed over if it is known, and otherwise saved and reported.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::cases::Counterexample;
use super::investigate::{Conclusion, Investigation};
use super::known::KnownFault;
use super::run::CampaignRun;
use super::trials::Trials;
use super::{Progress, Saved};
use crate::Rule;
use crate::judge::Signature;
use crate::report::{Failure, Mode, Waiver};
use crate::run::DEFAULT_TIMEOUT;
use crate::scenario::Scenario;

/// A failure that comes as a timed search ends is worth this much more time.
const LEAST_TIME_TO_EXAMINE: Duration = Duration::from_secs(2);
/// A store with more faults than this is wrong all over, and further ones with a known symptom are not shown.
const MOST_FAULTS_SHOWN: usize = 12;

impl CampaignRun<'_> {
    pub(super) fn trials(&self) -> Trials<'_> {
        let end = self.campaign.time.and_then(|time| self.began.checked_add(time.saturating_add(time / 8)));
        let deadline = end.map(|end| end.max(Instant::now() + LEAST_TIME_TO_EXAMINE));
        Trials { pool: &self.pool, standard: &self.standard, deadline }
    }

    /// Learns what a known fault needs, by running its scenario.
    pub(super) fn waive(&mut self, waiver: &Saved) {
        let Some(scenario) = self.fitting(waiver) else { return };
        let (plain, trials) = (self.standard.without_known(), Trials { deadline: None, ..self.trials() });
        // It may have been found behind another known fault, or be another face of one.
        let found = trials.afresh(scenario.clone()).or_else(|| {
            (!self.standard.known.is_empty())
                .then(|| Trials { standard: &plain, ..trials }.afresh(scenario))
                .flatten()
        });
        let Some(found) = found else {
            let name = waiver.name();
            return self
                .report
                .warnings
                .push(format!("{name} is waived, but no longer fails; it can be a regression test now"));
        };
        let signature = Investigation { trials, tick: &mut |_, _| {} }.signature(&found);
        self.report.waived.push(Waiver { name: waiver.name(), rule: found.violation.rule, cases: 0 });
        self.standard
            .known
            .push(KnownFault { signatures: vec![signature], file: waiver.path().map(Path::to_owned) });
    }

    /// Whether it is a new failure, which has been added to the report. `earlier` gives the cases before it.
    pub(super) fn examine(
        &mut self,
        found: &Counterexample,
        saved: Option<&Saved>,
        earlier: impl FnOnce() -> Vec<Scenario>,
    ) -> Result<bool, String> {
        let (campaign, trials, subject) = (self.campaign, self.trials(), &self.standard.info.name);
        let (is_replay, found_calls, cases) =
            (self.report.mode == Mode::Replay, found.run.scenario.calls(), self.tally.cases);
        let tick = &mut |calls, tries| self.tell(Progress::Shrinking { subject, calls, tries });
        let mut investigation = Investigation { trials, tick };
        let Conclusion { found, reruns, needs } =
            if is_replay && saved.is_some_and(|saved| saved.scenario().is_some()) {
                investigation.replay(found.clone())
            } else {
                self.tell(Progress::Found { subject, rule: found.violation.rule, cases, calls: found_calls });
                investigation.run(found.clone(), earlier)?
            };

        let mut signature = None;
        if !is_replay && (campaign.keep_going || !self.standard.known.is_empty()) {
            let own = investigation.signature(&found);
            if let Some(fault) = investigation.known_as(&found, &own)? {
                self.standard.known[fault].signatures.push(own);
                *self.tally.passed_over.entry(fault).or_default() += 1;
                return Ok(false);
            }
            // What a failure needs is not known unless it was shrunk to the end, and then failed again.
            let is_understood = needs.all_that_is_left
                && !reruns.never_failed()
                && self.report.failures.len() < MOST_FAULTS_SHOWN;
            signature = Some(if is_understood { own } else { Signature::bare(own.symptom) });
        }

        let wants_hint =
            campaign.hints && !is_replay && !reruns.never_failed() && found.run.scenario.earlier.is_empty();
        let hint = wants_hint.then(|| self.hint(&found, trials)).flatten();
        let mut failure = Failure::new(found.violation, found.run, self.standard.info.clone());
        let (rule, scenario) = (failure.rule(), &mut failure.scenario);
        let unchanged = saved.filter(|saved| saved.scenario() == Some(scenario));
        if unchanged.is_none() {
            (scenario.note, scenario.subject, scenario.rule) =
                (None, Some(subject.clone()), Some(rule.name().into()));
            scenario.flaky = reruns.is_flaky();
        }
        let file = unchanged.and_then(Saved::path).map(Path::to_owned).or_else(|| self.save(scenario));
        let replay = file.as_deref().and_then(|file| self.replay_command(file, &found.passed_over));
        self.standard
            .known
            .extend(signature.map(|it| KnownFault { signatures: vec![it], file: file.clone() }));
        self.report.failures.push(Failure {
            found_after: cases,
            found_calls,
            reruns,
            needs,
            hint,
            file,
            replay,
            ..failure
        });
        Ok(true)
    }

    fn save(&mut self, scenario: &Scenario) -> Option<PathBuf> {
        let saved = scenario.save_in(self.campaign.save_in.as_ref()?);
        saved.map_err(|error| self.report.problems.push(error.to_string())).ok()
    }

    /// `passed_over` are the known faults that would otherwise hide this one.
    fn replay_command(&self, file: &Path, passed_over: &[usize]) -> Option<String> {
        let campaign = self.campaign;
        let word = |file: &Path| {
            file.to_str().map(|file| if file.starts_with('-') { format!("./{file}") } else { file.into() })
        };
        let mut words = vec![campaign.program.clone(), "replay".into(), word(file)?];
        for rule in Rule::ALL.iter().filter(|&&rule| campaign.ignored.has(rule)) {
            words.extend(["--ignore".into(), rule.name().replace(' ', "-")]);
        }
        for file in passed_over.iter().filter_map(|&fault| self.standard.known[fault].file.as_deref()) {
            words.extend(["--waive".into(), word(file)?]);
        }
        if campaign.timeouts.timeout != DEFAULT_TIMEOUT {
            words.extend(["--timeout".into(), format!("{}ms", campaign.timeouts.timeout.as_millis())]);
        }
        let quoted = shlex::try_join(words.iter().map(String::as_str)).ok()?;
        Some(format!("{quoted} {}", self.subject.replay_arguments.as_ref()?.join(" ")))
    }
}

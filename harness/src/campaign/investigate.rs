//! From a failing case to one worth saving: small, in ordinary values, and sure to fail again.

use std::sync::Arc;
use std::time::Instant;

use super::cases::Counterexample;
use super::real_time::TIME_TO_SHRINK;
use super::shrinking::{Manner, Shrunk, shrink};
use super::trials::{Trials, attempt, runs_to_pass};
use crate::info::Driver;
use crate::judge::Signature;
use crate::report::{Needs, Reruns};
use crate::scenario::{Scenario, Step};

const CONFIRMATIONS: u64 = 3;
const CALLS_AT_A_GLANCE: usize = 24;
/// How many other timings of a shrunk scenario are tried, to learn which of its instants matter.
const OTHER_INSTANTS: u32 = 40;
/// Of the time that is left, shrinking may take this share. The rest is for confirming, and for a hint.
const SHARE_FOR_SHRINKING: f64 = 0.7;

pub(super) struct Investigation<'a> {
    pub(super) trials: Trials<'a>,
    /// Is told the smallest size so far and the number of tries.
    pub(super) tick: &'a mut dyn FnMut(u64, u64),
}

pub(super) struct Conclusion {
    pub(super) found: Counterexample,
    pub(super) reruns: Reruns,
    pub(super) needs: Needs,
}

impl Investigation<'_> {
    /// For a scenario file, which is shown as it is.
    pub(super) fn replay(&self, found: Counterexample) -> Conclusion {
        // A replayed hang has had its full time-out, and a second would tell little.
        let is_hang = found.waits_for_hang(&self.trials.standard.info);
        let is_slow = is_hang || found.is_too_slow_to_rerun(self.trials.standard);
        let reruns = if is_slow { Reruns::default() } else { self.confirm(&found) };
        Conclusion { found, reruns, needs: Needs::default() }
    }

    /// `earlier` gives the cases that came before this one. An error is a panic of the harness's own.
    pub(super) fn run(
        &mut self,
        found: Counterexample,
        earlier: impl FnOnce() -> Vec<Scenario>,
    ) -> Result<Conclusion, String> {
        let (info, scenario) = (&self.trials.standard.info, &found.run.scenario);
        let is_hang = found.waits_for_hang(info);
        // Each try at a hang costs a time-out, and a service's limit keeps a short case from getting much shorter.
        if is_hang && info.service.is_some() && found.violation.record < CALLS_AT_A_GLANCE {
            return Ok(Conclusion { found, reruns: Reruns::default(), needs: Needs::default() });
        }
        if found.needs_all_its_keys() || info.is_in_real_time(scenario) {
            return self.conclude_in_real_time(found);
        }
        let moved = scenario.at_present().filter(|_| info.takes_dates() && !is_hang);
        let moved = moved.map(|moved| self.fails(vec![moved], &found).pop());
        let at_present = info.takes_dates() && !is_hang && !matches!(moved, Some(None));
        let conclusion = self.conclude(
            moved.flatten().as_ref().unwrap_or(&found),
            Manner { at_present, ..Manner::default() },
        )?;
        if !conclusion.reruns.never_failed() {
            return Ok(conclusion);
        }
        // Under the short time-out, a slow call may have passed for a hang.
        if conclusion.found.waits_for_hang(info) {
            return Ok(Conclusion { found, needs: Needs::default(), ..conclusion });
        }
        if info.driver != Driver::Adapter {
            return Ok(conclusion);
        }

        // What failed in a used process passes in a new one, so shrinking went by what other cases had left there.
        let after = |earlier: Vec<Scenario>| {
            self.trials.afresh(Arc::new(Scenario { earlier, ..Scenario::clone(scenario) }))
        };
        let isolated = after(Vec::new()).or_else(|| after(earlier()));
        match isolated {
            Some(isolated) => self
                .conclude(&isolated, Manner { afresh: true, without_last_resorts: true, at_present: false }),
            None => Ok(conclusion),
        }
    }

    fn conclude_in_real_time(&mut self, found: Counterexample) -> Result<Conclusion, String> {
        let standard = self.trials.standard;
        let mut found = found.on_its_key(standard).unwrap_or(found);
        if found.is_too_slow_to_rerun(standard) {
            return Ok(Conclusion { found, reruns: Reruns::default(), needs: Needs::default() });
        }
        let mut needs = Needs::default();
        if !found.needs_all_its_keys() {
            let deadline = self.trials.deadline.into_iter().chain([Instant::now() + TIME_TO_SHRINK]).min();
            let manner = Manner { without_last_resorts: true, ..Manner::default() };
            let shrunk = shrink(Trials { deadline, ..self.trials }, &found, manner, self.tick)?;
            (found, needs.all_that_is_left) = (shrunk.smallest, shrunk.is_complete);
        }
        Ok(Conclusion { reruns: self.confirm(&found), found, needs })
    }

    fn conclude(&mut self, found: &Counterexample, manner: Manner) -> Result<Conclusion, String> {
        let now = Instant::now();
        let share =
            |deadline: Instant| now + deadline.saturating_duration_since(now).mul_f64(SHARE_FOR_SHRINKING);
        let trials = Trials { deadline: self.trials.deadline.map(share), ..self.trials };
        let Shrunk { mut smallest, plain, is_complete } = shrink(trials, found, manner, self.tick)?;

        let mut needs = Needs { all_that_is_left: is_complete, early_days: false };
        if smallest.run.scenario != plain {
            // Times from 0 are easier to read, if it is the same failure there.
            smallest = self.fails(vec![Scenario::clone(&plain)], &smallest).pop().unwrap_or(smallest);
        } else if let Some(moved) =
            self.trials.standard.info.at_present(&plain).filter(|_| self.can_compare_times(&smallest))
        {
            needs.early_days = is_complete && self.fails(vec![moved.clone()], &smallest).is_empty();
            // Time 0 has no window before it, so a fault at boundaries may show there in a way of its own.
            if needs.early_days
                && !manner.at_present
                && let Some(ordinary) =
                    self.fails(vec![preceded(moved.clone()), begun_later(moved)], &smallest).pop()
            {
                return self.conclude(&ordinary, Manner { at_present: true, ..manner });
            }
        }
        let reruns = self.confirm(&smallest);
        needs.early_days &= !reruns.is_flaky();
        Ok(Conclusion { found: smallest, reruns, needs })
    }

    fn can_compare_times(&self, found: &Counterexample) -> bool {
        let info = &self.trials.standard.info;
        info.takes_dates() && !found.waits_for_hang(info)
    }

    /// Those of the scenarios that fit the subject and fail as `like` does.
    fn fails(&self, mut scenarios: Vec<Scenario>, like: &Counterexample) -> Vec<Counterexample> {
        scenarios.retain(|it| it.validate().is_ok() && it.fits(&self.trials.standard.info).is_ok());
        let (scenarios, symptom) = (Vec::from_iter(scenarios.into_iter().map(Arc::new)), like.symptom());
        let failures = self.trials.on_worker(move |executor, standard| {
            let mut failures = Vec::new();
            for scenario in &scenarios {
                let runs = 0..runs_to_pass(scenario, &standard.info).min(10);
                let found = runs.map(|_| attempt(executor, standard, scenario)).find_map(Result::transpose);
                failures.extend(found.transpose()?.filter(|found| found.symptom() == symptom));
            }
            Ok(failures)
        });
        failures.unwrap_or_default()
    }

    /// Runs the scenario again, in a new process where the subject has one.
    fn confirm(&self, found: &Counterexample) -> Reruns {
        let (info, scenario) = (&self.trials.standard.info, Arc::clone(&found.run.scenario));
        let wanted = if found.waits_for_hang(info) { 1 } else { CONFIRMATIONS };
        let most = if wanted == 1 { 1 } else { runs_to_pass(&scenario, info).max(wanted) };
        self.trials.pool.forget_hangs();
        let reruns = self.trials.on_worker(move |executor, standard| {
            let mut reruns = Reruns::default();
            // A race that has passed once is run many times, to tell how often a replay will show it.
            while reruns.runs < if reruns.is_flaky() { most } else { wanted } {
                if reruns.runs < wanted {
                    executor.restart();
                }
                let Ok(found) = attempt(executor, standard, &scenario) else { break };
                reruns =
                    Reruns { runs: reruns.runs + 1, failures: reruns.failures + u64::from(found.is_some()) };
            }
            Ok(reruns)
        });
        reruns.unwrap_or_default()
    }

    /// What the fault needs. Its calls are tried at other instants, since shrinking favours boundaries.
    pub(super) fn signature(&self, found: &Counterexample) -> Signature {
        let (info, scenario) = (&self.trials.standard.info, &*found.run.scenario);
        let mut signature = found.signature(info);
        if !self.can_compare_times(found) {
            return signature;
        }
        let window_ms = scenario.steps.iter().find_map(|step| step.smallest_cap());
        let window_ms = window_ms.map_or(scenario.window_ms, |(window, _)| window.length_ms());
        let mut rng = fastrand::Rng::with_seed(0);
        let mut others = Vec::from_iter((0..OTHER_INSTANTS).map(|round| {
            // Calls at one instant stay together. Now and then the gaps between the others are kept too.
            let (shift, most) = (rng.u64(0..window_ms), if round % 8 == 0 { 0 } else { window_ms / 3 });
            let (mut moved, mut last) = (scenario.clone(), None::<(u64, u64)>);
            for step in &mut moved.steps {
                let at = step.at + shift + rng.u64(0..=most);
                let at = match last {
                    Some((was, is)) if was == step.at => is,
                    Some((was, is)) if was < step.at => at.max(is + 1),
                    _ => at,
                };
                last = Some((std::mem::replace(&mut step.at, at), at));
            }
            moved
        }));
        others.extend(scenario.at_present());
        self.fails(others, found).iter().for_each(|other| signature.generalise(&other.signature(info)));
        signature
    }

    /// The known fault that this failure is another face of: with nothing in its way, it shrinks into that one.
    pub(super) fn known_as(
        &mut self,
        found: &Counterexample,
        signature: &Signature,
    ) -> Result<Option<usize>, String> {
        let (standard, plain) = (self.trials.standard, self.trials.standard.without_known());
        // Shrinking moves calls onto boundaries, where they could meet a known fault that they had nothing to do with.
        let may_be = |&fault: &usize| standard.known[fault].signatures[0].allows_for(signature);
        if !(0..standard.known.len()).any(|fault| may_be(&fault)) || !found.passed_over.is_empty() {
            return Ok(None);
        }
        let manner = Manner { without_last_resorts: true, ..Manner::default() };
        let simplest = shrink(Trials { standard: &plain, ..self.trials }, found, manner, self.tick)?.smallest;
        let is_alike = simplest.symptom() == found.symptom();
        Ok(standard.recognise(&simplest.signature(&standard.info)).filter(|fault| is_alike && may_be(fault)))
    }
}

/// The scenario with its earliest calls a millisecond later.
fn begun_later(mut scenario: Scenario) -> Scenario {
    let start = scenario.start();
    scenario.steps.iter_mut().filter(|step| step.at == start).for_each(|step| step.at += 1);
    scenario
}

/// The scenario with its first call also made a millisecond before.
fn preceded(mut scenario: Scenario) -> Scenario {
    let before = scenario.steps.first().map(|first| Step { at: first.at - 1, ..first.clone() });
    scenario.steps.splice(0..0, before);
    scenario
}

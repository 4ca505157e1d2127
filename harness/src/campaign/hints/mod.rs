//! Hints: a cause that lies outside the store's logic, or a profile under which the failure is none.
//!
//! A wrong setting can hide a real fault. So one is hinted only if small scenarios, made to show that
//! design and nothing else, find the store to have it.

mod causes;
mod design;
mod probes;
mod service;
mod settings;

use std::collections::HashMap;

use settings::Setting;

use super::cases::Counterexample;
use super::identify::{holds, is_any};
use super::known::Standard;
use super::run::CampaignRun;
use super::trials::Trials;
use crate::history::Run;
use crate::info::ServiceClock;
use crate::scenario::Scenario;
use crate::text::counted;

const MOST_SETTINGS: u32 = 4;

impl CampaignRun<'_> {
    pub(super) fn hint(&self, found: &Counterexample, trials: Trials<'_>) -> Option<String> {
        if found.waits_for_hang(&self.standard.info) {
            return None;
        }
        if self.standard.info.service.is_some() {
            // Trying another design takes a campaign, which in real time is too long for a hint.
            let is_quick = !is_any(&self.standard) && !self.standard.info.has_clock(ServiceClock::Real);
            let design = is_quick.then(|| self.design_hint(found, trials)).flatten();
            return design.or_else(|| service::cause(found, trials));
        }
        causes::resend(found, &self.standard.info)
            .or_else(|| match self.settings_hint(found, trials) {
                Some((hint, true)) => Some(hint),
                partial => self.design_hint(found, trials).or(partial.map(|(hint, _)| hint)),
            })
            .or_else(|| causes::escaped_clock(found, trials))
    }

    /// Also says whether the subject then passes.
    fn settings_hint(&self, found: &Counterexample, trials: Trials<'_>) -> Option<(String, bool)> {
        let suspects = settings::suspects(found, trials);
        let chosen = |set: u32| {
            Vec::from_iter((0..).zip(&suspects).filter(|(bit, _)| set >> bit & 1 == 1).map(|(_, it)| it))
        };
        let mut sets =
            Vec::from_iter((1..1 << suspects.len()).filter(|set: &u32| set.count_ones() <= MOST_SETTINGS));
        // A store may differ in more ways than this one failure shows.
        sets.sort_by_key(|set| std::cmp::Reverse(set.count_ones()));
        let mut prober = Prober { trials, runs: HashMap::new() };
        let settings = sets.into_iter().map(chosen).find(|settings| {
            let standard = declaring(&self.standard, settings.iter().copied());
            standard.info.validate().is_ok()
                && prober.confirms(settings, &standard)
                && holds(&standard, &found.run)
        })?;

        let standard = declaring(&self.standard, settings.iter().copied());
        let trial = self.try_standard(standard, self.standard.info.cases(), &mut trials.budget());
        let outcome = match trial.failure() {
            // An allowance that does not make such failures go away is not what was missing.
            Some(next) if next.symptom() == found.symptom() && settings.iter().any(|it| it.is_allowance) => {
                return None;
            }
            Some(_) => "a different failure then remains".into(),
            None => format!("it then passes {}", counted(trial.tally.cases, "case")),
        };
        let hint = format!(
            "{}; if that is intended, declare it in the profile with {} ({outcome})",
            Vec::from_iter(settings.iter().map(|setting| setting.meaning)).join(", and "),
            self.declaration(settings.iter().map(|setting| (setting.field, setting.value.clone())))
        );
        Some((hint, trial.failure().is_none()))
    }

    /// Fields as this subject would declare them, given each one's value as JSON and as Rust.
    fn declaration(&self, fields: impl Iterator<Item = (&'static str, [String; 2])>) -> String {
        if self.standard.info.is_external() {
            Vec::from_iter(fields.map(|(field, [json, _])| format!("\"{field}\": {json}"))).join(", ")
        } else {
            fields.map(|(field, [_, rust])| format!(".{field}({rust})")).collect()
        }
    }
}

fn declaring<'a>(standard: &Standard, settings: impl Iterator<Item = &'a Setting>) -> Standard {
    let mut standard = standard.clone();
    settings.for_each(|setting| (setting.declare)(&mut standard.info));
    standard
}

/// Runs each probe once, since what a store does is the same whatever it is judged by.
struct Prober<'a> {
    trials: Trials<'a>,
    runs: HashMap<Scenario, Option<Run>>,
}

impl Prober<'_> {
    fn run(&mut self, probe: Scenario) -> Option<&Run> {
        self.runs.entry(probe).or_insert_with_key(|probe| self.trials.run(probe.clone())).as_ref()
    }

    /// Whether every probe passes with all of the settings, and those that show one fail without it.
    fn confirms(&mut self, settings: &[&Setting], all: &Standard) -> bool {
        settings.iter().enumerate().all(|(nth, setting)| {
            let others =
                settings.iter().enumerate().filter(|&(other, _)| other != nth).map(|(_, &other)| other);
            let (without, probes) = (declaring(self.trials.standard, others), (setting.probes)(&all.info));
            let shown = probes
                .showing
                .into_iter()
                .map(|probe| self.run(probe).map(|run| holds(all, run) && !holds(&without, run)));
            // One that does not fit the subject cannot be run, and tells nothing either way.
            let shown = Vec::from_iter(shown.flatten());
            !shown.is_empty()
                && !shown.contains(&false)
                && probes.controls.into_iter().all(|probe| self.run(probe).is_none_or(|run| holds(all, run)))
        })
    }
}

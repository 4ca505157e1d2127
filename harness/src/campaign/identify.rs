//! Finding the design that a subject has, by ruling out the others.

use std::cell::LazyCell;
use std::sync::Arc;

use super::budget::{Budget, search_allowance};
use super::cases::{CaseRunner, Counterexample, Ending, Tally};
use super::known::Standard;
use super::run::{CampaignRun, on_subject};
use super::source::Source;
use super::{Campaign, Progress, Shard};
use crate::history::Run;
use crate::info::ServiceClock;
use crate::report::{Fit, Identification};
use crate::rule::Rules;
use crate::{Ability, Algorithm, Anchor, KeyKind, Profile, Refill, Rule, Starts, Subject};

/// A store that breaks only these has a fault, and is still of its design.
const RULES_LEFT_OUT: [Rule; 9] = [
    Rule::AtMostOnce,
    Rule::Recovery,
    Rule::Expiry,
    Rule::BoundedMemory,
    Rule::FloodRefused,
    Rule::QuietWhenRemembered,
    Rule::Deadline,
    Rule::HonestWait,
    Rule::HonestRemaining,
];
/// Many services count in whole seconds.
const COARSE_CLOCK_MS: u64 = 1_000;
/// How many cases choose the nearest twin, and how many calls each may make.
const CASES_COMPARED: u64 = 200;
const CALLS_COMPARED: u64 = 1_000;

pub(super) fn identify(campaign: &Campaign, subject: Subject) -> Identification {
    let plain = Campaign { hints: false, save_in: None, keep_going: false, ..campaign.clone() };
    let campaign =
        RULES_LEFT_OUT.into_iter().fold(Campaign { waivers: Vec::new(), ..plain }, Campaign::ignore);
    let subject = subject.amended(|info| {
        info.profile = info.profile.with_design(Profile::new());
        Ok(())
    });
    let mut fit = None;
    let report = on_subject(&campaign, subject, |run| fit = run.identify());
    Identification::new(report, fit)
}

/// The failure that the run is by this standard, if it is one.
fn refutation(standard: &Standard, run: &Run) -> Option<Counterexample> {
    run.scenario.fits(&standard.info).ok()?;
    let mut run = run.clone();
    let finding = standard.judge(&mut run);
    Some(Counterexample { violation: finding.violation?, run, passed_over: finding.passed_over })
}

/// Whether the run is no failure by this standard.
pub(super) fn holds(standard: &Standard, run: &Run) -> bool {
    refutation(standard, run).is_none()
}

/// What came of trying one design.
pub(super) struct Trial {
    pub(super) standard: Standard,
    pub(super) tally: Tally,
    pub(super) ending: Option<Ending>,
}

impl Trial {
    pub(super) fn failure(&self) -> Option<&Counterexample> {
        if let Some(Ending::Found(_, found)) = &self.ending { Some(found) } else { None }
    }
}

impl CampaignRun<'_> {
    /// The subject under each design that it could declare, narrowest first.
    pub(super) fn designs(&self) -> impl Iterator<Item = Standard> {
        // A bucket that starts empty may be dropped and refuse, which would excuse nearly any limiter.
        let starts_empty = LazyCell::new(|| self.refuses_a_first_hit());
        self.all_designs().filter(move |it| it.info.profile.starts != Some(Starts::Empty) || *starts_empty)
    }

    /// For a service that is checked as `any`, the narrower designs that its answers are also held against.
    pub(super) fn designs_to_compare(&self) -> Option<Vec<Standard>> {
        let info = &self.standard.info;
        (info.service.is_some() && is_any(&self.standard)).then_some(())?;
        // One key's few bursts in real time would fit nearly any of them.
        if info.has_clock(ServiceClock::Real) && info.profile.keys == KeyKind::One {
            return Some(Vec::new());
        }
        let ignored = RULES_LEFT_OUT.into_iter().fold(self.standard.ignored, Rules::with);
        let designs =
            self.all_designs().filter(|it| !is_any(it) && it.info.profile.starts != Some(Starts::Empty));
        // A bucket that steps by windows holds most windows and logs too, so one of those on a coarse clock goes first.
        let (loose, narrow): (Vec<_>, Vec<_>) = (designs.map(|design| Standard { ignored, ..design }))
            .partition(|it| it.info.profile.refill == Some(Refill::Window));
        let can_be_coarse = info.profile.clock_slack_in_force() < COARSE_CLOCK_MS
            && info.profile.window_min_ms >= 3 * COARSE_CLOCK_MS;
        let mut coarse = if can_be_coarse { narrow.clone() } else { Vec::new() };
        coarse.iter_mut().for_each(|it| it.info.profile.clock_slack_ms = Some(COARSE_CLOCK_MS));
        Some([narrow, coarse, loose].concat())
    }

    fn all_designs(&self) -> impl Iterator<Item = Standard> {
        let info = &self.standard.info;
        let mut profiles = info.profile.designs(info.can(Ability::Policy));
        // A key is as new after a block, its grid included, and some grid explains any log's first refusal.
        if info.can(Ability::Block) {
            let is_narrower = |it: &Profile| it.is_fixed_window() || it.algorithm == Algorithm::SlidingLog;
            profiles.sort_by_key(|it| it.anchor == Anchor::PerKey || !is_narrower(it));
        }
        let designs = profiles.into_iter().map(|profile| {
            let mut standard = self.standard.clone();
            standard.info.profile = profile;
            standard
        });
        designs.filter(|design| design.info.validate().is_ok())
    }

    fn refuses_a_first_hit(&self) -> bool {
        let run = self.trials().run(self.standard.info.ordinary_scenario());
        run.is_some_and(|run| {
            run.history.records[0].outcome.answer().is_some_and(|said| said.allowed == Some(false))
        })
    }

    /// Searches for a failure as a campaign would, if the subject were judged by this standard.
    pub(super) fn try_standard(&self, standard: Standard, cases: u64, budget: &mut Budget) -> Trial {
        let (generator, seed) = (self.generator(&standard, None), self.campaign.seed);
        let source =
            Arc::new(Source::Generated { generator, seed, shard: Shard { index: 0, count: 1 }, cases });
        let search = CaseRunner {
            source,
            first_unit: 0,
            standard: standard.clone(),
            jobs: self.campaign.jobs,
            designs: None,
        };
        let (tally, ending) = search.run(&self.pool, budget, &mut |tally, spent| {
            let (subject, elapsed) = (&standard.info.name, self.began.elapsed());
            self.tell(Progress::Searching {
                subject,
                cases: tally.cases,
                calls: tally.calls,
                elapsed,
                spent,
            });
        });
        Trial { standard, tally, ending }
    }

    /// Tries designs up to the first that does not fail. A run that was one's failure may rule out others.
    pub(super) fn try_designs(
        &self,
        designs: impl Iterator<Item = Standard>,
        mut search: impl FnMut(Standard) -> Trial,
    ) -> Vec<Trial> {
        let (mut trials, mut runs) = (Vec::new(), Vec::<Run>::new());
        for standard in designs {
            let trial = match runs.iter().find_map(|run| refutation(&standard, run)) {
                Some(found) => Trial {
                    standard,
                    tally: Tally::default(),
                    ending: Some(Ending::Found(0, Box::new(found))),
                },
                None => {
                    let trial = search(standard);
                    runs.extend(trial.failure().map(|found| found.run.clone()));
                    trial
                }
            };
            let is_last = trial.failure().is_none()
                && !(trial.ending.is_none() && trial.tally.only_refused(&trial.standard.info));
            trials.push(trial);
            if is_last {
                break;
            }
        }
        trials
    }

    fn identify(&mut self) -> Option<Fit> {
        self.bound_costs();
        let (info, chosen) = (&self.standard.info, self.campaign.cases);
        let (cases, allowance) =
            (chosen.unwrap_or(info.cases()), chosen.is_none().then(|| search_allowance(info)));
        let mut trials = self.try_designs(self.designs(), |standard| {
            self.try_standard(standard, cases, &mut Budget::new(None, allowance))
        });
        let mut last = trials.pop()?;
        if let Some(found) = last.failure().cloned() {
            trials.iter().chain([&last]).for_each(|trial| self.tally.add(&trial.tally));
            self.show(last.standard, &found);
            return None;
        }
        match last.ending.take() {
            Some(Ending::Unusable(cause)) => self.report.problems.push(cause),
            _ if self.campaign.timeouts.is_stopped() => {
                self.report.problems.push("it was interrupted".into())
            }
            _ => {}
        }
        let (mut fit, is_any) = (Fit::new(&last.standard.info), is_any(&last.standard));
        self.tally = last.tally;
        trials.retain(|trial| trial.failure().is_some() && !self::is_any(&trial.standard));
        if is_any
            && self.report.problems.is_empty()
            && let Some(nearest) = self.nearest(&last.standard, &trials)
        {
            fit.nearest = Some(nearest.standard.info.profile);
            self.show(nearest.standard.clone(), nearest.failure()?);
        }
        self.standard = last.standard;
        Some(fit)
    }

    /// Of the designs that failed, the one that comes closest on the same cases.
    fn nearest<'t>(&self, any: &Standard, failed: &'t [Trial]) -> Option<&'t Trial> {
        let (generator, seed) = (self.generator(any, None), self.campaign.seed);
        let cases = (0..CASES_COMPARED.min(self.tally.cases)).map(|case| generator.case(seed, case));
        let cases = Vec::from_iter(cases.filter(|case| case.calls() <= CALLS_COMPARED).map(Arc::new));
        let runs = self.trials().on_worker(move |executor, _| {
            Ok(Vec::from_iter(cases.iter().map_while(|case| executor.run(Arc::clone(case)).ok())))
        })?;
        let failures = |trial: &Trial| runs.iter().filter(|run| !holds(&trial.standard, run)).count();
        let counted = Vec::from_iter(failed.iter().map(|trial| (trial, failures(trial))));
        let fewest = counted.iter().map(|&(_, failures)| failures).min()?;
        // A looser twin fails fewer whatever the subject is, so it must do much better than a narrower one.
        counted.into_iter().find(|&(_, failures)| failures <= 3 * fewest).map(|(trial, _)| trial)
    }

    /// Adds a failure under this standard to the report, shrunk.
    fn show(&mut self, standard: Standard, found: &Counterexample) {
        self.standard = standard;
        if let Err(cause) = self.examine(found, None, Vec::new) {
            self.report.problems.push(cause);
        }
    }
}

pub(super) fn is_any(standard: &Standard) -> bool {
    standard.info.profile.algorithm == Algorithm::Any
}

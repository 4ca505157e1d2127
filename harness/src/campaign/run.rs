//! One campaign on one subject, from connecting to the end of the search.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::budget::{Budget, real_waits, search_allowance};
use super::cases::{CaseRunner, Ending, Tally};
use super::known::Standard;
use super::source::Source;
use super::world::World;
use super::{Campaign, Progress, Saved, costs};
use crate::generate::Generator;
use crate::info::ServiceClock;
use crate::report::{Mode, Skip, SubjectReport};
use crate::run::WorkerPool;
use crate::scenario::Scenario;
use crate::{Ability, Focus, Subject};

pub(super) struct CampaignRun<'a> {
    pub(super) campaign: &'a Campaign,
    pub(super) subject: Subject,
    pub(super) standard: Standard,
    pub(super) pool: Arc<WorkerPool>,
    pub(super) began: Instant,
    /// A bound on generated costs, if the subject's time grows with them.
    pub(super) cost_max: Option<u64>,
    pub(super) tally: Tally,
    /// The narrower designs that a service has fitted so far.
    pub(super) designs: Option<Arc<Mutex<Vec<Standard>>>>,
    pub(super) report: SubjectReport,
}

pub(super) fn on_subject<'a>(
    campaign: &'a Campaign,
    subject: Subject,
    work: impl FnOnce(&mut CampaignRun<'a>),
) -> SubjectReport {
    let (began, mut report) = (Instant::now(), SubjectReport::empty(subject.name(), campaign.seed));
    let (pool, mut info) = match WorkerPool::start(&subject.connect(), campaign.timeouts.clone()) {
        Ok(started) => started,
        Err(error) => {
            report.problems.push(error.to_string());
            return SubjectReport { elapsed: began.elapsed(), ..report };
        }
    };
    report.name.clone_from(&info.name);
    // The case that waits takes up to half as long again as a rest, and others come before it.
    info.longest_wait_ms =
        campaign.time.map_or(0, |time| time.as_millis() as u64 / 2).max(info.longest_wait_ms);
    info.largest_case = campaign.largest_case.or(info.largest_case);
    let (tally, standard) =
        (Tally::default(), Standard { info, ignored: campaign.ignored, known: Vec::new() });
    let mut run = CampaignRun {
        campaign,
        subject,
        standard,
        pool,
        began,
        cost_max: None,
        tally,
        designs: None,
        report,
    };
    campaign.waivers.iter().for_each(|waiver| run.waive(waiver));
    work(&mut run);
    run.finish()
}

impl CampaignRun<'_> {
    pub(super) fn check(&mut self) {
        let campaign = self.campaign;
        self.designs = self.designs_to_compare().map(|designs| Arc::new(Mutex::new(designs)));
        match campaign.replay_from.as_deref().filter(|folder| folder.exists()).map(Saved::load) {
            Some(Err(error)) => return self.report.problems.push(error.to_string()),
            Some(Ok(saved)) if !self.run_saved(&saved) => return,
            _ => {}
        }
        let (seed, shard, info) = (campaign.seed, campaign.shard, &self.standard.info);
        if let Some(Focus::Ability(ability)) = campaign.focus
            && !info.can(ability)
        {
            return self
                .report
                .problems
                .push(format!("nothing was checked: it does not offer `{}`", ability.name()));
        }
        // However long the subject took to start, the search gets a fifth of the time.
        let deadline = campaign
            .time
            .and_then(|time| self.began.checked_add(time).max(Instant::now().checked_add(time / 5)));
        // A number of cases that somebody chose is kept, and shards must add up to the whole.
        let adapts =
            campaign.cases.or(info.default_cases).is_none() && campaign.time.is_none() && shard.count == 1;
        let allowance = (adapts && !campaign.exhaustive).then(|| search_allowance(info));
        if info.has_clock(ServiceClock::Real) && info.can_wait_out_a_rest() {
            self.tell(Progress::Waiting { subject: &info.name, time: real_waits(info) });
        }
        let source = if campaign.exhaustive {
            self.report.mode = Mode::Exhaustive;
            Source::World(World::new(info), shard)
        } else {
            let default_cases = info.cases().div_ceil(if campaign.focus.is_some() { 4 } else { 1 });
            let cases =
                campaign.cases.unwrap_or(if campaign.time.is_some() { u64::MAX } else { default_cases });
            self.bound_costs();
            Source::Generated {
                generator: self.generator(&self.standard, campaign.focus),
                seed,
                shard,
                cases,
            }
        };
        if let Some(Ending::CutShort) = self.search(source, &[], Budget::new(deadline, allowance)) {
            self.report.ended_after = allowance.filter(|_| !campaign.timeouts.is_stopped());
            self.report.is_cut_short = shard.count == 1;
            if campaign.exhaustive {
                self.report.problems.push("the exhaustive search was cut short".into());
            }
        }
    }

    pub(super) fn bound_costs(&mut self) {
        let info = &self.standard.info;
        self.cost_max = info.can(Ability::Cost).then(|| costs::affordable(&self.pool, info)).flatten();
    }

    pub(super) fn generator(&self, standard: &Standard, focus: Option<Focus>) -> Generator {
        let mut info = standard.info.clone();
        info.profile.cost_max = self.cost_max.unwrap_or(info.profile.cost_max);
        Generator::new(info, focus)
    }

    pub(super) fn replay(&mut self, saved: &[Saved]) {
        self.report.mode = Mode::Replay;
        self.run_saved(saved);
    }

    /// The scenario, unless it does not fit the subject, in which case the report says so.
    pub(super) fn fitting(&mut self, saved: &Saved) -> Option<Arc<Scenario>> {
        let scenario = saved.for_subject(&self.standard.info);
        let fits = scenario.fits(&self.standard.info);
        fits.map_err(|why| self.report.unfit.push(Skip::new(saved.name(), why))).ok().map(|()| scenario)
    }

    /// False if the campaign is over.
    fn run_saved(&mut self, saved: &[Saved]) -> bool {
        let (scenarios, fitting): (_, Vec<_>) =
            saved.iter().filter_map(|saved| Some((self.fitting(saved)?, saved))).unzip();
        let ending = self.search(Source::Listed(scenarios), &fitting, Budget::new(None, None));
        self.report.replayed = self.tally.cases;
        ending.is_none()
    }

    pub(super) fn tell(&self, progress: Progress<'_>) {
        self.campaign.listener.iter().for_each(|listener| listener(progress));
    }

    /// Runs a source to its end, or to the first failure unless more are wanted. Says why, if it ends the campaign.
    fn search(&mut self, source: Source, saved: &[&Saved], mut budget: Budget) -> Option<Ending> {
        let (campaign, source, mut first_unit) = (self.campaign, Arc::new(source), 0);
        while first_unit < source.units() {
            let (standard, jobs, designs) = (self.standard.clone(), campaign.jobs, self.designs.clone());
            let search = CaseRunner { source: Arc::clone(&source), first_unit, standard, jobs, designs };
            let (tally, ending) = search.run(&self.pool, &mut budget, &mut |tally, spent| {
                let elapsed = self.began.elapsed();
                let spent =
                    campaign.time.map_or(0.0, |time| elapsed.div_duration_f64(time)).max(spent).min(1.0);
                let (cases, calls) = (self.tally.cases + tally.cases, self.tally.calls + tally.calls);
                self.tell(Progress::Searching {
                    subject: &self.standard.info.name,
                    cases,
                    calls,
                    elapsed,
                    spent,
                });
            });
            self.tally.add(&tally);
            let ending = ending?;
            let cause = match &ending {
                Ending::CutShort => return Some(ending),
                Ending::Unusable(cause) => cause.clone(),
                Ending::Found(_, found) if self.standard.info.needs_verdict() && found.lacks_verdict() => {
                    "a hit was answered without `allowed`, which its profile needs: only a fixed window with no block \
                     can be judged by its counts alone".into()
                }
                &Ending::Found(unit, ref found) => {
                    let saved = saved.get(unit as usize).copied();
                    let examined = self
                        .pool
                        .audit()
                        .and_then(|()| self.examine(found, saved, || source.cases_before(unit)));
                    // A part of the small world is begun again, since it holds more than the one history.
                    first_unit = unit + u64::from(!matches!(*source, Source::World(..)));
                    match examined {
                        Ok(true) if !campaign.keep_going && self.report.mode != Mode::Replay => {
                            return Some(ending);
                        }
                        Ok(_) => continue,
                        Err(cause) => cause,
                    }
                }
            };
            self.report.problems.push(cause);
            return Some(ending);
        }
        None
    }
}

//! One campaign on one subject, from connecting to the report.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use super::cases::{CaseRunner, Counterexample, Ending, Tally};
use super::investigate::{Conclusion, Investigation};
use super::source::Source;
use super::world::World;
use super::{Campaign, Progress, Saved, costs, hints};
use crate::generate::Generator;
use crate::info::SubjectInfo;
use crate::report::{Failure, Mode, Skip, SubjectReport};
use crate::rule::Rules;
use crate::run::{DEFAULT_TIMEOUT, WorkerPool};
use crate::scenario::Scenario;
use crate::text::counted;
use crate::{Ability, Rule, Subject};

pub(super) struct CampaignRun<'a> {
    campaign: &'a Campaign,
    subject: Subject,
    info: SubjectInfo,
    pool: Arc<WorkerPool>,
    began: Instant,
    tally: Tally,
    /// The ignored rules, and those already reported.
    muted: Rules,
    report: SubjectReport,
}

pub(super) fn on_subject<'a>(
    campaign: &'a Campaign,
    subject: Subject,
    work: impl FnOnce(&mut CampaignRun<'a>),
) -> SubjectReport {
    let (began, mut report) = (Instant::now(), SubjectReport::empty(subject.name(), campaign.seed));
    let (pool, info) = match WorkerPool::start(&subject.connect, campaign.timeouts.clone()) {
        Ok(started) => started,
        Err(error) => {
            report.problems.push(error.to_string());
            return report;
        }
    };
    report.name.clone_from(&info.name);
    let (tally, muted) = (Tally::default(), campaign.ignored);
    let mut run = CampaignRun { campaign, subject, info, pool, began, tally, muted, report };
    if run.info.can(Ability::Policy) || run.info.profile.nearest_window(1).is_some() {
        work(&mut run);
    } else {
        run.report.problems.push(
            "its profile allows no window length: see `window_min_ms`, `window_max_ms` and `window_step_ms`"
                .into(),
        );
    }
    run.finish()
}

impl CampaignRun<'_> {
    pub(super) fn check(&mut self) {
        let campaign = self.campaign;
        match campaign.replay_from.as_deref().filter(|folder| folder.exists()).map(Saved::load) {
            Some(Err(error)) => return self.report.problems.push(error.to_string()),
            Some(Ok(saved)) if !self.run_saved(&saved) => return,
            _ => {}
        }
        let (seed, shard) = (campaign.seed, campaign.shard);
        let source = if campaign.exhaustive {
            self.report.mode = Mode::Exhaustive;
            Source::World(World::new(&self.info), shard)
        } else {
            let default_cases = self.info.cases().div_ceil(if campaign.focus.is_some() { 4 } else { 1 });
            let cases =
                campaign.cases.unwrap_or(if campaign.time.is_some() { u64::MAX } else { default_cases });
            Source::Generated { generator: self.generator(), seed, shard, cases }
        };
        self.search(source, &[]);
    }

    fn generator(&mut self) -> Generator {
        let mut info = self.info.clone();
        if info.can(Ability::Cost)
            && let Some(most) = costs::affordable(&self.pool, &info)
        {
            info.profile.cost_max = most;
            self.report
                .skipped
                .push(Skip::new(format!("costs over {most}"), "a hit's time grows with its cost"));
        }
        Generator::new(info, self.campaign.focus)
    }

    pub(super) fn replay(&mut self, saved: &[Saved]) {
        self.report.mode = Mode::Replay;
        self.run_saved(saved);
    }

    /// False if the campaign is over.
    fn run_saved(&mut self, saved: &[Saved]) -> bool {
        let (mut scenarios, mut fitting) = (Vec::new(), Vec::new());
        for saved in saved {
            let scenario = saved.for_subject(&self.info);
            match scenario.fits(&self.info) {
                Ok(()) => {
                    scenarios.push(scenario);
                    fitting.push(saved);
                }
                Err(why) => {
                    let name =
                        saved.path().map_or_else(|| "a scenario".into(), |path| path.display().to_string());
                    self.report.unfit.push(Skip::new(name, why));
                }
            }
        }
        let goes_on = self.search(Source::Listed(scenarios), &fitting);
        self.report.replayed = self.tally.cases;
        goes_on
    }

    fn tell(&self, progress: Progress<'_>) {
        self.campaign.listener.iter().for_each(|listener| listener(progress));
    }

    /// Runs a source to its end, or to the first failure unless more are wanted. False if the campaign is over.
    fn search(&mut self, source: Source, saved: &[&Saved]) -> bool {
        let (campaign, source, mut first_unit) = (self.campaign, Arc::new(source), 0);
        let is_listed = matches!(*source, Source::Listed(_));
        let deadline = campaign.time.filter(|_| !is_listed).and_then(|time| Instant::now().checked_add(time));
        while first_unit < source.units() {
            let (info, muted, jobs) = (self.info.clone(), self.muted, campaign.jobs);
            let search = CaseRunner { source: Arc::clone(&source), first_unit, info, muted, deadline, jobs };
            let (tally, ending) = search.run(&self.pool, &mut |tally, units| {
                let elapsed = self.began.elapsed();
                let by_time = campaign.time.map_or(0.0, |time| elapsed.div_duration_f64(time));
                let spent = (units as f64 / source.units() as f64).max(by_time).min(1.0);
                let (cases, calls) = (self.tally.cases + tally.cases, self.tally.calls + tally.calls);
                self.tell(Progress::Searching { subject: &self.info.name, cases, calls, elapsed, spent });
            });
            self.tally.add(&tally);
            match ending {
                None => break,
                Some(Ending::Unusable(cause)) => self.report.problems.push(cause),
                Some(Ending::CutShort) if campaign.exhaustive => {
                    self.report.problems.push("the exhaustive search was cut short".into())
                }
                Some(Ending::CutShort) => {}
                Some(Ending::Found(unit, found)) => {
                    if let Err(cause) = self.pool.audit() {
                        self.report.problems.push(cause);
                        return false;
                    }
                    self.examine(*found, saved.get(unit as usize).copied());
                    // A part of the small world is begun again, since it holds more than the one history.
                    first_unit = unit + u64::from(!matches!(*source, Source::World(..)));
                    if campaign.keep_going || self.report.mode == Mode::Replay {
                        continue;
                    }
                }
            }
            return false;
        }
        true
    }

    /// Shrinks a failure, unless it is a scenario file being replayed, and adds it to the report.
    fn examine(&mut self, found: Counterexample, saved: Option<&Saved>) {
        let (campaign, subject) = (self.campaign, &self.info.name);
        let is_replay = self.report.mode == Mode::Replay;
        let shrinks = !is_replay || saved.is_some_and(|saved| saved.scenario().is_none());
        let (found_calls, cases) = (found.run.scenario.calls(), self.tally.cases);
        if shrinks {
            self.tell(Progress::Found { subject, rule: found.violation.rule, cases, calls: found_calls });
        }
        let investigation = Investigation {
            info: self.info.clone(),
            muted: self.muted,
            timeout: campaign.timeouts.timeout,
            shrinks,
        };
        let (Conclusion { found, is_flaky }, supervised) =
            investigation.run(&self.pool, found, &mut |calls, tries| {
                self.tell(Progress::Shrinking { subject, calls, tries })
            });
        self.report.problems.extend(supervised.err());

        let wants_hint = campaign.hints && !is_replay && !is_flaky && self.report.failures.is_empty();
        let hint = wants_hint
            .then(|| hints::find(&self.pool, &found, &self.info, campaign.ignored, campaign.seed))
            .flatten();
        let mut failure = Failure::new(found.violation, found.run, self.info.clone());
        let (rule, scenario) = (failure.rule(), &mut failure.scenario);
        let unchanged = saved.filter(|saved| saved.scenario() == Some(scenario));
        if unchanged.is_none() {
            (scenario.note, scenario.subject, scenario.rule) =
                (None, Some(subject.clone()), Some(rule.name().into()));
        }
        let file = unchanged.and_then(Saved::path).map(Path::to_owned).or_else(|| self.save(scenario));
        let replay = file.as_deref().and_then(|file| self.replay_command(file));
        if !is_replay {
            self.muted = self.muted.with(rule);
        }
        self.report.failures.push(Failure {
            found_after: cases,
            found_calls,
            is_flaky,
            hint,
            file,
            replay,
            ..failure
        });
    }

    fn save(&mut self, scenario: &Scenario) -> Option<PathBuf> {
        let saved = scenario.save_in(self.campaign.save_in.as_ref()?);
        saved.map_err(|error| self.report.problems.push(error.to_string())).ok()
    }

    fn replay_command(&self, file: &Path) -> Option<String> {
        let (campaign, file) = (self.campaign, file.to_str()?);
        let file = if file.starts_with('-') { format!("./{file}") } else { file.into() };
        let mut words = vec![campaign.program.clone(), "replay".into(), file];
        for rule in Rule::ALL.iter().filter(|&&rule| self.muted.has(rule)) {
            words.extend(["--ignore".into(), rule.name().replace(' ', "-")]);
        }
        if campaign.timeouts.timeout != DEFAULT_TIMEOUT {
            words.extend(["--timeout".into(), format!("{}ms", campaign.timeouts.timeout.as_millis())]);
        }
        shlex::try_join(words.iter().chain(self.subject.replay_arguments.as_ref()?).map(String::as_str)).ok()
    }

    fn skips(&self) -> Vec<Skip> {
        let (info, mut skips) = (&self.info, Vec::new());
        for &ability in Ability::ALL.iter().filter(|&&ability| !info.can(ability)) {
            let is_moot = info.can(Ability::Policy)
                && matches!(ability, Ability::Peek | Ability::Refund | Ability::Cost);
            skips.push(Skip::new(
                ability.name(),
                if is_moot { "it does not apply to a policy" } else { "it is not offered" },
            ));
        }
        if info.profile.real_clock {
            skips.push(Skip::new("clock moves", "its clock cannot be controlled"));
        }
        if self.tally.cut_short > 0 {
            let what = format!("the end of {}", counted(self.tally.cut_short, "large case"));
            skips.push(Skip::new(what, "the store had slowed to under 2,000 calls a second"));
        }
        // A shrunk scenario may break a rule that no case as generated had put to the test.
        for &rule in Rule::ALL
            .iter()
            .filter(|&&rule| self.report.failures.iter().all(|failure| failure.rule() != rule))
        {
            let ignored = self.campaign.ignored.has(rule).then_some(Skip::IGNORED);
            skips.extend(
                ignored.or(self.tally.coverage.why_skipped(rule)).map(|why| Skip::new(rule.name(), why)),
            );
        }
        skips
    }

    fn finish(mut self) -> SubjectReport {
        self.pool.close_sessions();
        self.report.skipped.extend(self.skips());
        let (Tally { cases, calls, reached, digest, undecided, coverage, .. }, mut report) =
            (self.tally, self.report);
        if undecided > 0 {
            report.problems.push(format!("the judge ran out of budget on {}", counted(undecided, "case")));
        }
        let is_checked = |&rule: &Rule| !self.campaign.ignored.has(rule) && coverage.could_apply(rule);
        if report.problems.is_empty() && (cases == 0 || !Rule::ALL.iter().any(is_checked)) {
            let why = match cases {
                1.. => "every rule that applies is ignored",
                0 if report.unfit.is_empty() => "no case ran",
                0 => "no scenario fits this subject",
            };
            report.problems.push(format!("nothing was checked: {why}"));
        }
        if report.mode == Mode::Search
            && self.campaign.focus.is_none()
            && report.failures.is_empty()
            && cases > 0
        {
            report.missed = reached.missed(&self.info);
        }
        (report.cases, report.calls, report.reached, report.digest) = (cases, calls, reached, digest);
        (report.elapsed, report.interrupted) = (self.began.elapsed(), self.campaign.timeouts.is_stopped());
        report
    }
}

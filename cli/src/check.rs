//! `check` and `replay`.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use ratetwin::{Campaign, FAILURES_FOLDER, Report, Saved, Subject, SubjectReport, Verdict};
use ratetwin_subjects::{BuiltIn, Kind};

use crate::arguments::{Check, Common, Replay, Search};
use crate::output::Output;

/// Signals often come in pairs, as `timeout` sends them. Only one that comes this long after the first exits at once.
const TIME_TO_WRITE_REPORTS: Duration = Duration::from_secs(15);

pub(crate) fn check(arguments: Check) -> Result<Verdict, String> {
    let subjects = subjects(&arguments.subjects, &arguments.common.search)?;
    let mut output = Output::prepare(&arguments.common)?;
    let (mut campaign, stop) = saving_campaign(&arguments.common, &output)?;
    campaign = arguments.cases.into_iter().fold(campaign, Campaign::cases);
    campaign = arguments.time.into_iter().fold(campaign, Campaign::time);
    campaign = arguments.largest_case.into_iter().fold(campaign, Campaign::largest_case);
    campaign = arguments.shard.into_iter().fold(campaign, Campaign::shard);
    campaign =
        arguments.common.save.iter().fold(campaign, Campaign::replay_first).exhaustive(arguments.exhaustive);

    let reports = until_stopped(&subjects, &stop).map(|subject| campaign.check(subject));
    let report = Report::new(reports.inspect(|report| output.show(report)));
    output.show_unchecked(subjects.len() - report.subjects().len());
    output.finish(&report)
}

pub(crate) fn replay(arguments: Replay) -> Result<Verdict, String> {
    let subjects = subjects(&arguments.subject, &arguments.common.search)?;
    let saved = load(&arguments.paths)?;
    let mut output = Output::prepare(&arguments.common)?;
    let (campaign, stop) = saving_campaign(&arguments.common, &output)?;

    let mut reports: Vec<SubjectReport> =
        until_stopped(&subjects, &stop).map(|subject| campaign.replay(subject, &saved)).collect();
    let unchecked = subjects.len() - reports.len();
    // Of subjects that nobody named, only those that something fits are of interest.
    let fits_some = |report: &SubjectReport| report.unfit().len() < saved.len();
    if arguments.subject.is_empty() && reports.iter().any(fits_some) {
        reports.retain(fits_some);
    }
    reports.iter().for_each(|report| output.show(report));
    output.show_unchecked(unchecked);
    output.finish(&Report::new(reports))
}

fn load(paths: &[PathBuf]) -> Result<Vec<Saved>, String> {
    let mut saved = Vec::new();
    for path in paths {
        let found = Saved::load(path).map_err(|error| error.to_string())?;
        if found.is_empty() {
            return Err(format!("{} holds no scenario files", path.display()));
        }
        saved.extend(found);
    }
    Ok(saved)
}

/// The first is always taken, so that there is something to report.
fn until_stopped<'a>(subjects: &'a [Subject], stop: &'a AtomicBool) -> impl Iterator<Item = &'a Subject> {
    subjects.iter().take(1).chain(subjects.iter().skip(1).take_while(|_| !stop.load(Ordering::Relaxed)))
}

pub(crate) fn subjects(names: &[String], search: &Search) -> Result<Vec<Subject>, String> {
    let overridden =
        |subject: Subject| search.profile.iter().try_fold(subject, |it, json| it.overriding(json));
    let subjects = named(names, search)?.into_iter().map(overridden);
    subjects.collect::<Result<_, _>>().map_err(|error| format!("--profile: {error}"))
}

fn named(names: &[String], search: &Search) -> Result<Vec<Subject>, String> {
    if search.command.is_empty() && std::env::args_os().next_back().is_some_and(|last| last == "--") {
        return Err("`--` must be followed by the adapter's command, or the service's".into());
    }
    if let Some(service) = search.service.subject(&search.command)? {
        return Ok(vec![service]);
    }
    if !search.command.is_empty() {
        return Ok(vec![Subject::command(&search.command)]);
    }
    if names.is_empty() {
        return Ok(BuiltIn::all()
            .filter(|built_in| built_in.kind() == Kind::Production)
            .map(|built_in| built_in.subject())
            .collect());
    }
    names
        .iter()
        .map(|name| {
            BuiltIn::named(name).map(|built_in| built_in.subject()).ok_or_else(|| unknown_subject(name))
        })
        .collect()
}

fn unknown_subject(name: &str) -> String {
    let similarity = |known: &&str| {
        (strsim::jaro(name, known.trim_start_matches("zoo:")).max(strsim::jaro(name, known)) * 100.0) as u8
    };
    let nearest = BuiltIn::all()
        .map(|built_in| built_in.name())
        .filter(|known| similarity(known) > 80)
        .max_by_key(similarity);
    let suggestion = nearest.map_or_else(String::new, |nearest| format!(" (did you mean {nearest}?)"));
    format!(
        "unknown subject {name:?}{suggestion}; `ratetwin list` names them all, and an adapter's command goes after `--`"
    )
}

/// The campaign that the options describe, and the flag that Ctrl-C sets to end it.
pub(crate) fn campaign<R>(
    search: &Search,
    output: &Output<R>,
) -> Result<(Campaign, Arc<AtomicBool>), String> {
    let stop = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&stop);
    let mut first_signal = None;
    let on_signal = move || {
        flag.store(true, Ordering::Relaxed);
        if first_signal.get_or_insert_with(Instant::now).elapsed() >= TIME_TO_WRITE_REPORTS {
            std::process::exit(crate::INCONCLUSIVE.into());
        }
    };
    ctrlc::set_handler(on_signal).map_err(|error| format!("cannot handle Ctrl-C: {error}"))?;

    let meter = output.meter();
    let campaign = Campaign::new()
        .on_progress(move |progress| meter.tell(progress))
        .jobs(search.jobs.into())
        .timeout(search.timeout)
        .stop_on(Arc::clone(&stop));
    let campaign = search.ignore.iter().copied().fold(campaign, Campaign::ignore);
    Ok((search.seed.into_iter().fold(campaign, Campaign::seed), stop))
}

/// The same, for a command that saves failures and knows of earlier ones.
fn saving_campaign(common: &Common, output: &Output) -> Result<(Campaign, Arc<AtomicBool>), String> {
    let (campaign, stop) = campaign(&common.search, output)?;
    let program = std::env::args_os().next();
    let campaign = campaign
        .keep_going(common.keep_going)
        .save_in(common.save.clone().unwrap_or_else(|| FAILURES_FOLDER.into()))
        .program(program.map_or_else(|| "ratetwin".into(), |program| program.to_string_lossy().into_owned()));
    Ok((load(&common.waive)?.into_iter().fold(campaign, Campaign::waive), stop))
}

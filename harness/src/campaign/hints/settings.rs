//! The settings that could have a bearing on a failure.

use std::collections::BTreeSet;

use super::probes::{self, Bench, ENDED_KEYS, Probes};
use crate::campaign::cases::Counterexample;
use crate::campaign::trials::Trials;
use crate::history::Run;
use crate::info::SubjectInfo;
use crate::judge::{Problem, without_namespace};
use crate::reply::Outcome;
use crate::scenario::{Op, Scenario};
use crate::{Anchor, Boundary, Charges};

/// An expiry that is further off than this is a wrong unit, and no design.
const MOST_EXPIRY_WINDOWS: u64 = 100;
const TIMER_MS: u64 = i32::MAX as u64;

/// One thing that a store might declare.
pub(super) struct Setting {
    pub(super) meaning: &'static str,
    pub(super) field: &'static str,
    /// The field's value, as an adapter and as Rust would write it.
    pub(super) value: [String; 2],
    /// Whether it asks less of the store, where the others ask for something else.
    pub(super) is_allowance: bool,
    pub(super) declare: Box<dyn Fn(&mut SubjectInfo)>,
    pub(super) probes: Box<dyn Fn(&SubjectInfo) -> Probes>,
}

macro_rules! setting {
    ($meaning:literal, $field:ident: $json:literal = $value:expr, $probes:expr) => {
        Setting {
            value: [format!("{:?}", $json), stringify!($value).into()],
            is_allowance: false,
            ..setting!(@ $meaning, $field, $value, $probes)
        }
    };
    ($meaning:literal, $field:ident: $value:expr, $probes:expr) => {
        Setting { value: [$value.to_string(), $value.to_string()], ..setting!(@ $meaning, $field, $value, $probes) }
    };
    (@ $meaning:literal, $field:ident, $value:expr, $probes:expr) => {
        Setting {
            meaning: $meaning,
            field: stringify!($field),
            value: Default::default(),
            is_allowance: true,
            declare: Box::new(move |info| info.profile = info.profile.$field($value)),
            probes: Box::new($probes),
        }
    };
}

fn shown_by(scenario: &Scenario) -> impl Fn(&SubjectInfo) -> Probes + use<> {
    let scenario = scenario.clone();
    move |_| Probes { showing: vec![scenario.clone()], controls: Vec::new() }
}

pub(super) fn suspects(found: &Counterexample, trials: Trials<'_>) -> Vec<Setting> {
    let (info, run) = (&trials.standard.info, &found.run);
    let mut suspects = vec![
        setting!("windows start on the epoch's grid", anchor: "epoch" = Anchor::Epoch, probes::anchor),
        setting!("windows start at the first hit", anchor: "first-hit" = Anchor::FirstHit, probes::anchor),
        setting!("the instant at which a window ends belongs to the next", boundary: "new" = Boundary::New, probes::boundary),
        setting!("the instant at which a window ends still belongs to it", boundary: "old" = Boundary::Old, probes::boundary),
    ];
    if info.attempt() == Op::Hit {
        suspects.extend([
            setting!("hits over the limit are counted", charges: "all" = Charges::All, probes::charges),
            setting!("hits over the limit are not counted", charges: "admitted" = Charges::Admitted, probes::charges),
        ]);
        suspects.extend((info.profile.window_step_ms == 1).then(|| {
            let probes = |info: &_| probes::window_lengths(info, &[1_500, 60_500], &[1_000, 7_000, 90_000]);
            setting!("windows must be whole seconds", window_step_ms: 1_000, probes)
        }));
    }
    // Those probes know only plain windows. Other designs are tried whole.
    suspects.retain(|_| info.has_plain_windows());
    suspects.extend(of_scenario(found, info));
    suspects.extend(match &found.violation.problem {
        Problem::Unanswered if !run.history.requests.is_empty() => cooldown(&run.scenario, trials),
        Problem::Wait(_) if info.profile.retry_slack_ms < 1_000 && waits_in_seconds(run) => {
            Some(setting!("waits are rounded up to whole seconds", retry_slack_ms: 1_000, shown_by(&run.scenario)))
        }
        Problem::Size { .. } => retention(trials),
        Problem::Expiry { entry, at, allowed } => other_prefix(entry, trials).or_else(|| {
            let late_ms = at.and_then(|at| at.checked_sub(*allowed.end()))?;
            let windows = info.profile.expiry_max_windows.saturating_add(late_ms.div_ceil(run.scenario.window_ms));
            (windows <= MOST_EXPIRY_WINDOWS && info.attempt() == Op::Hit).then(|| {
                setting!("entries are kept for many windows", expiry_max_windows: windows, shown_by(&run.scenario))
            })
        }),
        _ => None,
    });
    suspects.retain(|setting| {
        let mut other = info.clone();
        (setting.declare)(&mut other);
        other.declared() != info.declared()
    });
    suspects
}

/// Those that the shrunk scenario's own values point to.
fn of_scenario(found: &Counterexample, info: &SubjectInfo) -> impl Iterator<Item = Setting> {
    let (run, record) = (&found.run, &found.run.history.records[found.violation.record]);
    let (key_bytes, keys) = (run.keys.text(record.key).len() as u64, run.keys.len() as u64);
    let (scenario, stepped_back) = (run.scenario.clone(), run.scenario.clone());
    let has_reset = record.outcome.answer().is_some_and(|answer| answer.reset_at.is_some());
    let suspects = [
        (has_reset && info.profile.reset_slack_ms < 1_000).then(|| {
            let probes = move |info: &_| probes::rounded_reset(info, &scenario);
            setting!("`reset_at` is up to a second off", reset_slack_ms: 1_000, probes)
        }),
        (run.scenario.window_ms > TIMER_MS).then(|| {
            let probes =
                |info: &_| probes::window_lengths(info, &[2_592_000_000, 7_776_000_000], &[2_073_600_000]);
            setting!("windows must fit a 32-bit timer", window_max_ms: TIMER_MS, probes)
        }),
        (matches!(record.outcome, Outcome::Failed { .. }) && key_bytes > 16).then(|| {
            let probes = move |info: &_| probes::key_length(info, key_bytes - 1);
            setting!("long keys are refused", key_max_bytes: key_bytes - 1, probes)
        }),
        (keys > 16).then(|| {
            let probes = move |info: &_| probes::capacity(info, keys - 1);
            setting!("it holds only so many keys", capacity: keys - 1, probes)
        }),
        run.history.records.iter().any(|record| record.latest > record.now).then(|| {
            let probes = move |info: &_| probes::step_back(info, &stepped_back);
            setting!("the clock must not step back", backward: false, probes)
        }),
    ];
    suspects.into_iter().flatten()
}

fn waits_in_seconds(run: &Run) -> bool {
    let mut waits = run.history.records.iter().filter_map(|record| record.outcome.answer()?.wait_ms());
    waits.all(|ms| ms % 1_000.0 == 0.0)
}

/// A breaker fails calls without sending anything, and then closes by itself.
fn cooldown(found: &Scenario, trials: Trials<'_>) -> Option<Setting> {
    let run = trials.run(probes::outage(&trials.standard.info, found))?;
    let (records, requests) = (&run.history.records, &run.history.requests);
    let closed = records.iter().position(|record| record.step > 0 && record.outcome.answer().is_some())?;
    let tripped =
        requests.iter().map(|request| request.senders.start).filter(|&sender| sender < closed).max()?;
    let ms = records[closed].began_ms - records[tripped].ended_ms;
    (tripped + 1 < closed).then(|| {
        setting!("after faults it fails at once for a while, as a circuit breaker does", cooldown_ms: ms, shown_by(&run.scenario))
    })
}

fn retention(trials: Trials<'_>) -> Option<Setting> {
    let run = trials.run(probes::retention(&trials.standard.info))?;
    let swept = run.history.records.iter().find(|record| {
        let size = record
            .outcome
            .answer()
            .and_then(|answer| answer.count)
            .filter(|_| run.step(record).op == Op::Size);
        size.is_some_and(|size| size.get() < ENDED_KEYS.into())
    })?;
    let ms = swept.now - run.scenario.start() - run.scenario.window_ms;
    Some(setting!("ended windows are kept for a while", retain_ms: ms, shown_by(&run.scenario)))
}

/// An entry that is no counter is written beside each key's own, and does not grow with the keys.
fn other_prefix(entry: &str, trials: Trials<'_>) -> Option<Setting> {
    // A name may go on with a date, a sort key or a table.
    let prefix =
        without_namespace(entry).split(|mark: char| mark.is_ascii_digit() || mark == ' ').next()?.to_owned();
    let bench = Bench::new(&trials.standard.info);
    let run = trials.run(bench.of(["alpha", "bravo", "charlie"].map(|key| bench.attempt(key, 1))))?;
    let written = [0, 1, 2].map(|call| numbers_written(&run, call, &prefix));
    let is_shared = written.iter().all(|[other, _]| !other.is_empty() && *other == written[0][0]);
    let has_own = written.iter().all(|[_, own]| !own.is_empty()) && written[0][1] != written[1][1];
    let is_collection = written[0][0].iter().any(|(_, number)| *number == "length");
    let quoted = serde_json::to_string(&prefix).ok()?;
    (is_shared && has_own && !is_collection && !prefix.is_empty()).then(|| Setting {
        meaning: "it keeps an entry that is no key's counter",
        field: "other_prefixes",
        value: [format!("[{quoted}]"), format!("&[{prefix:?}]")],
        is_allowance: false,
        probes: Box::new(shown_by(&run.scenario)),
        declare: Box::new(move |info| info.other_prefixes.push(prefix.clone())),
    })
}

/// The entries and numbers that a call wrote: those with the prefix, and the rest.
fn numbers_written<'a>(run: &'a Run, call: usize, prefix: &str) -> [BTreeSet<(&'a str, &'a str)>; 2] {
    let requests = run.history.requests.iter().filter(|request| request.senders.contains(&call));
    let numbers = requests.flat_map(|request| &request.exchange.changes).flat_map(|change| {
        change.numbers.iter().map(|number| &*number.name).chain([""]).map(|name| (&*change.entry, name))
    });
    numbers.partition::<BTreeSet<_>, _>(|(entry, _)| without_namespace(entry).starts_with(prefix)).into()
}

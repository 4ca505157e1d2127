//! Finding a profile under which a failing store would pass, since it may differ on purpose.

use std::sync::Arc;

use super::Shard;
use super::cases::{CaseRunner, Counterexample};
use super::source::Source;
use crate::generate::Generator;
use crate::info::{Driver, SubjectInfo};
use crate::judge::judge;
use crate::reply::Outcome;
use crate::rule::Rules;
use crate::run::WorkerPool;
use crate::{Anchor, Boundary, Charges, Profile, Rule};

/// One thing that a store might declare.
struct Difference {
    meaning: &'static str,
    field: &'static str,
    /// The field's value, as an adapter and as Rust would write it.
    value: [String; 2],
    declare: Box<dyn Fn(Profile) -> Profile>,
}

macro_rules! difference {
    ($meaning:literal, $field:ident: $json:literal, $value:expr) => {
        difference!($meaning, $field, $value, [format!("{:?}", $json), stringify!($value).into()])
    };
    ($meaning:literal, $field:ident: $value:expr) => {
        difference!($meaning, $field, $value, [$value.to_string(), $value.to_string()])
    };
    ($meaning:literal, $field:ident, $value:expr, $written:expr) => {
        Difference {
            meaning: $meaning,
            field: stringify!($field),
            value: $written,
            declare: Box::new(move |it| it.$field($value)),
        }
    };
}

/// The differences that could have a bearing on this failure.
fn suspects(found: &Counterexample, profile: Profile) -> Vec<Difference> {
    let (run, record) = (&found.run, &found.run.history.records[found.violation.record]);
    let (key_bytes, keys, timer_ms) =
        (run.keys.text(record.key).len() as u64, run.keys.len() as u64, i32::MAX as u64);
    let failed = matches!(record.outcome, Outcome::Failed { .. });
    let rounds =
        profile.reset_slack_ms < 1_000 && record.outcome.answer().is_some_and(|it| it.reset_at.is_some());
    let suspects = [
        (true, difference!("windows start on the epoch's grid", anchor: "epoch", Anchor::Epoch)),
        (true, difference!("windows start at the first hit", anchor: "first-hit", Anchor::FirstHit)),
        (
            true,
            difference!("the instant at which a window ends belongs to the next", boundary: "new", Boundary::New),
        ),
        (
            true,
            difference!("the instant at which a window ends still belongs to it", boundary: "old", Boundary::Old),
        ),
        (true, difference!("hits over the limit are counted", charges: "all", Charges::All)),
        (true, difference!("hits over the limit are not counted", charges: "admitted", Charges::Admitted)),
        (rounds, difference!("`reset_at` is up to a second off", reset_slack_ms: 1_000)),
        (profile.window_step_ms == 1, difference!("windows must be whole seconds", window_step_ms: 1_000)),
        (
            run.scenario.window_ms > timer_ms,
            difference!("windows must fit a 32-bit timer", window_max_ms: timer_ms),
        ),
        (
            failed && key_bytes > 16,
            difference!("long keys are refused", key_max_bytes: key_bytes.saturating_sub(1)),
        ),
        (keys > 16, difference!("it holds only so many keys", capacity: keys.saturating_sub(1))),
        (record.latest > record.now, difference!("the clock must not step back", backward: false)),
    ];
    let suspects =
        suspects.into_iter().filter_map(|(is_suspect, difference)| is_suspect.then_some(difference));
    suspects.filter(|difference| (difference.declare)(profile) != profile).collect()
}

pub(super) fn find(
    pool: &Arc<WorkerPool>,
    found: &Counterexample,
    info: &SubjectInfo,
    ignored: Rules,
    seed: u64,
) -> Option<String> {
    const MOST_DIFFERENCES: u32 = 4;
    let record = &found.run.history.records[found.violation.record];
    let is_about_answers = matches!(record.outcome, Outcome::Answered(_) | Outcome::Failed { .. });
    let has_faults = found.run.scenario.steps.iter().any(|step| step.has_faults() || step.overlap);
    (is_about_answers && !has_faults && found.violation.rule != Rule::QuietWhenRemembered).then_some(())?;

    let suspects = suspects(found, info.profile);
    let mut sets: Vec<u32> =
        (1..1 << suspects.len()).filter(|set: &u32| set.count_ones() <= MOST_DIFFERENCES).collect();
    sets.sort_by_key(|set| set.count_ones());
    let cases = (info.cases() / 4).clamp(1, 512);
    let chosen =
        |set: u32| (0..).zip(&suspects).filter_map(move |(bit, it)| (set >> bit & 1 == 1).then_some(it));
    let set = sets.into_iter().find(|&set| {
        let profile = chosen(set).fold(info.profile, |profile, difference| (difference.declare)(profile));
        let other = SubjectInfo { profile, ..info.clone() };
        let explains_it = found.run.scenario.fits(&other).is_err()
            || judge(&found.run, &other, ignored).violation.is_none();
        explains_it && profile.nearest_window(1).is_some() && passes(pool, other, ignored, seed, cases)
    })?;
    let is_adapter = info.driver == Driver::Adapter;
    let declaration = |Difference { field, value: [json, rust], .. }: &Difference| {
        if is_adapter { format!("\"{field}\": {json}") } else { format!(".{field}({rust})") }
    };
    Some(format!(
        "{}; if that is intended, declare it in the profile with {} (it then passes {cases} cases)",
        Vec::from_iter(chosen(set).map(|difference| difference.meaning)).join(", and "),
        Vec::from_iter(chosen(set).map(declaration)).join(if is_adapter { ", " } else { "" })
    ))
}

fn passes(pool: &Arc<WorkerPool>, info: SubjectInfo, muted: Rules, seed: u64, cases: u64) -> bool {
    let generator = Generator::new(info.clone(), None);
    let source = Arc::new(Source::Generated { generator, seed, shard: Shard { index: 0, count: 1 }, cases });
    let (tally, ending) =
        CaseRunner { source, first_unit: 0, info, muted, deadline: None, jobs: 1 }.run(pool, &mut |_, _| {});
    ending.is_none() && tally.undecided == 0
}

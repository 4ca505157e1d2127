//! Counterexample a profile under which a failing store would pass, since it may differ on purpose.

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
#[derive(Clone, Copy, PartialEq)]
enum Difference {
    Anchor(Anchor),
    Boundary(Boundary),
    Charges(Charges),
    RoundedReset,
    WholeSeconds,
    LongestWindow(u64),
    LongestKey(u64),
    Capacity(u64),
    ForwardOnly,
}

impl Difference {
    fn declare(self, profile: Profile) -> Profile {
        match self {
            Self::Anchor(anchor) => profile.anchor(anchor),
            Self::Boundary(boundary) => profile.boundary(boundary),
            Self::Charges(charges) => profile.charges(charges),
            Self::RoundedReset => profile.reset_slack_ms(1_000),
            Self::WholeSeconds => profile.window_step_ms(1_000),
            Self::LongestWindow(ms) => profile.window_max_ms(ms),
            Self::LongestKey(bytes) => profile.key_max_bytes(bytes),
            Self::Capacity(keys) => profile.capacity(keys),
            Self::ForwardOnly => profile.backward(false),
        }
    }

    /// What it means, the profile's field, and its value in JSON and in Rust.
    fn words(self) -> (&'static str, &'static str, String, String) {
        let named =
            |meaning, field, json: &str, rust: &str| (meaning, field, format!("\"{json}\""), rust.to_owned());
        let plain =
            |meaning, field, value: &dyn ToString| (meaning, field, value.to_string(), value.to_string());
        match self {
            Self::Anchor(Anchor::Epoch) => {
                named("windows start on the epoch's grid", "anchor", "epoch", "Anchor::Epoch")
            }
            Self::Anchor(_) => {
                named("windows start at the first hit", "anchor", "first-hit", "Anchor::FirstHit")
            }
            Self::Boundary(Boundary::New) => named(
                "the instant at which a window ends belongs to the next",
                "boundary",
                "new",
                "Boundary::New",
            ),
            Self::Boundary(_) => named(
                "the instant at which a window ends still belongs to it",
                "boundary",
                "old",
                "Boundary::Old",
            ),
            Self::Charges(Charges::All) => {
                named("hits over the limit are counted", "charges", "all", "Charges::All")
            }
            Self::Charges(_) => {
                named("hits over the limit are not counted", "charges", "admitted", "Charges::Admitted")
            }
            Self::RoundedReset => plain("`reset_at` is up to a second off", "reset_slack_ms", &1_000),
            Self::WholeSeconds => plain("windows must be whole seconds", "window_step_ms", &1_000),
            Self::LongestWindow(ms) => plain("windows must fit a 32-bit timer", "window_max_ms", &ms),
            Self::LongestKey(bytes) => plain("long keys are refused", "key_max_bytes", &bytes),
            Self::Capacity(keys) => plain("it holds only so many keys", "capacity", &keys),
            Self::ForwardOnly => plain("the clock must not step back", "backward", &false),
        }
    }
}

/// The differences that could have a bearing on this failure.
fn suspects(found: &Counterexample, profile: &Profile) -> Vec<Difference> {
    let (run, record) = (&found.run, &found.run.history.records[found.violation.record]);
    let key_bytes = run.keys.text(record.key).len() as u64;
    let failed = matches!(record.outcome, Outcome::Failed { .. });
    let timer_ms = i32::MAX as u64;
    let suspects = [
        (
            true,
            Difference::Anchor(if profile.anchor == Anchor::Epoch {
                Anchor::FirstHit
            } else {
                Anchor::Epoch
            }),
        ),
        (
            true,
            Difference::Boundary(if profile.boundary == Boundary::New {
                Boundary::Old
            } else {
                Boundary::New
            }),
        ),
        (
            true,
            Difference::Charges(if profile.charges == Charges::All {
                Charges::Admitted
            } else {
                Charges::All
            }),
        ),
        (
            profile.reset_slack_ms < 1_000
                && record.outcome.answer().is_some_and(|answer| answer.reset_at.is_some()),
            Difference::RoundedReset,
        ),
        (profile.window_step_ms == 1, Difference::WholeSeconds),
        (run.scenario.window_ms > timer_ms, Difference::LongestWindow(timer_ms)),
        (failed && key_bytes > 16, Difference::LongestKey(key_bytes.saturating_sub(1))),
        (run.keys.len() > 16, Difference::Capacity((run.keys.len() as u64).saturating_sub(1))),
        (record.latest > record.now, Difference::ForwardOnly),
    ];
    suspects.into_iter().filter(|&(is_suspect, _)| is_suspect).map(|(_, difference)| difference).collect()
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

    let suspects = suspects(found, &info.profile);
    let mut sets: Vec<u32> =
        (1..1 << suspects.len()).filter(|set: &u32| set.count_ones() <= MOST_DIFFERENCES).collect();
    sets.sort_by_key(|set| set.count_ones());
    let cases = (info.cases() / 4).clamp(1, 512);
    sets.into_iter().find_map(|set| {
        let chosen = || {
            suspects
                .iter()
                .enumerate()
                .filter(move |(bit, _)| set >> bit & 1 == 1)
                .map(|(_, &difference)| difference)
        };
        let other = SubjectInfo {
            profile: chosen().fold(info.profile, |profile, difference| difference.declare(profile)),
            ..info.clone()
        };
        let explains_it = found.run.scenario.fits(&other).is_err()
            || judge(&found.run, &other, ignored).violations.is_empty();
        (explains_it
            && other.profile.nearest_window(1).is_some()
            && passes(pool, other, ignored, seed, cases))
        .then(|| {
            let declaration = |(_, field, json, rust)| match info.driver {
                Driver::Adapter => format!("\"{field}\": {json}"),
                _ => format!(".{field}({rust})"),
            };
            let meanings: Vec<&str> = chosen().map(|difference| difference.words().0).collect();
            let declarations: Vec<String> =
                chosen().map(|difference| declaration(difference.words())).collect();
            let separator = if info.driver == Driver::Adapter { ", " } else { "" };
            format!(
                "{}; if that is intended, declare it in the profile with {} (it then passes {cases} cases)",
                meanings.join(", and "),
                declarations.join(separator)
            )
        })
    })
}

fn passes(pool: &Arc<WorkerPool>, info: SubjectInfo, muted: Rules, seed: u64, cases: u64) -> bool {
    let generator = Generator::new(info.clone(), None);
    let source = Arc::new(Source::Generated { generator, seed, shard: Shard { index: 0, count: 1 }, cases });
    let (tally, ending) =
        CaseRunner { source, first_unit: 0, info, muted, deadline: None, jobs: 1 }.run(pool, &mut |_, _| {});
    ending.is_none() && tally.undecided == 0
}

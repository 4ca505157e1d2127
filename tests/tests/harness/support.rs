//! A small correct store, which tests bend to their needs.

use std::collections::HashMap;
use std::io::Write;
use std::sync::LazyLock;

use ratetwin::{
    Blocking, Call, Campaign, Failure, Scenario, Subject, SubjectBuilder, SubjectReport, Verdict,
};
use ratetwin_subjects::BuiltIn;

pub(crate) struct Plain {
    pub(crate) window_ms: u64,
    pub(crate) counts: HashMap<(u64, String), u64>,
}

impl Plain {
    pub(crate) fn new(window_ms: u64) -> Self {
        Self { window_ms, counts: HashMap::new() }
    }

    pub(crate) fn hit(&mut self, call: Call<'_>) -> u64 {
        let count = self.counts.entry((call.now() / self.window_ms, call.key().into())).or_default();
        *count += call.cost();
        *count
    }
}

pub(crate) fn plain() -> SubjectBuilder<Blocking<Plain>> {
    Subject::new("plain", |setup| Plain::new(setup.window_ms())).hit(Plain::hit)
}

pub(crate) fn campaign() -> Campaign {
    Campaign::new().seed(1).cases(300)
}

/// The size of a sweep in an ordinary run, or in the nightly one, which sets `LONG_SWEEPS`.
pub(crate) fn sweep<T>(quick: T, long: T) -> T {
    if std::env::var_os("LONG_SWEEPS").is_some() { long } else { quick }
}

pub(crate) fn has_backend(subject: &BuiltIn) -> bool {
    subject.needs_redis() || subject.name().contains("dynamodb")
}

pub(crate) fn built_in(name: &str) -> Subject {
    BuiltIn::named(name).unwrap().subject()
}

/// A scenario of these fields, in the present format.
pub(crate) fn scenario(fields: &str) -> Scenario {
    Scenario::from_json(&format!(r#"{{"format": 1, {fields}}}"#)).unwrap()
}

#[track_caller]
pub(crate) fn only_failure(report: &SubjectReport) -> &Failure {
    assert_eq!((report.verdict(), report.failures().len()), (Verdict::Fail, 1), "{report}");
    &report.failures()[0]
}

/// Whether there is a `redis-server`. Without one the test is skipped aloud, or in CI fails.
pub(crate) fn has_redis() -> bool {
    let found = std::process::Command::new("redis-server").arg("--version").output().is_ok();
    assert!(found || std::env::var_os("CI").is_none(), "CI needs redis-server");
    if !found {
        let _ = writeln!(std::io::stderr(), "skipped: redis-server is not installed");
    }
    found
}

/// The built-in subjects that this machine can run.
pub(crate) fn available() -> impl Iterator<Item = BuiltIn> {
    static HAS_REDIS: LazyLock<bool> = LazyLock::new(has_redis);
    BuiltIn::all().filter(|subject| !subject.needs_redis() || *HAS_REDIS)
}

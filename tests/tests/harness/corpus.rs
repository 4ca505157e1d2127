//! The saved scenarios of `corpus/`: correct stores pass them all, and each still catches its fault.

use std::path::Path;
use std::slice;

use ratetwin::{Campaign, Saved, Scenario, Verdict};
use ratetwin_subjects::{BuiltIn, Kind};

use crate::support::{available, has_backend, has_redis, only_failure, sweep};

fn corpus(folder: &str) -> Vec<Saved> {
    Saved::load(Path::new(env!("CARGO_MANIFEST_DIR")).join("../corpus").join(folder)).unwrap()
}

fn is_broken(subject: &BuiltIn) -> bool {
    matches!(subject.kind(), Kind::Broken { .. })
}

/// A race is replayed many times, which is slow on a real server or file.
fn is_quick(subject: &BuiltIn) -> bool {
    subject.name() != "sqlite-store" && !(subject.needs_redis() && subject.kind() == Kind::Correct)
}

/// The few large scenarios take minutes on the backends.
fn is_worth_its_time(subject: &BuiltIn, saved: &Saved) -> bool {
    !has_backend(subject) || saved.scenario().is_none_or(|it| it.calls() < sweep(100, u64::MAX))
}

fn verdict(subject: BuiltIn, saved: &Saved) -> Verdict {
    Campaign::new().replay(subject.subject(), slice::from_ref(saved)).verdict()
}

#[test]
fn every_production_subject_and_correct_store_passes_the_scenarios_that_fit_it() {
    let corpus = corpus("");
    let mut unrun: Vec<&Path> = corpus.iter().filter_map(Saved::path).collect();
    for subject in available().filter(|subject| !is_broken(subject) && sweep(is_quick(subject), true)) {
        let (chosen, left_out): (Vec<_>, Vec<_>) =
            corpus.iter().cloned().partition(|saved| is_worth_its_time(&subject, saved));
        let report = Campaign::new().replay(subject.subject(), &chosen);
        report.assert_passed();
        let unfit = report.unfit().iter().map(|skip| Path::new(skip.what()));
        let skipped = Vec::from_iter(unfit.chain(left_out.iter().filter_map(Saved::path)));
        unrun.retain(|path| skipped.contains(path));
    }
    assert!(unrun.is_empty() || !has_redis(), "no correct store fits {unrun:?}");
}

#[test]
fn every_broken_store_has_a_scenario_that_still_catches_it() {
    let corpus = corpus("zoo");
    assert_eq!(corpus.len(), BuiltIn::all().filter(is_broken).count());
    for subject in available().filter(is_broken) {
        let is_its_own =
            |saved: &&Saved| saved.scenario().and_then(Scenario::subject) == Some(subject.name());
        let saved =
            corpus.iter().find(is_its_own).unwrap_or_else(|| panic!("{} has no file", subject.name()));
        let report = Campaign::new().replay(subject.subject(), slice::from_ref(saved));
        assert_eq!(Some(only_failure(&report).rule().name()), saved.scenario().and_then(Scenario::rule));
    }
}

/// The adapters' tests replay these on the libraries themselves, and two more that have no likeness.
#[test]
fn a_real_fault_s_scenario_catches_its_likeness_in_the_zoo() {
    for (file, likeness) in [
        ("dynamodb-store-long-grace", "zoo:ttl-long-grace"),
        ("express-rate-limit-refund", "zoo:refund-opens-window"),
        ("flexible-dynamodb-double-count", "zoo:resends-lost-write"),
        ("flexible-dynamodb-stale-peek", "zoo:stale-peek"),
        ("flexible-memory-late-peek", "zoo:peek-trusts-expired"),
        ("flexible-memory-long-window", "zoo:timer-overflow"),
        ("limits-memory-all-refused", "zoo:write-then-read"),
        ("limits-memory-lost-hits", "zoo:read-then-write"),
        ("rate-limit-redis-peek", "zoo:peek-unknown-key"),
        ("rate-limit-redis-refund", "zoo:redis-refund-makes-key"),
    ] {
        let (saved, subject) = (corpus(&format!("real/{file}.json")), BuiltIn::named(likeness).unwrap());
        if !subject.needs_redis() || has_redis() {
            assert_eq!(verdict(subject, &saved[0]), Verdict::Fail, "{file}");
        }
    }
}

//! The zoo with a few seeds: every planted fault is caught and shrunk as pinned, and no correct store is blamed.

use std::ops::RangeInclusive;

use ratetwin::{Campaign, Checker, Rule};
use ratetwin_subjects::{BuiltIn, Kind};

use crate::support::{available, built_in, has_backend, only_failure, scenario, sweep};

/// `docs/zoo.md` has the command that runs twenty.
fn seeds() -> RangeInclusive<u64> {
    1..=sweep(1, 2)
}

#[test]
fn every_broken_store_is_caught_as_pinned() {
    for subject in available() {
        let Kind::Broken { rule, calls } = subject.kind() else { continue };
        for seed in seeds() {
            let report = Campaign::new().seed(seed).hints(false).check(subject.subject());
            let failure = only_failure(&report);
            assert_eq!(
                (failure.rule(), failure.calls(), failure.is_flaky()),
                (rule, calls, false),
                "{report}"
            );
        }
    }
}

/// With this seed, the sweep's next fault closes the connection before the key's own counts go wrong.
#[test]
#[ignore = "waits ten seconds of real time; .ci/run runs it"]
fn the_first_sweep_of_faults_finds_a_reply_left_on_the_connection() {
    let Some(subject) = available().find(|subject| subject.name() == "zoo:redis-stale-reply") else { return };
    let report = Campaign::new().seed(3).cases(12).hints(false).check(subject.subject());
    assert_eq!(only_failure(&report).rule(), Rule::Agreement);
}

#[test]
fn no_correct_store_is_blamed() {
    for subject in available().filter(|subject| subject.kind() == Kind::Correct) {
        // 128 is past the first of each motif but the largest.
        let cases = if has_backend(&subject) { sweep(24, 128) } else { 128 };
        for seed in seeds() {
            Campaign::new().seed(seed).cases(cases).check(subject.subject()).assert_passed();
        }
    }
}

#[test]
fn identify_names_each_algorithm_that_a_correct_store_pins() {
    for subject in available().filter(|subject| subject.algorithm().is_some()) {
        let found = Campaign::new().seed(1).cases(64).identify(subject.subject());
        assert_eq!(found.algorithm(), subject.algorithm(), "{found}");
    }
}

/// With this seed, the failing case starts in 1970 and goes on to 2262.
#[test]
fn an_early_call_is_dropped_from_before_a_far_date() {
    let report = Campaign::new().seed(32).hints(false).check(built_in("zoo:gcra-year-2262"));
    assert_eq!(only_failure(&report).calls(), 2);
}

/// A dropped check may have opened any first few of six windows, at any later time.
#[test]
fn many_dropped_checks_on_first_hit_windows_are_judged() {
    let check = |at: u64, week: u64, more: &str| {
        let policy = format!(
            r#"{{"perMin": 100, "per10Min": 100, "perHour": 100, "perDay": 100, "perWeek": {week}, "perMonth": 100}}"#
        );
        format!(r#"{{"op": "check", "key": "a", "at": {at}, "policy": {policy}{more}}}"#)
    };
    let dropped = |at, wait: u32| check(at, 10, &format!(r#", "cancel_at_wait": {wait}"#));
    let late = 10_000_000_000;
    let mut steps = vec![dropped(0, 4), dropped(1, 2), dropped(2, 4), dropped(late, 2), dropped(late, 1)];
    steps.extend([check(late + 4_999, 10, ""), check(late + 4_999, 2, "")]);
    steps.push(format!(
        r#"{{"op": "check", "key": "a", "at": {}, "policy": {{"perMin": 6}}, "times": 14}}"#,
        late + 4_999
    ));
    let scenario = scenario(&format!(r#""window_ms": 60000, "limit": 1, "steps": [{}]"#, steps.join(",")));
    let checker = Checker::new(built_in("correct:policy-first-hit")).unwrap();
    assert!(checker.check(&scenario).unwrap().is_none());
}

#[test]
fn every_rule_has_a_store_that_breaks_it() {
    for &wanted in Rule::ALL {
        let breaks_it =
            |subject: BuiltIn| matches!(subject.kind(), Kind::Broken { rule, .. } if rule == wanted);
        assert!(BuiltIn::all().any(breaks_it), "nothing breaks {wanted}");
    }
}

#[test]
fn the_manual_has_a_row_for_each_store() {
    let page = include_str!("../../../docs/zoo.md");
    for subject in BuiltIn::all() {
        let start = format!("| `{}` | {} | ", subject.name(), subject.about().replace('|', "\\|"));
        let row = match subject.kind() {
            Kind::Broken { rule, calls } => format!("{start}{rule} | {calls} |"),
            Kind::Correct => start,
            _ => continue,
        };
        assert!(page.contains(&row), "docs/zoo.md lacks {row}");
    }
}

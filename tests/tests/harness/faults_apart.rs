//! Each distinct fault is shown once, in ordinary values, and fails again when it is replayed.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use ratetwin::{Campaign, Failure, Reply, Saved, Scenario, Subject, Verdict};
use ratetwin_limiter::{MemoryStore, Store};
use ratetwin_subjects::Kind;

use crate::support::{Plain, built_in, campaign, only_failure, plain, scenario};

/// All three faults break agreement. Each that is on is one bit of `faults`.
fn with_faults(faults: u8) -> Subject {
    let has = move |bit: u8| faults >> bit & 1 == 1;
    let hit = move |store: &mut Plain, call: ratetwin::Call<'_>| {
        let key = if has(0) { call.key().to_lowercase() } else { call.key().into() };
        let window = call.now().saturating_sub(has(1).into()) / store.window_ms;
        let count = *store.counts.entry((window, key)).and_modify(|count| *count += 1).or_insert(1);
        let remaining = call.limit() as i64 - count as i64;
        Reply::new().count(count).remaining(if has(2) { remaining } else { remaining.max(0) })
    };
    plain().hit(hit).into()
}

/// The first of the three faults that fails its scenario alone. Any two hits over a limit show the third.
fn blamed(failure: &Failure) -> u8 {
    let saved = [Saved::from(failure.scenario().clone())];
    [1, 2, 4]
        .into_iter()
        .find(|&fault| Campaign::new().replay(with_faults(fault), &saved).verdict() == Verdict::Fail)
        .unwrap()
}

#[test]
fn keep_going_shows_each_of_three_faults_once() {
    for seed in 1..=5 {
        let report = campaign().seed(seed).keep_going(true).hints(false).check(with_faults(0b111));
        let mut shown = Vec::from_iter(report.failures().iter().map(blamed));
        shown.sort_unstable();
        assert_eq!(shown, [1, 2, 4], "{report}");
    }
}

#[test]
fn a_waiver_hides_its_own_fault_and_no_other() {
    for known in [1, 2, 4] {
        let first = campaign().check(with_faults(known));
        let waiving = campaign().seed(2).waive(only_failure(&first).scenario().clone());
        waiving.check(with_faults(known)).assert_passed();
        for other in [1, 2, 4].into_iter().filter(|&other| other != known) {
            let report = waiving.check(with_faults(known | other));
            assert_eq!(blamed(only_failure(&report)), other, "{report}");
        }
    }
}

#[test]
fn a_store_with_one_fault_shows_one_under_keep_going() {
    for name in
        ["late-boundary", "window-extended", "one-too-many", "refund-below-zero", "read-then-write", "leak"]
    {
        let subject = ratetwin_subjects::BuiltIn::named(&format!("zoo:{name}")).unwrap();
        let report = campaign().keep_going(true).hints(false).check(subject.subject());
        assert!(matches!(subject.kind(), Kind::Broken { rule, .. } if rule == only_failure(&report).rule()));
    }
}

/// Its first window ends at 0, so two hits at 0 and 1 show the fault too, in a way that they do at no other time.
#[test]
fn a_fault_at_boundaries_is_shown_one_way_though_time_zero_shows_it_otherwise() {
    let late = || {
        Subject::new("late", |setup| (setup.window_ms(), 0, HashMap::<String, u64>::new())).hit(
            |(window_ms, ends_at, counts), call| {
                if call.now() > *ends_at {
                    *ends_at = (call.now() / *window_ms + 1) * *window_ms;
                    counts.clear();
                }
                *counts.entry(call.key().into()).and_modify(|count| *count += 1).or_insert(1)
            },
        )
    };
    for seed in 1..=200 {
        let report = campaign().seed(seed).hints(false).check(late());
        let failure = only_failure(&report);
        assert_eq!(failure.calls(), 2, "{report}");
        assert!(failure.sentence().contains(r#"answered "count 2""#), "{report}");
    }
}

#[test]
fn a_failure_says_when_it_needs_an_extreme_value() {
    let note = |name| {
        let report = campaign().check(built_in(name)).to_string();
        let words = report.split_whitespace().collect::<Vec<_>>().join(" ");
        words
            .split_once("needs an extreme value: ")
            .map(|(_, rest)| rest.split('.').next().unwrap().to_owned())
    };
    assert_eq!(note("zoo:time-zero-is-unset").unwrap(), "a clock around the year 1970");
    assert_eq!(note("zoo:year-2262").unwrap(), "a clock around the year 2262");
    assert!(note("zoo:count-wraps-at-i32").unwrap().starts_with("a cost of "));
    assert_eq!([note("zoo:late-boundary"), note("zoo:time-in-f32")], [None, None]);
}

#[test]
fn a_race_that_is_not_scheduled_is_replayed_many_times_and_the_report_says_so() {
    let race = [Saved::from(scenario(
        r#""steps": [{"op": "hit", "key": "a", "at": 0}, {"op": "hit", "key": "a", "at": 0, "overlap": true}]"#,
    ))];
    let wrong_once_in = |calls: u64| {
        let made = AtomicU64::new(1);
        Subject::new("threads", |_| AtomicU64::new(0)).hit_shared(move |count, _| {
            let is_lost = made.fetch_add(1, Ordering::SeqCst).is_multiple_of(calls);
            count.fetch_add(1, Ordering::SeqCst) + if is_lost { 7 } else { 1 }
        })
    };
    let passed = Campaign::new().replay(wrong_once_in(u64::MAX), &race);
    assert!(passed.to_string().contains("not scheduled, run 500 times"), "{passed}");
    let failed = Campaign::new().replay(wrong_once_in(200), &race);
    assert!(
        only_failure(&failed).is_flaky() && failed.to_string().contains("failed in 5 of 500 runs"),
        "{failed}"
    );
}

#[test]
fn a_failure_that_needs_luck_fails_again_when_it_is_replayed() {
    let wrong_in_one_store_of_nine = || {
        let made = AtomicU64::new(1);
        let open = move |setup: &ratetwin::Setup| {
            (MemoryStore::new(setup.window_ms()).unwrap(), made.fetch_add(1, Ordering::SeqCst))
        };
        Subject::new("unlucky", open).hit(|(store, serial), call| {
            store.hit(call.key(), call.now()).unwrap().count() + u64::from(serial.is_multiple_of(9))
        })
    };
    let report = campaign().hints(false).check(wrong_in_one_store_of_nine());
    let failure = only_failure(&report);
    assert!(failure.is_flaky() && report.to_string().contains("marked `flaky`"), "{report}");
    let saved = [Saved::from(Scenario::from_json(&failure.scenario().to_json()).unwrap())];
    assert_eq!(Campaign::new().replay(wrong_in_one_store_of_nine(), &saved).verdict(), Verdict::Fail);
}

//! What a pass claims, and what keeps a run from being one.

use std::cell::RefCell;
use std::time::Duration;

use ratetwin::{Campaign, Profile, Reply, Report, Rule, Subject, SubjectReport, Verdict};
use serde_json::Value;

use crate::support::{Plain, built_in, campaign, has_redis, only_failure, plain, scenario};

fn json(report: SubjectReport) -> Value {
    serde_json::from_str::<Value>(&Report::new([report]).to_json()).unwrap()["subjects"][0].take()
}

#[test]
fn a_run_with_no_refusal_and_no_count_over_one_is_inconclusive() {
    let blind = campaign().ignore(Rule::Agreement).ignore(Rule::NoOverAdmission);
    let report = blind.check(plain().hit(|_, _| true));
    assert_eq!(report.verdict(), Verdict::Inconclusive, "{report}");
    assert!(report.problems()[0].contains("no call was refused and no count was over 1"), "{report}");
}

#[test]
fn a_pass_gives_the_highest_count_and_limit_that_it_reached() {
    let saturating = |most: u64| plain().hit(move |store, call| store.hit(call).min(most) <= call.limit());
    let passed = json(campaign().check(saturating(100_000)));
    let [count, limit] = ["highest_count", "highest_limit"].map(|field| passed[field].as_u64().unwrap());
    assert_eq!((&passed["verdict"], count), (&"pass".into(), limit + 1));
    // What it claims is what it saw: a store that stops counting there is caught, and one just past it is not.
    assert_eq!(
        [limit, count].map(|most| campaign().check(saturating(most)).verdict()),
        [Verdict::Fail, Verdict::Pass]
    );
}

#[test]
fn a_rule_that_the_profile_keeps_from_failing_is_skipped() {
    let leaking =
        |retain_ms| plain().size(|store| store.counts.len()).profile(Profile::new().retain_ms(retain_ms));
    let report = campaign().check(leaking(9_000 * 365 * 86_400_000));
    report.assert_passed();
    assert!(report.skipped().iter().any(|skip| skip.what() == "bounded memory"), "{report:#}");
    assert_eq!(only_failure(&campaign().check(leaking(60_000))).rule(), Rule::BoundedMemory);
}

#[test]
fn a_store_may_sleep_on_tokio_s_clock() {
    let subject = Subject::new_async("napping", async |setup| RefCell::new(Plain::new(setup.window_ms())))
        .hit(async |store, call| {
            let count = store.borrow_mut().hit(call);
            tokio::time::sleep(Duration::from_millis(2)).await;
            count
        });
    campaign().cases(25).check(subject).assert_passed();
}

#[test]
fn each_of_thousands_of_tasks_starts_at_its_call_s_time_and_ends_at_its_own() {
    let steps = r#""steps": [{"op": "hit", "key": "k", "at": 0, "flood": {"keys": 5000}},
        {"op": "hit", "key": "a", "at": 60000}, {"op": "size", "at": 60000}]"#;
    let report = campaign().replay(built_in("correct:zoo-timers"), &[scenario(steps).into()]);
    report.assert_passed();
    assert!(report.skipped().iter().all(|skip| skip.what() != Rule::BoundedMemory.name()), "{report}");
}

#[test]
fn a_full_disk_is_inconclusive_and_any_other_error_is_the_store_s() {
    let failing =
        |message: &'static str| campaign().check(plain().hit(move |_, _| Reply::error(message))).verdict();
    assert_eq!(
        ["database or disk is full", "no such table"].map(failing),
        [Verdict::Inconclusive, Verdict::Fail]
    );
}

#[test]
fn a_default_run_on_a_backend_floods_thousands_of_keys() {
    for name in ["dynamodb-store"].into_iter().chain(has_redis().then_some("correct:redis-statistics")) {
        let passed = json(Campaign::new().seed(1).cases(112).check(built_in(name)));
        assert!(passed["verdict"] == "pass" && passed["most_keys"].as_u64() > Some(2_000), "{passed}");
    }
}

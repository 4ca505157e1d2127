//! What `flood_aware` asks of a limiter, what its slack excuses, and what only `hardened` adds.

use std::cell::Cell;

use ratetwin::{Campaign, Clock, Profile, Reply, Rule, Scenario, Subject, Window};
use ratetwin_mock::dynamodb::{Added, CountersError};
use ratetwin_subjects::{BuiltIn, Kind};

const HOT: &str = r#"{"throttle": {"exception": "ThrottlingException", "reasons": ["TableWriteKeyRangeThroughputExceeded"]}}"#;
const NO_REASON: &str = r#"{"throttle": {"exception": "ThrottlingException"}}"#;
const FORGOT: Option<Rule> = Some(Rule::QuietWhenRemembered);

/// A limiter for one key in its first minute, under a cap of 1. It has one entry of memory, and marks a
/// window only after a key-range throttle. All its times run from the start of a check.
#[derive(Clone, Copy)]
struct Design {
    memory_ms: u64,
    retry_ms: u64,
    end: u64,
    marks: bool,
}

const EXACT: Design = Design { memory_ms: 5_000, retry_ms: 5_000, end: 60_000, marks: true };

fn limiter(design: Design, profile: Profile) -> Subject {
    let is_hot = |error: &_| matches!(error, CountersError::Fault(fault) if fault.is_key_range_throttle());
    Subject::new_async("limiter", async |setup| {
        (setup.dynamodb_counters(), setup.clock(), Cell::new((false, 0)))
    })
    .check(async move |(table, clock, memory), _| {
        let now = clock.now_ms();
        let refuse = |until: u64| Reply::new().refused_by(Window::PerMin, 1).reset_at(until);
        let recall = || Some(memory.get()).filter(|&(_, until)| now < until).map(|(is_full, _)| is_full);
        if recall() == Some(true) {
            return refuse(now + design.retry_ms);
        }
        match table.add("a", "0", 1, 120).await {
            Ok(Added::Yes(_)) => return true.into(),
            Ok(Added::No(_)) => return refuse(design.end),
            Err(_) if recall().is_some() => return Reply::error("throttled"),
            Err(_) => {}
        }
        let read = table.read("a", "0", true).await;
        if read.is_ok() || (design.marks && read.as_ref().is_err_and(is_hot)) {
            memory.set((read.is_ok(), now + design.memory_ms));
        }
        read.map_or_else(Reply::error, |_| refuse(now + design.retry_ms))
    })
    .on_dynamodb_counters()
    .profile(profile.flood_aware(true).late_ms(2_000))
    .into()
}

fn check(at: u64, more: &str) -> String {
    format!(r#"{{"op": "check", "key": "a", "at": {at}, "policy": {{"perMin": 1}}{more}}}"#)
}

/// The fields of a check whose write meets a key-range throttle, and whose read may meet a fault.
fn hot(read: Option<&str>) -> String {
    let read =
        read.map_or_else(String::new, |fault| format!(r#", {{"on": "read", "count": 1, "fault": {fault}}}"#));
    format!(r#", "faults": [{{"on": "write", "fault": {HOT}}}{read}]"#)
}

/// The rule that is broken by these checks of a key that is at its cap.
fn broken(design: Design, profile: Profile, checks: &[String]) -> Option<Rule> {
    let json = format!(r#"{{"format": 1, "steps": [{}, {}]}}"#, check(0, ""), checks.join(", "));
    let report =
        Campaign::new().replay(limiter(design, profile), &[Scenario::from_json(&json).unwrap().into()]);
    assert!(report.problems().is_empty(), "{report}");
    report.failures().first().map(ratetwin::Failure::rule)
}

fn slack(ms: u64) -> Profile {
    Profile::new().reset_slack_ms(ms)
}

#[test]
fn times_to_try_again_may_be_off_by_the_slack_and_no_more() {
    let from_the_read_and_from_memory = [check(0, &hot(None)), check(1, "")];
    let forced = [check(0, r#", "faults": [{"fault": "condition_fails"}]"#)];
    for (off_ms, slack_ms, passes) in [
        (0, 0, true),
        (-1, 0, false),
        (-1_000, 1_000, true),
        (1_000, 1_000, true),
        (-1_001, 1_000, false),
        (1_001, 1_000, false),
    ] {
        let off = |ms: u64| ms.saturating_add_signed(off_ms);
        let design = Design { retry_ms: off(5_000), end: off(60_000), ..EXACT };
        for checks in [&from_the_read_and_from_memory[..], &forced] {
            assert_eq!(broken(design, slack(slack_ms), checks).is_none(), passes, "{off_ms} {checks:?}");
        }
    }
}

#[test]
fn a_memory_may_be_off_by_the_slack_up_to_a_second() {
    for (memory_ms, slack_ms, asked_at, passes) in [
        (5_000, 0, 4_999, true),
        (4_999, 0, 4_999, false),
        (4_000, 1_000, 4_000, true),
        (3_999, 1_000, 3_999, false),
        (3_999, 60_000, 3_999, false),
        (9_000, 0, 5_001, false),
        (9_000, 1_000, 6_000, true),
        (9_000, 1_000, 6_001, false),
        (9_000, 60_000, 6_001, false),
    ] {
        for (what, read) in [("count", None), ("mark", Some(HOT))] {
            let checks = [check(0, &hot(read)), check(asked_at, &hot(None))];
            let rule = broken(Design { memory_ms, ..EXACT }, slack(slack_ms), &checks);
            assert_eq!(rule.is_none(), passes, "a {what} kept {memory_ms} ms under a slack of {slack_ms}");
        }
    }
}

#[test]
fn any_flood_aware_limiter_marks_a_window_after_a_key_range_throttle_of_a_read() {
    let checks = [check(0, &hot(Some(HOT))), check(0, &hot(None))];
    assert_eq!(broken(EXACT, slack(1_000), &checks), None);
    assert_eq!(broken(Design { marks: false, ..EXACT }, slack(1_000), &checks), FORGOT);
}

#[test]
fn only_a_hardened_limiter_is_held_to_more() {
    let marks_with_no_reason = [check(0, &hot(Some(NO_REASON))), check(0, &hot(None))];
    let counts_from_the_read = [check(0, &hot(Some(r#"{"slow_reply": {"ms": 1500}}"#))), check(5_000, "")];
    let keeps_the_count =
        [check(0, &hot(None)), check(0, &(hot(Some(HOT)) + r#", "overlap": true"#)), check(0, "")];
    for checks in [&marks_with_no_reason[..], &counts_from_the_read, &keeps_the_count] {
        assert_eq!(broken(EXACT, slack(1_000), checks), None, "{checks:?}");
        assert_eq!(broken(EXACT, slack(1_000).hardened(true), checks), FORGOT, "{checks:?}");
    }
}

#[test]
fn every_broken_limiter_is_caught_within_an_adapter_s_budget() {
    let zoo = Vec::from_iter(BuiltIn::all().filter(|it| it.name().starts_with("zoo:dynamodb-")));
    assert!(!zoo.is_empty());
    for broken in zoo {
        let report = Campaign::new().seed(3).cases(120).hints(false).check(broken.subject());
        let found = report.failures().first().map(|it| Kind::Broken { rule: it.rule(), calls: it.calls() });
        assert_eq!(found, Some(broken.kind()), "{report}");
    }
}

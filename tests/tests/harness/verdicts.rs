//! The judge on scripted answers, where the right verdict can be worked out by reading.

use ratetwin::{Campaign, Checker, Profile, Reply, Rule, Subject};

use crate::support::{built_in, has_redis, only_failure, scenario};

/// The rule that these replies break, given in the order in which the calls begin.
#[track_caller]
fn broken_rule(profile: Profile, fields: &str, replies: &[Reply]) -> Option<Rule> {
    let replies = replies.to_vec();
    let open = async move |_: &ratetwin::Setup| std::cell::RefCell::new(replies.clone().into_iter());
    let subject = Subject::new_async("scripted", open).profile(profile).hit(async |replies, _| {
        let reply = replies.borrow_mut().next().unwrap();
        // Still in flight when an overlapping call begins.
        tokio::task::yield_now().await;
        reply
    });
    Checker::new(subject).unwrap().check(&scenario(fields)).unwrap().map(|failure| failure.rule())
}

const TWO_HITS: &str = r#""steps": [{"op": "hit", "key": "a", "at": 0, "times": 2}]"#;
const TWO_AT_ONCE: &str =
    r#""steps": [{"op": "hit", "key": "a", "at": 0}, {"op": "hit", "key": "a", "at": 0, "overlap": true}]"#;

#[test]
fn a_wrong_answer_is_named_by_the_narrowest_rule() {
    let rule = |replies: [Reply; 2]| broken_rule(Profile::new(), TWO_HITS, &replies);
    assert_eq!(rule([true.into(), false.into()]), None);
    assert_eq!(rule([true.into(), true.into()]), Some(Rule::NoOverAdmission));
    assert_eq!(rule([false.into(), false.into()]), Some(Rule::NoFalseRefusal));
    assert_eq!(rule([1.into(), 3.into()]), Some(Rule::Agreement));
    assert_eq!(rule([1.into(), Reply::error("down")]), Some(Rule::NoUnprovokedError));
}

#[test]
fn any_number_is_an_answer_and_only_the_right_one_passes() {
    for wrong in [-1.0, 0.0, 1.5, 1e300, f64::NAN, f64::INFINITY] {
        assert_eq!(broken_rule(Profile::new(), TWO_HITS, &[wrong.into(), 2.into()]), Some(Rule::Agreement));
    }
    assert_eq!(broken_rule(Profile::new(), TWO_HITS, &[Reply::new(), 2.into()]), Some(Rule::Agreement));
}

#[test]
fn overlapping_calls_may_take_effect_in_either_order_but_not_both_first() {
    let rule = |fields, counts: [u64; 2]| broken_rule(Profile::new(), fields, &counts.map(Reply::from));
    assert_eq!([rule(TWO_AT_ONCE, [1, 2]), rule(TWO_AT_ONCE, [2, 1])], [None, None]);
    assert_eq!([rule(TWO_AT_ONCE, [1, 1]), rule(TWO_HITS, [2, 1])], [Some(Rule::Agreement); 2]);
}

#[test]
fn reset_at_may_be_off_by_the_declared_slack_and_no_more() {
    let rule = |reset_at: u64| {
        broken_rule(Profile::new().reset_slack_ms(500), TWO_HITS, &[(1, reset_at).into(), (2, 60_000).into()])
    };
    assert_eq!(
        [59_499, 59_500, 60_500, 60_501].map(rule).map(|rule| rule.is_none()),
        [false, true, true, false]
    );
}

#[test]
fn a_store_may_forget_only_once_its_capacity_is_passed() {
    let steps = r#""steps": [{"op": "hit", "key": "a", "at": 0}, {"op": "hit", "key": "b", "at": 0},
        {"op": "hit", "key": "a", "at": 0}]"#;
    let rule = |capacity, last: u64| {
        broken_rule(Profile::new().capacity(capacity), steps, &[1, 1, last].map(Reply::from))
    };
    assert_eq!([rule(1, 1), rule(1, 2), rule(2, 2)], [None; 3]);
    assert_eq!([rule(2, 1), rule(1, 3)], [Some(Rule::Agreement); 2]);
}

#[test]
fn an_earlier_window_may_count_low_and_the_latest_must_stay_exact() {
    let steps = r#""steps": [{"op": "hit", "key": "a", "at": 0}, {"op": "hit", "key": "a", "at": 60000},
        {"op": "hit", "key": "a", "at": 1}, {"op": "hit", "key": "a", "at": 60001}]"#;
    let passes = |counts: [u64; 4]| {
        broken_rule(Profile::new().backward(true), steps, &counts.map(Reply::from)).is_none()
    };
    assert!(passes([1, 1, 1, 2]) && passes([1, 1, 2, 2]));
    assert!(!passes([1, 1, 3, 2]) && !passes([1, 1, 0, 2]) && !passes([1, 1, 1, 1]));
}

#[test]
fn a_key_may_be_refused_only_past_the_declared_length() {
    let steps = r#""steps": [{"op": "hit", "key": "\u00e9", "at": 0}]"#;
    let rule = |most| broken_rule(Profile::new().key_max_bytes(most), steps, &[Reply::error("too long")]);
    assert_eq!([rule(1), rule(2)], [None, Some(Rule::NoUnprovokedError)]);
}

#[test]
fn sixteen_overlapping_calls_with_lost_replies_are_judged_within_budget() {
    let step = |nth: usize| {
        let faults = if nth.is_multiple_of(2) {
            r#"[{"count": 1, "fault": {"dropped": {"applied": true}}}]"#
        } else {
            "[]"
        };
        format!(
            r#"{{"op": "check", "key": "a", "at": 0, "policy": {{"perMin": 12, "perHour": 9, "perDay": 6}},
                "client": {}, "overlap": {}, "schedule": [{nth}, 3], "faults": {faults}}}"#,
            nth % 4,
            nth > 0
        )
    };
    let steps: Vec<String> = (0..16).map(step).collect();
    let saved = scenario(&format!(r#""steps": [{}]"#, steps.join(","))).into();
    let report = Campaign::new().replay(built_in("dynamodb-limiter"), &[saved]);
    report.assert_passed();
    assert_eq!(report.reached().count("write applied, reply lost"), 6);
}

#[test]
fn a_window_may_be_marked_unreadable_though_the_retry_met_another_throttle() {
    let throttle = |on: &str, requests: &str, reason: &str| {
        let fault =
            format!(r#"{{"throttle": {{"exception": "ThrottlingException", "reasons": [{reason}]}}}}"#);
        format!(r#"{{"on": "{on}", {requests}, "fault": {fault}}}"#)
    };
    let hot = |requests| throttle("write", requests, r#""TableWriteKeyRangeThroughputExceeded""#);
    let marking =
        [hot(r#""count": 1"#), throttle("write", r#""skip": 1"#, ""), throttle("read", r#""skip": 0"#, "")];
    let check = |faults: &str| {
        format!(r#"{{"op": "check", "key": "a", "at": 0, "policy": {{"perMin": 1}}, "faults": [{faults}]}}"#)
    };
    let steps = [check(""), check(&marking.join(",")), check(&hot(r#""skip": 0"#))];
    let saved = scenario(&format!(r#""steps": [{}]"#, steps.join(","))).into();
    let report = Campaign::new().replay(built_in("dynamodb-limiter"), &[saved]);
    report.assert_passed();
    assert_eq!((report.reached().count("error"), report.reached().count("throttle: on a read")), (2, 1));
}

#[test]
fn an_entry_is_not_held_to_a_shorter_window_that_ends_after_its_own() {
    let steps = r#""steps": [{"op": "check", "key": "a", "at": 2419200000, "policy": {"perWeek": 1, "perMonth": 1}}]"#;
    if has_redis() {
        Campaign::new().replay(built_in("correct:redis-policy"), &[scenario(steps).into()]).assert_passed();
    }
}

#[test]
fn cancelling_one_call_does_not_cut_the_connection_of_another() {
    let steps = r#""steps": [{"op": "hit", "key": "a", "at": 0},
        {"op": "hit", "key": "a", "at": 0, "overlap": true, "cancel_after": 2}]"#;
    if has_redis() {
        // Its fault needs a window to end, and its two commands a call blur whose request is whose.
        let report =
            Campaign::new().replay(built_in("zoo:redis-create-then-incr"), &[scenario(steps).into()]);
        report.assert_passed();
        assert_eq!(report.reached().count("cancelled call"), 1);
    }
}

#[test]
fn a_full_later_window_that_refuses_with_a_wrong_wait_is_no_false_refusal() {
    let steps = r#""steps": [{"op": "check", "key": "a", "at": 1, "policy": {"perMin": 9, "perHour": 1}, "times": 2}]"#;
    let report = Campaign::new().replay(built_in("zoo:wait-in-whole-seconds"), &[scenario(steps).into()]);
    assert_eq!(only_failure(&report).rule(), Rule::Agreement, "{report}");
}

#[test]
fn the_latest_expiry_counts_from_the_call_s_own_window_even_in_its_last_millisecond() {
    for at in [0, 59_999] {
        let steps = format!(r#""steps": [{{"op": "hit", "key": "a", "at": {at}}}]"#);
        let report = Campaign::new().replay(built_in("zoo:ttl-in-milliseconds"), &[scenario(&steps).into()]);
        // The window's end, ten more windows, a minute, and a second for rounding.
        assert!(report.to_string().contains("an expiry from 60000 to 721000"), "{report}");
    }
}

/// Why the rule is listed as skipped after these steps, if it is.
fn why_skipped(subject: &str, rule: Rule, steps: &[&str]) -> Option<String> {
    let saved = scenario(&format!(r#""steps": [{}]"#, steps.join(","))).into();
    let report = Campaign::new().replay(built_in(subject), &[saved]);
    report.assert_passed();
    report.skipped().iter().find(|skip| skip.what() == rule.name()).map(|skip| skip.why().to_owned())
}

const HIT: &str = r#"{"op": "hit", "key": "a", "at": 0}"#;
const LOST_HIT: &str = r#"{"op": "hit", "key": "a", "at": 0, "faults": [{"on": "write", "count": 1, "fault": {"dropped": {"applied": true}}}]}"#;
const LATER_HIT: &str = r#"{"op": "hit", "key": "a", "at": 9000}"#;

#[test]
fn a_rule_is_skipped_until_a_case_gives_it_something_to_judge() {
    let check = r#"{"op": "check", "key": "a", "at": 0, "policy": {"perMin": 1}}"#;
    let throttle = r#"{"throttle": {"exception": "ThrottlingException", "reasons": ["TableWriteKeyRangeThroughputExceeded"]}}"#;
    let throttled =
        &check.replace(r#""at""#, &format!(r#""faults": [{{"on": "write", "fault": {throttle}}}], "at""#));
    for (subject, rule, steps) in [
        (
            "memory-store",
            Rule::BoundedMemory,
            &[HIT, &HIT.replace('0', "60000"), r#"{"op": "size", "at": 60000}"#][..],
        ),
        ("store-limiter", Rule::NoFalseRefusal, &[HIT, HIT]),
        ("dynamodb-store", Rule::AtMostOnce, &[HIT, LOST_HIT]),
        ("dynamodb-store", Rule::Recovery, &[LOST_HIT, LATER_HIT]),
        ("dynamodb-limiter", Rule::FloodRefused, &[check, throttled]),
        ("dynamodb-limiter", Rule::QuietWhenRemembered, &[check, throttled, check]),
    ] {
        assert!(why_skipped(subject, rule, &steps[..steps.len() - 1]).is_some(), "{rule} held on nothing");
        assert_eq!(why_skipped(subject, rule, steps), None, "{rule}");
    }
}

#[test]
fn recovery_is_skipped_where_the_stored_counts_cannot_be_read() {
    let why = |subject, steps: &[&str]| why_skipped(subject, Rule::Recovery, steps).unwrap();
    assert!(why("correct:dynamodb-first-hit", &[LOST_HIT, LATER_HIT]).contains("under its profile"));
    if has_redis() {
        let reset = r#"{"op": "reset", "at": 0}"#;
        assert!(why("redis-store", &[reset, LOST_HIT, LATER_HIT]).contains("a reset"));
        // The set's length starts at 1 as a count does, and then stays there.
        let steps = [LOST_HIT, LATER_HIT, LATER_HIT];
        assert!(why("correct:redis-sorted-set", &steps).contains("not one plain counter"));
    }
}

#[test]
fn an_entry_that_holds_every_window_is_not_taken_for_the_shortest_after_a_failed_call() {
    let steps = r#""steps": [
        {"op": "check", "key": "a", "at": 0, "policy": {"perMin": 1, "perHour": 1},
         "faults": [{"skip": 1, "count": 1, "fault": {"server_error": {"status": 503, "applied": true}}}]},
        {"op": "check", "key": "b", "at": 0, "policy": {"per10Min": 1}}]"#;
    let checker = Checker::new(built_in("correct:dynamodb-one-item")).unwrap();
    assert!(checker.check(&scenario(steps)).unwrap().is_none());

    // Here a revision is the only number, and it rises as a count would.
    let subject = Subject::new("revised", |setup| redis::Client::open(setup.redis_url()).unwrap())
        .check(|client, _| {
            let mut all = redis::pipe();
            all.atomic().hset("a", "counts", "minute:1,hour:1").hincr("a", "revision", 1);
            all.pexpire_at("a", 3_600_000).exec(client).map(|()| true)
        })
        .on_redis();
    let check = LOST_HIT.replace(r#""hit""#, r#""check", "policy": {"perMin": 1, "perHour": 1}"#);
    if has_redis() {
        let failure = Checker::new(subject).unwrap().check(&scenario(&format!(r#""steps": [{check}]"#)));
        assert!(failure.unwrap().is_none());
    }
}

#[test]
fn a_count_in_a_large_hash_is_still_known_after_a_write_that_leaves_it_alone() {
    let subject = Subject::new("hash", |setup| redis::Client::open(setup.redis_url()).unwrap())
        .hit(|client, call| {
            let labels: Vec<_> = (0..40).map(|label| (label, "text")).collect();
            let mut first = redis::pipe();
            first.atomic().hincr("a", "count", 1).hset_multiple("a", &labels).ignore();
            let (count,): (u64,) = first.pexpire_at("a", 60_000).ignore().query(client)?;
            redis::cmd("HSET")
                .arg("a")
                .arg("seen")
                .arg(format!("at {}", call.now()))
                .exec(client)
                .map(|()| count)
        })
        .on_redis();
    let steps = [LOST_HIT, LATER_HIT, LATER_HIT].join(",");
    if has_redis() {
        let report = Campaign::new().replay(subject, &[scenario(&format!(r#""steps": [{steps}]"#)).into()]);
        report.assert_passed();
        assert!(report.skipped().iter().all(|skip| skip.what() != Rule::Recovery.name()), "{report}");
    }
}

#[test]
fn recovery_starts_a_whole_five_seconds_after_a_reply_that_came_too_late() {
    let late = LOST_HIT.replace(r#""dropped": {"applied": true}"#, r#""slow_reply": {"ms": 201}"#);
    for (at, rule) in [("4999", None), ("5000", Some(Rule::Recovery))] {
        let steps = [HIT, &late, &LATER_HIT.replace("9000", at)].join(",");
        if has_redis() {
            let subject = Subject::new("stuck", |setup| redis::Client::open(setup.redis_url()).unwrap())
                .hit(|client, call| {
                    let mut redis = client.get_connection()?;
                    redis.set_read_timeout(Some(std::time::Duration::from_millis(200)))?;
                    let mut all = redis::pipe();
                    all.atomic().incr("a", 1).pexpire_at("a", 60_000).ignore();
                    // Later on it forgets the hit whose reply it lost.
                    all.query(&mut redis).map(|(count,): (u64,)| count - u64::from(call.now() > 0))
                })
                .on_redis()
                .profile(Profile::new().reply_timeout_ms(200));
            let failure = Checker::new(subject).unwrap().check(&scenario(&format!(r#""steps": [{steps}]"#)));
            assert_eq!(failure.unwrap().map(|failure| failure.rule()), rule);
        }
    }
}

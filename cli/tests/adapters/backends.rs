//! Stores on each backend, with tables, attributes and key names that are not ours.

use crate::support::{Checked, SMALL, check, needs, script};

const TOLERANT: &str = r#"{"skew_ms":2000,"late_ms":4000}"#;

fn checked_expiry(checked: Checked) {
    assert!(
        !checked.subject["skipped"].as_array().unwrap().contains(&"expiry".into()),
        "{}",
        checked.printed
    );
}

#[test]
fn correct_stores_on_redis_pass() {
    needs!("python3", "redis-server");
    checked_expiry(check("--cases 60", &script("on_redis", &["transaction"])).passes());
    check("--cases 60", &script("on_redis", &["transaction", TOLERANT])).passes();
    check("--cases 60", &script("on_redis", &["script", r#"{"anchor":"first-hit","boundary":"old"}"#]))
        .passes();
}

#[test]
fn faulty_stores_on_redis_fail() {
    needs!("python3", "redis-server");
    for (kind, rule, calls) in [
        ("read-then-write", "agreement", 2),
        ("resends", "at most once", 1),
        ("expiry-apart", "expiry", 1),
        ("early-expiry", "expiry", 1),
        ("late-expiry", "expiry", 1),
    ] {
        check(SMALL, &script("on_redis", &[kind])).breaks(rule).in_calls(calls).replay("").breaks(rule);
    }
}

#[test]
fn a_store_that_leaves_its_windows_to_redis_is_held_to_their_boundary() {
    needs!("python3", "redis-server");
    check(SMALL, &script("on_redis", &["script", r#"{"anchor":"first-hit"}"#]))
        .breaks("agreement")
        .in_calls(2);
}

#[test]
fn correct_stores_on_dynamodb_pass() {
    needs!("python3");
    checked_expiry(check("--cases 50", &script("on_dynamodb", &["update"])).passes());
    check("--cases 50", &script("on_dynamodb", &["update", TOLERANT])).passes();
    check("--cases 50", &script("on_dynamodb", &["policy", TOLERANT])).passes();
}

#[test]
fn faulty_stores_on_dynamodb_fail() {
    needs!("python3");
    for (kind, rule, calls) in [
        ("read-then-write", "agreement", 2),
        ("resends", "at most once", 1),
        ("ttl-in-ms", "expiry", 1),
        ("early-ttl", "expiry", 1),
        ("throttle-refuses", "no false refusal", 1),
    ] {
        check(SMALL, &script("on_dynamodb", &[kind])).breaks(rule).in_calls(calls).replay("").breaks(rule);
    }
}

#[test]
fn a_limiter_that_declares_flood_aware_is_held_to_it() {
    needs!("python3");
    let profile = r#"{"flood_aware":true}"#;
    check("--cases 60", &script("on_dynamodb", &["flood-aware", profile])).passes();
    check("--cases 400", &script("on_dynamodb", &["policy", profile])).breaks("flood refused");
    check("--cases 400", &script("on_dynamodb", &["forgetful", profile])).breaks("quiet when remembered");
}

#[test]
#[ignore = "waits ten seconds of real time; .ci/run runs it"]
fn a_client_may_reconnect_on_a_real_timer_but_it_must_reconnect() {
    needs!("python3", "redis-server");
    check("--cases 30", &script("on_redis", &["reconnects-slowly"])).passes();
    check(SMALL, &script("on_redis", &["never-reconnects"])).breaks("no unprovoked error");
}

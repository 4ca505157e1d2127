//! Correct stores pass under each profile, and a fault in any ability is found, shrunk and replayed.

use serde_json::{Value, json};

use crate::support::{SMALL, check, needs, script, shell};

const ABILITIES: [&str; 8] = ["size", "peek", "refund", "forget", "reset", "cost", "burst", "clients"];

fn store(hello: &Value, fault: &str) -> Vec<String> {
    script("store", &[&hello.to_string(), fault])
}

#[test]
fn a_correct_store_passes_under_each_profile() {
    needs!("python3");
    for profile in [
        json!({}),
        json!({"anchor": "first-hit"}),
        json!({"anchor": "first-hit", "boundary": "old", "charges": "admitted"}),
        json!({"boundary": "old"}),
        json!({"charges": "admitted", "reset_slack_ms": 999}),
        json!({"anchor": "first-hit", "capacity": 3, "key_max_bytes": 40}),
        json!({"retain_ms": 5000, "backward": true}),
    ] {
        check("--cases 120", &store(&json!({"can": ABILITIES, "profile": profile}), "")).passes();
    }
}

#[test]
fn one_field_is_enough_to_pass_and_to_fail() {
    needs!("python3");
    for field in ["count", "allowed", "remaining"] {
        check("--cases 60", &store(&json!({"shows": [field]}), "")).passes();
        check(SMALL, &store(&json!({"shows": [field]}), "boundary")).fails().in_calls(3);
    }
}

#[test]
fn a_fault_in_each_ability_is_found() {
    needs!("python3");
    for (fault, calls) in [("size", 3), ("peek", 2), ("refund", 4), ("forget", 3), ("reset", 3), ("cost", 1)]
        .into_iter()
        .chain([("burst", 2), ("clients", 2), ("case", 2), ("evicts", 502)])
    {
        let hello = json!({"can": ABILITIES, "profile": {"anchor": "first-hit"}});
        let failed =
            check(if fault == "evicts" { "--largest-case 1100" } else { SMALL }, &store(&hello, fault))
                .fails()
                .in_calls(calls);
        failed.replay("").fails().replay_on("", &store(&hello, "")).passes();
    }
}

#[test]
fn a_limiter_with_a_policy_is_checked() {
    needs!("python3");
    let hello = json!({"can": ["policy", "size", "reset"]});
    check("--cases 120", &store(&hello, "")).passes();
    check(SMALL, &store(&hello, "policy")).fails().in_calls(2);
}

#[test]
fn abilities_that_are_not_named_are_listed_as_skipped() {
    needs!("python3");
    let skipped =
        check("--cases 5", &store(&json!({"can": ["peek"]}), "")).passes().subject["skipped"].take();
    let is_skipped = |ability: &str| skipped.as_array().unwrap().contains(&ability.into());
    assert!(is_skipped("refund") && !is_skipped("peek"));
}

#[test]
fn a_shell_loop_is_an_adapter() {
    let always_one = r#"while read -r _; do echo '{"protocol":1,"name":"one","count":1}'; done"#;
    check("", &shell(always_one)).breaks("agreement").in_calls(2);
}

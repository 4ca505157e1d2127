//! What an adapter is sent, held against the protocol.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Value, json};

use crate::support::{check, needs, script};

const YEAR_10000_MS: u64 = 253_402_300_800_000;

fn sent(hello: &Value) -> Vec<Value> {
    let file = tempfile::NamedTempFile::new().unwrap();
    check("--cases 120", &script("store", &[&hello.to_string(), "", file.path().to_str().unwrap()])).passes();
    let text = std::fs::read_to_string(file.path()).unwrap();
    assert!(text.is_ascii() && text.ends_with('\n'));
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn number(request: &Value, field: &str) -> u64 {
    request[field].as_u64().unwrap_or_else(|| panic!("no whole `{field}` in {request}"))
}

/// The requests that are not bursts, and the hits of those that are.
fn calls(requests: &[Value]) -> impl Iterator<Item = &Value> {
    requests.iter().flat_map(|it| it["hits"].as_array().map_or(std::slice::from_ref(it), Vec::as_slice))
}

/// Checks what holds for every adapter, and gives the abilities that the requests use.
fn abilities_used(requests: &[Value]) -> BTreeSet<&str> {
    let algorithms =
        ["fixed-window", "token-bucket", "gcra", "leaky-bucket", "sliding-log", "sliding-counter", "any"];
    assert_eq!(requests[0], json!({"op": "hello", "protocol": 1, "algorithms": algorithms}));
    assert_eq!(requests[1]["op"], "open");
    let mut used = BTreeSet::new();
    for hits in requests.iter().filter_map(|request| request["hits"].as_array()) {
        assert!((2..=256).contains(&hits.len()) && hits.iter().all(|hit| hit["now"] == hits[0]["now"]));
        used.insert("burst");
    }
    let (mut namespaces, mut opening) = (HashSet::new(), &requests[1]);
    for call in calls(&requests[1..]) {
        let op = call["op"].as_str().unwrap_or("hit");
        let (required, optional): (&[&str], &[&str]) = match op {
            "open" => (&["namespace", "window_ms", "limit", "clients", "now"], &[]),
            "hit" => (&["key", "now", "client"], &["cost", "late_timers", "task_turns"]),
            "check" => (&["key", "now", "policy"], &["client", "late_timers", "task_turns"]),
            "peek" | "refund" | "forget" => (&["key", "now"], &["client", "late_timers", "task_turns"]),
            "size" | "reset" => (&[], &[]),
            _ => panic!("{call} is not in the protocol"),
        };
        let fields = call.as_object().unwrap();
        assert!(required.iter().all(|&field| fields.contains_key(field)), "{call}");
        assert!(
            fields.keys().all(|field| [&["op"], required, optional].concat().contains(&&**field)),
            "{call}"
        );
        if op == "open" {
            assert!(namespaces.insert(call["namespace"].as_str().unwrap()));
            assert!(["limit", "window_ms", "clients"].iter().all(|field| number(call, field) >= 1));
            opening = call;
        }
        assert!(call["client"].as_u64().unwrap_or(0) < number(opening, "clients"));
        let window_ms = number(opening, "window_ms");
        assert!((call["now"].as_u64().unwrap_or(0) / window_ms + 1) * window_ms < YEAR_10000_MS, "{call}");
        used.extend(fields.contains_key("cost").then_some("cost"));
        used.extend((number(opening, "clients") > 1).then_some("clients"));
        used.extend(match op {
            "open" | "hit" => None,
            "check" => Some("policy"),
            ability => Some(ability),
        });
    }
    used
}

fn clock_steps_back(requests: &[Value]) -> bool {
    let timed: Vec<&Value> = calls(requests).filter(|call| call["now"].is_u64()).collect();
    timed.windows(2).any(|pair| pair[1]["op"] != "open" && number(pair[1], "now") < number(pair[0], "now"))
}

#[test]
fn it_gets_the_abilities_that_it_names_and_no_others() {
    needs!("python3");
    let all = ["size", "peek", "refund", "forget", "reset", "cost", "burst", "clients"];
    for can in [&[][..], &all, &all[..3], &["reset", "burst"], &["policy"], &["policy", "forget", "clients"]]
    {
        let requests = sent(&json!({"can": can}));
        assert_eq!(abilities_used(&requests), can.iter().copied().collect());
        assert_eq!(requests.iter().any(|request| request["op"] == "hit"), !can.contains(&"policy"));
        assert!(!clock_steps_back(&requests));
    }
}

#[test]
fn what_the_harness_does_not_know_is_ignored() {
    needs!("python3");
    let requests =
        sent(&json!({"can": ["teleport", 7], "profile": {"colour": "red", "backend": null}, "x": {}}));
    assert!(abilities_used(&requests).is_empty());
}

#[test]
fn requests_stay_within_the_profile() {
    needs!("python3");
    let profile =
        json!({"window_min_ms": 2500, "window_max_ms": 90_500, "window_step_ms": 1000, "cost_max": 4});
    let requests = sent(&json!({"can": ["cost"], "profile": profile}));
    let windows: BTreeSet<u64> =
        requests.iter().filter_map(|request| request["window_ms"].as_u64()).collect();
    assert_eq!((windows.first(), windows.last()), (Some(&3_000), Some(&90_000)));
    assert!(windows.iter().all(|window_ms| window_ms % 1_000 == 0));
    assert_eq!(requests.iter().filter_map(|request| request["cost"].as_u64()).max(), Some(4));
}

#[test]
fn the_clock_steps_back_for_one_that_declares_backward() {
    needs!("python3");
    assert!(clock_steps_back(&sent(&json!({"profile": {"backward": true}}))));
}

#[test]
fn a_burst_has_one_time_even_when_clocks_are_skewed() {
    needs!("python3");
    let requests = sent(&json!({"can": ["burst", "clients"], "profile": {"skew_ms": 1000}}));
    assert_eq!(abilities_used(&requests), ["burst", "clients"].into());
    assert!(clock_steps_back(&requests));
}

#[test]
fn the_same_seed_sends_the_same_requests() {
    needs!("python3");
    let [first, second] = [(); 2].map(|()| {
        let mut requests = sent(&json!({"can": ["peek", "burst"]}));
        requests.iter_mut().for_each(|request| request["namespace"] = Value::Null);
        requests
    });
    assert!(first == second);
}

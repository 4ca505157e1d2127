//! An adapter that speaks protocol 1 with no helper.

use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{Folder, has, output, script};

const STORE_ABILITIES: [&str; 8] = ["size", "peek", "refund", "forget", "reset", "cost", "burst", "clients"];

/// The interpreter itself. These tests start it often, and a version manager's shim is slow.
static PYTHON: LazyLock<String> = LazyLock::new(|| {
    output(Command::new("python3").args(["-c", "import sys; print(sys.executable, end='')"]), 0)
});

/// Runs `adapter.py`, which greets with `can` and `profile` and behaves as `behaviour` says.
#[track_caller]
fn run(folder: &Folder, arguments: &str, settings: Value, status: i32) -> Value {
    let mut command = folder.command(&format!("{arguments} --seed 1 --timeout 60s --json - --"));
    command.args([&PYTHON, "-BS"]);
    super::json(&output(command.arg(script("adapter.py")).arg(settings.to_string()), status))["subjects"][0]
        .take()
}

fn scenario(steps: Value) -> Folder {
    let folder = Folder::new();
    folder.write(
        "one.json",
        &json!({"format": 1, "window_ms": 10_000, "limit": 1, "steps": steps}).to_string(),
    );
    folder
}

fn hit(key: &str, at: u64) -> Value {
    json!({"op": "hit", "key": key, "at": at})
}

fn every_field() -> Value {
    json!({
        "anchor": "epoch", "boundary": "new", "charges": "all", "reset_slack_ms": 5, "window_min_ms": 1_000,
        "window_max_ms": 86_400_000, "window_step_ms": 500, "key_max_bytes": 100, "cost_max": 50,
        "capacity": 1_000_000, "retain_ms": 10, "expiry_max_windows": 2, "backward": false, "skew_ms": 0,
        "late_ms": 0, "flood_aware": false, "hardened": false, "deadline_ms": 2_000, "real_clock": false,
    })
}

#[test]
fn a_store_with_every_ability_and_profile_field_passes() {
    if !has("python3") {
        return;
    }
    let folder = scenario(json!([
        {"op": "hit", "key": "caf\u{e9}\n", "at": 5, "cost": 3},
        {"op": "refund", "key": "caf\u{e9}\n", "at": 5},
        {"op": "peek", "key": "caf\u{e9}\n", "at": 5},
        {"op": "hit", "key": "b", "at": 6},
        {"op": "hit", "key": "b", "at": 6, "client": 1, "overlap": true},
        {"op": "forget", "key": "b", "at": 7},
        {"op": "size", "at": 7},
        {"op": "reset", "at": 7},
    ]));
    let settings = json!({"can": STORE_ABILITIES, "profile": every_field(), "behaviour": every_field()});
    assert_eq!(run(&folder, "replay one.json", settings.clone(), 0)["calls"], 8);
    assert_eq!(folder.read("ops.txt"), "burst forget hello hit open peek refund reset size");
    assert_eq!(run(&folder, "check --cases 30", settings, 0)["name"], "frozen");
}

#[test]
fn a_limiter_passes() {
    if has("python3") {
        let folder = Folder::new();
        run(&folder, "check --cases 30", json!({"can": ["policy", "clients"]}), 0);
        assert_eq!(folder.read("ops.txt"), "check hello open");
    }
}

#[test]
fn a_difference_fails_until_it_is_declared() {
    if !has("python3") {
        return;
    }
    for (profile, steps) in [
        (json!({"anchor": "first-hit"}), json!([hit("a", 5)])),
        (json!({"boundary": "old"}), json!([hit("a", 5), hit("a", 10_000)])),
        (json!({"charges": "admitted"}), json!([hit("a", 5), hit("a", 5), hit("a", 5)])),
        (json!({"reset_slack_ms": 5}), json!([hit("a", 5)])),
        (json!({"key_max_bytes": 2}), json!([hit("abc", 5)])),
        (json!({"capacity": 1}), json!([hit("a", 5), hit("b", 5), hit("a", 5)])),
        (json!({"retain_ms": 90_000}), json!([hit("a", 5), hit("b", 50_000), {"op": "size", "at": 50_000}])),
    ] {
        let folder = scenario(steps);
        run(&folder, "replay one.json", json!({"can": ["size"], "behaviour": profile}), 1);
        run(
            &folder,
            "replay one.json",
            json!({"can": ["size"], "behaviour": profile, "profile": profile}),
            0,
        );
    }
}

#[test]
fn a_scenario_runs_only_within_what_is_declared() {
    if !has("python3") {
        return;
    }
    let folder = scenario(json!([{"op": "hit", "key": "a", "at": 5, "cost": 3}, hit("a", 20_000)]));
    run(&folder, "replay one.json", json!({"can": ["cost"]}), 0);
    for profile in [
        json!({"window_min_ms": 10_001}),
        json!({"window_max_ms": 9_999}),
        json!({"window_step_ms": 3_000}),
        json!({"cost_max": 2}),
        json!({"real_clock": true}),
    ] {
        assert_eq!(
            run(&folder, "replay one.json", json!({"can": ["cost"], "profile": profile}), 2)["cases"],
            0
        );
    }
    let folder = scenario(json!([hit("a", 6), hit("a", 5)]));
    run(&folder, "replay one.json", json!({}), 2);
    run(&folder, "replay one.json", json!({"profile": {"backward": true}}), 0);
}

/// An unknown field is ignored, so a pass alone would not show that a field is still read.
#[test]
fn every_profile_field_is_still_read() {
    const ADAPTER: &str = r#"read -r _; echo "$0"; while read -r _; do echo '{"count":1}'; done"#;
    let folder = scenario(json!([hit("a", 5)]));
    let greet = |field: &str, status| {
        let greeting = json!({"protocol": 1, "profile": {field: [[]]}}).to_string();
        output(folder.command("replay one.json -- sh -c").args([ADAPTER, &greeting]), status)
    };
    greet("no_such_field", 0);
    for field in every_field().as_object().unwrap().keys().map(String::as_str).chain(["backend"]) {
        assert!(greet(field, 2).contains(field), "{field}");
    }
}

#[test]
fn a_backend_is_served_at_the_endpoint() {
    for backend in ["dynamodb", "redis"] {
        if has("python3") && (backend != "redis" || has("redis-server")) {
            let folder = scenario(json!([hit("a", 5), hit("a", 6)]));
            let subject = run(&folder, "replay one.json", json!({"profile": {"backend": backend}}), 0);
            assert_eq!(subject["reached"]["backend request"], 2, "{backend}");
        }
    }
}

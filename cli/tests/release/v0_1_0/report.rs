//! The JSON report.

use serde_json::Value;

use super::{Folder, in_repository, json};

/// Asserts that `now` has every field of `then`, with its type.
fn assert_has_shape(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        // A scenario is a format of its own, and its fields depend on what was found.
        (Value::Object(_), Value::Object(_)) if path.ends_with(".scenario") => {}
        // The names in these are data.
        (Value::Object(now), Value::Object(then))
            if path.ends_with(".reached") || path.ends_with("_because") =>
        {
            now.values().zip(then.values().cycle()).for_each(|(now, then)| assert_has_shape(now, then, path));
        }
        (Value::Object(now), Value::Object(then)) => {
            for (name, then) in then {
                let path = format!("{path}.{name}");
                assert_has_shape(now.get(name).unwrap_or_else(|| panic!("{path} is gone")), then, &path);
            }
        }
        (Value::Array(now), Value::Array(then)) => {
            if path.ends_with(".subjects") || path.ends_with(".failures") {
                assert_eq!(now.len(), then.len(), "{path}");
            }
            now.iter().zip(then.iter().cycle()).for_each(|(now, then)| assert_has_shape(now, then, path));
        }
        (Value::Number(now), Value::Number(then)) => assert!(now.is_u64() || !then.is_u64(), "{path}: {now}"),
        (Value::String(_), Value::String(_)) | (Value::Bool(_), Value::Bool(_)) => {}
        (Value::Null | Value::String(_), Value::Null) => {}
        _ => panic!("{path} was like {then}, and is {now}"),
    }
}

fn frozen(name: &str) -> Value {
    json(&std::fs::read_to_string(in_repository("tests/formats/report-1").join(name)).unwrap())
}

#[test]
fn every_field_of_a_report_keeps_its_type() {
    let folder = Folder::new();
    for (name, arguments, status) in [
        ("pass.json", "check --json - --seed 1 --cases 4 memory-store", 0),
        ("fail.json", "check --json - --seed 1 zoo:late-boundary", 1),
        ("inconclusive.json", "check --json - --seed 1 -- ./no-such-adapter", 2),
    ] {
        let (now, then) = (json(&folder.run(arguments, status)), frozen(name));
        assert_has_shape(&now, &then, name);
        for field in ["/format", "/verdict", "/seed", "/subjects/0/verdict", "/subjects/0/failures/0/rule"] {
            assert_eq!(now.pointer(field), then.pointer(field), "{name}{field}");
        }
    }
}

#[test]
fn the_scenario_in_a_report_replays() {
    let folder = Folder::new();
    let now = folder.subject("check zoo:late-boundary --seed 1", 1);
    for subject in [&frozen("fail.json")["subjects"][0], &now] {
        folder.write("one.json", &subject["failures"][0]["scenario"].to_string());
        folder.run("replay one.json --subject zoo:late-boundary", 1);
    }
}

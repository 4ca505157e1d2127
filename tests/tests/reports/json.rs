//! The JSON report.

use ratetwin::{Report, Scenario};
use serde_json::{Value, json};

use crate::examples;

#[test]
fn it_has_the_fields_that_scripts_rely_on() {
    let report: Value =
        serde_json::from_str(&Report::new([examples::flood(), examples::pass()]).to_json()).unwrap();
    assert_eq!(
        [&report["format"], &report["verdict"], &report["seed"]],
        [&json!(1), &json!("fail"), &json!(7)]
    );

    let [failed, passed] = &report["subjects"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(
        [&failed["name"], &failed["cases"], &failed["calls"]],
        [&json!("forgetful"), &json!(1), &json!(5_301)]
    );
    assert!(failed["seconds"].is_f64());
    assert_eq!(failed["reached"]["flood of keys"], 1);
    assert_eq!([&passed["verdict"], &passed["failures"]], [&json!("pass"), &json!([])]);
    assert!(passed["skipped"].as_array().unwrap().contains(&json!("size")));

    let failure = &failed["failures"][0];
    assert_eq!([&failure["rule"], &failure["calls"]], [&json!("agreement"), &json!(5_301)]);
    assert_eq!([&failure["expected"], &failure["actual"]], ["count 301", "count 1"]);
    let saved = Scenario::read(failure["file"].as_str().unwrap()).unwrap();
    assert_eq!(Scenario::from_json(&failure["scenario"].to_string()).unwrap(), saved);
}

#[test]
fn the_manual_names_every_field() {
    let report: Value = serde_json::from_str(&Report::new([examples::boundary()]).to_json()).unwrap();
    let (_, manual) = include_str!("../../../docs/formats.md").split_once("## The JSON report").unwrap();
    for object in [&report, &report["subjects"][0], &report["subjects"][0]["failures"][0]] {
        for field in object.as_object().unwrap().keys() {
            assert!(manual.contains(&format!("`{field}`")), "{field}");
        }
    }
}

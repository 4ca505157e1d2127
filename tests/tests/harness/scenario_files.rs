//! Scenario files, as people edit them and as later releases must read them.

use std::fs;
use std::path::Path;

use ratetwin::{Checker, Saved, Scenario};

use crate::support::{built_in, scenario};

const FILE: &str = r#"{
  "format": 1,
  "window_ms": 1000,
  "limit": 2,
  "steps": [
    {"op": "hit", "key": "a", "at": 0},
    {"op": "hit", "key": "b", "at": 999, "times": 3}
  ]
}
"#;

fn read(bytes: impl AsRef<[u8]>) -> Result<Scenario, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("edited.json");
    fs::write(&path, bytes).unwrap();
    Scenario::read(&path).map_err(|error| error.to_string())
}

#[test]
fn line_ends_a_byte_order_mark_blank_lines_and_field_order_change_nothing() {
    let reordered = r#"{"steps": [{"at": 0, "key": "a", "op": "hit"}, {"times": 3, "at": 999, "op": "hit",
        "key": "\u0062"}], "limit": 2, "window_ms": 1000, "format": 1}"#;
    let expected = read(FILE).unwrap();
    assert_eq!(expected.to_json(), FILE);
    for edited in [
        FILE.replace('\n', "\r\n"),
        format!("\u{feff}{FILE}"),
        FILE.replace('\n', "\n\n \t"),
        reordered.into(),
    ] {
        assert_eq!(read(edited).unwrap(), expected);
    }
}

#[test]
fn a_mistake_gets_the_file_the_line_and_the_cause() {
    for (from, to, line, cause) in [
        ("\"times\"", "\"tiems\"", 7, "unknown field `tiems`"),
        ("window_ms", "window", 3, "unknown field `window`"),
        ("999", "\"999\"", 7, "invalid type: string"),
        ("999", "-1", 7, "invalid value: integer `-1`"),
        ("\"limit\": 2", "\"limit\": 0", 4, "`limit` is 0"),
        ("\"limit\": 2,", "\"limit\": 2,\n\"limit\": 3,", 5, "duplicate field `limit`"),
        ("\"key\": \"a\", ", "", 6, "`hit` needs a `key`"),
        ("\"hit\", \"key\": \"a\"", "\"hti\", \"key\": \"a\"", 6, "unknown variant `hti`"),
        ("\"at\": 0}", "\"at\": 0, \"overlap\": true}", 6, "no earlier step"),
        ("\"at\": 0}", "\"at\": 0, \"task_turns\": 1}", 6, "`task_turns` needs `late_timers`"),
        ("999", "253402300799999", 7, "after the year 9999"),
        ("3}", "3},", 8, "trailing comma"),
    ] {
        let error = read(FILE.replacen(from, to, 1)).unwrap_err();
        assert!(
            error.contains(&format!("edited.json: line {line}")) && error.contains(cause),
            "{to}: {error}"
        );
    }
    assert!(read(b"{\"format\": 1,\n\"note\": \"\xe9\"}").unwrap_err().contains("line 2: this is not UTF-8"));
    assert!(read("").unwrap_err().contains("a scenario is a JSON object"));
}

#[test]
fn a_comment_is_named_with_its_line_wherever_it_stands() {
    for comment in ["// why", "/* why */", "# why"] {
        for (at, _) in FILE.match_indices([' ', '\n', '{']) {
            let (before, after) = FILE.split_at(at);
            let error = read(format!("{before}{comment}{after}")).unwrap_err();
            let place = format!("line {}, ", before.split('\n').count());
            assert!(error.contains(&place) && error.contains("this is a comment"), "{error}");
        }
    }
    assert!(read(FILE.replace("\"a\"", "\"// #\"")).is_ok());
    assert!(read(FILE.replace("\"a\"", r#""\#""#)).unwrap_err().contains("invalid escape"));
}

#[test]
fn a_wrong_value_names_its_field_and_its_unit() {
    let whole = "expected a whole number";
    for (from, to, field, cause) in [
        ("1000", r#""1m""#, "`window_ms`, in milliseconds: ", whole),
        ("1000", "null", "`window_ms`, in milliseconds: ", whole),
        ("1000", "NaN", "`window_ms`, in milliseconds: ", "not a value"),
        ("999", r#""2027-01-15""#, "`steps[1].at`, in milliseconds since the Unix epoch: ", whole),
        ("999", "1.5", "`steps[1].at`, in milliseconds since the Unix epoch: ", whole),
        (r#""limit": 2"#, r#""skew_ms": [0, "1s"]"#, "`skew_ms[1]`, in milliseconds: ", whole),
        (r#""limit": 2"#, r#""table": 5"#, "`table`: ", "expected an object"),
        (r#""format": 1"#, r#""format": "1""#, "`format`: ", whole),
        (r#""hit""#, "5", "`steps[0].op`: ", "not a value"),
        (r#""times": 3"#, r#""client": 300"#, "`steps[1].client`: ", "from 0 to 255"),
        (r#""times": 3"#, r#""overlap": "yes""#, "`steps[1].overlap`: ", "true or false"),
        (r#""times": 3"#, r#""faults": [{"fault": "timeout"}]"#, "`steps[1].faults[0].fault", "has settings"),
        (
            r#""times": 3"#,
            r#""faults": [{"fault": {"timeout": {"ms": "2s"}}}]"#,
            "`steps[1].faults[0].fault.timeout.ms`, in milliseconds: ",
            whole,
        ),
    ] {
        let error = read(FILE.replacen(from, to, 1)).unwrap_err();
        assert!(error.contains(field) && error.contains(cause), "{to}: {error}");
    }
}

#[test]
fn a_newer_format_is_named_as_the_cause_whatever_else_it_holds() {
    let error = read(r#"{"novelty": true, "format": 2}"#).unwrap_err();
    assert!(error.contains("format 2") && error.contains("upgrade"), "{error}");
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let flood = r#""times": 1000000, "flood": {"keys": 1000000}"#;
    let long_keys = format!(r#""key": "{}", "at": 999, "times": 900000"#, "k".repeat(1_000));
    for (text, cause) in [
        (format!("{FILE}{}", " ".repeat(16 << 20)), "limit of 16 MiB"),
        (format!("{{\"note\": {}", "[".repeat(100_000)), "nested deeper than the limit of 16"),
        (FILE.replace("\"times\": 3", flood), "the limit is 1000000"),
        (FILE.replace(r#""key": "b", "at": 999, "times": 3"#, &long_keys), "bytes of keys"),
    ] {
        let error = read(text).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn every_generated_scenario_reads_back_the_same() {
    let mut rng = fastrand::Rng::with_seed(1);
    for name in ["memory-store", "dynamodb-limiter"] {
        let checker = Checker::new(built_in(name)).unwrap();
        for _ in 0..300 {
            let scenario =
                checker.decode(&std::iter::repeat_with(|| rng.u8(..)).take(900).collect::<Vec<_>>());
            assert_eq!(Scenario::from_json(&scenario.to_json()).unwrap(), scenario);
        }
    }
}

#[test]
fn saving_never_overwrites_a_different_scenario() {
    let (folder, ours) = (tempfile::tempdir().unwrap(), read(FILE).unwrap());
    let first = ours.save_in(folder.path()).unwrap();
    assert_eq!(ours.save_in(folder.path()).unwrap(), first);

    let edited = FILE.replace("999", "998");
    fs::write(&first, &edited).unwrap();
    let second = ours.save_in(folder.path()).unwrap();
    assert_eq!((fs::read_to_string(first).unwrap(), Scenario::read(second).unwrap()), (edited, ours));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn a_subjects_name_cannot_lead_a_file_out_of_its_folder() {
    let folder = tempfile::tempdir().unwrap();
    let hostile = scenario(r#""subject": "../../x\u0000", "steps": [{"op": "size", "at": 0}]"#);
    assert_eq!(hostile.save_in(folder.path()).unwrap().parent(), Some(folder.path()));
}

/// The file uses every field of format 1. It must never be edited: it stands for what users have saved.
#[test]
fn format_1_is_read_whole() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("formats/scenario-1");
    let saved = Saved::load(&folder).unwrap();
    assert_eq!(saved.len(), 2);
    for saved in saved {
        let json = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
        let written = fs::read_to_string(saved.path().unwrap()).unwrap();
        assert_eq!(json(&saved.scenario().unwrap().to_json()), json(&written));
    }
}

#[test]
fn the_published_schema_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/scenario.schema.json");
    let published = fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    assert!(published == Scenario::json_schema(), "run `ratetwin schema > docs/scenario.schema.json`");
}

//! Reading the faults file.

use ratetwin_mock::dynamodb::{DynamoDb, FaultsFile, Rule};
use ratetwin_mock::{Access, Fault, Partitions, Settings};

use crate::support::hit;

const FILE: &str = r#"{
  "format": 1,
  "seed": 7,
  "settings": {"stale_ms": 50, "partitions": {"count": 2, "write_units": 10, "read_units": 30}},
  "rules": [
    {
      "access": "write", "operation": "UpdateItem", "table": "limits", "key_contains": "é",
      "from_ms": 1, "until_ms": 2, "skip": 3, "count": 4, "probability": 0.5,
      "fault": {"throttle": {"exception": "ThrottlingException", "reasons": ["TableWriteKeyRangeThroughputExceeded"]}}
    },
    {"fault": "missing_table"}
  ]
}"#;

fn read(bytes: impl AsRef<[u8]>) -> Result<FaultsFile, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("faults.json");
    std::fs::write(&path, bytes).unwrap();
    FaultsFile::read(&path).map_err(|error| error.to_string().replace(path.to_str().unwrap(), "FILE"))
}

#[test]
fn every_field_is_read_however_the_file_was_saved() {
    let mut settings = Settings::default();
    (settings.stale_ms, settings.partitions) = (Some(50), Some(Partitions::new(2, 10, 30)));
    let rule =
        Rule::new(Fault::key_range_throttle(Access::Write)).access(Access::Write).operation("UpdateItem");
    let rule =
        rule.table("limits").key_contains("é").from_ms(1).until_ms(2).skip(3).count(4).probability(0.5);
    let expected =
        FaultsFile::default().seed(7).settings(settings).rule(rule).rule(Rule::new(Fault::MissingTable));
    let sorted = serde_json::from_str::<serde_json::Value>(FILE).unwrap().to_string();
    let format_last = FILE.replace("\"format\": 1,", "").replace("]\n}", "], \"format\": 1}");
    for text in [FILE.to_owned(), format!("\u{FEFF}{FILE}"), FILE.replace('\n', "\r\n"), sorted, format_last]
    {
        assert_eq!(read(&text).as_ref(), Ok(&expected), "{text}");
    }
    assert_eq!(r#"{"format": 1}"#.parse(), Ok(FaultsFile::default()));
}

#[tokio::test]
async fn its_tables_are_created() {
    let file = r#"{"format": 1, "tables": [{"name": "limits", "hash_key": "pk", "range_key": "sk"}]}"#;
    assert_eq!(hit(&DynamoDb::with_faults(file.parse().unwrap()).client(), "a").await, Ok(()));
}

#[test]
fn a_mistake_is_reported_with_its_file_line_and_cause() {
    let table = r#"{"name": "limits", "hash_key": "pk"}"#;
    for (from, to, line, cause) in [
        ("\"seed\"", "\"sead\"", 3, "unknown field `sead`"),
        ("\"seed\": 7", "\"seed\": 7, \"seed\": 8", 3, "duplicate field `seed`"),
        ("\"seed\": 7", "\"\\u001b[2J\": 7", 3, "unknown field `\\u{1b}[2J`"),
        (
            "\"seed\": 7",
            "\"tables\": [{\"name\": \"a b\", \"hash_key\": \"k\"}]",
            3,
            "cannot create the table \"a b\"",
        ),
        ("\"seed\": 7", &format!("\"tables\": [{table}, {table}]"), 3, "already exists"),
        ("stale_ms", "staleMs", 4, "unknown field `staleMs`"),
        (
            "\"count\": 2",
            "\"count\": 0",
            4,
            "`settings.partitions.count`: invalid value: integer `0`, expected a whole number from 1",
        ),
        (
            "50",
            "\"1s\"",
            4,
            "`settings.stale_ms`, in milliseconds: invalid type: string \"1s\", expected a whole",
        ),
        ("10", "-1", 4, "`settings.partitions.write_units`, in capacity units a second: "),
        ("0.5", "\"5%\"", 8, "`rules[0].probability`: invalid type: string \"5%\", expected a number"),
        (
            "\"missing_table\"",
            r#"{"timeout": {"ms": "2s"}}"#,
            11,
            "`rules[1].fault.timeout.ms`, in milliseconds: ",
        ),
        ("\"missing_table\"", "null", 11, "`rules[1].fault`: this is not a value"),
        ("0.5", "null", 8, "`rules[0].probability`: null is not allowed"),
        ("\"format\": 1", "\"format\": \"1\"", 2, "`format`: invalid type"),
        ("UpdateItem", "Update", 7, "unknown operation \"Update\""),
        ("\"skip\": 3", "\"skip\": \"3\"", 8, "invalid type: string \"3\""),
        ("\"skip\": 3", "\"skip\": -3", 8, "invalid value: integer `-3`"),
        ("0.5", "50", 8, "probability 50 is not between 0 and 1"),
        ("KeyRange", "Keyrange", 9, "unknown reason"),
        ("\"until_ms\": 2", "\"until_ms\": 1", 10, "can never fire: until_ms is not after from_ms"),
        ("\"write\"", "\"read\"", 10, "can never fire"),
        ("missing_table", "missing", 11, "unknown variant `missing`"),
        ("\"fault\": \"missing_table\"", "", 11, "missing field `fault`"),
        ("\"missing_table\"}", "\"missing_table\"},", 12, "trailing comma"),
        ("\"format\": 1,", "", 13, "missing field `format`"),
        ("\"format\": 1,", "\"novelty\": [], \"format\": 2,", 2, "format 2 is newer than this ratetwin"),
    ] {
        let error = read(FILE.replace(from, to)).unwrap_err();
        assert!(error.starts_with(&format!("FILE:{line}:")) && error.contains(cause), "{to}: {error}");
    }
}

#[test]
fn a_comment_is_named_with_its_line_wherever_it_stands() {
    for comment in ["// why", "/* why */", "# why"] {
        for at in FILE.match_indices([' ', '\n', '{']).map(|(at, _)| at).chain([FILE.len()]) {
            let (before, after) = FILE.split_at(at);
            let error = read(format!("{before}{comment}{after}")).unwrap_err();
            let place = format!("FILE:{}:", before.split('\n').count());
            assert!(error.starts_with(&place) && error.contains("this is a comment"), "{error}");
        }
    }
}

#[test]
fn any_other_null_is_an_absent_field() {
    read(
        r#"{"format": 1, "seed": null, "rules": [{"fault": "missing_table", "table": null, "count": null}]}"#,
    )
    .unwrap();
    let table = r#"{"name": "limits", "hash_key": "pk", "range_key": null, "ttl_attribute": null}"#;
    read(format!(r#"{{"format": 1, "settings": {{"stale_ms": null}}, "tables": [{table}]}}"#)).unwrap();
}

#[test]
fn a_file_that_is_no_faults_file_is_named_as_such() {
    let utf16: Vec<u8> = format!("\u{FEFF}{FILE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(utf16).unwrap_err(), "FILE: the text is UTF-16: save it as UTF-8");
    assert_eq!(read(" ".repeat(2 << 20)).unwrap_err(), "FILE: a faults file may have 1048576 bytes at most");
    assert!(read("").unwrap_err().starts_with("FILE:1:1: EOF"));
    assert!(read("[".repeat(100_000)).is_err());
    assert!(
        FaultsFile::read("absent.json").unwrap_err().to_string().starts_with("absent.json: cannot be read")
    );
}

#[test]
fn the_manual_shows_a_valid_file_and_valid_faults() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/mock.md");
    let manual = std::fs::read_to_string(path).unwrap();
    let between = |from, to| manual.split_once(from).unwrap().1.split_once(to).unwrap().0;
    read(between("```json", "```")).unwrap();
    let rows =
        between("| `fault` |", "###").lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    let filled = rows.map(|fault| fault.replace(": E,", ": \"RequestLimitExceeded\",").replace("[R]", "[]"));
    let filled = filled.map(|fault| fault.replace(": C,", ": \"ThrottlingError\","));
    let faults: Vec<Fault> = filled.map(|fault| serde_json::from_str(&fault).unwrap()).collect();
    assert_eq!(faults.len(), 11);
}

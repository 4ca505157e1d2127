//! boto3 and the JavaScript SDK against the served mock. `tests/peers/install` fetches them.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use ratetwin_mock::dynamodb::DynamoDb;
use ratetwin_mock::{Exception, Reason};
use serde_json::{Value, json};

/// A command to run among the peers, or `None` after saying that they are not installed.
pub(crate) fn peer(program: &str, script: &str) -> Option<Command> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/peers");
    let (program, installed) = match program {
        "python" => (folder.join(".venv/bin/python"), folder.join(".venv/bin/python")),
        _ => (program.into(), folder.join("node_modules")),
    };
    if !installed.exists() {
        assert!(std::env::var_os("CI").is_none(), "{script} needs mock/tests/peers/install");
        let _ = writeln!(std::io::stderr(), "SKIPPED: {script} needs mock/tests/peers/install");
        return None;
    }
    let mut command = Command::new(program);
    // With no settings of the user's, such as a proxy or a profile, the peer can reach only the URL given.
    command.arg(script).current_dir(&folder).env_clear().env("HOME", &folder);
    command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    Some(command)
}

/// The script makes one attempt at each of a number of updates, and prints what its SDK made of each.
fn parses_every_throttle(command: Option<Command>) {
    let Some(mut command) = command else { return };
    let mut lists: Vec<Vec<Reason>> = Reason::all().map(|reason| vec![reason]).collect();
    lists.extend([Vec::new(), Reason::all().collect()]);
    let throttles =
        Exception::ALL.iter().flat_map(|exception| lists.iter().map(move |list| (exception, list)));
    let mut expected: Vec<Value> =
        throttles.map(|(exception, reasons)| json!({"exception": exception, "reasons": reasons})).collect();
    let file = json!({
        "format": 1,
        "tables": [{"name": "limits", "hash_key": "pk"}],
        "rules": Value::from_iter(expected.iter().map(|throttle| json!({"count": 1, "fault": {"throttle": throttle}}))),
    });
    expected.extend([json!({"count": "1"}), json!({"count": "2"})]);

    let server = DynamoDb::with_faults(file.to_string().parse().unwrap()).serve(0).unwrap();
    let output = command.args([server.url(), expected.len().to_string()]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(serde_json::from_slice::<Vec<Value>>(&output.stdout).unwrap(), expected);
}

#[test]
fn boto3_parses_every_throttle() {
    parses_every_throttle(peer("python", "throttles.py"));
}

#[test]
fn the_javascript_sdk_parses_every_throttle() {
    parses_every_throttle(peer("node", "throttles.js"));
}

//! Subcommands, flags and exit codes.

use std::io::{BufRead, BufReader, Write, read_to_string};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use super::{Folder, in_repository, json};

const ACROSS_A_BOUNDARY: &str = r#"{"format": 1, "window_ms": 60000,
    "steps": [{"op": "hit", "key": "a", "at": 0, "times": 2, "every_ms": 60000}]}"#;

#[test]
fn check_takes_its_budgets() {
    let folder = Folder::new();
    let flags = "--cases 8 --time 10m --timeout 60s --keep-going --jobs 2";
    let report =
        json(&folder.run(&format!("check memory-store memory-limiter --seed 7 {flags} --json -"), 0));
    assert_eq!((&report["seed"], &report["verdict"]), (&7.into(), &"pass".into()));
    for (nth, name) in ["memory-store", "memory-limiter"].into_iter().enumerate() {
        let subject = &report["subjects"][nth];
        assert_eq!((&subject["name"], &subject["cases"]), (&name.into(), &8.into()));
    }

    let share =
        |shard| folder.subject(&format!("check memory-store --seed 7 --cases 8 --shard {shard} --jobs"), 0);
    assert_eq!(["1/2", "2/2"].map(|shard| share(shard)["cases"].as_u64().unwrap()).iter().sum::<u64>(), 8);
    assert_eq!(folder.subject("check memory-store --seed 7 --exhaustive", 0)["exhaustive"], true);
}

#[test]
fn check_alone_takes_the_production_subjects() {
    let report = json(&Folder::new().run("check --seed 1 --cases 1 --timeout 60s --json -", 0));
    for name in
        "memory-store memory-limiter store-limiter dynamodb-limiter dynamodb-store sqlite-store".split(' ')
    {
        assert!(
            report["subjects"].as_array().unwrap().iter().any(|subject| subject["name"] == name),
            "{name}"
        );
    }
}

#[test]
fn a_failure_exits_with_1_and_is_saved_and_reported() {
    let folder = Folder::new();
    let terminal =
        folder.run("check zoo:late-boundary --seed 1 --json r.json --junit r.xml --html r.html", 1);
    assert!(terminal.lines().any(|line| line.starts_with("replay: ")), "{terminal}");
    assert_eq!(json(&folder.read("r.json"))["verdict"], "fail");
    assert!(folder.read("r.html").contains("</html>"));
    let junit = folder.read("r.xml");
    let junit = roxmltree::Document::parse(&junit).unwrap();
    let named =
        |tag, name| junit.descendants().find(|it| it.has_tag_name(tag) && it.attribute("name") == Some(name));
    assert!(named("testsuite", "zoo:late-boundary").is_some());
    assert!(named("testcase", "agreement").unwrap().children().any(|it| it.has_tag_name("failure")));

    folder.run("replay ratetwin-failures --subject zoo:late-boundary", 1);
    folder.run("check zoo:late-boundary --seed 1 --save kept", 1);
    assert_eq!(folder.subject("check memory-store --seed 1 --cases 1 --save kept", 0)["replayed"], 1);
}

#[test]
fn replay_takes_files_subjects_and_the_common_flags() {
    let folder = Folder::new();
    folder.write("one.json", ACROSS_A_BOUNDARY);
    folder.write("crash-input", "any bytes");
    folder.run("replay one.json --timeout 60s", 0);
    folder.run("replay one.json --subject memory-store --subject zoo:late-boundary", 1);
    let flags = "--seed 1 --keep-going --jobs 1 --timeout 60s --save kept --junit r.xml --html r.html";
    assert_eq!(
        folder.subject(&format!("replay one.json crash-input --subject memory-store {flags}"), 0)["cases"],
        2
    );
    assert!(folder.path("r.xml").is_file() && folder.path("r.html").is_file());
    for (flag, mark) in [("--junit", "<testsuite"), ("--html", "</html>")] {
        assert!(folder.run(&format!("replay one.json --subject memory-store {flag} -"), 0).contains(mark));
    }
}

#[test]
fn any_rule_can_be_ignored() {
    let folder = Folder::new();
    let rules = "agreement no-over-admission no-false-refusal at-most-once no-unprovoked-error recovery expiry \
                 bounded-memory flood-refused quiet-when-remembered deadline";
    for rule in rules.split(' ') {
        let subject = folder.subject(&format!("check memory-store --seed 1 --cases 1 --ignore {rule}"), 0);
        let skipped = subject["skipped"].as_array().unwrap();
        assert!(skipped.iter().any(|name| name.as_str().unwrap().replace(' ', "-") == rule), "{rule}");
    }
    folder.write("one.json", ACROSS_A_BOUNDARY);
    folder.run("replay one.json --subject zoo:late-boundary --ignore agreement --ignore no-false-refusal", 0);
}

#[test]
fn what_cannot_be_checked_exits_with_2() {
    let folder = Folder::new();
    folder.write("one.json", ACROSS_A_BOUNDARY);
    for arguments in [
        "check no-such-subject",
        "check --no-such-flag",
        "check -- ./no-such-adapter",
        "replay no-such-file.json",
        "replay one.json --subject memory-limiter",
        "mock --faults no-such-file.json",
    ] {
        folder.run(arguments, 2);
    }
}

#[test]
fn the_commands_that_print_still_do() {
    let folder = Folder::new();
    let list = folder.run("list", 0);
    assert!(
        ["memory-store", "zoo:late-boundary", "no over-admission"].iter().all(|name| list.contains(name))
    );
    assert!(json(&folder.run("schema", 0))["properties"]["steps"].is_object());
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        assert!(folder.run(&format!("completions {shell}"), 0).contains("ratetwin"));
    }
    assert!(folder.run("--version", 0).starts_with("ratetwin "));
    assert!(folder.run("check --help", 0).contains("--seed"));
}

#[test]
fn mock_prints_its_url_first_and_serves_a_faults_file() {
    struct Running(Child);

    impl Drop for Running {
        fn drop(&mut self) {
            let _ = self.0.kill();
            let _ = self.0.wait();
        }
    }

    let folder = Folder::new();
    let mut command = folder.command("mock --port 0 --faults");
    command.arg(in_repository("tests/formats/faults-1/tables.json"));
    let mut mock = Running(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let url = BufReader::new(mock.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let port: u16 = url.strip_prefix("http://127.0.0.1:").unwrap().trim_end_matches('/').parse().unwrap();

    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let head = "POST / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: 2";
    write!(stream, "{head}\r\nX-Amz-Target: DynamoDB_20120810.ListTables\r\n\r\n{{}}").unwrap();
    let reply = read_to_string(stream).unwrap();
    assert!(reply.starts_with("HTTP/1.1 200") && reply.contains("\"limits\""), "{reply}");
}

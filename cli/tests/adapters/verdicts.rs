//! A pass is earned, a failure can be replayed, and a hint is true.

use serde_json::json;

use crate::support::{check, needs, script};

fn quirk(name: &str, hello: &str) -> Vec<String> {
    script("quirks", &[name, hello])
}

#[test]
fn a_profile_that_excuses_everything_is_refused() {
    needs!("python3");
    for (profile, field) in [
        (r#"{"capacity":0}"#, "`capacity`"),
        (r#"{"ceiling":0}"#, "`ceiling`"),
        (r#"{"key_max_bytes":0}"#, "`key_max_bytes`"),
        (r#"{"other_prefixes":[""]}"#, "`other_prefixes`"),
        (r#"{"cluster":true}"#, "`cluster`"),
    ] {
        check("", &quirk("allows-all", &format!(r#"{{"profile":{profile}}}"#)))
            .ends_inconclusive()
            .says(field);
    }
    check("", &quirk("allows-all", r#"{"profile":{"capacity":1}}"#)).breaks("no over-admission");
}

#[test]
fn a_misspelt_field_gets_a_warning_that_names_the_nearest() {
    needs!("python3");
    let hello = r#"{"can":["peak"],"anchor":"epoch","profile":{"boundry":"old","backward":true}}"#;
    let passed =
        check("--cases 5", &quirk("misspelt", hello)).passes().says("profile backward judged count;");
    let warnings = passed.subject["warnings"].as_array().unwrap();
    let pairs = [
        ("`boundry`", "`boundary`"),
        ("`peak`", "`peek`"),
        ("`anchor`", "`profile`"),
        ("`alowed`", "`allowed`"),
        ("`resetAt`", "`reset_at`"),
    ];
    for (written, meant) in pairs {
        let mut texts = warnings.iter().filter_map(|warning| warning.as_str());
        assert!(texts.any(|text| text.contains(written) && text.contains(meant)), "{}", passed.printed);
    }
    assert_eq!((warnings.len(), &passed.subject["fields"]), (pairs.len(), &json!(["count"])));
}

#[test]
fn a_failure_that_needs_an_earlier_case_says_so_and_fails_in_a_new_process() {
    needs!("python3");
    let failed =
        check("", &quirk("needs-earlier-case", "{}")).fails().says("It needs what 1 earlier case left");
    failed.replay("").fails().replay_on("", &quirk("none", "{}")).passes();
}

#[test]
fn a_store_on_the_real_clock_is_told_that_its_clock_escaped() {
    needs!("python3");
    check("", &quirk("real-clock", "{}")).fails().says("clock has escaped");
}

#[test]
fn a_full_disk_is_no_fault_of_the_store() {
    needs!("python3");
    check("", &quirk("disk-full", "{}")).ends_inconclusive().says("no fault of the store's");
}

#[test]
fn a_resent_command_points_at_the_client_s_retries() {
    needs!("python3", "redis-server");
    check("", &script("on_redis", &["resends"])).breaks("at most once").says("turn off the client's retries");
}

#[test]
fn refunds_race_only_under_overlap_and_are_otherwise_listed_as_skipped() {
    needs!("python3");
    let store = |can| script("store", &[&json!({"can": can}).to_string(), "overlap"]);
    let passed = check("--cases 60", &store(json!(["burst", "refund"]))).passes();
    assert!(passed.subject["skipped_because"]["overlap"].as_str().unwrap().contains("race"));
    check("", &store(json!(["burst", "refund", "overlap"]))).breaks("no false refusal").replay("").fails();
    let everything = json!({"can": ["burst", "refund", "peek", "forget", "overlap"]}).to_string();
    check("--cases 60", &script("store", &[&everything])).passes();
}

#[test]
fn a_redis_whose_clock_cannot_be_set_gives_no_verdict_unless_the_real_clock_is_declared() {
    needs!("python3", "redis-server");
    let (folder, path) = (tempfile::tempdir().unwrap(), std::env::var("PATH").unwrap());
    let wrapper = folder.path().join("redis-server");
    let deaf = "#!/bin/sh\nunset LD_PRELOAD\nPATH=${PATH#*:} exec redis-server \"$@\"\n";
    std::fs::write(&wrapper, deaf).unwrap();
    std::fs::set_permissions(&wrapper, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let output = |profile| {
        let adapter = script("on_redis", &["transaction", profile]);
        let mut command = crate::support::command(folder.path(), "check --cases 5", &adapter);
        command.env("PATH", format!("{}:{path}", folder.path().display())).output().unwrap()
    };
    let refused = output("{}");
    assert_eq!(refused.status.code(), Some(2), "{refused:?}");
    assert!(String::from_utf8_lossy(&refused.stdout).contains("clock cannot be set"), "{refused:?}");
    assert_eq!(output(r#"{"real_clock":true}"#).status.code(), Some(0));
}

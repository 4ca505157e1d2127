//! Each way in which an adapter goes wrong gets its verdict, and a message that says what to change.

use crate::support::{Checked, check, needs, script, shell};

fn unruly(habit: &[&str]) -> Checked {
    check("--cases 60", &script("unruly", habit))
}

fn greeting(line: &str) -> Checked {
    check("", &shell(&format!("read -r _; echo '{line}'; cat >/dev/null")))
}

#[test]
fn one_that_does_not_start_is_inconclusive() {
    check("", &["./no-such-adapter".into()]).ends_inconclusive().says("cannot start `./no-such-adapter`");
    let exits = check("", &shell("echo 'no module named store' >&2; exit 4")).ends_inconclusive();
    exits.says("exited (exit status: 4) before it answered `hello`").says("no module named store");
}

#[test]
fn one_that_never_greets_is_inconclusive() {
    check("--timeout 200ms", &shell("sleep 120"))
        .ends_inconclusive()
        .says("did not answer `hello`")
        .says("flush");
}

#[test]
fn a_greeting_that_is_not_version_1_is_inconclusive() {
    greeting(r#"{"protocol":2,"name":"new"}"#).ends_inconclusive().says("speaks protocol 2");
    greeting(r#"{"name":"old"}"#).ends_inconclusive().says(r#"must be like {"protocol":1"#);
    greeting(r#"{"error":"no licence"}"#).ends_inconclusive().says("no licence");
    greeting("Listening on port 3000")
        .ends_inconclusive()
        .says("Listening on port 3000")
        .says("standard error");
    check("", &["cat".into()]).ends_inconclusive().says("at least one of");
}

#[test]
fn a_bad_declaration_is_named() {
    for (fields, message) in [
        (r#""can":"peek""#, "`can` must be a list"),
        (r#""profile":[]"#, "`profile` must be an object"),
        (r#""profile":{"anchor":"first_hit"}"#, r#"must be "epoch", "first-hit" or "per-key""#),
        (r#""profile":{"capacity":-1}"#, "`capacity` is -1"),
        (r#""profile":{"backward":1}"#, "true or false"),
        (r#""profile":{"backend":"etcd"}"#, r#""dynamodb", "redis" or "tcp""#),
        (r#""profile":{"backend":"tcp"}"#, "needs a `server`"),
        (r#""profile":{"backend":"tcp","server":5432}"#, "`server` is 5432, and must be a string"),
        (r#""profile":{"backend":"tcp","server":"5432"}"#, "is not a loopback address with a port"),
        (r#""profile":{"server":"5432"}"#, "`server` needs the `backend`"),
        (r#""profile":{"window_min_ms":9,"window_max_ms":8}"#, "allows no window length"),
    ] {
        greeting(&format!(r#"{{"protocol":1,"name":"x",{fields}}}"#)).ends_inconclusive().says(message);
    }
}

#[test]
fn logs_on_standard_output_are_inconclusive() {
    needs!("python3");
    unruly(&["adds", "cache miss"]).ends_inconclusive().says("cache miss").says("logs to standard error");
    unruly(&["adds", r#"{"level":30}"#]).ends_inconclusive().says("log to standard error");
    unruly(&["adds", ""]).ends_inconclusive().says("an empty line");
}

#[test]
fn an_endless_line_is_inconclusive() {
    check("", &shell("cat /dev/zero")).ends_inconclusive().says("over 16 MiB");
    needs!("python3");
    unruly(&["endless-line"]).ends_inconclusive().says("over 16 MiB");
}

#[test]
fn a_reply_that_is_no_answer_is_inconclusive() {
    needs!("python3");
    for (reply, message) in [
        ("{}", "at least one of `count`, `allowed` and `remaining`"),
        (r#"{"reset_at":5}"#, "at least one of"),
        (r#"{"count":"3"}"#, "`count` must be a number"),
        (r#"{"allowed":1}"#, "`allowed` must be true or false"),
        (r#"{"count":NaN}"#, "not a JSON object"),
        ("[3]", "not a JSON object"),
    ] {
        unruly(&["says", reply]).ends_inconclusive().says(message);
    }
}

#[test]
fn extra_replies_are_inconclusive() {
    check("", &shell(r#"yes '{"protocol":1,"count":1}'"#)).ends_inconclusive().says("more lines than");
    needs!("python3");
    unruly(&["repeats"]).ends_inconclusive().says("one line");
    unruly(&["adds", r#"{"count":7}"#]).ends_inconclusive().says("one line");
}

#[test]
fn words_at_exit_do_not_hide_a_failure() {
    needs!("python3");
    unruly(&["says-farewell", r#"{"count":4}"#]).breaks("agreement");
}

#[test]
fn any_number_and_null_are_wrong_answers() {
    needs!("python3");
    for count in ["null", "-3", "3.5", "1e999", "18446744073709551619"] {
        let checked = unruly(&["says", &format!(r#"{{"count":{count}}}"#)]);
        checked.breaks("agreement").in_calls(3).says("about to say it");
    }
    for count in ["3.0", "0.3e1"] {
        unruly(&["says", &format!(r#"{{"count":{count},"error":null}}"#)]).passes();
    }
}

#[test]
fn an_error_with_no_fault_fails() {
    needs!("python3");
    unruly(&["says", r#"{"error":"disk \u001b[31mfull"}"#])
        .breaks("no unprovoked error")
        .says(r"disk \u{1b}[31mfull");
}

#[test]
fn a_store_that_never_opens_is_inconclusive_and_one_that_is_choosy_fails() {
    needs!("python3");
    unruly(&["never-opens"]).ends_inconclusive().says("could not be opened: no such window");
    unruly(&["needs-long-windows"]).breaks("no unprovoked error").says("while opening the store");
}

#[test]
#[ignore = "waits ten seconds of real time; .ci/run runs it"]
fn one_that_leaves_open_unanswered_is_inconclusive() {
    needs!("python3");
    unruly(&["ignores-open"]).ends_inconclusive().says("did not answer `open`");
}

#[test]
fn one_that_dies_in_a_call_fails() {
    needs!("python3");
    let died = unruly(&["dies"]).breaks("no unprovoked error").in_calls(3);
    died.says("exit status: 3").says("out of cheese").replay("").fails();
    unruly(&["dies-mid-line"]).breaks("no unprovoked error").in_calls(3).says("SIGKILL");
    unruly(&["exits"]).breaks("no unprovoked error").in_calls(3);
}

#[test]
fn one_that_hangs_in_a_call_fails() {
    needs!("python3");
    for habit in ["hangs", "drips"] {
        let hung = check("--timeout 700ms", &script("unruly", &[habit])).breaks("no unprovoked error");
        hung.says("did not return in time").replay("--timeout 700ms").fails();
    }
}

#[test]
fn crlf_and_a_flood_on_standard_error_do_no_harm() {
    needs!("python3");
    unruly(&["crlf"]).passes();
    check("--cases 12", &script("unruly", &["floods-stderr"])).passes();
}

#[test]
#[ignore = "waits ten seconds of real time; .ci/run runs it"]
fn a_flood_that_slows_to_a_crawl_is_finished() {
    needs!("python3");
    let subject = check("--cases 112", &script("unruly", &["crawls"])).passes().subject;
    assert!(subject["most_keys"].as_u64() > Some(2_000), "{subject}");
    assert!(!subject["skipped"].to_string().contains("large case"), "{subject}");
}

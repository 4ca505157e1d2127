//! A service that goes wrong gets a verdict with the cause, and leaves no process behind.

use std::net::TcpListener;
use std::process::Stdio;

use tempfile::TempDir;

use super::{URL, service, started};
use crate::processes::{eventually, is_gone};
use crate::support::{check, command, needs, shell};

#[test]
fn one_that_does_not_start_is_inconclusive() {
    let options = format!("{URL} --limit 3 --window 1m");
    check(&options, &["/no/such/program".into()]).ends_inconclusive().says("cannot start `/no/such/program`");
    let exits = shell("echo cannot bind {port} or $PORT; exit 4");
    let checked =
        check(&options, &exits).ends_inconclusive().says("exited (exit status: 4) before it listened");
    let said = checked.printed.rsplit_once("cannot bind ").unwrap().1;
    assert!(matches!(Vec::from_iter(said.split_whitespace())[..], [one, "or", other, ..] if one == other));
    check(&options, &shell("true")).ends_inconclusive().says("before it listened");
}

#[test]
#[ignore = "waits ten seconds of real time; .ci/run runs it"]
fn one_that_never_listens_is_inconclusive() {
    check(&format!("{URL} --limit 3 --window 1m"), &shell("sleep 600"))
        .ends_inconclusive()
        .says("did not listen on");
}

#[test]
fn a_port_that_is_taken_is_not_mistaken_for_the_service() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let options = format!("--url http://{}/ --limit 3 --window 1m", taken.local_addr().unwrap());
    check(&options, &shell("sleep 600")).ends_inconclusive().says("something already listens");
}

#[test]
fn one_that_dies_or_sends_nonsense_fails() {
    needs!("python3");
    started("dies", "").breaks("no unprovoked error").says("exited (exit status: 3)").says("out of patience");
    for (habit, cause) in
        [("garbage", "not HTTP/1"), ("endless", "over the limit of 16 MiB"), ("endless-head", "too large")]
    {
        let checked = started(habit, "").breaks("no unprovoked error").in_calls(4).says(cause);
        assert!(!checked.printed.contains('\x1b'));
    }
}

#[test]
fn one_that_hangs_gets_a_verdict() {
    needs!("python3");
    started("silent", "--timeout 500ms").ends_inconclusive().says("did not answer its first request");
    started("hangs", "--timeout 500ms").breaks("no unprovoked error").says("did not return in time");
    started("drips", "--timeout 500ms").breaks("no unprovoked error").says("a body that does not end");
}

#[test]
fn not_even_a_daemon_outlives_a_run_that_ends_or_is_killed() {
    needs!("python3");
    for is_killed in [false, true] {
        let folder = TempDir::new().unwrap();
        let (file, budget) =
            (folder.path().join("processes"), if is_killed { "--time 1m" } else { "--cases 3" });
        let mut check = command(
            folder.path(),
            &format!("check {URL} --limit 3 --window 1m {budget}"),
            &service("daemon", "60"),
        );
        let mut harness =
            check.env("PROCESSES", &file).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let listed =
            || Vec::from_iter(std::fs::read_to_string(&file).unwrap_or_default().lines().map(String::from));
        eventually("the service start", || listed().len() >= 2);
        if is_killed {
            harness.kill().unwrap();
        }
        assert_eq!(harness.wait().unwrap().success(), !is_killed);
        eventually("the end of every process", || listed().iter().all(|id| is_gone(id)));
    }
}

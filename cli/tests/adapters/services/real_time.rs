//! A service that is already running, or that keeps its own time. Each test waits out a few short windows.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::{URL, service};
use crate::support::{Checked, check, needs};

struct Running {
    process: Child,
    port: String,
}

impl Running {
    fn new(habit: &str, window_s: &str) -> Self {
        let words = service(habit, window_s);
        let mut process = Command::new(&words[0])
            .args(&words[1..])
            .env("PORT", "0")
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let port = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, port }
    }

    fn check(&self, options: &str) -> Checked {
        check(&format!("--url http://localhost:{}/ --largest-case 50 {options}", self.port), &[])
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

#[test]
fn a_correct_one_passes_twice_over_and_under_its_own_algorithm() {
    needs!("python3");
    let running = Running::new("plain", "1");
    let checked = running.check("--limit 3 --window 1s").passes();
    assert_eq!(
        [&checked.subject["clock"], &checked.subject["reached"]["window waited out in real time"]],
        [&serde_json::json!("real"), &1.into()]
    );
    running
        .check(r#"--limit 3 --window 1s --profile {"algorithm":"fixed-window","anchor":"first-hit"}"#)
        .passes();
}

#[test]
fn a_limit_that_is_one_off_fails_with_no_waiting() {
    needs!("python3");
    let running = Running::new("plain", "3600");
    running.check("--limit 2 --window 1h").breaks("no over-admission").says("hit 3 of a burst on a new key");
    running.check("--limit 4 --window 1h").breaks("no false refusal").says("--bucket-size 3");
    running.check("--limit 3 --window 1h").ends_inconclusive().says("no window was waited out");
    running
        .check("--limit 3 --window 1h --key none")
        .ends_inconclusive()
        .says("give the service a shorter window");
}

#[test]
#[ignore = "waits half a minute of real time; .ci/run runs it"]
fn faults_that_take_time_are_waited_for() {
    needs!("python3");
    let checked = check(&format!("{URL} --limit 3 --window 500ms"), &service("never-resets", "0.5"));
    checked.breaks("no false refusal").in_calls(5).says("did not take hold");
    Running::new("rounds-down", "1.5")
        .check("--limit 3 --window 1500ms")
        .breaks("honest wait")
        .says("rounded down");
    Running::new("plain", "0.2").check("--limit 3 --window 1s").fails();
    Running::new("holds", "60")
        .check("--limit 3 --window 1m --timeout 1s")
        .ends_inconclusive()
        .says("until its turn");
}

#[test]
#[ignore = "waits a quarter of a minute of real time; .ci/run runs it"]
fn one_with_its_own_clock_or_no_keys_passes_on_a_short_window() {
    needs!("python3");
    check(&format!("{URL} --limit 3 --window 1s --largest-case 50"), &service("own-clock", "1"))
        .passes()
        .says("did not take hold");
    Running::new("one-count", "0.5").check("--limit 3 --window 500ms --key none").passes();
}

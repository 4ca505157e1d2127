//! No process of an adapter's outlives the run, however that ends.
#![cfg(target_os = "linux")]

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::support::{check, command, needs, script};

/// An adapter that ignores SIGTERM and starts two sleepers, and the file in which it lists all three.
struct Family {
    folder: TempDir,
}

/// A zombie has no command line.
pub(crate) fn is_gone(id: &str) -> bool {
    std::fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default().is_empty()
}

pub(crate) fn eventually(what: &str, holds: impl Fn() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(30), "never saw {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

impl Family {
    fn new() -> Self {
        Self { folder: TempDir::new().unwrap() }
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join("processes")
    }

    fn adapter(&self, habit: &str) -> Vec<String> {
        script("unruly", &[habit, self.file().to_str().unwrap()])
    }

    fn listed(&self) -> Vec<String> {
        std::fs::read_to_string(self.file()).unwrap_or_default().lines().map(String::from).collect()
    }

    fn assert_gone(&self) {
        assert!(self.listed().len() >= 3);
        for id in self.listed() {
            eventually(&format!("the end of process {id}"), || is_gone(&id));
        }
    }

    /// Signals a run whose adapter hangs, and gives its exit status.
    fn signal(&self, habit: &str, signal: &str) -> Option<i32> {
        let mut command = command(self.folder.path(), "check --timeout 100s", &self.adapter(habit));
        let mut harness = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        eventually("the adapter start", || self.listed().len() >= 3);
        let kill = format!("kill -s {signal} {}", harness.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        harness.wait().unwrap().code()
    }
}

#[test]
fn after_a_pass_even_if_it_ignores_the_end_of_its_input() {
    needs!("python3");
    for habit in ["family", "family-stays"] {
        let family = Family::new();
        check("--cases 10 --jobs 2", &family.adapter(habit)).passes();
        family.assert_gone();
    }
}

#[test]
fn after_a_crash_or_a_hang() {
    needs!("python3");
    for habit in ["family-dies", "family-hangs"] {
        let family = Family::new();
        check("--timeout 700ms", &family.adapter(habit)).breaks("no unprovoked error");
        family.assert_gone();
    }
}

#[test]
fn after_ctrl_c_or_sigterm_which_blame_nobody() {
    needs!("python3");
    for signal in ["INT", "TERM"] {
        let family = Family::new();
        assert!(matches!(family.signal("family-hangs", signal), Some(0 | 2)));
        family.assert_gone();
    }
}

#[test]
fn after_sigkill() {
    needs!("python3");
    let family = Family::new();
    assert_eq!(family.signal("group-hangs", "KILL"), None);
    family.assert_gone();
}

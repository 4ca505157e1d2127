//! Command lines, adapters and report readers written against 0.1.0. Nothing here uses code from outside
//! this folder.

mod commands;
mod helpers;
mod protocol;
mod report;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

const RATETWIN: &str = env!("CARGO_BIN_EXE_ratetwin");

/// Whether the program runs. If not, the test is skipped aloud, or fails in CI.
fn has(program: &str) -> bool {
    let runs = Command::new(program).arg("--version").output().is_ok();
    if !runs {
        assert!(std::env::var_os("CI").is_none(), "{program} is not installed");
        let _ = writeln!(std::io::stderr(), "skipped: {program} is not installed");
    }
    runs
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn script(name: &str) -> String {
    format!("{}/tests/release/v0_1_0/scripts/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// Runs a command that must exit with `status`, and gives its standard output.
#[track_caller]
fn output(command: &mut Command, status: i32) -> String {
    let output = command.stdin(Stdio::null()).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{stdout}\n{stderr}");
    stdout
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

/// A working directory of a test's own.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// `ratetwin` with these arguments, which are split at spaces.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(RATETWIN);
        command.current_dir(self.0.path()).args(arguments.split(' '));
        command
    }

    #[track_caller]
    fn run(&self, arguments: &str, status: i32) -> String {
        output(&mut self.command(arguments), status)
    }

    /// The first subject of the run's JSON report.
    #[track_caller]
    fn subject(&self, arguments: &str, status: i32) -> Value {
        json(&self.run(&format!("{arguments} --json -"), status))["subjects"][0].take()
    }
}

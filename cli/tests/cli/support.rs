//! Running the command in a folder of its own.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// It says 1 to every hit and a million to `size`, which breaks two rules, and logs as it goes.
pub(crate) const BROKEN_ADAPTER: &str = r#"while read -r request; do
  case $request in
    *'"op":"hello"'*) echo '{"protocol":1,"name":"stuck\u001b[2J","can":["size"]}' ;;
    *'"op":"hit"'*) printf 'counting\033[31m\nreplay: forged\n' >&2; echo '{"count":1}' ;;
    *'"op":"size"'*) echo '{"size":1000000}' ;;
    *) echo '{}' ;;
  esac
done"#;

pub(crate) struct Folder(TempDir);

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

/// A process that does not outlive its test.
pub(crate) struct Running(pub(crate) Child);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).stdin(Stdio::null());
        for colour in ["NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE"] {
            command.env_remove(colour);
        }
        command
    }

    /// `ratetwin` with these arguments, which are split at spaces.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_ratetwin"));
        command.args(arguments.split_whitespace());
        command
    }

    pub(crate) fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    pub(crate) fn run_on_broken_adapter(&self, arguments: &str) -> Ran {
        Ran::of(self.command(arguments).args(["--", "sh", "-c", BROKEN_ADAPTER]))
    }

    pub(crate) fn shell(&self, line: &str) -> Ran {
        Ran::of(self.program("sh").args(["-c", line]))
    }

    pub(crate) fn start(&self, arguments: &str) -> Running {
        Running(self.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }
}

impl Ran {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// The first subject of the JSON report on standard output.
    pub(crate) fn subject(&self) -> Value {
        serde_json::from_str::<Value>(&self.stdout).unwrap()["subjects"][0].take()
    }

    /// What follows `label` on the only line that starts with it.
    #[track_caller]
    pub(crate) fn line(&self, label: &str) -> &str {
        let found: Vec<&str> = self.stdout.lines().filter_map(|line| line.strip_prefix(label)).collect();
        assert_eq!(found.len(), 1, "{label} in\n{}", self.stdout);
        found[0]
    }
}

impl Running {
    pub(crate) fn interrupt(&self) {
        let kill = format!("kill -INT {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

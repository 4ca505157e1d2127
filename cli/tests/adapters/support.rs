//! Running the command on an adapter, and reading its JSON report.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;

/// Whether every program runs. If not, the test is skipped aloud, or fails in CI.
pub(crate) fn has(programs: &[&str]) -> bool {
    programs.iter().all(|program| {
        let runs = Command::new(program).arg("--version").output().is_ok();
        if !runs {
            assert!(std::env::var_os("CI").is_none(), "{program} is not installed");
            let _ = writeln!(std::io::stderr(), "skipped: {program} is not installed");
        }
        runs
    })
}

/// Leaves a test that lacks one of its programs.
macro_rules! needs {
    ($($program:literal),+) => {
        if !$crate::support::has(&[$($program),+]) {
            return;
        }
    };
}
pub(crate) use needs;

/// The interpreter itself. A version manager's wrapper takes ten times as long to start.
static PYTHON: LazyLock<String> = LazyLock::new(|| {
    let output = Command::new("python3").args(["-c", "import sys; print(sys.executable)"]).output().unwrap();
    String::from_utf8(output.stdout).unwrap().trim_end().into()
});

/// Options for a fault that needs no flood. They spare the hints' own searches their largest cases.
pub(crate) const SMALL: &str = "--largest-case 20";

/// The command that runs one of `scripts/`.
pub(crate) fn script(name: &str, arguments: &[&str]) -> Vec<String> {
    let path = format!("{}/tests/adapters/scripts/{name}.py", env!("CARGO_MANIFEST_DIR"));
    [&**PYTHON, "-BS", &path].iter().chain(arguments).map(|&word| word.into()).collect()
}

pub(crate) fn shell(script: &str) -> Vec<String> {
    ["sh", "-c", script].map(String::from).into()
}

/// `ratetwin ARGUMENTS -- ADAPTER`, in `folder`, with its report in `report.json` there.
pub(crate) fn command(folder: &Path, arguments: &str, adapter: &[String]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ratetwin"));
    command
        .args(arguments.split_whitespace())
        .args(["--seed", "1", "--json", "report.json"])
        .args(adapter.first().map(|_| "--"))
        .args(adapter);
    command.current_dir(folder).stdin(Stdio::null());
    command
}

pub(crate) struct Checked {
    pub(crate) subject: Value,
    pub(crate) printed: String,
    status: Option<i32>,
    adapter: Vec<String>,
    folder: TempDir,
}

pub(crate) fn check(options: &str, adapter: &[String]) -> Checked {
    run(&format!("check {options}"), adapter, TempDir::new().unwrap())
}

fn run(arguments: &str, adapter: &[String], folder: TempDir) -> Checked {
    let output = command(folder.path(), arguments, adapter).output().unwrap();
    let printed =
        format!("{adapter:?}\n{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    let report = std::fs::read(folder.path().join("report.json")).expect(&printed);
    let subject = serde_json::from_slice::<Value>(&report).unwrap()["subjects"][0].take();
    Checked { subject, printed, status: output.status.code(), adapter: adapter.into(), folder }
}

impl Checked {
    #[track_caller]
    fn ends_in(self, verdict: &str, status: i32) -> Self {
        let ending = (self.subject["verdict"].as_str(), self.status);
        assert_eq!(ending, (Some(verdict), Some(status)), "{}", self.printed);
        self
    }

    #[track_caller]
    pub(crate) fn passes(self) -> Self {
        self.ends_in("pass", 0)
    }

    #[track_caller]
    pub(crate) fn fails(self) -> Self {
        self.ends_in("fail", 1)
    }

    #[track_caller]
    pub(crate) fn ends_inconclusive(self) -> Self {
        self.ends_in("inconclusive", 2)
    }

    #[track_caller]
    pub(crate) fn breaks(self, rule: &str) -> Self {
        assert_eq!(self.subject["failures"][0]["rule"], rule, "{}", self.printed);
        self.fails()
    }

    #[track_caller]
    pub(crate) fn in_calls(self, most: u64) -> Self {
        let calls = self.subject["failures"][0]["calls"].as_u64();
        assert!(calls.is_some_and(|calls| calls <= most), "{}", self.printed);
        self
    }

    /// The terminal's report has these words, wherever it breaks its lines.
    #[track_caller]
    pub(crate) fn says(self, words: &str) -> Self {
        let (_, report) = self.printed.split_once('\n').unwrap();
        assert!(report.split_whitespace().collect::<Vec<_>>().join(" ").contains(words), "{}", self.printed);
        self
    }

    /// Replays what was saved, on the same adapter.
    pub(crate) fn replay(self, options: &str) -> Self {
        let adapter = self.adapter.clone();
        self.replay_on(options, &adapter)
    }

    pub(crate) fn replay_on(self, options: &str, adapter: &[String]) -> Self {
        run(&format!("replay ratetwin-failures {options}"), adapter, self.folder)
    }
}

//! The peers in other languages, each of which times itself.

use std::path::Path;
use std::process::Command;

pub(super) struct Figures {
    pub(super) calls_a_second: f64,
    pub(super) find_ms: f64,
}

pub(super) fn fast_check() -> Figures {
    run(Path::new("node"), "with-fast-check.js")
}

pub(super) fn hypothesis() -> Figures {
    run(&folder().join(".venv/bin/python"), "with_hypothesis.py")
}

fn folder() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/peers"))
}

fn run(interpreter: &Path, script: &str) -> Figures {
    let advice = "`bench/run` installs the peers first";
    let output = Command::new(interpreter).arg(script).current_dir(folder()).output().expect(advice);
    assert!(output.status.success(), "{advice}\n{}", String::from_utf8_lossy(&output.stderr));
    let figures: serde_json::Value = serde_json::from_slice(&output.stdout).expect("a peer prints JSON");
    let figure = |name: &str| figures[name].as_f64().expect("a peer prints both figures");
    Figures { calls_a_second: figure("calls_a_second"), find_ms: figure("find_ms") }
}

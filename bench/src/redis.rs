//! The command on a Python store that uses Redis, which is the slowest way to be checked.
//!
//! `RATETWIN_BESIDE` may name another `ratetwin` binary, such as an earlier release, to run in turn with ours.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::measure::median;

/// Prints how many calls and cases a second each binary checks.
pub fn run(quick: bool) {
    let ours = env::current_exe().expect("the benchmark has a path").with_file_name("ratetwin");
    let beside = env::var_os("RATETWIN_BESIDE").map(PathBuf::from);
    let programs = Vec::from_iter([ours].into_iter().chain(beside));
    let mut samples = vec![Vec::new(); programs.len()];
    for _ in 0..if quick { 1 } else { 5 } {
        samples.iter_mut().zip(&programs).for_each(|(samples, program)| samples.push(rates(program)));
    }
    let medians = samples.iter().map(|it| [0, 1].map(|nth| median(it.iter().map(|run| run[nth]).collect())));
    let medians = Vec::from_iter(medians);
    println!("| a Python store on Redis | ours | beside | ratio |\n|---|---|---|---|");
    for (nth, what) in ["calls a second", "cases a second"].into_iter().enumerate() {
        let ours = medians[0][nth];
        let beside = medians.get(1).map(|it| format!("{:.0} | {:.2}", it[nth], ours / it[nth]));
        println!("| {what} | {ours:.0} | {} |", beside.as_deref().unwrap_or("|"));
    }
}

/// The calls and the cases a second of one default check. In a shorter one, starting up would weigh too much.
fn rates(program: &Path) -> [f64; 2] {
    let advice = "`bench/run` builds the command and installs the peers first";
    let bench = Path::new(env!("CARGO_MANIFEST_DIR"));
    let output = Command::new(program)
        .args(["check", "--seed", "1", "--json", "-", "--"])
        .args([bench.join("peers/.venv/bin/python"), bench.join("peers/redis_store.py")])
        .env("PYTHONPATH", bench.join("../adapters/python/src"))
        .output()
        .expect(advice);
    let said = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it)).concat();
    assert!(output.status.success(), "{advice}\n{said}");
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).expect("the report is JSON");
    let figure = |name: &str| report["subjects"][0][name].as_f64().expect("the report has its figures");
    ["calls", "cases"].map(|name| figure(name) / figure("seconds"))
}

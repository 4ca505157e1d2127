//! Runs the benchmarks: `bench/run [--quick] [GROUP]...`.

use std::process::ExitCode;

use ratetwin_bench::{faults, growth, harness, layer, limiters, mock, redis, twins};

/// A group's name, and what runs it, quickly or in full.
type Group = (&'static str, fn(bool));

const GROUPS: &[Group] = &[
    ("harness", harness::run),
    ("faults", faults::run),
    ("growth", growth::run),
    ("twins", twins::run),
    ("limiters", limiters::run),
    ("layer", layer::run),
    ("mock", mock::run),
    ("redis", redis::run),
];

fn main() -> ExitCode {
    let (quick, chosen): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word == "--quick");
    let names: Vec<_> = GROUPS.iter().map(|&(name, _)| name).collect();
    if let Some(unknown) = chosen.iter().find(|word| !names.contains(&word.as_str())) {
        eprintln!("there is no group {unknown:?}\nusage: ratetwin-bench [--quick] [{}]...", names.join("|"));
        return ExitCode::from(2);
    }
    if cfg!(debug_assertions) {
        eprintln!("this is a debug build: use --release for figures that mean something");
    }
    for (name, run) in GROUPS {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            println!("## {name}\n");
            run(!quick.is_empty());
            println!();
        }
    }
    ExitCode::SUCCESS
}

//! Budgets, seeds, threads, shards and Ctrl-C.

use std::io::{BufRead, BufReader, read_to_string};

use serde_json::Value;

use crate::support::{Folder, Ran};

fn pass(arguments: &str) -> Value {
    Folder::new().run(&format!("check {arguments} --json -")).exits(0).subject()
}

#[test]
fn with_no_subject_it_checks_the_production_ones() {
    let ran = Folder::new().run("check --seed 7 --cases 10").exits(0);
    for subject in ["memory-store", "memory-limiter", "dynamodb-limiter"] {
        assert!(ran.line(&format!("PASS  {subject}  ")).starts_with("10 cases, "));
    }
    let passes = ran.stdout.lines().filter(|line| line.starts_with("PASS")).count() - 1;
    assert_eq!(ran.stdout.lines().last().unwrap(), format!("PASS  {passes} subjects: {passes} passed"));
}

#[test]
fn a_seed_gives_the_same_histories_in_any_process_and_on_any_threads() {
    for subject in ["memory-limiter --cases 200", "dynamodb-limiter --cases 40"] {
        let digest = |options: &str| pass(&format!("{subject} {options}"))["digest"].take();
        let first = digest("--seed 7");
        assert_eq!(digest("--seed 7 --jobs 1"), first, "{subject}");
        assert_eq!(digest("--seed 7 --jobs 2"), first, "{subject}");
        assert_ne!(digest("--seed 8"), first, "{subject}");
    }
}

#[test]
fn a_random_seed_is_printed_and_repeats_the_run() {
    let ran = Folder::new().run("check memory-store --cases 20 --json -").exits(0);
    let seed = ran.stderr.split_once(", seed ").unwrap().1.lines().next().unwrap();
    assert_eq!(pass(&format!("memory-store --cases 20 --seed {seed}"))["digest"], ran.subject()["digest"]);
}

/// A digest is a sum over histories, so one that was run twice or not at all would show.
#[test]
fn shards_add_up_to_the_whole() {
    let totals = |options: &str| {
        let subject = pass(&format!("memory-store --seed 7 --cases 200 {options}"));
        let digest = u64::from_str_radix(subject["digest"].as_str().unwrap(), 16).unwrap();
        [subject["cases"].as_u64().unwrap(), subject["calls"].as_u64().unwrap(), digest]
    };
    let shards = ["--shard 1/3", "--shard 2/3", "--shard 3/3"].map(totals);
    let sum = [0, 1, 2].map(|field| shards.iter().map(|shard| shard[field]).fold(0, u64::wrapping_add));
    assert_eq!(sum, totals(""));
    assert!(shards.iter().all(|[cases, ..]| (66..=67).contains(cases)), "{shards:?}");
}

#[test]
fn time_is_spent_unless_the_cases_run_out() {
    assert!(pass("memory-store --seed 7 --time 1s")["seconds"].as_f64().unwrap() >= 1.0);
    assert_eq!(pass("memory-store --seed 7 --time 1h --cases 5")["cases"], 5);
}

#[test]
fn an_exhaustive_search_counts_histories() {
    let ran = Folder::new().run("check memory-store --exhaustive").exits(0);
    assert!(ran.line("PASS  memory-store").contains(" histories, "), "{}", ran.stdout);
}

#[test]
fn checking_nothing_is_no_pass() {
    let ran = Folder::new().run("check memory-store --cases 0").exits(2);
    assert!(ran.stdout.starts_with("INCONCLUSIVE") && ran.stdout.contains("nothing was checked"), "{ran:?}");
}

#[test]
fn ctrl_c_prints_and_writes_the_report_so_far() {
    let folder = Folder::new();
    let mut running = folder.start("check memory-store memory-limiter --seed 7 --time 1h --json report.json");
    let mut progress = BufReader::new(running.0.stderr.take().unwrap()).lines();
    let line = progress.next().unwrap().unwrap();
    assert!(
        line.starts_with("memory-store: ") && line.contains(" a second, ") && line.ends_with(" left"),
        "{line}"
    );

    running.interrupt();
    let stdout = read_to_string(running.0.stdout.take().unwrap()).unwrap();
    assert_eq!(running.0.wait().unwrap().code(), Some(0), "{stdout}");
    assert!(stdout.starts_with("PASS  memory-store") && stdout.contains("\n  interrupted "), "{stdout}");
    assert!(stdout.contains("1 more subject was not checked"), "{stdout}");
    let report: Value = serde_json::from_str(&folder.read("report.json")).unwrap();
    assert_eq!(report["subjects"][0]["interrupted"], true);
}

#[test]
fn signals_in_quick_succession_lose_no_report() {
    let folder = Folder::new();
    let mut running = folder.start("check memory-store --seed 7 --time 1h --json report.json");
    let mut progress = BufReader::new(running.0.stderr.take().unwrap()).lines();
    progress.next().unwrap().unwrap();
    folder.shell(&format!("for _ in 1 2 3 4 5 6 7 8; do kill {}; done", running.0.id()));
    assert_eq!(running.0.wait().unwrap().code(), Some(0));
    assert!(folder.read("report.json").contains(r#""interrupted": true"#));
}

#[test]
fn a_missing_temporary_folder_is_no_fault_of_the_store() {
    let folder = Folder::new();
    let ran = Ran::of(folder.command("check sqlite-store").env("TMPDIR", folder.path("absent"))).exits(2);
    assert!(ran.line("  problem").contains("cannot make a temporary folder"), "{ran:?}");
    assert!(!ran.stdout.contains("panicked") && !ran.stderr.contains("panicked"), "{ran:?}");
}

#[test]
fn a_waived_fault_is_passed_over_and_named() {
    let folder = Folder::new();
    folder.run("check zoo:reset-from-request --seed 1 --save known").exits(1);
    let ran = folder.run("check zoo:reset-from-request --seed 2 --cases 200 --waive known").exits(0);
    assert!(ran.line("  waived").contains("known/zoo-reset-from-request"), "{ran:?}");
    let ran = folder.run("check memory-store --cases 20 --waive known").exits(0);
    assert!(ran.line("  warning").contains("is waived, but no longer"), "{ran:?}");
}

//! Runs the seeds of the fuzz targets whose checks are in `fuzz/src/`, which the command cannot replay.

#[allow(unreachable_pub, reason = "it is a library to the fuzz targets")]
#[path = "../../fuzz/src/lib.rs"]
mod targets;

use std::fs;
use std::path::Path;

fn replay(target: &str, check: fn(&str)) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fuzz/corpus").join(target);
    let files = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let seeds = Vec::from_iter(files.filter(|file| file.file_name().to_string_lossy().starts_with("seed-")));
    assert!(!seeds.is_empty());
    for seed in seeds {
        println!("{}", seed.path().display());
        check(&fs::read_to_string(seed.path()).unwrap());
    }
}

#[test]
fn limiter_settings() {
    replay("limiter_settings", targets::settings);
}

#[test]
fn scenario_file() {
    replay("scenario_file", |text| targets::scenario_file(text.as_bytes()));
}

#[test]
fn stored_count() {
    replay("stored_count", targets::stored_count);
}

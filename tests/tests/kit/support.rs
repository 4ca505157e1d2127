//! A store's crate in a temporary folder, and its tests run by hand.

use std::collections::HashMap;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ratetwin::{Ability, Campaign, Focus, Subject};

/// The tests that need no ability, and one whose ability the stores here lack.
pub(crate) const TESTS: [&str; 4] = ["clocks", "keys", "everything", "peek"];

/// A store that is right, but for the count that it gives in place of each.
pub(crate) fn store(name: &str, shown: fn(&str, u64) -> u64) -> Subject {
    Subject::new(name, |setup| (setup.window_ms(), HashMap::<(u64, String), u64>::new()))
        .hit(move |(window_ms, counts), call| {
            let count = counts.entry((call.now() / *window_ms, call.key().into())).or_default();
            *count += 1;
            shown(call.key(), *count)
        })
        .largest_case(50)
        .into()
}

pub(crate) fn correct() -> Subject {
    store("mine", |_, count| count)
}

/// Every test soon finds this.
pub(crate) fn stuck_at_one() -> Subject {
    store("mine", |_, _| 1)
}

pub(crate) fn campaign() -> Campaign {
    Campaign::new().seed(1).cases(40).hints(false)
}

/// Runs one of the macro's tests for the crate in `folder`, and gives what it panics with.
pub(crate) fn run_with(
    campaign: &Campaign,
    folder: &Path,
    subject: Subject,
    test: &str,
) -> Result<(), String> {
    let focus = match test {
        "clocks" => Some(Focus::Clocks),
        "keys" => Some(Focus::Keys),
        _ => Ability::ALL.iter().find(|ability| ability.name() == test).copied().map(Focus::Ability),
    };
    let place = [folder.to_str().unwrap(), "my_crate::my_store", test];
    catch_unwind(AssertUnwindSafe(|| ratetwin::__run_conformance_test(subject, campaign, focus, place)))
        .map_err(|panic| *panic.downcast::<String>().unwrap())
}

pub(crate) fn run(folder: &Path, subject: Subject, test: &str) -> Result<(), String> {
    run_with(&campaign(), folder, subject, test)
}

pub(crate) fn write(file: PathBuf, text: &str) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, text).unwrap();
}

/// Every JSON file under a folder.
pub(crate) fn json_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| json_files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter((path.extension() == Some("json".as_ref())).then(|| path.into())),
    }
}

/// The present test in a process of its own, where [`role`] is this one.
pub(crate) fn as_process(role: &str, folder: &Path) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    command.env("KIT_TEST_ROLE", role).env_remove("RATETWIN_SAVE").current_dir(folder);
    command.stdout(Stdio::null()).stderr(Stdio::piped());
    command
}

pub(crate) fn role() -> Option<String> {
    std::env::var("KIT_TEST_ROLE").ok()
}

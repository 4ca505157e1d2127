//! Which test checks, saves, shows and replays what.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ratetwin::{Ability, Subject};
use tempfile::tempdir;

use crate::support::*;

const MODULE: &str = "ratetwin-failures/my_crate.my_store";

/// No search finds this, so only a replay fails it.
fn wrong_on_one_key() -> Subject {
    store("mine", |key, count| count + u64::from(key == "needle"))
}

fn needle(subject: &str) -> String {
    format!(
        r#"{{"format": 1, "subject": "{subject}", "steps": [{{"op": "hit", "key": "needle", "at": 0}}]}}"#
    )
}

fn is_in_full(message: &str) -> bool {
    message.contains("saved: ")
}

#[test]
fn the_test_of_an_ability_that_is_not_offered_still_checks_the_store() {
    for ability in Ability::ALL {
        let folder = tempdir().unwrap();
        assert_eq!(run(folder.path(), correct(), ability.name()), Ok(()));
        assert!(is_in_full(&run(folder.path(), stuck_at_one(), ability.name()).unwrap_err()));
    }
}

#[test]
fn such_tests_say_so_and_each_has_cases_of_its_own() {
    if let Some(test) = role() {
        return run(Path::new("."), correct(), &test).unwrap();
    }
    let folder = tempdir().unwrap();
    let said = |test| String::from_utf8(as_process(test, folder.path()).output().unwrap().stderr).unwrap();
    assert_eq!(said("peek"), "my_store::peek: `peek` is not offered, so this tries more keys\n");
    assert_eq!(said("keys"), "");

    let mut key_bytes = Vec::from(["keys", "peek", "size"].map(|test| {
        let total = Arc::new(AtomicU64::new(0));
        let seen = Arc::clone(&total);
        let subject =
            Subject::new("mine", |setup| ratetwin_limiter::MemoryStore::new(setup.window_ms()).unwrap()).hit(
                move |store, call| {
                    seen.fetch_add(call.key().len() as u64, Ordering::Relaxed);
                    ratetwin_limiter::Store::hit(store, call.key(), call.now())
                },
            );
        run(folder.path(), subject.into(), test).unwrap();
        total.load(Ordering::Relaxed)
    }));
    key_bytes.sort_unstable();
    key_bytes.dedup();
    assert_eq!(key_bytes.len(), 3);
}

#[test]
fn a_fault_is_saved_and_shown_once_by_tests_in_separate_processes() {
    if let Some(test) = role() {
        return run(&std::env::current_dir().unwrap(), stuck_at_one(), &test).unwrap_err().clear();
    }
    let folder = tempdir().unwrap();
    // The second run starts from what the first saved.
    for _ in 0..2 {
        let running = TESTS.map(|test| as_process(test, folder.path()).spawn().unwrap());
        let outputs = running.map(|test| test.wait_with_output().unwrap());
        assert!(outputs.iter().all(|output| output.status.success()), "a test passed: {outputs:?}");
        let said = outputs.map(|output| String::from_utf8(output.stderr).unwrap());
        assert_eq!(said.iter().filter(|said| is_in_full(said)).count(), 1, "{said:#?}");
        assert_eq!(json_files(folder.path()).len(), 1);
    }
}

#[test]
fn a_later_test_points_to_the_one_that_saved_the_fault() {
    let folder = tempdir().unwrap();
    assert!(
        run(folder.path(), stuck_at_one(), "keys").unwrap_err().contains("replay: cargo test my_store::keys")
    );
    let file = json_files(&folder.path().join(MODULE).join("keys")).remove(0);
    assert_eq!(
        run(folder.path(), stuck_at_one(), "clocks").unwrap_err(),
        format!(
            "Broken rule: agreement, as `cargo test my_store::keys` shows in full from {}",
            file.display()
        )
    );
    for test in TESTS {
        assert_eq!(run(folder.path(), correct(), test), Ok(()));
    }
}

#[test]
fn a_different_fault_is_saved_and_shown_too() {
    let folder = tempdir().unwrap();
    write(folder.path().join(MODULE).join("keys/old.json"), &needle("mine"));
    let both = store("mine", |key, count| if key == "needle" { panic!("no") } else { count.min(1) });
    assert!(is_in_full(&run(folder.path(), both, "clocks").unwrap_err()));
    assert_eq!(json_files(folder.path()).len(), 2);
}

#[test]
fn each_test_replays_its_folder_and_copies_of_a_fault_are_shown_once() {
    let folder = tempdir().unwrap();
    for test in TESTS {
        assert_eq!(run(folder.path(), wrong_on_one_key(), test), Ok(()));
        write(folder.path().join(MODULE).join(test).join("old.json"), &needle("an earlier name"));
    }
    let said = TESTS.map(|test| run(folder.path(), wrong_on_one_key(), test).unwrap_err());
    assert_eq!(said.each_ref().map(|said| is_in_full(said)), [true, false, false, false], "{said:#?}");
    assert_eq!(json_files(folder.path()).len(), TESTS.len());
}

#[test]
fn a_campaign_s_own_folder_gets_one_file() {
    let folder = tempdir().unwrap();
    let campaign = campaign().save_in(folder.path().join("chosen"));
    for test in TESTS {
        assert!(is_in_full(&run_with(&campaign, folder.path(), stuck_at_one(), test).unwrap_err()));
    }
    let files = json_files(folder.path());
    assert_eq!(Vec::from_iter(files.iter().filter_map(|file| file.parent())), [folder.path().join("chosen")]);
}

/// A workspace whose member `store` has the tests, with a fuzz crate in each.
fn workspace() -> tempfile::TempDir {
    let root = tempdir().unwrap();
    write(root.path().join("Cargo.toml"), "[workspace]\n");
    for member in ["fuzz", "store", "store/fuzz"] {
        write(root.path().join(member).join("Cargo.toml"), "[package]\n");
        fs::create_dir(root.path().join(member).join("src")).unwrap();
    }
    root
}

#[test]
fn what_the_fuzzer_saves_is_replayed_wherever_it_was_started() {
    match role().as_deref() {
        Some("fuzz") => return ratetwin::fuzz(&[0; 400], stuck_at_one),
        // With no cases, only a replay can show the fault.
        Some(_) => {
            let here = std::env::current_dir().unwrap();
            return run_with(&campaign().cases(0), &here, stuck_at_one(), "everything").unwrap();
        }
        None => {}
    }
    let places = ["", "fuzz", "fuzz/src", "store", "store/src", "store/fuzz", "store/fuzz/src"];
    for (place, named) in places.map(|place| (place, "")).into_iter().chain([("", "kept"), ("store", "kept")])
    {
        let root = workspace();
        let output = |role, place| {
            as_process(role, &root.path().join(place)).env("RATETWIN_SAVE", named).output().unwrap()
        };
        assert!(!output("fuzz", place).status.success());
        let saved = json_files(root.path());
        let said = String::from_utf8(output("test", "store").stderr).unwrap();
        let file = saved[0].canonicalize().unwrap();
        assert!(said.contains(&format!("saved: {}", file.display())), "from {place:?}: {said}");
        assert_eq!(json_files(root.path()), saved);
    }
}

#[test]
fn a_shared_folder_may_hold_other_things() {
    let root = workspace();
    let (shared, store) = (root.path().join("ratetwin-failures"), root.path().join("store"));
    write(shared.join("theirs.json"), &needle("theirs"));
    write(shared.join("other_crate.other_store/keys/old.json"), &needle("mine"));
    write(shared.join("report.json"), r#"{"verdict": "pass", "subjects": []}"#);
    let unfit = r#"{"format": 1, "subject": "mine", "steps": [{"op": "peek", "key": "a", "at": 0}]}"#;
    write(shared.join("unfit.json"), unfit);
    assert_eq!(run(&store, wrong_on_one_key(), "everything"), Ok(()));

    write(shared.join("mine.json"), &needle("mine"));
    assert!(run(&store, wrong_on_one_key(), "everything").unwrap_err().contains("mine.json"));
    assert_eq!(run(&store, correct(), "everything"), Ok(()));

    write(shared.join("mine.json"), "<<<<<<< HEAD");
    assert!(run(&store, correct(), "everything").unwrap_err().contains("mine.json: line 1"));
}

#[test]
fn a_scenario_in_the_waived_folder_is_passed_over_by_every_test() {
    let (root, wrong_past_ascii) =
        (workspace(), || store("mine", |key, count| count + u64::from(!key.is_ascii())));
    let crate_dir = root.path().join("store");
    run(&crate_dir, wrong_past_ascii(), "keys").unwrap_err();
    let saved = json_files(root.path()).remove(0);
    write(crate_dir.join("ratetwin-failures/waived/past-ascii.json"), &fs::read_to_string(&saved).unwrap());
    fs::remove_file(saved).unwrap();
    for test in TESTS {
        assert_eq!(run(&crate_dir, wrong_past_ascii(), test), Ok(()));
    }
    assert!(is_in_full(&run(&crate_dir, stuck_at_one(), "clocks").unwrap_err()));
}

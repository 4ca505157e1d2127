//! The body of a cargo-fuzz target.

use std::any::TypeId;
use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::checker::OUT_OF_BUDGET;
use crate::kit::fuzzers_folder;
use crate::report::Reruns;
use crate::{Campaign, Checker, Failure, Saved, Scenario, Subject};

thread_local! {
    static TARGETS: RefCell<Vec<(TypeId, Subject, Checker)>> = const { RefCell::new(Vec::new()) };
}

/// Whether there was a panic outside any call, such as in a task or thread of the subject's own.
static STRAY_PANIC: AtomicBool = AtomicBool::new(false);

/// Checks the scenario that `bytes` stand for. `subject` is called once, for the first input.
///
/// ```
/// use ratetwin::Subject;
/// use ratetwin_limiter::{MemoryStore, Store};
///
/// ratetwin::fuzz(b"any bytes are a scenario", || {
///     Subject::new("memory", |setup| MemoryStore::new(setup.window_ms()).unwrap())
///         .hit(|store, call| store.hit(call.key(), call.now()))
/// });
/// ```
///
/// # Panics
///
/// When the subject cannot be checked. Also when it fails, after shrinking the scenario, printing it and
/// saving it in `ratetwin-failures` beside the nearest `Cargo.toml`, or in the folder that `RATETWIN_SAVE`
/// names. [`conformance!`](crate::conformance) replays it from there, on a subject of the same name.
pub fn fuzz<S: Into<Subject>, F: FnOnce() -> S + 'static>(bytes: &[u8], subject: F) {
    if cfg!(fuzzing) {
        outlive_panics();
    }
    // Held here meanwhile, so that a crash unwinds through them and stops the subject's backend.
    let mut targets = TARGETS.take();
    let known = targets.iter().position(|(id, ..)| *id == TypeId::of::<F>()).unwrap_or_else(|| {
        let subject = subject().into();
        let checker = Checker::new(&subject).unwrap_or_else(|error| panic!("{error}"));
        targets.push((TypeId::of::<F>(), subject, checker));
        targets.len() - 1
    });
    let (_, subject, checker) = &targets[known];
    check(bytes, subject, checker);
    TARGETS.set(targets);
}

/// libfuzzer-sys aborts at the start of any panic, when nothing is shrunk or saved yet. It also
/// aborts when one unwinds out of the target, and that is enough.
fn outlive_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        drop(std::panic::take_hook());
        let print = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            // Shrinking repeats a subject's panic many times, on the campaign's threads.
            let is_first = !STRAY_PANIC.swap(true, Ordering::Relaxed);
            if is_first || panic.location().is_some_and(|location| location.file() == file!()) {
                print(panic);
            }
        }));
    });
}

fn check(bytes: &[u8], subject: &Subject, checker: &Checker) {
    let scenario = checker.decode(bytes);
    let name = subject.name();
    match checker.check(&scenario) {
        Ok(Some(failure)) => panic!("{name} broke the rule \"{}\"", report(bytes, subject, failure).rule()),
        Ok(None) => {}
        // One input without a verdict is no reason to end a campaign.
        Err(error) if error.to_string() == OUT_OF_BUDGET => eprintln!("ratetwin: input skipped: {error}"),
        Err(error) => panic!("{name} cannot be checked: {error}\n{scenario}"),
    }
    if STRAY_PANIC.load(Ordering::Relaxed) {
        let place = save(&scenario, name).map_or_else(String::new, |file| format!(", {}", file.display()));
        panic!("{name} answered rightly, but panicked outside its calls in this scenario{place}\n{scenario}");
    }
}

/// Shrinks, saves and prints a failure.
fn report(bytes: &[u8], subject: &Subject, first: Failure) -> Failure {
    let report = Campaign::new().save_in(fuzzers_folder()).replay(subject, &[Saved::from_bytes(bytes)]);
    let failure = report.failures().first().cloned().unwrap_or_else(|| {
        let file = save(&first.scenario, &first.info.name);
        Failure { reruns: Reruns { runs: 1, failures: 0 }, file, ..first }
    });
    eprintln!("\n{failure}");
    report.problems().iter().for_each(|problem| eprintln!("ratetwin: {problem}"));
    failure
}

/// The tests know their subject's files by its name.
fn save(scenario: &Scenario, subject: &str) -> Option<PathBuf> {
    let named = Scenario { subject: Some(subject.into()), ..scenario.clone() };
    named.save_in(fuzzers_folder()).inspect_err(|error| eprintln!("ratetwin: {error}")).ok()
}

//! The body of a cargo-fuzz target.

use std::any::TypeId;
use std::cell::RefCell;
use std::path::PathBuf;

use crate::{Campaign, Checker, Saved, Subject};

thread_local! {
    static CHECKERS: RefCell<Vec<(TypeId, Subject, Checker)>> = const { RefCell::new(Vec::new()) };
}

/// Checks the scenario that `bytes` stand for. `subject` is called once, for the first input.
///
/// # Panics
///
/// When the subject fails, after shrinking the scenario, printing it and saving it in
/// `ratetwin-failures`, or in the folder that `RATETWIN_SAVE` names. Also when it cannot be checked.
pub fn fuzz<S: Into<Subject>, F: FnOnce() -> S + 'static>(bytes: &[u8], subject: F) {
    CHECKERS.with_borrow_mut(|checkers| {
        let known = checkers.iter().position(|(id, ..)| *id == TypeId::of::<F>()).unwrap_or_else(|| {
            let subject = subject().into();
            let checker = Checker::new(&subject).unwrap_or_else(|error| panic!("{error}"));
            checkers.push((TypeId::of::<F>(), subject, checker));
            checkers.len() - 1
        });
        let (_, subject, checker) = &checkers[known];
        let scenario = checker.decode(bytes);
        let Some(first) = checker.check(&scenario).unwrap_or_else(|error| panic!("{error}\n{scenario}"))
        else {
            return;
        };

        let folder = std::env::var_os("RATETWIN_SAVE")
            .map_or_else(|| PathBuf::from(crate::FAILURES_FOLDER), PathBuf::from);
        let report = Campaign::new().save_in(&folder).replay(subject, &[Saved::from_bytes(bytes)]);
        if let Some(shrunk) = report.failures().first() {
            eprintln!("\n{shrunk}");
        } else {
            let file = scenario.save_in(&folder).ok();
            eprintln!("\n{}", crate::Failure { is_flaky: true, file, ..first.clone() });
        }
        panic!(
            "{} broke the rule \"{}\"",
            subject.name(),
            report.failures().first().unwrap_or(&first).rule()
        );
    });
}

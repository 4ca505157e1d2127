//! Saving and showing each fault once, however many tests meet it.
//!
//! A fault belongs to the test that replays its file. Only the files say so, which is why it holds between
//! processes and from one run to the next.

use std::fmt::Write;

use super::Test;
use crate::{Error, Failure, SubjectReport};

/// Saves the report's new faults, and takes out those of other tests. Gives a line for each of those.
pub(super) fn share_out(test: &Test<'_>, report: &mut SubjectReport) -> Result<String, Error> {
    let (mut found, mut pointers) = (Vec::<Failure>::new(), String::new());
    for failure in std::mem::take(&mut report.failures) {
        if !found.iter().any(|earlier| failure.repeats(earlier)) {
            found.push(failure);
        }
    }
    if found.is_empty() {
        return Ok(pointers);
    }

    let _turn = test.folders.lock();
    let known = test.campaign.replay(&test.subject, &test.folders.all()?).failures;
    for mut failure in found {
        match known.iter().find(|known| failure.repeats(known)) {
            Some(known) if known.file == failure.file => {}
            Some(known) => failure = Failure { hint: failure.hint, ..known.clone() },
            None if failure.file.is_some() => {}
            None => match failure.scenario.save_in(test.folders.saved_by(test.name)) {
                Ok(file) => failure.file = Some(file),
                Err(error) => report.problems.push(error.to_string()),
            },
        }
        match failure.file.as_deref().and_then(|file| Some((file, test.folders.test_of(file)?))) {
            Some((file, owner)) if owner != test.name => {
                let (rule, command, file) = (failure.rule(), test.command(owner), file.display());
                let _ = writeln!(pointers, "Broken rule: {rule}, as `{command}` shows in full from {file}");
            }
            _ => {
                failure.replay = failure.file.is_some().then(|| test.command(test.name));
                report.failures.push(failure);
            }
        }
    }
    Ok(pointers)
}

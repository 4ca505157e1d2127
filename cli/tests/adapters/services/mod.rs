//! The command against HTTP services.
#![cfg(target_os = "linux")]

mod clocks;
mod misbehaviour;
mod options;
mod real_time;

use crate::support::{Checked, check, script};

const URL: &str = "--url http://127.0.0.1:{port}/login";
/// Each of the first cases, and a few that bytes choose.
const FEW: &str = "--cases 16";

/// The command of a service that allows 3 in so many seconds.
fn service(habit: &str, window_s: &str) -> Vec<String> {
    script("service", &[habit, "3", window_s])
}

/// Starts a service that allows 3 a minute, and says so.
fn started(habit: &str, options: &str) -> Checked {
    check(&format!("{URL} --limit 3 --window 1m {FEW} {options}"), &service(habit, "60"))
}

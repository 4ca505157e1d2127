//! Slow stores and busy machines change how long a run takes, and not its verdict.

use crate::support::{check, needs, script};

#[test]
#[ignore = "waits ten seconds of real time; .ci/run runs it"]
fn a_large_case_on_a_slow_store_is_run_to_its_end() {
    needs!("python3");
    check("--cases 112 --jobs 8", &script("quirks", &["forgets-slowly"])).breaks("agreement");
}

#[test]
fn a_run_that_time_ends_prints_the_cases_that_repeat_it() {
    needs!("python3");
    let timed = check("--time 2s", &script("quirks", &["sleeps"])).passes();
    let cases = &timed.subject["cases"];
    assert_eq!(timed.subject["repeat"], format!("--seed 1 --cases {cases}"));
    let repeated = check(&format!("--cases {cases}"), &script("quirks", &["none"])).passes();
    assert_eq!(repeated.subject["digest"], timed.subject["digest"]);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "waits ten seconds of real time; .ci/run runs it"]
fn time_spent_waiting_for_a_core_does_not_make_hello_late() {
    needs!("python3");
    check("--cases 64 --jobs 48", &script("quirks", &["starts-slowly"])).passes();
}

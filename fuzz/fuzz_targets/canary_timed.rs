//! The fuzzer's side of `compare.sh`. It prints the microseconds of processor time from its first input to the
//! first failure of the store that `RATETWIN_CANARY` names, or "missed" once `RATETWIN_CAP_MS` are spent.
#![no_main]

use std::time::Duration;
use std::{env, process};

use ratetwin::Checker;
use rustix::time::{ClockId, clock_gettime};

fn processor_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().expect("the time is not negative")
}

fn start() -> (Checker, Duration, Duration) {
    // libfuzzer-sys aborts at the start of any panic, and a store's is a failure like any other.
    drop(std::panic::take_hook());
    let name = env::var("RATETWIN_CANARY").unwrap_or_else(|_| "zoo:late-boundary".into());
    let cap_ms = env::var("RATETWIN_CAP_MS").map_or(1_000, |ms| ms.parse().expect("the cap is a number"));
    let checker = Checker::new(ratetwin_fuzz::subject(&name)).expect("the store can be checked");
    (checker, Duration::from_millis(cap_ms), processor_time())
}

/// libFuzzer reports any exit as a crash, so the status means nothing.
fn end(word: &str) -> ! {
    println!("{word}");
    process::exit(0)
}

thread_local!(static SEARCH: (Checker, Duration, Duration) = start());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| SEARCH.with(|(checker, cap, began)| {
    let has_failed = matches!(checker.check(&checker.decode(bytes)), Ok(Some(_)));
    let spent = processor_time() - *began;
    if has_failed {
        end(&spent.as_micros().to_string());
    } else if spent > *cap {
        end("missed");
    }
}));

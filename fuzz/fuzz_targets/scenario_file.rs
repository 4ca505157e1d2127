//! Scenario files: reading, writing, and running whatever is read.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| ratetwin_fuzz::scenario_file(bytes));

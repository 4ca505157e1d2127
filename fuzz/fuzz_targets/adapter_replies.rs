//! An adapter's replies, from the line to the report.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| ratetwin::fuzzing::replies(bytes));

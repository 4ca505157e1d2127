//! An adapter's greeting, and the scenarios that are generated for what it declares.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| ratetwin::fuzzing::greeting(bytes));

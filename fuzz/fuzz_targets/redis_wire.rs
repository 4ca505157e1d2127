//! The Redis proxy's reading of commands and replies.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| ratetwin_mock::redis::fuzzing::wire(bytes));

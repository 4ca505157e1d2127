//! A correct sliding log beside its twin.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| ratetwin::fuzz(bytes, || ratetwin_fuzz::subject(
    "correct:open-log"
)));

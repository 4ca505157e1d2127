//! The DynamoDB limiter's reading of a stored number.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| ratetwin_fuzz::stored_count(text));

//! The DynamoDB limiter through the real SDK, under faults and schedules.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| ratetwin::fuzz(bytes, || ratetwin_fuzz::subject(
    "dynamodb-limiter"
)));

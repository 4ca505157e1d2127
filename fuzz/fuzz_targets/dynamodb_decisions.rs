//! The DynamoDB limiter's decisions under faults and schedules, without the cost of the wire.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| ratetwin::fuzz(bytes, || ratetwin_fuzz::subject(
    "dynamodb-decisions"
)));

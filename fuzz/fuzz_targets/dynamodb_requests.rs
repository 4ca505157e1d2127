//! The mock's handling of DynamoDB requests.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| ratetwin_mock::dynamodb::fuzzing::requests(bytes));

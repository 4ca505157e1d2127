//! The mock's faults file, and a mock that is set up by it.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| ratetwin_mock::dynamodb::fuzzing::faults_file(bytes));

//! The production stores and limiters under any settings.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| ratetwin_fuzz::settings(text));

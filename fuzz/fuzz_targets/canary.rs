//! A store with a planted fault, which the fuzzer must find. `RATETWIN_CANARY` names another of the zoo.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| ratetwin::fuzz(bytes, || {
    ratetwin_fuzz::subject(std::env::var("RATETWIN_CANARY").as_deref().unwrap_or("zoo:late-boundary"))
}));

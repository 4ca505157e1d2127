#![no_main]
use ratetwin_limiter::{MemoryStore, Store};
libfuzzer_sys::fuzz_target! { |bytes: &[u8]| ratetwin::fuzz(bytes, ||
ratetwin::Subject::new("my-store", |setup| MemoryStore::new(setup.window_ms()).unwrap())
    .hit(|store, call| store.hit(call.key(), call.now()))) }

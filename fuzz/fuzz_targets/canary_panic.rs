//! A store whose own task panics, which must be shrunk and saved like any other failure.
#![no_main]

use ratetwin_limiter::{MemoryStore, Store};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| ratetwin::fuzz(bytes, || {
    let open = async |setup: &ratetwin::Setup| MemoryStore::new(setup.window_ms()).unwrap();
    ratetwin::Subject::new_async("panics-at-three", open).hit(async |store, call| {
        let count = store.hit(call.key(), call.now()).unwrap().count();
        tokio::spawn(async move { assert!(count != 3, "three hits") }).await.unwrap();
        count
    })
}));

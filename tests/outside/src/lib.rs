use std::collections::HashMap;

pub struct MyStore {
    window_ms: u64,
    ends_at: u64,
    counts: HashMap<String, u64>,
}

impl MyStore {
    pub fn new(window_ms: u64) -> Self {
        Self { window_ms, ends_at: 0, counts: HashMap::new() }
    }

    pub fn hit(&mut self, key: &str, now: u64) -> u64 {
        if now >= self.ends_at {
            self.ends_at = (now / self.window_ms + 1) * self.window_ms;
            self.counts.clear();
        }
        *self.counts.entry(key.into()).and_modify(|count| *count += 1).or_insert(1)
    }
}

#[cfg(test)]
ratetwin::conformance!(
    my_store,
    ratetwin::Subject::new("my-store", |setup| MyStore::new(setup.window_ms()))
        .hit(|store, call| store.hit(call.key(), call.now()))
        .size(|store| store.counts.len())
);

//! Bytes for each key, and allocations for each hit on a present one.

use ratetwin_limiter::{MemoryStore, Store};

use super::{NOW, PlainMap, WINDOW_MS, keys};
use crate::heap;
use crate::measure::print_row;

const KEYS: usize = 1_000_000;

pub(super) fn run() {
    let keys = keys(KEYS);
    let store = MemoryStore::new(WINDOW_MS).expect("the window has a length");
    let mut map = PlainMap::default();
    let hit_store = |count| assert!(keys.iter().all(|k| store.hit(k, NOW).is_ok_and(|t| t.count() == count)));

    let ours = heap::used_by(|| hit_store(1));
    let theirs = heap::used_by(|| assert!(keys.iter().all(|key| map.hit(key, NOW) == 1)));
    let [ours, theirs] = [ours, theirs].map(|used| used.bytes_kept as f64 / KEYS as f64);
    print_row(
        "bytes for each 16-byte key, 1,000,000 keys",
        &format!("{ours:.1}"),
        &format!("`HashMap` {theirs:.1}"),
        ours / theirs,
    );

    let allocations = heap::used_by(|| hit_store(2)).allocations;
    print_row(
        "allocations in 1,000,000 hits on present keys",
        &allocations.to_string(),
        "",
        allocations as f64 / KEYS as f64,
    );
}

//! What the memory store and limiter ask of the allocator.

use allocation_counter::measure;
use ratetwin_limiter::{Limiter, ManualClock, MemoryLimiter, MemoryStore, Policy, Store, Window};

const MIB: i64 = 1 << 20;

fn keys(count: usize, bytes: usize) -> Vec<String> {
    (0..count).map(|key| format!("{key:0bytes$}")).collect()
}

/// Hits every key, and returns by how many bytes the heap grew.
fn fill(store: &MemoryStore, keys: &[String], now: u64) -> i64 {
    measure(|| keys.iter().for_each(|key| _ = store.hit(key, now).unwrap())).bytes_current
}

#[test]
fn a_hit_on_a_present_key_allocates_nothing() {
    let store = MemoryStore::new(10).unwrap();
    let limiter = MemoryLimiter::with_clock(ManualClock::new(0));
    let policy = Policy::new().with(Window::PerMin, 2).with(Window::PerDay, 1);
    // After every insertion, so that no size of table is missed.
    for key in keys(5_000, 16) {
        let call = || {
            let counts = [10, 0].map(|now| store.hit(&key, now).unwrap().count());
            (counts, limiter.check(&key, &policy).unwrap().is_allowed())
        };
        assert_eq!(call(), ([1, 1], true));
        assert_eq!(measure(|| assert_eq!(call(), ([2, 2], false))).count_total, 0);
    }
}

#[test]
fn a_quiet_store_allocates_twice_however_many_windows_pass() {
    let keys = keys(5, 16);
    let used = measure(|| {
        let store = MemoryStore::new(1).unwrap();
        for now in 0..100 {
            keys.iter().for_each(|key| _ = store.hit(key, now).unwrap());
        }
    });
    assert_eq!(used.count_total, 2);
    assert!(used.bytes_max < 512, "{used:?}");
}

#[test]
fn keys_take_few_allocations_and_little_room() {
    let (store, keys) = (MemoryStore::new(10).unwrap(), keys(130_000, 16));
    let used = measure(|| _ = fill(&store, &keys, 0));
    assert!(used.bytes_current < 130_000 * 50, "{used:?}");
    assert!(used.count_total < 6_000, "{used:?}");
    assert_eq!(used.count_current, 1 + 2 * 256, "the shards, and an index and a buffer for each");
}

#[test]
fn an_ended_window_of_modest_size_is_freed_by_one_hit() {
    for count in [300, 20_000] {
        let (store, keys) = (MemoryStore::new(10).unwrap(), keys(count, 16));
        let kept = fill(&store, &keys, 0) + fill(&store, &keys[..1], 10);
        let shards = if count == 300 { 0 } else { 32 << 10 };
        assert!(kept < 512 + shards, "{kept} bytes are left of {count} keys");
    }
}

#[test]
fn a_large_window_and_its_spare_are_freed_a_few_megabytes_a_hit() {
    let (store, keys) = (MemoryStore::new(10).unwrap(), keys(4_000, 3_000));
    let mut held = fill(&store, &keys, 10) + fill(&store, &keys, 0);
    assert!(held > 22 * MIB);
    // Keys this long would soon spread the new window, whose hits would then free nothing.
    let long_keys = self::keys(9, 20_000);
    for key in long_keys.chunks(1) {
        let freed = -fill(&store, key, 20);
        assert!(freed < 5 * MIB, "one hit freed {freed} bytes");
        held -= freed;
    }
    assert!(held < MIB / 2, "{held} bytes are left");
}

#[test]
fn reset_frees_everything_at_once() {
    let store = MemoryStore::new(10).unwrap();
    let held = fill(&store, &keys(4_000, 3_000), 0) + measure(|| store.reset().unwrap()).bytes_current;
    assert!(held < 33 << 10, "{held} bytes are left");
}

//! The time of a hit on a present key. Neither side reads a real clock, and neither refuses.

use std::hint::black_box;
use std::num::NonZeroU32;
use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use governor::clock::FakeRelativeClock;
use governor::{Quota, RateLimiter};
use ratetwin_limiter::{MemoryStore, Store};

use super::{NOW, WINDOW_MS, keys};
use crate::measure::{Target, medians, print_row};

const SIZES: [(usize, &str, f64); 4] = [
    (1, "1 key", 1.5),
    (1_000, "1,000 keys", 1.5),
    (100_000, "100,000 keys", 2.5),
    (1_000_000, "1,000,000 keys", 2.5),
];
const HITS: usize = 1_000_000;

pub(super) fn run(quick: bool) {
    for (size, size_name, target) in SIZES {
        let keys = keys(size);
        let orders = [shuffled(&keys, 1), shuffled(&keys, 2)];
        for (threads, threads_name) in [(1, "one thread"), (2, "two threads")] {
            let store = MemoryStore::new(WINDOW_MS).expect("the window has a length");
            let quota = Quota::per_hour(NonZeroU32::MAX);
            let governor = RateLimiter::dashmap_with_clock(quota, FakeRelativeClock::default());
            let ours = |key: &String| store.hit(key, black_box(NOW)).is_ok_and(|tally| tally.count() > 0);
            let theirs = |key: &String| governor.check_key(key).is_ok();
            assert!(keys.iter().all(ours) && keys.iter().all(theirs));

            let orders = &orders[..threads];
            let [ours, theirs] = medians(
                if quick { 3 } else { 15 },
                [&mut || nanoseconds_a_hit(orders, ours), &mut || nanoseconds_a_hit(orders, theirs)],
            );
            print_row(
                &format!("a hit, {size_name}, {threads_name}"),
                &format!("{ours:.1} ns"),
                &format!("`governor` {theirs:.1} ns"),
                theirs / ours,
                Target::AtLeast(target),
            );
        }
    }
}

/// Copies the keys after shuffling, so that fetching the next one is not itself a cache miss.
fn shuffled(keys: &[String], seed: u64) -> Vec<String> {
    let mut order: Vec<_> = keys.iter().collect();
    fastrand::Rng::with_seed(seed).shuffle(&mut order);
    order.into_iter().cloned().collect()
}

/// Runs a thread for each order, and divides the time until the last is done by all their hits.
fn nanoseconds_a_hit(orders: &[Vec<String>], hit: impl Fn(&String) -> bool + Sync) -> f64 {
    let ready = Barrier::new(orders.len());
    let run = |order: &[String]| {
        ready.wait();
        let start = Instant::now();
        assert!(order.iter().cycle().take(HITS).all(&hit));
        (start, Instant::now())
    };
    let (start, end) = thread::scope(|scope| {
        let threads: Vec<_> = orders.iter().map(|order| scope.spawn(|| run(order))).collect();
        let spans = threads.into_iter().map(|thread| thread.join().expect("every hit succeeds"));
        spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).expect("there is a thread")
    });
    (end - start).as_secs_f64() * 1e9 / (HITS * orders.len()) as f64
}

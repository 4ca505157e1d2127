//! The time of a hit on a present key. Neither side reads a real clock, and neither refuses.

use std::hint::{black_box, spin_loop};
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use governor::clock::FakeRelativeClock;
use governor::{Quota, RateLimiter};
use ratetwin_limiter::{MemoryStore, Store};

use super::{NOW, WINDOW_MS, keys};
use crate::measure::print_row;

const SIZES: [(usize, &str); 7] = [
    (1, "1 key"),
    (10, "10 keys"),
    (100, "100 keys"),
    (1_000, "1,000 keys"),
    (10_000, "10,000 keys"),
    (100_000, "100,000 keys"),
    (1_000_000, "1,000,000 keys"),
];
const TURN: Duration = Duration::from_millis(20);
/// Hits between two looks at the time.
const BATCH: usize = 1_000;

pub(super) fn run(quick: bool) {
    for (size, size_name) in SIZES {
        let keys = keys(size);
        let orders = [shuffled(&keys, 1), shuffled(&keys, 2)];
        for (threads, threads_name) in [(1, "one thread"), (2, "two threads")] {
            let store = MemoryStore::new(WINDOW_MS).expect("the window has a length");
            let quota = Quota::per_hour(NonZeroU32::MAX);
            let governor = RateLimiter::dashmap_with_clock(quota, FakeRelativeClock::default());
            let ours = |key: &String| store.hit(key, black_box(NOW)).is_ok_and(|tally| tally.count() > 0);
            let theirs = |key: &String| governor.check_key(key).is_ok();
            assert!(keys.iter().all(ours) && keys.iter().all(theirs));

            // A turn goes on where the last one stopped, so that a large size does not fit in the cache.
            let walks = || Vec::from_iter(orders[..threads].iter().map(|order| order.iter().cycle()));
            let (mut our_walks, mut their_walks) = (walks(), walks());
            let [ours, theirs] = median_round(
                if quick { 7 } else { 31 },
                [&mut || nanoseconds_a_hit(&mut our_walks, ours), &mut || {
                    nanoseconds_a_hit(&mut their_walks, theirs)
                }],
            );
            print_row(
                &format!("a hit, {size_name}, {threads_name}"),
                &format!("{ours:.1} ns"),
                &format!("`governor` {theirs:.1} ns"),
                theirs / ours,
            );
        }
    }
}

/// Both figures of the round whose ratio is the median. The sides take turns at going first.
///
/// What a cache line costs to move can triple from one moment to the next, as a host moves a virtual
/// machine's cores. Each side's own median could then come from a different state of the machine.
fn median_round(rounds: usize, sides: [&mut dyn FnMut() -> f64; 2]) -> [f64; 2] {
    let mut figures = vec![[0.0; 2]; rounds];
    for (round, figures) in figures.iter_mut().enumerate() {
        for side in [round % 2, 1 - round % 2] {
            figures[side] = sides[side]();
        }
    }
    figures.sort_by(|a, b| (a[1] / a[0]).total_cmp(&(b[1] / b[0])));
    figures[rounds / 2]
}

/// Copies the keys after shuffling, so that fetching the next one is not itself a cache miss.
fn shuffled(keys: &[String], seed: u64) -> Vec<String> {
    let mut order: Vec<_> = keys.iter().collect();
    fastrand::Rng::with_seed(seed).shuffle(&mut order);
    order.into_iter().cloned().collect()
}

/// Runs a thread on each walk for one turn, and divides the time by all their hits.
///
/// The threads start and stop together. One that ran alone for a while would meet no contention.
fn nanoseconds_a_hit<'a, W>(walks: &mut [W], hit: impl Fn(&String) -> bool + Sync) -> f64
where
    W: Iterator<Item = &'a String> + Clone + Send,
{
    let absent = AtomicUsize::new(walks.len());
    let run = |kept: &mut W| {
        // A copy, because the walks share a cache line.
        let mut walk = kept.clone();
        // A thread that slept at a barrier would wake late.
        absent.fetch_sub(1, Relaxed);
        while absent.load(Relaxed) > 0 {
            spin_loop();
        }
        let (start, mut hits) = (Instant::now(), 0);
        while start.elapsed() < TURN {
            assert!(walk.by_ref().take(BATCH).all(&hit));
            hits += BATCH;
        }
        *kept = walk;
        (start, Instant::now(), hits)
    };
    let (start, end, hits) = thread::scope(|scope| {
        let threads: Vec<_> = walks.iter_mut().map(|walk| scope.spawn(|| run(walk))).collect();
        let spans = threads.into_iter().map(|thread| thread.join().expect("every hit succeeds"));
        spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1), a.2 + b.2)).expect("there is a thread")
    });
    (end - start).as_secs_f64() * 1e9 / hits as f64
}

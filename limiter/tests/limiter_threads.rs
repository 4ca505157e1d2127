//! The memory store and limiter under `shuttle`, which chooses the order of threads.
//!
//! The library's own source is compiled here a second time, against `shuttle`'s locks and atomics.

#[allow(dead_code, unreachable_pub)]
#[path = "../src/memory/mod.rs"]
mod memory;
#[path = "../src/window.rs"]
mod window;

mod sync {
    pub(crate) use shuttle::sync::atomic::AtomicU64;
    pub(crate) use shuttle::sync::{Mutex, MutexGuard};

    /// With 256, nearly every step of a schedule would be a walk over empty shards.
    pub(crate) const SHARDS: usize = 2;
    /// So that schedules reach both a try that succeeds and the sleep.
    pub(crate) const TRIES: usize = 1;
}

use std::sync::Arc;

use memory::{MemoryLimiter, MemoryStore};
use ratetwin_limiter::{
    Checked, Clock, Decision, Error, ErrorKind, Limiter, ManualClock, Policy, Quota, Refusal, Store,
    SystemClock, Tally, Window,
};
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, Runner, thread};

const SEED: u64 = 1;
const SCHEDULES: usize = 1_000;

/// Random schedules interleave finely. PCT's hold one thread back while another walks every shard.
fn explore(test: impl Fn() + Clone + Send + Sync + 'static) {
    Runner::new(RandomScheduler::new_from_seed(SEED, SCHEDULES), Config::new()).run(test.clone());
    Runner::new(PctScheduler::new_from_seed(SEED, 3, SCHEDULES), Config::new()).run(test);
}

/// A key so long that the window which takes it spreads over the shards.
fn spreader() -> String {
    "x".repeat(20_000)
}

/// Runs a thread for each list of hits. Returns every `(key, now, count)`, sorted.
fn race(store: &Arc<MemoryStore>, threads: &[&[(&str, u64)]]) -> Vec<(String, u64, u64)> {
    let spawn = |hits: &&[(&str, u64)]| {
        let hits: Vec<_> = hits.iter().map(|&(key, now)| (key.to_owned(), now)).collect();
        let store = store.clone();
        thread::spawn(move || {
            let hit = |(key, now): (String, u64)| {
                let count = store.hit(&key, now).unwrap().count();
                (key, now, count)
            };
            hits.into_iter().map(hit).collect::<Vec<_>>()
        })
    };
    let threads: Vec<_> = threads.iter().map(spawn).collect();
    let mut tallies: Vec<_> = threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect();
    tallies.sort();
    tallies
}

fn counts(tallies: &[(String, u64, u64)], key: &str, now: u64) -> Vec<u64> {
    tallies.iter().filter(|tally| tally.0 == key && tally.1 == now).map(|tally| tally.2).collect()
}

#[test]
fn no_hit_is_lost_while_a_window_spreads() {
    explore(|| {
        let store = Arc::new(MemoryStore::new(10).unwrap());
        let tallies =
            race(&store, &[&[("a", 0), (&spreader(), 0), ("a", 0)], &[("a", 0); 2], &[("a", 0); 2]]);
        assert_eq!(counts(&tallies, "a", 0), [1, 2, 3, 4, 5, 6]);
        assert_eq!(store.size().unwrap(), 2);
    });
}

#[test]
fn hits_on_both_sides_of_a_boundary_leave_the_later_window_exact() {
    for spread in [false, true] {
        explore(move || {
            let store = Arc::new(MemoryStore::new(10).unwrap());
            store.hit("a", 9).unwrap();
            if spread {
                store.hit(&spreader(), 9).unwrap();
            }
            let long = spreader();
            let tallies = race(
                &store,
                &[&[("a", 9), ("a", 10)], &[("a", 10), (&long, 10), ("a", 9)], &[("a", 9), ("a", 10)]],
            );
            assert_eq!(counts(&tallies, "a", 10), [1, 2, 3]);
            assert!(counts(&tallies, "a", 9).iter().all(|count| (1..=4).contains(count)), "{tallies:?}");
            assert_eq!(store.hit("a", 10).unwrap().count(), 4);

            store.hit("b", 20).unwrap();
            assert_eq!(store.size().unwrap(), 1, "an ended window left something behind");
        });
    }
}

#[test]
fn a_hit_that_reaches_its_shard_after_the_window_ended_leaves_nothing_in_it() {
    explore(|| {
        let store = Arc::new(MemoryStore::new(10).unwrap());
        store.hit(&spreader(), 9).unwrap();
        race(&store, &[&[("a", 9)], &[("b", 10)]]);
        store.hit(&spreader(), 10).unwrap();
        assert_eq!(store.hit("a", 10).unwrap().count(), 1);
    });
}

#[test]
fn threads_that_share_the_spare_window_count_exactly_in_it() {
    explore(|| {
        let store = Arc::new(MemoryStore::new(10).unwrap());
        store.hit("a", 10).unwrap();
        let tallies =
            race(&store, &[&[("a", 0), (&spreader(), 0), ("a", 0)], &[("a", 0), ("a", 10), ("a", 0)]]);
        assert_eq!(counts(&tallies, "a", 0), [1, 2, 3, 4]);
        assert_eq!(counts(&tallies, "a", 10), [2]);
    });
}

#[test]
fn reset_and_size_race_with_hits_without_deadlock_or_leftovers() {
    explore(|| {
        let store = Arc::new(MemoryStore::new(10).unwrap());
        store.hit(&spreader(), 10).unwrap();
        store.hit("a", 0).unwrap();
        let housekeeper = thread::spawn({
            let store = store.clone();
            move || {
                assert!(store.size().unwrap() <= 3);
                store.reset().unwrap();
            }
        });
        race(&store, &[&[("a", 0), ("a", 10)]]);
        housekeeper.join().unwrap();
        assert_eq!(store.hit(&spreader(), 10).unwrap().count(), 1);
    });
}

#[test]
fn the_limiter_admits_exactly_its_hourly_cap_across_a_minute_boundary() {
    explore(|| {
        let clock = ManualClock::new(59_999);
        let limiter = Arc::new(MemoryLimiter::with_clock(clock.clone()));
        let policy = Policy::new().with(Window::PerMin, 9).with(Window::PerHour, 4);
        let caller = |moves_the_clock: bool| {
            let (limiter, clock) = (limiter.clone(), clock.clone());
            thread::spawn(move || {
                let first = limiter.check("a", &policy).unwrap();
                if moves_the_clock {
                    clock.set(60_000);
                }
                [first, limiter.check("a", &policy).unwrap()]
            })
        };
        let decisions = [false, true, false].map(caller).map(|thread| thread.join().unwrap());
        let refusals = decisions.as_flattened().iter().filter_map(|decision| decision.refusal());
        assert_eq!(refusals.map(Refusal::window).collect::<Vec<_>>(), [Window::PerHour; 2]);
    });
}

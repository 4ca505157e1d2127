//! The ceiling on memory.

use std::sync::Barrier;
use std::thread;

use allocation_counter::measure;
use ratetwin_limiter::Window::{PerDay, PerMin};
use ratetwin_limiter::{
    Error, ErrorKind, Failsafe, Limiter, ManualClock, MemoryLimiter, MemoryStore, Outcome, Policy, Store,
};

/// One that keeps a window in one table, and one that lets it spread.
const CEILINGS: [usize; 2] = [8 << 10, 3 << 20];

fn store(ceiling: usize) -> MemoryStore {
    MemoryStore::new(10).unwrap().with_ceiling(ceiling).unwrap()
}

fn limiter(ceiling: usize) -> (MemoryLimiter<ManualClock>, ManualClock) {
    let clock = ManualClock::new(0);
    (MemoryLimiter::with_clock(clock.clone()).with_ceiling(ceiling).unwrap(), clock)
}

/// More than the ceiling has room for.
fn flood(name: &str, ceiling: usize) -> Vec<String> {
    (0..ceiling / 16).map(|number| format!("{name}{number:015}")).collect()
}

/// The answer, or `None` for the one error that a ceiling may give.
#[track_caller]
fn unless_full<T>(result: Result<T, Error>) -> Option<T> {
    let is_full = |error: &Error| (error.kind(), error.may_have_counted()) == (ErrorKind::Full, false);
    result.inspect_err(|error| assert!(is_full(error), "{error}")).ok()
}

fn count(store: &MemoryStore, key: &str, now: u64) -> Option<u64> {
    unless_full(store.hit(key, now)).map(|tally| tally.count())
}

fn fill(store: &MemoryStore, keys: &[String], now: u64) -> usize {
    keys.iter().filter_map(|key| count(store, key, now)).count()
}

#[test]
fn a_full_store_turns_new_keys_away_and_goes_on_counting_the_others() {
    for ceiling in CEILINGS {
        let (store, keys) = (store(ceiling), flood("a", ceiling));
        let held: Vec<_> = keys.iter().filter(|key| count(&store, key, 0).is_some()).collect();
        assert!((ceiling / 100..keys.len()).contains(&held.len()), "{} keys in {ceiling} bytes", held.len());
        assert_eq!(store.size().unwrap(), held.len() as u64);
        assert!(held.iter().all(|key| count(&store, key, 9) == Some(2)));
    }
}

#[test]
fn the_heap_stays_within_the_ceiling_whatever_the_keys_and_the_clock() {
    let mut random = fastrand::Rng::with_seed(1);
    let text: String = (0..1 << 20).map(|_| random.alphanumeric()).collect();
    let policies = [Policy::new().with(PerMin, 3), Policy::new().with(PerMin, 3).with(PerDay, 9)];
    let fills = if std::env::var_os("LONG_SWEEPS").is_some() { 8 } else { 3 };
    for ceiling in [8 << 10, 100_000, 3 << 20] {
        for longest in [12, 300, ceiling.min(text.len()) / 4] {
            let mut drive = |hit: &dyn Fn(&str, u64, usize) -> bool| {
                let calls = (ceiling / longest * fills).max(200);
                let mut turned_away = 0;
                for minute in [5, 6, 2, 3, 6, 7] {
                    for _ in 0..calls {
                        let key = &text[random.usize(..text.len() - longest)..][..random.usize(..longest)];
                        turned_away += usize::from(!hit(key, minute * 60_000, random.usize(..2)));
                    }
                }
                assert!(turned_away > 0, "keys of up to {longest} bytes never filled {ceiling}");
            };
            let on_store = measure(|| {
                let store = store(ceiling);
                drive(&|key, now, _| count(&store, key, now).is_some());
            });
            let on_limiter = measure(|| {
                let (limiter, clock) = limiter(ceiling);
                drive(&|key, now, policy| {
                    clock.set(now);
                    unless_full(limiter.check(key, &policies[policy])).is_some()
                });
            });
            for used in [on_store, on_limiter] {
                assert!(used.bytes_max <= ceiling as u64, "{ceiling}, {longest}: {used:?}");
            }
        }
    }
}

#[test]
fn all_the_room_comes_back_with_the_next_window_or_a_reset() {
    for ceiling in CEILINGS {
        let (store, keys) = (store(ceiling), flood("a", ceiling));
        let first = fill(&store, &keys, 0);
        for now in [10, 20, 30] {
            assert_eq!(
                count(&store, &"x".repeat(ceiling / 4), now),
                Some(1),
                "the ended window is in the way"
            );
            store.reset().unwrap();
            assert_eq!(fill(&store, &keys, now - 1), first);
        }
    }
}

#[test]
fn an_earlier_window_gives_way_to_the_latest_and_never_the_reverse() {
    let (store, keys) = (store(CEILINGS[0]), flood("a", CEILINGS[0]));
    assert_eq!(count(&store, "live", 50), Some(1));
    fill(&store, &keys, 0);
    assert!(fill(&store, &keys, 50) > CEILINGS[0] / 100);
    fill(&store, &keys, 10);
    assert_eq!(count(&store, "live", 50), Some(2));
}

#[test]
fn a_key_larger_than_the_ceiling_costs_the_others_nothing() {
    let store = store(CEILINGS[0]);
    assert_eq!([&"x".repeat(CEILINGS[0]), "a"].map(|key| count(&store, key, 0)), [None, Some(1)]);
}

#[test]
fn threads_that_fill_a_store_lose_no_count() {
    for ceiling in CEILINGS {
        let (store, keys, start) = (store(ceiling), flood("a", ceiling), Barrier::new(4));
        let hit_all = || {
            start.wait();
            Vec::from_iter(keys.iter().map(|key| count(&store, key, 0)))
        };
        let counts =
            thread::scope(|scope| [(); 4].map(|()| scope.spawn(hit_all)).map(|it| it.join().unwrap()));
        for index in 0..keys.len() {
            let mut given: Vec<_> = counts.iter().filter_map(|counts| counts[index]).collect();
            given.sort_unstable();
            assert_eq!(given, Vec::from_iter(1..=given.len() as u64));
        }
        assert!(counts[0].contains(&None));
    }
}

#[test]
fn a_flood_that_lasts_does_not_free_a_known_key_from_its_daily_cap() {
    let policy = Policy::new().with(PerMin, 2).with(PerDay, 10);
    for ceiling in CEILINGS {
        let (limiter, clock) = limiter(ceiling);
        let check = |key: &str| unless_full(limiter.check(key, &policy)).map(|it| it.is_allowed());
        assert_eq!(check("known"), Some(true));
        for minute in 1..=12 {
            clock.set(minute * 60_000);
            assert!(
                flood(&minute.to_string(), ceiling / 3).iter().filter(|key| check(key).is_none()).count() > 0
            );
            assert_eq!(check("known"), Some(minute < 10), "in minute {minute} under {ceiling}");
        }
    }
}

#[test]
fn an_ended_window_that_no_check_reaches_gives_up_its_room() {
    for ceiling in CEILINGS {
        let (limiter, clock) = limiter(ceiling);
        let check = |key: &str, window| unless_full(limiter.check(key, &Policy::new().with(window, 1)));
        let long = "x".repeat(ceiling * 3 / 10);
        assert!(check(&"a".repeat((ceiling - 2_500) * 3 / 4), PerMin).is_some());
        assert!(check(&long, PerDay).is_none());
        clock.set(60_000);
        assert!(check(&long, PerDay).is_some());
        assert_eq!(limiter.size(), 1);
    }
}

#[test]
fn a_key_that_a_window_refuses_needs_no_room_in_the_later_ones() {
    let (limiter, _) = limiter(CEILINGS[0]);
    let (minute, day) = (Policy::new().with(PerMin, 1), Policy::new().with(PerDay, 1));
    let key = "k".repeat(200);
    assert!(limiter.check(&key, &minute).unwrap().is_allowed());
    flood("a", CEILINGS[0]).iter().for_each(|key| _ = limiter.check(key, &day));
    assert!(unless_full(limiter.check(&key, &day)).is_none());
    assert!(!limiter.check(&key, &minute.with(PerDay, 1)).unwrap().is_allowed());
}

#[test]
fn failing_open_admits_the_keys_without_room_and_limits_the_others() {
    crate::events::capture();
    let limiter = Failsafe::open(limiter(CEILINGS[0]).0).with_breaker(1, std::time::Duration::MAX);
    let (policy, keys) = (Policy::new().with(PerMin, 1), flood("a", CEILINGS[0]));
    assert!(keys.iter().all(|key| limiter.check(key, &policy).is_allowed()));
    assert!(!limiter.check(&keys[0], &policy).is_allowed());
    let last = limiter.check(keys.last().unwrap(), &policy);
    assert!(matches!(last, Outcome::FailedOpen(error) if error.kind() == ErrorKind::Full));
}

#[test]
fn a_ceiling_that_is_tiny_or_late_is_refused() {
    let (used, (in_use, _)) = (MemoryStore::new(1).unwrap(), limiter(usize::MAX));
    used.hit("a", 0).unwrap();
    _ = in_use.check("a", &Policy::new().with(PerDay, 1)).unwrap();
    let errors = [
        MemoryStore::new(1).unwrap().with_ceiling(8_191).unwrap_err(),
        MemoryLimiter::new().with_ceiling(0).unwrap_err(),
        used.with_ceiling(1 << 20).unwrap_err(),
        in_use.with_ceiling(1 << 20).unwrap_err(),
    ];
    assert_eq!(errors.map(|error| error.kind()), [ErrorKind::InvalidConfig; 4]);
}

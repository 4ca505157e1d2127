//! The memory store and limiter.

use std::thread;
use std::time::Duration;

use ratetwin_limiter::Window::{PerHour, PerMin, PerMonth};
use ratetwin_limiter::{
    Decision, ErrorKind, Limiter, ManualClock, MemoryLimiter, MemoryStore, Policy, Refusal, Store, Tally,
};

fn count(store: &MemoryStore, key: &str, now: u64) -> u64 {
    store.hit(key, now).unwrap().count()
}

#[test]
fn a_window_runs_from_its_start_to_just_before_its_end() {
    let store = MemoryStore::new(7).unwrap();
    let tallies = [14, 20, 21].map(|now| store.hit("a", now).unwrap());
    assert_eq!(tallies, [Tally::new(1, 21), Tally::new(2, 21), Tally::new(1, 28)]);
    assert_eq!(tallies[2].reset_at(), 28);
}

#[test]
fn a_window_of_no_length_is_refused() {
    assert_eq!(MemoryStore::new(0).unwrap_err().kind(), ErrorKind::InvalidConfig);
}

#[test]
fn a_window_that_ends_past_u64_is_an_error_that_counts_nothing() {
    let store = MemoryStore::new(1).unwrap();
    assert_eq!(store.hit("a", u64::MAX - 1).unwrap(), Tally::new(1, u64::MAX));
    let error = store.hit("a", u64::MAX).unwrap_err();
    assert_eq!((error.kind(), error.may_have_counted()), (ErrorKind::TimeOutOfRange, false));
    assert_eq!(count(&store, "a", u64::MAX - 1), 2);

    // The minute fits here and the month does not.
    let limiter = MemoryLimiter::with_clock(ManualClock::new(u64::MAX - 120_000));
    let error = limiter.check("a", &Policy::new().with(PerMin, 1).with(PerMonth, 1)).unwrap_err();
    assert_eq!((error.kind(), limiter.size()), (ErrorKind::TimeOutOfRange, 0));
    assert!(limiter.check("a", &Policy::new().with(PerMin, 1)).unwrap().is_allowed());
}

#[test]
fn different_strings_are_different_keys() {
    let lookalikes = ["a", "A", "a\0", "a ", "é", "e\u{301}", "0:a", "0#a", "10:a", "perMin#0#a"];
    let runs = (0..300).chain([65_535, 65_536, 1 << 20]).map(|length| "\0".repeat(length));
    let keys: Vec<_> = lookalikes.map(str::to_owned).into_iter().chain(runs).collect();
    let store = MemoryStore::new(10).unwrap();
    for round in 1..=3 {
        assert!(keys.iter().all(|key| count(&store, key, 0) == round));
    }
    assert_eq!(store.size().unwrap(), keys.len() as u64);
}

#[test]
fn counts_survive_growth_and_end_with_their_window_at_any_size() {
    let store = MemoryStore::new(10).unwrap();
    for (window, keys) in [3, 20_000, 1, 300, 40, 5_000, 5_000, 2].into_iter().enumerate() {
        let now = window as u64 * 10;
        for key in 0..keys {
            assert_eq!([1, 2].map(|_| count(&store, &key.to_string(), now)), [1, 2]);
            if key == 0 {
                assert_eq!(store.size().unwrap(), 1, "the last window's keys are gone at once");
            }
        }
        assert!((0..keys).all(|key| count(&store, &key.to_string(), now + 9) == 3));
        assert_eq!(store.size().unwrap(), keys);
    }
}

#[test]
fn a_late_hit_is_counted_in_one_spare_window() {
    for keys in [1, 3_000] {
        let store = MemoryStore::new(10).unwrap();
        let all_count = |now, expected| (0..keys).all(|key| count(&store, &key.to_string(), now) == expected);
        assert!(all_count(30, 1) && all_count(20, 1) && all_count(20, 2) && all_count(30, 2));
        assert_eq!(store.size().unwrap(), 2 * keys);

        assert!(all_count(10, 1) && all_count(20, 1), "another earlier window takes the spare");
        assert!(all_count(30, 3));

        count(&store, "a", 40);
        assert_eq!(store.size().unwrap(), 1, "a later window ends the spare too");
        assert!(all_count(20, 1));
    }
}

#[test]
fn reset_forgets_the_counts_and_which_window_was_latest() {
    let store = MemoryStore::new(10).unwrap();
    for key in 0..3_000 {
        count(&store, &key.to_string(), 50);
    }
    count(&store, "1", 40);
    store.reset().unwrap();
    assert_eq!(store.size().unwrap(), 0);
    assert_eq!([20, 10, 20].map(|now| count(&store, "1", now)), [1, 1, 2]);
}

#[test]
fn real_threads_lose_no_hit() {
    let store = MemoryStore::new(10).unwrap();
    let keys: Vec<_> = (0..2_000).map(|key| key.to_string()).collect();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| keys.iter().cycle().take(10_000).for_each(|key| _ = count(&store, key, 0)));
        }
    });
    assert!(keys.iter().all(|key| count(&store, key, 0) == 21));
}

#[test]
fn the_first_window_at_its_cap_refuses_and_earlier_ones_keep_their_increment() {
    let clock = ManualClock::new(61_000);
    let limiter = MemoryLimiter::with_clock(clock.clone());
    let check = |minute, hour| limiter.check("a", &Policy::new().with(PerMin, minute).with(PerHour, hour));
    let refused = |window, limit, end, wait| {
        Decision::Refused(Refusal::new(window, limit, end, Duration::from_secs(wait)))
    };
    assert_eq!(check(2, 1).unwrap(), Decision::Allowed);
    assert_eq!(check(2, 1).unwrap(), refused(PerHour, 1, 3_600_000, 3_539));
    assert_eq!(check(2, 9).unwrap(), refused(PerMin, 2, 120_000, 59));
    assert_eq!(check(3, 2).unwrap(), Decision::Allowed, "neither refusal raised its own window");

    let decision = check(3, 0).unwrap();
    let refusal = decision.refusal().unwrap();
    assert!(!decision.is_allowed());
    assert_eq!((refusal.limit(), refusal.reset_at(), refusal.retry_after().as_secs()), (3, 120_000, 59));

    clock.set(120_000);
    assert_eq!(check(1, 3).unwrap(), Decision::Allowed);
}

#[test]
fn the_limiter_holds_a_counter_for_each_capped_window_until_it_is_reset() {
    let limiter = MemoryLimiter::with_clock(ManualClock::new(0));
    let policy = Policy::new().with(PerMin, 1).with(PerHour, 0).with(PerMonth, 1);
    assert!(limiter.check("a", &Policy::new()).unwrap().is_allowed());
    assert_eq!(limiter.size(), 0);
    assert!(["a", "b"].iter().all(|key| limiter.check(key, &policy).unwrap().is_allowed()));
    assert_eq!(limiter.size(), 4);
    limiter.reset();
    assert_eq!(limiter.size(), 0);
    assert!(limiter.check("a", &policy).unwrap().is_allowed());
}

#[test]
fn debug_output_shows_no_key() {
    let (store, limiter) = (MemoryStore::new(10).unwrap(), MemoryLimiter::default());
    count(&store, "secret", 0);
    assert!(limiter.check("secret", &Policy::new().with(PerMin, 1)).unwrap().is_allowed());
    assert_eq!(format!("{store:?} {limiter:?}"), "MemoryStore { window_ms: 10, .. } MemoryLimiter { .. }");
}

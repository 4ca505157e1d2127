//! Where the memory store and limiter differ from the twin, and by how much at most.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ratetwin_limiter::{Limiter, ManualClock, MemoryLimiter, MemoryStore, Policy, Store, Window};
use ratetwin_reference::{TwinLimiter, TwinStore};

fn stores(window_ms: u64) -> (MemoryStore, TwinStore) {
    (MemoryStore::new(window_ms).unwrap(), TwinStore::new(window_ms).unwrap())
}

#[test]
fn after_the_clock_steps_back_the_twin_remembers_what_the_memory_store_has_forgotten() {
    let (store, twin) = stores(1_000);
    let counts = |store: &dyn Store| {
        [999, 999, 1_000, 999, 999, 1_000].map(|now| store.hit("a", now).unwrap().count())
    };
    assert_eq!(counts(&twin), [1, 2, 1, 3, 4, 2]);
    assert_eq!(counts(&store), [1, 2, 1, 1, 2, 2]);
}

/// The minute that was forgotten admits an attempt, which then reaches the hour.
#[test]
fn after_the_clock_steps_back_a_larger_window_counts_what_a_forgotten_one_lets_through() {
    let clock = ManualClock::new(0);
    let policy = Policy::new().with(Window::PerMin, 1).with(Window::PerHour, 3);
    let verdicts = |limiter: &dyn Limiter| {
        [0, 60_000, 0, 120_000].map(|now| {
            clock.set(now);
            limiter.check("a", &policy).unwrap().is_allowed()
        })
    };
    assert_eq!(verdicts(&TwinLimiter::new(clock.clone())), [true, true, false, true]);
    assert_eq!(verdicts(&MemoryLimiter::with_clock(clock.clone())), [true, true, true, false]);
}

#[test]
fn five_thousand_keys_over_fifty_windows_leave_the_memory_store_a_hundred() {
    let (store, twin) = stores(1_000);
    for key in 0..5_000 {
        let (name, now) = (format!("key {key}"), key * 10);
        assert_eq!(store.hit(&name, now).unwrap(), twin.hit(&name, now).unwrap());
        assert!(store.size().unwrap() <= 100);
    }
    assert_eq!((twin.size().unwrap(), store.size().unwrap()), (5_000, 100));
}

/// A few keys that recur. The long one spreads its window over the shards.
fn key() -> impl Strategy<Value = String> {
    prop_oneof![12 => "[ab]{0,2}", 1 => Just("x".repeat(20_000))]
}

fn policy() -> impl Strategy<Value = Policy> {
    let with = |policy: Policy, (&window, cap)| policy.with(window, cap);
    vec(0..4_u64, Window::ALL.len())
        .prop_map(move |caps| Window::ALL.iter().zip(caps).fold(Policy::new(), with))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn on_any_clock_the_store_is_exact_in_its_latest_window_and_never_above_the_twin(
        window_ms in 1..20_u64,
        hits in vec((key(), -20..25_i64), 0..100),
    ) {
        let (store, twin) = stores(window_ms);
        let (mut now, mut latest_end) = (0_u64, 0);
        for (key, step) in hits {
            now = now.saturating_add_signed(step);
            let (ours, true_tally) = (store.hit(&key, now).unwrap(), twin.hit(&key, now).unwrap());
            latest_end = true_tally.reset_at().max(latest_end);
            let lowest = if true_tally.reset_at() == latest_end { true_tally.count() } else { 1 };
            prop_assert_eq!(ours.reset_at(), true_tally.reset_at());
            prop_assert!((lowest..=true_tally.count()).contains(&ours.count()), "{ours:?} {true_tally:?}");
        }
    }

    #[test]
    fn on_any_clock_one_window_of_the_limiter_refuses_only_what_the_twin_does(
        cap in 1..4_u64,
        checks in vec((key(), -40_000..50_000_i64), 0..100),
    ) {
        let clock = ManualClock::new(0);
        let (limiter, twin) = (MemoryLimiter::with_clock(clock.clone()), TwinLimiter::new(clock.clone()));
        let policy = Policy::new().with(Window::PerMin, cap);
        let (mut now, mut latest_minute) = (0_u64, 0);
        for (key, step) in checks {
            now = now.saturating_add_signed(step);
            clock.set(now);
            latest_minute = latest_minute.max(now / 60_000);
            let (ours, theirs) = (limiter.check(&key, &policy).unwrap(), twin.check(&key, &policy).unwrap());
            prop_assert!(ours == theirs || (now / 60_000 < latest_minute && ours.is_allowed()));
        }
    }

    #[test]
    fn on_a_forward_clock_the_limiter_gives_the_twins_answers(
        checks in vec((key(), policy(), prop_oneof![4 => Just(0), 2 => 0..90_000_u64, 1 => 0..1_u64 << 31]), 0..100),
    ) {
        let clock = ManualClock::new(0);
        let (limiter, twin) = (MemoryLimiter::with_clock(clock.clone()), TwinLimiter::new(clock.clone()));
        let mut now = 0;
        for (key, policy, step) in checks {
            now += step;
            clock.set(now);
            prop_assert_eq!(limiter.check(&key, &policy).unwrap(), twin.check(&key, &policy).unwrap());
        }
    }
}

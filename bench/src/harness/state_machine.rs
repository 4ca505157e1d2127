//! The memory store beside a twin, as a user of `proptest-state-machine` would test it.

use std::collections::HashMap;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use proptest_state_machine::{ReferenceStateMachine, StateMachineTest};
use ratetwin_limiter::{MemoryStore, Store};

use crate::measure::time;

pub(super) const LENGTH: usize = 24;
pub(super) const CASES: u32 = 10_000;

/// The model is cloned at every step, so the twin's map sits with the store, where it costs less.
#[derive(Clone, Debug)]
struct Clock {
    window_ms: u64,
    now: u64,
}

/// A key, a kind of move and a nudge.
type Step = (&'static str, u64, u64);

impl ReferenceStateMachine for Clock {
    type State = Self;
    type Transition = Step;

    fn init_state() -> BoxedStrategy<Self> {
        select(&[1_000, 10_000, 60_000][..]).prop_map(|window_ms| Self { window_ms, now: 0 }).boxed()
    }

    fn transitions(_: &Self) -> BoxedStrategy<Step> {
        (select(&["a", "b", "c", "d", "e"][..]), 0..6_u64, 0..1_000_u64).boxed()
    }

    fn apply(Self { window_ms, now }: Self, &(_, kind, nudge): &Step) -> Self {
        let now = match kind {
            0 | 1 => now + kind * nudge,
            2..=4 => now - now % window_ms + window_ms + kind - 3,
            _ => now + 2 * window_ms + nudge,
        };
        Self { window_ms, now }
    }
}

struct Pair {
    store: MemoryStore,
    twin: HashMap<(u64, &'static str), u64>,
}

impl StateMachineTest for Pair {
    type SystemUnderTest = Self;
    type Reference = Clock;

    fn init_test(clock: &Clock) -> Self {
        Self {
            store: MemoryStore::new(clock.window_ms).expect("the window has a length"),
            twin: HashMap::new(),
        }
    }

    fn apply(mut pair: Self, clock: &Clock, (key, ..): Step) -> Self {
        let expected = pair.twin.entry((clock.now / clock.window_ms, key)).or_default();
        *expected += 1;
        assert_eq!(pair.store.hit(key, clock.now).expect("the time is in range").count(), *expected);
        pair
    }
}

pub(super) fn calls_a_second() -> f64 {
    let config =
        Config { cases: CASES, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new(config.clone());
    let spent = time(|| {
        let outcome = runner.run(&Clock::sequential_strategy(LENGTH), |(clock, steps, seen)| {
            Pair::test_sequential(config.clone(), clock, steps, seen);
            Ok(())
        });
        outcome.expect("the store agrees with the twin");
    });
    f64::from(CASES) * LENGTH as f64 / spent.as_secs_f64()
}

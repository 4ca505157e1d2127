//! Each production subject beside the twin, under proptest. A suite also proves what it reached.

use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};
use ratetwin::{Campaign, Checker, Reached, Scenario};
use ratetwin_mock::{Exception, Reason};

use crate::support::{built_in, has_redis, sweep};

const CLOCKS_AND_KEYS: &[&str] = &[
    "same instant",
    "last ms of a window",
    "boundary instant",
    "ms after a boundary",
    "jump of one window",
    "jump of two windows",
    "jump of many windows",
    "the epoch",
    "the present day",
    "the far future",
    "clock stepped back",
    "key reused",
    "related keys",
    "long run on one key",
    "flood of keys",
];
const WINDOWS: &[&str] = &["window under a second", "odd window", "window of a year or more"];
const POLICIES: &[&str] = &["several windows", "policy change", "zero cap", "refusal"];
const UNCERTAINTY: &[&str] = &[
    "overlapping calls",
    "several clients",
    "skewed clock",
    "server error",
    "time-out",
    "dropped connection",
    "write applied, reply lost",
    "write landed after its caller gave up",
    "cancelled call",
    "outage longer than a window",
    "latency across a boundary",
];
const THROTTLES: &[&str] = &[
    "conditional failure: cap reached",
    "conditional failure: rival writer",
    "conditional failure: forced",
    "throttle: on a write",
    "throttle: on a read",
    "throttle: key range",
    "throttle: not key range",
    "throttle: no reason",
    "throttle: several reasons",
    "throttle: hot partition",
    "refusal under a throttle",
    "refusal from memory",
    "missing table",
    "malformed item",
    "key past the declared limit",
];

fn run(name: &str, cases: u32) -> Result<Reached, Box<TestError<Scenario>>> {
    let checker = Checker::new(built_in(name)).unwrap();
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 100_000,
        ..Config::default()
    };
    TestRunner::new(config).run(&checker.scenarios(), |scenario| match checker.check(&scenario)? {
        None => Ok(()),
        Some(failure) => Err(TestCaseError::fail(failure.to_string())),
    })?;
    Ok(checker.reached())
}

#[track_caller]
fn holds(name: &str, cases: u32, wanted: &[&[&str]]) -> Reached {
    let reached = run(name, cases).unwrap_or_else(|error| panic!("{error}"));
    let missed: Vec<_> = wanted.concat().into_iter().filter(|label| reached.count(label) == 0).collect();
    assert!(missed.is_empty(), "{name} never reached {missed:?}");
    reached
}

#[test]
fn memory_store() {
    holds("memory-store", 3_000, &[CLOCKS_AND_KEYS, WINDOWS, &["size", "reset"]]);
}

#[test]
fn memory_limiter() {
    holds("memory-limiter", 3_000, &[CLOCKS_AND_KEYS, POLICIES]);
}

#[test]
fn store_limiter() {
    holds("store-limiter", 600, &[CLOCKS_AND_KEYS, WINDOWS, &["overlapping calls", "refusal"]]);
}

#[test]
fn dynamodb_limiter() {
    let reached =
        holds("dynamodb-limiter", sweep(200, 1_000), &[CLOCKS_AND_KEYS, POLICIES, UNCERTAINTY, THROTTLES]);
    let exceptions = Exception::ALL.iter().map(|exception| format!("throttle: {}", exception.name()));
    for label in exceptions.chain(Reason::all().map(|reason| format!("throttle reason: {reason}"))) {
        assert!(reached.count(&label) > 0, "never reached {label}");
    }
}

#[test]
fn dynamodb_decisions() {
    holds("dynamodb-decisions", sweep(2_000, 10_000), &[CLOCKS_AND_KEYS, POLICIES, UNCERTAINTY, THROTTLES]);
}

#[test]
fn dynamodb_store() {
    holds("dynamodb-store", sweep(100, 600), &[CLOCKS_AND_KEYS, WINDOWS, UNCERTAINTY]);
}

#[test]
fn sqlite_store() {
    holds(
        "sqlite-store",
        sweep(100, 250),
        &[CLOCKS_AND_KEYS, WINDOWS, &["overlapping calls", "several clients", "size"]],
    );
}

#[test]
fn redis_store() {
    if has_redis() {
        holds("redis-store", sweep(100, 300), &[CLOCKS_AND_KEYS, WINDOWS, UNCERTAINTY]);
    }
}

#[test]
fn a_suite_can_fail_and_proptest_shrinks_its_failure() {
    let Err(TestError::Fail(_, scenario)) = run("zoo:late-boundary", 1_000).map_err(|error| *error) else {
        panic!("it passed")
    };
    assert_eq!(scenario.calls(), 2, "{scenario}");
}

#[test]
fn the_decisions_alone_have_the_same_histories_as_through_the_sdk() {
    let campaign = Campaign::new().seed(2).cases(sweep(100, 500));
    let [wire, fast] = ["dynamodb-limiter", "dynamodb-decisions"].map(|name| campaign.check(built_in(name)));
    wire.assert_passed();
    assert_eq!((wire.digest(), wire.calls(), wire.reached()), (fast.digest(), fast.calls(), fast.reached()));
    assert_ne!(wire.digest(), campaign.seed(3).check(built_in("dynamodb-decisions")).digest());
}

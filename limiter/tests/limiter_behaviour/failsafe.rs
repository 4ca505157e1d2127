//! Failing open or closed.

use ratetwin_limiter::{
    AsyncLimiter, Decision, Error, ErrorKind, Failsafe, Limiter, ManualClock, MemoryLimiter, Outcome, Policy,
    Window,
};

use crate::events;
use crate::store_limiter::flaky_limiter;

const POLICY: Policy = Policy::new().with(Window::PerMin, 1);
const OUTAGE: &str = "WARN the rate limiter is failing; repeats are not reported kind=Backend error=no reply \
                      allowed=true";

/// A limiter whose key says how it fails.
struct Flaky(MemoryLimiter<ManualClock>);

fn flaky() -> Flaky {
    events::capture();
    Flaky(MemoryLimiter::with_clock(ManualClock::new(0)))
}

impl Limiter for Flaky {
    fn check(&self, key: &str, policy: &Policy) -> Result<Decision, Error> {
        match key {
            "down" => Err(Error::maybe_counted(ErrorKind::Backend, "no reply")),
            "long" => Err(Error::not_counted(ErrorKind::KeyTooLong, "too many bytes")),
            _ => self.0.check(key, policy),
        }
    }
}

impl AsyncLimiter for Flaky {
    async fn check(&self, key: &str, policy: &Policy) -> Result<Decision, Error> {
        Limiter::check(self, key, policy)
    }
}

/// A wrapper that fails open, as a function from a time and a key to the events that they cause.
fn reports() -> impl Fn(u64, &str) -> Vec<String> {
    let clock = ManualClock::new(0);
    let limiter = Failsafe::open(flaky()).with_clock(clock.clone());
    move |now, key| {
        clock.set(now);
        _ = limiter.check(key, &POLICY);
        events::take()
    }
}

fn recovered(failures: u64) -> [String; 1] {
    [format!("INFO the rate limiter has recovered kind=Backend failures={failures}")]
}

#[tokio::test]
async fn answers_pass_through_and_failures_take_the_chosen_side() {
    for (limiter, open) in [(Failsafe::open(flaky()), true), (Failsafe::closed(flaky()), false)] {
        for (key, allowed) in [("a", true), ("a", false), ("down", open)] {
            assert_eq!(limiter.check(key, &POLICY).is_allowed(), allowed);
        }
        for (key, allowed) in [("b", true), ("b", false), ("down", open)] {
            assert_eq!(limiter.check_async(key, &POLICY).await.is_allowed(), allowed);
        }
        assert_eq!(limiter.limiter().0.size(), 2);
    }
}

#[tokio::test]
async fn a_store_limiter_is_wrapped_the_same_way() {
    events::capture();
    let (open, closed) = (Failsafe::open(flaky_limiter(1, 0)), Failsafe::closed(flaky_limiter(1, 0)));
    for (limiter, open) in [(open, true), (closed, false)] {
        assert_eq!(["a", "a", "down"].map(|key| limiter.check(key).is_allowed()), [true, false, open]);
        for (key, allowed) in [("b", true), ("b", false), ("down", open)] {
            assert_eq!(limiter.check_async(key).await.is_allowed(), allowed);
        }
    }
}

#[test]
fn an_over_long_key_is_no_way_past_a_limiter_that_fails_open() {
    let outcome = Failsafe::open(flaky()).check("long", &POLICY);
    assert!(matches!(outcome, Outcome::FailedClosed(error) if error.kind() == ErrorKind::KeyTooLong));
}

#[test]
fn an_outage_is_reported_once_however_long_it_lasts() {
    let at = reports();
    assert!(at(0, "a").is_empty());
    assert_eq!(at(0, "down"), [OUTAGE]);
    assert!((1..=99).all(|hour| at(hour * 3_600_000, "down").is_empty()));
    assert_eq!(at(100 * 3_600_000, "a"), recovered(100));
    assert!(at(101 * 3_600_000, "a").is_empty());
    assert_eq!(at(101 * 3_600_000, "down"), [OUTAGE], "a new outage is news");
}

#[test]
fn a_flapping_backend_is_one_incident_until_it_has_been_well_for_a_minute() {
    let at = reports();
    assert_eq!(at(0, "down"), [OUTAGE]);
    for now in (1..=10).map(|flap| flap * 59_999) {
        assert!(at(now, "a").is_empty() && at(now, "down").is_empty());
    }
    assert!(at(599_990 + 59_999, "a").is_empty());
    assert_eq!(at(599_990 + 60_000, "a"), recovered(11));
}

#[test]
fn one_kind_of_failure_hides_neither_the_start_nor_the_end_of_another() {
    let at = reports();
    assert_eq!(at(0, "long").len(), 1);
    assert_eq!(at(0, "down"), [OUTAGE]);
    assert!(at(60_000, "long").is_empty());
    assert_eq!(at(60_000, "a"), recovered(1));
    assert_eq!(at(120_000, "a").len(), 1);
}

#[test]
fn a_clock_that_steps_back_neither_ends_an_incident_nor_keeps_it_open() {
    let at = reports();
    assert_eq!(at(9_000_000, "down"), [OUTAGE]);
    assert!(at(1_000, "a").is_empty());
    assert_eq!(at(61_000, "a"), recovered(1));
}

//! The circuit breaker.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::{Context, Waker};
use std::time::Duration;

use ratetwin_limiter::ErrorKind::{
    Backend, BreakerOpen, DeadlineExceeded, Full, KeyTooLong, Malformed, Throttled,
};
use ratetwin_limiter::{
    AsyncLimiter, Decision, Error, ErrorKind, Failsafe, Limiter, ManualClock, Outcome, Policy,
};

const KINDS: [ErrorKind; 6] = [Backend, DeadlineExceeded, Full, KeyTooLong, Malformed, Throttled];

/// Fails with the kind that the key names, and never answers an asynchronous check.
#[derive(Default)]
struct Scripted {
    asked: AtomicU32,
}

impl Limiter for Scripted {
    fn check(&self, key: &str, _: &Policy) -> Result<Decision, Error> {
        self.asked.fetch_add(1, Relaxed);
        let kind = KINDS.into_iter().find(|kind| format!("{kind:?}") == key);
        kind.map_or(Ok(Decision::Allowed), |kind| Err(Error::maybe_counted(kind, "scripted")))
    }
}

impl AsyncLimiter for Scripted {
    async fn check(&self, _: &str, _: &Policy) -> Result<Decision, Error> {
        std::future::pending().await
    }
}

struct Rig(Failsafe<Scripted, ManualClock>, ManualClock);

impl Rig {
    /// Three failures open it for a second.
    fn new() -> Self {
        crate::events::capture();
        let clock = ManualClock::new(0);
        let limiter = Failsafe::open(Scripted::default()).with_breaker(3, Duration::from_secs(1));
        Self(limiter.with_clock(clock.clone()), clock)
    }

    fn opened_at(now: u64) -> Self {
        let rig = Self::new();
        assert!(["Backend", "DeadlineExceeded", "Backend"].iter().all(|key| rig.asks(now, key)));
        rig
    }

    /// Whether a check reaches the limiter.
    fn asks(&self, now: u64, key: &str) -> bool {
        self.1.set(now);
        let before = self.0.limiter().asked.load(Relaxed);
        let outcome = self.0.check(key, &Policy::new());
        let asked = self.0.limiter().asked.load(Relaxed) > before;
        let is_open =
            matches!(&outcome, Outcome::FailedOpen(it) if it.kind() == BreakerOpen && !it.may_have_counted());
        assert_eq!(is_open, !asked, "{outcome:?}");
        asked
    }
}

#[test]
fn failures_in_a_row_open_it_until_a_probe_is_answered() {
    let rig = Rig::opened_at(500);
    assert!(!rig.asks(500, "ok") && !rig.asks(1_499, "ok"));
    assert!(rig.asks(1_500, "Backend"), "the probe");
    assert!(!rig.asks(1_500, "ok") && !rig.asks(2_499, "ok"));
    assert!(["ok", "Backend", "Backend", "ok"].iter().all(|key| rig.asks(2_500, key)));
}

#[test]
fn an_answer_between_failures_keeps_it_closed() {
    let rig = Rig::new();
    assert!(["Backend", "Backend", "ok"].iter().cycle().take(30).all(|key| rig.asks(0, key)));
}

#[test]
fn an_error_that_one_key_can_cause_neither_opens_nor_closes_it_nor_uses_up_the_probe() {
    for key in ["Full", "KeyTooLong", "Malformed", "Throttled"] {
        let rig = Rig::new();
        assert!(
            [key, key, key, key, "Backend", "Backend", key, "Backend"].iter().all(|key| rig.asks(0, key))
        );
        assert!(!rig.asks(0, "ok"));
        assert!(rig.asks(1_000, key) && rig.asks(1_000, "ok"));
    }
}

#[test]
fn one_check_probes_at_a_time_and_a_dropped_one_makes_way() {
    let (rig, policy) = (Rig::opened_at(0), Policy::new());
    rig.1.set(1_000);
    let mut probe = Box::pin(rig.0.check_async("frozen", &policy));
    assert!(probe.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    assert!(!rig.asks(1_000, "ok") && !rig.asks(5_000, "ok"));
    drop(probe);
    assert!(rig.asks(5_000, "ok"));
}

#[test]
fn a_clock_that_steps_back_does_not_hold_it_open() {
    let rig = Rig::opened_at(9_000_000);
    assert!(rig.asks(1_000, "Backend") && !rig.asks(1_999, "ok") && rig.asks(2_000, "ok"));
    let rig = Rig::opened_at(500);
    assert!(rig.asks(0, "Throttled") && rig.asks(600, "ok"), "the wait began again");
}

#[test]
fn without_a_breaker_every_check_asks() {
    crate::events::capture();
    let limiter = Failsafe::closed(Scripted::default());
    assert!((0..100).all(|_| !limiter.check("Backend", &Policy::new()).is_allowed()));
    assert_eq!(limiter.limiter().asked.load(Relaxed), 100);
}

//! Failing open or closed, without flooding the log.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crate::breaker::{Breaker, Permit};
use crate::{
    Allowance, AsyncLimiter, AsyncStore, Checked, Clock, Decision, Error, ErrorKind, Limiter, Policy, Store,
    StoreLimiter, SystemClock,
};

/// How long a kind of failure must stay away to count as over. A flapping backend is one incident.
const QUIET_MS: u64 = 60_000;

/// Turns any limiter's errors into verdicts: allowed if it fails open, refused if it fails closed.
///
/// An over-long key is refused either way. Callers choose their keys, so allowing it would give
/// them a way round the limit.
///
/// Each [kind](ErrorKind) of failure is reported once, as a `tracing` warning. It is over at the
/// first success that comes a minute or more after its last occurrence, when an `info` event says
/// how many checks it failed.
///
/// ```
/// use ratetwin_limiter::{Failsafe, MemoryLimiter, Policy, Window};
///
/// let limiter = Failsafe::open(MemoryLimiter::new());
/// assert!(limiter.check("alice", &Policy::new().with(Window::PerMin, 5)).is_allowed());
/// ```
#[derive(Debug)]
pub struct Failsafe<L, C = SystemClock> {
    limiter: L,
    fails_open: bool,
    clock: C,
    breaker: Option<Breaker>,
    incidents: Mutex<Vec<Incident>>,
    /// Spares a healthy limiter the lock and the clock.
    troubled: AtomicBool,
}

#[derive(Debug)]
struct Incident {
    kind: ErrorKind,
    failures: u64,
    last_at: u64,
}

/// A [`Failsafe`]'s answer: the limiter's own, or the verdict that stands in for it.
#[derive(Clone, Debug)]
#[must_use]
pub enum Outcome<T> {
    /// The limiter answered.
    Answered(T),
    /// The limiter failed, and the attempt may go ahead.
    FailedOpen(Error),
    /// The limiter failed, and the attempt may not go ahead.
    FailedClosed(Error),
}

impl Outcome<Decision> {
    /// Whether the attempt may go ahead.
    pub fn is_allowed(&self) -> bool {
        matches!(self, Self::Answered(Decision::Allowed) | Self::FailedOpen(_))
    }
}

impl Outcome<Checked> {
    /// Whether the attempt may go ahead.
    pub fn is_allowed(&self) -> bool {
        matches!(self, Self::FailedOpen(_)) || matches!(self, Self::Answered(checked) if checked.is_allowed())
    }
}

impl Outcome<Allowance> {
    /// Whether the attempt may go ahead.
    pub fn is_allowed(&self) -> bool {
        match self {
            Self::Answered(allowance) => allowance.is_allowed(),
            Self::FailedOpen(_) => true,
            Self::FailedClosed(_) => false,
        }
    }
}

impl<L> Failsafe<L> {
    /// Allows the attempts that `limiter` cannot decide.
    pub fn open(limiter: L) -> Self {
        Self::new(limiter, true, SystemClock)
    }

    /// Refuses the attempts that `limiter` cannot decide.
    pub fn closed(limiter: L) -> Self {
        Self::new(limiter, false, SystemClock)
    }
}

impl<L, C: Clock> Failsafe<L, C> {
    fn new(limiter: L, fails_open: bool, clock: C) -> Self {
        Self {
            limiter,
            fails_open,
            clock,
            breaker: None,
            incidents: Mutex::default(),
            troubled: AtomicBool::new(false),
        }
    }

    /// This wrapper, timing its reports and its breaker by another clock. The limiter keeps its own.
    pub fn with_clock<D: Clock>(self, clock: D) -> Failsafe<L, D> {
        Failsafe { breaker: self.breaker, ..Failsafe::new(self.limiter, self.fails_open, clock) }
    }

    /// This wrapper with a circuit breaker, so that a frozen backend does not cost each check its time-out.
    ///
    /// After `failures` in a row, of the kinds [`Backend`](ErrorKind::Backend) and
    /// [`DeadlineExceeded`](ErrorKind::DeadlineExceeded), checks fail at once with
    /// [`BreakerOpen`](ErrorKind::BreakerOpen). When `cooldown` has passed, one check at a time probes
    /// the backend: an answer closes the breaker, and a failure starts the cooldown again. A `failures`
    /// of 0 is taken as 1.
    #[must_use]
    pub fn with_breaker(self, failures: u32, cooldown: Duration) -> Self {
        Self { breaker: Some(Breaker::new(failures, cooldown)), ..self }
    }

    /// The wrapped limiter.
    pub fn limiter(&self) -> &L {
        &self.limiter
    }

    fn admit(&self) -> Result<Option<Permit<'_>>, Error> {
        self.breaker.as_ref().map(|breaker| breaker.admit(&self.clock)).transpose()
    }

    #[inline]
    fn guard<T>(&self, check: impl FnOnce() -> Result<T, Error>) -> Outcome<T> {
        match self.admit() {
            Ok(permit) => self.settle(permit, check()),
            Err(open) => self.settle(None, Err(open)),
        }
    }

    async fn guard_async<T, F: Future<Output = Result<T, Error>>>(
        &self,
        check: impl FnOnce() -> F,
    ) -> Outcome<T> {
        match self.admit() {
            Ok(permit) => self.settle(permit, check().await),
            Err(open) => self.settle(None, Err(open)),
        }
    }

    #[inline]
    fn settle<T>(&self, permit: Option<Permit<'_>>, result: Result<T, Error>) -> Outcome<T> {
        if let Some(permit) = permit {
            permit.record(&result, &self.clock);
        }
        match result {
            Ok(answer) => {
                if self.troubled.load(Ordering::Relaxed) {
                    self.close_quiet_incidents();
                }
                Outcome::Answered(answer)
            }
            Err(error) => {
                let allowed = self.fails_open && error.kind() != ErrorKind::KeyTooLong;
                self.record(&error, allowed);
                if allowed { Outcome::FailedOpen(error) } else { Outcome::FailedClosed(error) }
            }
        }
    }

    fn record(&self, error: &Error, allowed: bool) {
        let kind = error.kind();
        let mut incidents = self.incidents.lock().unwrap_or_else(PoisonError::into_inner);
        let now = self.clock.now_ms();
        if let Some(incident) = incidents.iter_mut().find(|incident| incident.kind == kind) {
            incident.failures += 1;
            incident.last_at = now;
            return;
        }
        incidents.push(Incident { kind, failures: 1, last_at: now });
        self.troubled.store(true, Ordering::Relaxed);
        drop(incidents);
        let error = error as &dyn std::error::Error;
        tracing::warn!(?kind, error, allowed, "the rate limiter is failing; repeats are not reported");
    }

    fn close_quiet_incidents(&self) {
        // A success need not wait its turn: a later one will do this.
        let Ok(mut incidents) = self.incidents.try_lock() else { return };
        let now = self.clock.now_ms();
        let is_over = |incident: &mut Incident| {
            // After the clock steps back, the quiet minute starts again from there.
            incident.last_at = incident.last_at.min(now);
            now - incident.last_at >= QUIET_MS
        };
        let over: Vec<_> = incidents.extract_if(.., is_over).collect();
        self.troubled.store(!incidents.is_empty(), Ordering::Relaxed);
        drop(incidents);
        for Incident { kind, failures, .. } in over {
            tracing::info!(?kind, failures, "the rate limiter has recovered");
        }
    }
}

impl<L: Limiter, C: Clock> Failsafe<L, C> {
    /// Decides one attempt.
    pub fn check(&self, key: &str, policy: &Policy) -> Outcome<Decision> {
        self.guard(|| self.limiter.check(key, policy))
    }

    /// Decides one attempt, and tells what remains.
    pub fn check_with_quota(&self, key: &str, policy: &Policy) -> Outcome<Checked> {
        self.guard(|| self.limiter.check_with_quota(key, policy))
    }
}

impl<L: AsyncLimiter, C: Clock> Failsafe<L, C> {
    /// Decides one attempt.
    pub async fn check_async(&self, key: &str, policy: &Policy) -> Outcome<Decision> {
        self.guard_async(|| self.limiter.check(key, policy)).await
    }

    /// Decides one attempt, and tells what remains.
    pub async fn check_with_quota_async(&self, key: &str, policy: &Policy) -> Outcome<Checked> {
        self.guard_async(|| self.limiter.check_with_quota(key, policy)).await
    }
}

impl<S: Store, K: Clock, C: Clock> Failsafe<StoreLimiter<S, K>, C> {
    /// Counts and decides one attempt.
    pub fn check(&self, key: &str) -> Outcome<Allowance> {
        self.guard(|| self.limiter.check(key))
    }
}

impl<S: AsyncStore, K: Clock, C: Clock> Failsafe<StoreLimiter<S, K>, C> {
    /// Counts and decides one attempt.
    pub async fn check_async(&self, key: &str) -> Outcome<Allowance> {
        self.guard_async(|| self.limiter.check_async(key)).await
    }
}

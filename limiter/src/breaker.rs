//! A circuit breaker: stops asking a backend that keeps failing, and probes it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::{Clock, Error, ErrorKind};

#[derive(Debug)]
pub(crate) struct Breaker {
    threshold: u32,
    cooldown_ms: u64,
    state: Mutex<State>,
    /// Spares a healthy limiter the lock and the clock.
    has_failures: AtomicBool,
}

#[derive(Debug, Default)]
struct State {
    /// Failures since the last answer.
    failures: u32,
    cooling_since: Option<u64>,
    is_probing: bool,
}

/// Leave to ask the backend. A probe that is dropped, or that shows nothing, makes way for the next check.
pub(crate) struct Permit<'a> {
    breaker: &'a Breaker,
    is_probe: bool,
}

impl Breaker {
    pub(crate) fn new(failures: u32, cooldown: Duration) -> Self {
        let cooldown_ms = u64::try_from(cooldown.as_millis()).unwrap_or(u64::MAX);
        Self { threshold: failures.max(1), cooldown_ms, state: Mutex::default(), has_failures: false.into() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn admit(&self, clock: &impl Clock) -> Result<Permit<'_>, Error> {
        let state = self.has_failures.load(Ordering::Relaxed).then(|| self.state());
        let Some(mut state) = state.filter(|state| state.failures >= self.threshold) else {
            return Ok(Permit { breaker: self, is_probe: false });
        };
        // A clock that has stepped back ends the wait, or it could last for hours.
        let now = clock.now_ms();
        state.cooling_since.take_if(|since| now.checked_sub(*since).is_none_or(|ms| ms >= self.cooldown_ms));
        if state.cooling_since.is_some() || state.is_probing {
            return Err(Error::not_counted(
                ErrorKind::BreakerOpen,
                "the backend keeps failing, and was not asked",
            ));
        }
        state.is_probing = true;
        Ok(Permit { breaker: self, is_probe: true })
    }
}

impl Permit<'_> {
    pub(crate) fn record<T>(self, result: &Result<T, Error>, clock: &impl Clock) {
        let failed = match result.as_ref().map_err(Error::kind) {
            Ok(_) if self.breaker.has_failures.load(Ordering::Relaxed) => false,
            Err(ErrorKind::Backend | ErrorKind::DeadlineExceeded) => true,
            // One caller's key can cause the other errors, and must not switch the limit off for everyone.
            _ => return,
        };
        let mut state = self.breaker.state();
        state.failures = if failed { state.failures.saturating_add(1) } else { 0 };
        state.cooling_since = Some(clock.now_ms());
        self.breaker.has_failures.store(failed, Ordering::Relaxed);
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        if self.is_probe {
            self.breaker.state().is_probing = false;
        }
    }
}

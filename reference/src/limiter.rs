//! The twin of a limiter.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use ratetwin_limiter::{Clock, Decision, Error, Limiter, Policy, Refusal, Window};

use crate::window_end;

/// One map from a window, its end and a key to a count. It never evicts.
#[derive(Debug)]
pub struct TwinLimiter<C> {
    clock: C,
    counts: Mutex<BTreeMap<(Window, u64, String), u64>>,
}

impl<C: Clock> TwinLimiter<C> {
    /// A limiter that has counted nothing.
    pub fn new(clock: C) -> Self {
        Self { clock, counts: Mutex::default() }
    }
}

impl<C: Clock> Limiter for TwinLimiter<C> {
    fn check(&self, key: &str, policy: &Policy) -> Result<Decision, Error> {
        let now = self.clock.now_ms();
        let mut windows = Vec::new();
        for (window, cap) in policy.caps() {
            windows.push((window, cap, window_end(now, window.length_ms())?));
        }

        let mut counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        for (window, cap, end) in windows {
            let count = counts.entry((window, end, key.to_owned())).or_insert(0);
            if *count >= cap {
                let wait = Duration::from_millis(end - now);
                return Ok(Decision::Refused(Refusal::new(window, cap, end, wait)));
            }
            *count += 1;
        }
        Ok(Decision::Allowed)
    }
}

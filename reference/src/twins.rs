//! The fixed window behind the contract's two interfaces.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ratetwin_limiter::{Clock, Decision, Error, ErrorKind, Limiter, Policy, Refusal, Store, Tally, Window};

use crate::{Anchor, Boundary, Charges, Counting, ProfileTwin, model};

fn on_the_grid(window_ms: u64, charges: Charges) -> ProfileTwin<String> {
    ProfileTwin::new(Counting::new(window_ms, Anchor::Epoch, Boundary::New, charges))
}

/// The contract refuses a time whose window's end would saturate.
fn require_end(now: u64, window_ms: u64) -> Result<(), Error> {
    let error = || Error::not_counted(ErrorKind::TimeOutOfRange, "the window's end does not fit in 64 bits");
    (now - now % window_ms).checked_add(window_ms).map(drop).ok_or_else(error)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A count for each key and window. It never evicts.
#[derive(Debug)]
pub struct TwinStore {
    window_ms: u64,
    twin: Mutex<ProfileTwin<String>>,
}

impl TwinStore {
    /// An empty store. A window shorter than 1 ms is refused.
    pub fn new(window_ms: u64) -> Result<Self, Error> {
        if window_ms == 0 {
            return Err(Error::not_counted(ErrorKind::InvalidConfig, "a window lasts at least 1 ms"));
        }
        Ok(Self { window_ms, twin: on_the_grid(window_ms, Charges::All).into() })
    }
}

impl Store for TwinStore {
    fn hit(&self, key: &str, now: u64) -> Result<Tally, Error> {
        require_end(now, self.window_ms)?;
        let (counter, _) = lock(&self.twin).hit(key.to_owned(), now, 1, u64::MAX);
        Ok(Tally::new(counter.count, counter.end))
    }

    fn reset(&self) -> Result<(), Error> {
        lock(&self.twin).reset();
        Ok(())
    }

    fn size(&self) -> Result<u64, Error> {
        Ok(lock(&self.twin).keys.values().map(|key| key.counters.len() as u64).sum())
    }
}

/// A count for each key and each window of a policy. It never evicts.
#[derive(Debug)]
pub struct TwinLimiter<C> {
    clock: C,
    twins: Mutex<BTreeMap<Window, ProfileTwin<String>>>,
}

impl<C: Clock> TwinLimiter<C> {
    /// A limiter that has counted nothing.
    pub fn new(clock: C) -> Self {
        Self { clock, twins: Mutex::default() }
    }
}

impl<C: Clock> Limiter for TwinLimiter<C> {
    fn check(&self, key: &str, policy: &Policy) -> Result<Decision, Error> {
        let (now, mut twins, mut end) = (self.clock.now_ms(), lock(&self.twins), 0);
        policy.caps().try_for_each(|(window, _)| require_end(now, window.length_ms()))?;
        let refuser = model::check(policy.caps(), |&(window, cap)| {
            let twin =
                twins.entry(window).or_insert_with(|| on_the_grid(window.length_ms(), Charges::Admitted));
            let (counter, allowed) = twin.hit(key.to_owned(), now, 1, cap);
            end = counter.end;
            allowed
        });
        let refusal = |(window, cap)| Refusal::new(window, cap, end, Duration::from_millis(end - now));
        Ok(refuser.map(refusal).map_or(Decision::Allowed, Decision::Refused))
    }
}

#[cfg(test)]
mod tests {
    use ratetwin_limiter::ManualClock;

    use super::*;

    #[test]
    fn the_store_keeps_every_window_until_it_is_reset() {
        let store = TwinStore::new(10).unwrap();
        let tallies =
            [("a", 5), ("a", 15), ("b", 15), ("a", 9)].map(|(key, now)| store.hit(key, now).unwrap());
        assert_eq!(
            tallies.map(|tally| (tally.count(), tally.reset_at())),
            [(1, 10), (1, 20), (1, 20), (2, 10)]
        );
        assert_eq!((store.size().unwrap(), store.reset().unwrap(), store.size().unwrap()), (3, (), 0));
        assert!(store.hit("a", u64::MAX - 6).is_ok() && store.hit("a", u64::MAX - 5).is_err());
        assert!(TwinStore::new(0).is_err());
    }

    #[test]
    fn a_check_stops_at_the_first_full_window_and_leaves_earlier_ones_charged() {
        let limiter = TwinLimiter::new(ManualClock::new(1_000));
        let policy = Policy::new().with(Window::PerMin, 2).with(Window::PerHour, 1);
        let refusal = || {
            limiter.check("a", &policy).unwrap().refusal().map(|it| (it.window(), it.retry_after().as_secs()))
        };
        assert_eq!(
            [refusal(), refusal(), refusal()],
            [None, Some((Window::PerHour, 3_599)), Some((Window::PerMin, 59))]
        );
    }
}

//! The one-window limiter.

use ratetwin_limiter::{
    Allowance, AsyncStore, Error, ErrorKind, ManualClock, MemoryStore, Store, StoreLimiter, Tally,
};

/// A memory store that is asynchronous too, fails for the key `down`, and fails to close.
pub(crate) struct Flaky(MemoryStore);

pub(crate) fn flaky_limiter(limit: u64, now: u64) -> StoreLimiter<Flaky, ManualClock> {
    StoreLimiter::new(Flaky(MemoryStore::new(1_000).unwrap()), limit).with_clock(ManualClock::new(now))
}

impl Store for Flaky {
    fn hit(&self, key: &str, now: u64) -> Result<Tally, Error> {
        if key == "down" {
            Err(Error::maybe_counted(ErrorKind::Backend, "no reply"))
        } else {
            self.0.hit(key, now)
        }
    }

    fn close(&self) -> Result<(), Error> {
        Err(Error::not_counted(ErrorKind::Closed, "closed already"))
    }
}

impl AsyncStore for Flaky {
    async fn hit(&self, key: &str, now: u64) -> Result<Tally, Error> {
        Store::hit(self, key, now)
    }

    async fn close(&self) -> Result<(), Error> {
        Store::close(self)
    }
}

fn parts(answer: Result<Allowance, Error>) -> (bool, u64, u64, u128) {
    let answer = answer.unwrap();
    (answer.is_allowed(), answer.remaining(), answer.reset_at(), answer.retry_after().as_millis())
}

#[tokio::test]
async fn it_allows_the_limit_and_then_says_how_long_to_wait() {
    let limiter = flaky_limiter(3, 1_250);
    assert_eq!(parts(limiter.check("a")), (true, 2, 2_000, 0));
    assert_eq!(parts(limiter.check_async("a").await), (true, 1, 2_000, 0));
    assert_eq!(parts(limiter.check("a")), (true, 0, 2_000, 0));
    assert_eq!(parts(limiter.check("a")), (false, 0, 2_000, 750));
    assert_eq!(parts(limiter.check_async("a").await), (false, 0, 2_000, 750));
    assert_eq!(limiter.store().0.size().unwrap(), 1);
}

#[test]
fn a_limit_of_zero_refuses_everything() {
    assert_eq!(parts(flaky_limiter(0, 0).check("a")), (false, 0, 1_000, 1_000));
}

#[test]
fn a_burst_across_a_boundary_gets_twice_the_limit() {
    let clock = ManualClock::new(59_999);
    let limiter = StoreLimiter::new(MemoryStore::new(60_000).unwrap(), 10).with_clock(clock.clone());
    let burst = || (0..100).filter(|_| limiter.check("a").unwrap().is_allowed()).count();
    let before = burst();
    clock.set(60_000);
    assert_eq!((before, burst()), (10, 10));
}

#[tokio::test]
async fn the_stores_errors_and_closing_pass_through() {
    let limiter = flaky_limiter(1, 0);
    for answer in [limiter.check("down"), limiter.check_async("down").await] {
        assert_eq!(answer.unwrap_err().kind(), ErrorKind::Backend);
    }
    for closed in [limiter.close(), limiter.close_async().await] {
        assert_eq!(closed.unwrap_err().kind(), ErrorKind::Closed);
    }
}

//! Calls ratelimit directly, on the real clock. Exits with 0 only if polling makes the bucket fill slower.

use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use ratelimit::{Ratelimiter, TryWaitError};

fn main() -> ExitCode {
    let limiter = Ratelimiter::builder(1).period(Duration::from_secs(3600)).build().unwrap();
    let wait = || match limiter.try_wait() {
        Err(TryWaitError::Insufficient(wait)) => wait,
        other => panic!("an empty bucket answered {other:?}"),
    };
    let (first, start) = (wait(), Instant::now());
    for _ in 0..200 {
        sleep(Duration::from_millis(7));
        let _ = wait();
    }
    let (passed, earned) = (start.elapsed(), first - wait());
    println!("right: the wait falls by {passed:?} observed: {earned:?}");
    ExitCode::from(u8::from(earned + Duration::from_millis(100) > passed))
}

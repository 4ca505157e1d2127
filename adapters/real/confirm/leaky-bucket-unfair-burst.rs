//! Calls leaky-bucket directly, on the real clock. Exits with 0 only if a burst is larger than the bucket.

use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use leaky_bucket::RateLimiter;

fn main() -> ExitCode {
    let interval = Duration::from_secs(1);
    let limiter =
        RateLimiter::builder().max(10).initial(10).refill(10).interval(interval).fair(false).build();
    sleep(interval + interval / 10);
    let allowed = (0..30).filter(|_| limiter.try_acquire(1)).count();
    println!("right: 10 observed: {allowed}");
    ExitCode::from(u8::from(allowed != 20))
}

//! What each crate declares, and how one hit is made on it.

use std::convert::Infallible;
use std::future::ready;
use std::num::NonZeroU32;
use std::pin::pin;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use actix_extensible_rate_limit::backend::memory::InMemoryBackend;
use actix_extensible_rate_limit::backend::{Backend, SimpleBackend, SimpleInput};
use governor::Quota;
use governor::middleware::StateInformationMiddleware;
use ratelimit::TryWaitError;
use serde_json::{Value, json};
use tokio::time::Instant;
use tower::Service;
use tower::limit::rate::{Rate, RateLimit};

/// Two of these fit in 64 bits of nanoseconds, which end after 584 years.
const YEARS_290_MS: u64 = 290 * 365 * 86_400_000;

pub trait Limiter: Sync {
    fn hit(&self, key: &str, cost: u64) -> Value;

    fn refund(&self, _key: &str) {
        unreachable!("`refund` is not declared");
    }

    fn forget(&self, _key: &str) {
        unreachable!("`forget` is not declared");
    }
}

/// A limiter that can only be hit.
fn hit_by(hit: impl Fn(&str, u64) -> Value + Sync + 'static) -> Box<dyn Limiter> {
    struct Hit<F>(F);
    impl<F: Fn(&str, u64) -> Value + Sync> Limiter for Hit<F> {
        fn hit(&self, key: &str, cost: u64) -> Value {
            self.0(key, cost)
        }
    }
    Box::new(Hit(hit))
}

pub struct Opening {
    pub now: u64,
    pub limit: u64,
    pub window: Duration,
    pub bucket_size: u64,
}

pub struct Store {
    pub name: &'static str,
    pub can: &'static [&'static str],
    pub profile: Value,
    pub open: fn(Opening) -> Box<dyn Limiter>,
}

/// The store that the program's arguments name. `--with` puts back a part that is known to fail.
pub fn named(arguments: &str) -> Option<Store> {
    Some(match arguments {
        "governor" => Store {
            name: "governor",
            can: &["burst", "cost", "bucket_size"],
            profile: json!({
                "algorithm": "gcra",
                "bucket_size_max": u32::MAX,
                "fill_max_ms": YEARS_290_MS,
                "span_max_ms": YEARS_290_MS,
            }),
            open: governor,
        },
        "ratelimit" | "ratelimit --with any-period" => {
            let mut profile = json!({
                "algorithm": "token-bucket",
                "starts": "empty",
                "keys": "one",
                "fill_max_ms": YEARS_290_MS,
                "span_max_ms": YEARS_290_MS,
            });
            // Under its default period, every millisecond earns a whole number of its units.
            if arguments == "ratelimit" {
                profile["window_min_ms"] = json!(1000);
                profile["window_max_ms"] = json!(1000);
            }
            Store { name: "ratelimit", can: &["cost", "bucket_size"], profile, open: ratelimit }
        }
        "leaky-bucket" | "leaky-bucket --with unfair" => Store {
            name: "leaky-bucket",
            can: &["burst", "cost", "bucket_size"],
            profile: json!({ "algorithm": "token-bucket", "refill": "window", "starts": "empty", "keys": "one" }),
            open: if arguments == "leaky-bucket" { leaky_bucket::<true> } else { leaky_bucket::<false> },
        },
        "tower" => Store {
            name: "tower, RateLimit",
            can: &[],
            profile: json!({ "anchor": "first-hit", "charges": "admitted", "keys": "one" }),
            open: tower,
        },
        "actix" => Store {
            name: "actix-extensible-rate-limit, memory",
            can: &["refund", "forget", "burst", "overlap"],
            profile: json!({ "anchor": "first-hit" }),
            open: actix,
        },
        _ => return None,
    })
}

/// The time on tokio's clock since a limiter was made.
#[derive(Clone)]
struct Since(Instant);

impl governor::clock::Clock for Since {
    type Instant = Duration;

    fn now(&self) -> Duration {
        self.0.elapsed()
    }
}

impl ratelimit::Clock for Since {
    fn elapsed(&self) -> Duration {
        self.0.elapsed()
    }
}

fn refusal(wait: Duration) -> Value {
    json!({ "allowed": false, "retry_after_ms": wait.as_nanos() as f64 / 1e6 })
}

fn governor(opening: Opening) -> Box<dyn Limiter> {
    let cells =
        |count: u64| u32::try_from(count).ok().and_then(NonZeroU32::new).expect("1 to 2^32 - 1 cells");
    // Rounded down, and to a nanosecond at least, as under `Quota::per_second` and its like.
    let period = Duration::from_nanos_u128((opening.window.as_nanos() / u128::from(opening.limit)).max(1));
    let quota = Quota::with_period(period).expect("a period over 0").allow_burst(cells(opening.bucket_size));
    let start = Instant::now();
    let limiter = governor::RateLimiter::dashmap_with_clock(quota, Since(start))
        .with_middleware::<StateInformationMiddleware>();
    hit_by(move |key, cost| match limiter.check_key_n(&key.to_owned(), cells(cost)) {
        Ok(Ok(state)) => json!({ "allowed": true, "remaining": state.remaining_burst_capacity() }),
        Ok(Err(not_until)) => refusal(not_until.wait_time_from(start.elapsed())),
        Err(_) => json!({ "allowed": false }),
    })
}

fn ratelimit(opening: Opening) -> Box<dyn Limiter> {
    let limiter = ratelimit::Builder::with_clock(opening.limit, Since(Instant::now()))
        .period(opening.window)
        .max_tokens(opening.bucket_size)
        .build()
        .expect("a period and a size over 0");
    hit_by(move |_, cost| match limiter.try_wait_n(cost) {
        Ok(()) => json!({ "allowed": true, "remaining": limiter.available() }),
        Err(TryWaitError::Insufficient(wait)) => refusal(wait),
        Err(_) => json!({ "allowed": false }),
    })
}

fn leaky_bucket<const FAIR: bool>(opening: Opening) -> Box<dyn Limiter> {
    let tokens = |count: u64| usize::try_from(count).expect("a count that fits in a word");
    let limiter = leaky_bucket::RateLimiter::builder()
        .refill(tokens(opening.limit))
        .interval(opening.window)
        .max(tokens(opening.bucket_size))
        .fair(FAIR)
        .build();
    hit_by(move |_, cost| json!({ "allowed": limiter.try_acquire(tokens(cost)) }))
}

/// It makes a caller wait, so a service that is not ready is a refusal.
fn tower(opening: Opening) -> Box<dyn Limiter> {
    let inner = tower::service_fn(|()| ready(Ok::<(), Infallible>(())));
    let service = Mutex::new(RateLimit::new(inner, Rate::new(opening.limit, opening.window)));
    hit_by(move |_, _| {
        let mut service = service.lock().expect("no earlier hit panicked");
        let allowed = service.poll_ready(&mut Context::from_waker(Waker::noop())).is_ready();
        if allowed {
            drop(service.call(()));
        }
        json!({ "allowed": allowed })
    })
}

struct Actix {
    backend: InMemoryBackend,
    opening: Opening,
    opened: Instant,
}

/// Its collector is off, since that needs an actix runtime.
fn actix(opening: Opening) -> Box<dyn Limiter> {
    let backend = InMemoryBackend::builder().with_gc_interval(None).build();
    Box::new(Actix { backend, opening, opened: Instant::now() })
}

fn at_once<T>(call: impl Future<Output = Result<T, Infallible>>) -> T {
    match pin!(call).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Ok(answer)) => answer,
        Poll::Pending => unreachable!("the backend in memory never waits"),
    }
}

impl Limiter for Actix {
    fn hit(&self, key: &str, _cost: u64) -> Value {
        let Opening { now, limit, window, .. } = self.opening;
        let input = SimpleInput { interval: window, max_requests: limit, key: key.to_owned() };
        let (decision, output, _) = at_once(self.backend.request(input));
        let reset_at = u128::from(now) + (output.reset - self.opened).as_millis();
        json!({ "allowed": decision.is_allowed(), "remaining": output.remaining, "reset_at": reset_at })
    }

    fn refund(&self, key: &str) {
        at_once(self.backend.rollback(key.to_owned()));
    }

    fn forget(&self, key: &str) {
        at_once(self.backend.remove_key(key));
    }
}

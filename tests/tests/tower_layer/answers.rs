//! The status and fields for each answer of each kind of limiter.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::thread::{self, ThreadId};

use axum::http::{Request, Response};
use ratetwin_limiter::Window::{PerDay, PerMin};
use ratetwin_limiter::dynamodb::{DynamoDbLimiter, DynamoDbStore};
use ratetwin_limiter::sqlite::SqliteStore;
use ratetwin_limiter::tower::RateLimitLayer;
use ratetwin_limiter::{
    Decision, Error, Failsafe, Limiter, ManualClock, MemoryLimiter, MemoryStore, Policy, StoreLimiter,
};
use ratetwin_mock::dynamodb::DynamoDb;
use tower::{Layer, Service, ServiceExt, service_fn};

use crate::support::{NOW, ONE_A_MINUTE, from, layer, memory, next, send, serve, shown};

fn mock() -> DynamoDb {
    let mock = DynamoDb::new();
    mock.set_wall_clock(NOW);
    mock.create_table("limits", "pk", Some("sk"), Some("expiresAt")).unwrap();
    mock
}

fn on_dynamodb(table: &str) -> DynamoDbLimiter {
    DynamoDbLimiter::builder(table).client(mock().client()).clock(ManualClock::new(NOW)).build().unwrap()
}

fn limited<S>(store: S, limit: u64) -> Failsafe<StoreLimiter<S, ManualClock>> {
    Failsafe::closed(StoreLimiter::new(store, limit).with_clock(ManualClock::new(NOW)))
}

#[tokio::test]
async fn every_kind_of_limiter_counts_down_to_a_429() {
    let (folder, policy) = (tempfile::tempdir().unwrap(), Policy::new().with(PerMin, 2));
    let on_table = DynamoDbStore::builder("limits", 60_000).client(mock().client()).build().unwrap();
    let on_file = SqliteStore::open(folder.path().join("counts.db"), 60_000).unwrap();
    let layers = [
        layer(policy),
        RateLimitLayer::new_async("api", Failsafe::closed(on_dynamodb("limits")), policy),
        RateLimitLayer::on_store("api", limited(MemoryStore::new(60_000).unwrap(), 2)),
        RateLimitLayer::on_store("api", limited(on_file, 2)).blocking(),
        RateLimitLayer::on_async_store("api", limited(on_table, 2)),
    ];
    for layer in layers {
        for (start, left) in [("200", 1), ("200", 0), ("429 | retry-after: 18", 0)] {
            let expected =
                format!(r#"{start} | ratelimit-policy: "api";q=2;w=60 | ratelimit: "api";r={left};t=18"#);
            assert_eq!(next(&layer).await, expected);
        }
    }
}

#[tokio::test]
async fn retry_after_is_the_least_whole_wait_that_is_enough() {
    for (now, seconds) in [(0, 60), (1, 60), (999, 60), (1_000, 59), (59_000, 1), (59_999, 1)] {
        let clock = ManualClock::new(now);
        let layer = RateLimitLayer::new(
            "api",
            Failsafe::closed(MemoryLimiter::with_clock(clock.clone())),
            ONE_A_MINUTE,
        );
        next(&layer).await;
        assert!(next(&layer).await.starts_with(&format!("429 | retry-after: {seconds} |")), "at {now}");
        clock.set(now + seconds * 1_000);
        assert!(next(&layer).await.starts_with("200"));
    }
}

#[tokio::test]
async fn of_several_windows_the_one_nearest_to_its_cap_is_shown() {
    let cases = [
        (2, 9, r#""api/perMin";r=1;t=18"#),
        (9, 2, r#""api/perDay";r=1;t=6378"#),
        (2, 2, r#""api/perDay";r=1;t=6378"#),
    ];
    for (minute, day, left) in cases {
        let policy = Policy::new().with(PerMin, minute).with(PerDay, day);
        let listed = format!(r#""api/perMin";q={minute};w=60, "api/perDay";q={day};w=86400"#);
        for layer in
            [layer(policy), RateLimitLayer::new_async("api", Failsafe::closed(on_dynamodb("limits")), policy)]
        {
            assert_eq!(next(&layer).await, format!("200 | ratelimit-policy: {listed} | ratelimit: {left}"));
            next(&layer).await;
            let refuser = if minute == 2 { r#""api/perMin";r=0;t=18"# } else { r#""api/perDay";r=0;t=6378"# };
            assert!(next(&layer).await.ends_with(refuser));
        }
    }
}

#[tokio::test]
async fn the_fields_stay_well_formed_for_any_name_limit_and_window() {
    let layer =
        RateLimitLayer::on_store("a\"\\\r\n é:@%", limited(MemoryStore::new(1_500).unwrap(), u64::MAX));
    let (name, most) = (r#""a%22%5C%0D%0A%20%C3%A9%3A%40%25""#, "9".repeat(15));
    assert_eq!(
        next(&layer).await,
        format!("200 | ratelimit-policy: {name};q={most} | ratelimit: {name};r={most};t=1")
    );
}

#[tokio::test]
async fn fields_are_left_out_on_request_and_where_nothing_is_capped() {
    let quiet = layer(ONE_A_MINUTE).fields_on_refusal_only();
    assert_eq!([next(&quiet).await, next(&layer(Policy::new())).await], ["200", "200"]);
    assert!(next(&quiet).await.ends_with(r#"ratelimit: "api";r=0;t=18"#));
}

#[tokio::test]
async fn routes_on_one_limiter_count_apart_and_nested_layers_both_show() {
    let limiter = Arc::new(Failsafe::closed(memory()));
    let [login, all] =
        ["login", "all"].map(|name| RateLimitLayer::new(name, Arc::clone(&limiter), ONE_A_MINUTE));
    let response = all.layer(login.layer(service_fn(serve))).oneshot(from("192.0.2.1:1000")).await.unwrap();
    assert!(shown(&response).ends_with(r#"ratelimit: "login";r=0;t=18 | ratelimit: "all";r=0;t=18"#));
    assert!(next(&RateLimitLayer::new("login", limiter, ONE_A_MINUTE)).await.starts_with("429"));
}

#[tokio::test]
async fn a_failure_of_the_backend_follows_the_failsafe() {
    let open = RateLimitLayer::new_async("api", Failsafe::open(on_dynamodb("missing")), ONE_A_MINUTE);
    let closed = RateLimitLayer::new_async("api", Failsafe::closed(on_dynamodb("missing")), ONE_A_MINUTE);
    assert_eq!([next(&open).await, next(&open).await, next(&closed).await], ["200", "200", "503"]);
    let mut call = from("192.0.2.1:1000");
    call.headers_mut().insert("content-type", "application/grpc+proto".parse().unwrap());
    assert_eq!(send(&closed, call).await, "200 | content-type: application/grpc+proto | grpc-status: 14");
}

#[tokio::test]
async fn a_blocking_check_is_made_on_another_thread() {
    struct Noting(Arc<Mutex<Vec<ThreadId>>>);
    impl Limiter for Noting {
        fn check(&self, _: &str, _: &Policy) -> Result<Decision, Error> {
            self.0.lock().unwrap().push(thread::current().id());
            Ok(Decision::Allowed)
        }
    }
    let threads = Arc::default();
    let layer = RateLimitLayer::new("api", Failsafe::closed(Noting(Arc::clone(&threads))), ONE_A_MINUTE);
    assert_eq!([next(&layer).await, next(&layer.blocking()).await], ["200", "200"]);
    let is_here = threads.lock().unwrap().iter().map(|&id| id == thread::current().id()).collect::<Vec<_>>();
    assert_eq!(is_here, [true, false]);
}

#[tokio::test]
async fn the_service_that_was_polled_ready_is_the_one_called() {
    struct Reserving(bool);
    impl Clone for Reserving {
        fn clone(&self) -> Self {
            Self(false)
        }
    }
    impl Service<Request<()>> for Reserving {
        type Response = Response<String>;
        type Error = Infallible;
        type Future = std::future::Ready<Result<Response<String>, Infallible>>;

        fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
            self.0 = true;
            Poll::Ready(Ok(()))
        }

        fn call(&mut self, _: Request<()>) -> Self::Future {
            std::future::ready(Ok(Response::new(format!("ready: {}", self.0))))
        }
    }
    let service = layer(ONE_A_MINUTE).blocking().layer(Reserving(false));
    assert_eq!(service.oneshot(from("192.0.2.1:1000")).await.unwrap().body(), "ready: true");
}

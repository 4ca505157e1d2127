//! The time that the `tower` layer adds to a request, beside `tower_governor`. Both read their own real clock.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::hint::black_box;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use axum::body::Body;
use axum::extract::ConnectInfo;
use axum::http::{Request, Response, StatusCode};
use ratetwin_limiter::tower::RateLimitLayer;
use ratetwin_limiter::{Failsafe, MemoryLimiter, Policy, Window};
use tower::{Layer, Service};
use tower_governor::GovernorLayer;
use tower_governor::governor::GovernorConfigBuilder;

use crate::measure::{medians, print_head, print_row, time};

const REQUESTS: usize = 200_000;
/// So few are made at a time that they are still in the cache, as a request just parsed is.
const BATCH: usize = 100;
const DAY_S: u64 = 86_400;

/// Prints the table.
pub fn run(quick: bool) {
    print_head();
    for (callers, name) in [(1, "1 caller"), (1_000, "1,000 callers"), (100_000, "100,000 callers")] {
        let peer = |number: u32| SocketAddr::from((Ipv4Addr::from(number.wrapping_mul(0x9e37_79b9)), 4_711));
        let peers: Vec<_> = (1..=callers).map(peer).collect();
        let row = Row { peers: &peers, rounds: if quick { 3 } else { 21 } };
        let ours = |cap: u32| {
            RateLimitLayer::new(
                "api",
                Failsafe::open(MemoryLimiter::new()),
                Policy::new().with(Window::PerDay, cap.into()),
            )
        };
        let theirs = |cap: u32| {
            let mut config = GovernorConfigBuilder::default();
            config.per_millisecond((DAY_S * 1_000 / u64::from(cap)).max(1)).burst_size(cap);
            config
        };
        let quiet = |cap| GovernorLayer::new(theirs(cap).finish().expect("the quota is not zero"));
        let telling =
            |cap| GovernorLayer::new(theirs(cap).use_headers().finish().expect("the quota is not zero"));
        let (never, ok) = (80_000_000, StatusCode::OK);
        row.print(&format!("allowed, with fields, {name}"), ok, ours(never), telling(never));
        row.print(
            &format!("allowed, without fields, {name}"),
            ok,
            ours(never).fields_on_refusal_only(),
            quiet(never),
        );
        row.print(&format!("refused, {name}"), StatusCode::TOO_MANY_REQUESTS, ours(1), quiet(1));
    }
}

#[derive(Clone)]
struct Handler;

impl Service<Request<Body>> for Handler {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Ready<Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        drop(black_box(request));
        ready(Ok(Response::default()))
    }
}

trait Http: Service<Request<Body>, Response = Response<Body>, Error = Infallible> + Clone {}
impl<S: Service<Request<Body>, Response = Response<Body>, Error = Infallible> + Clone> Http for S {}

struct Row<'a> {
    peers: &'a [SocketAddr],
    rounds: usize,
}

impl Row<'_> {
    fn print(
        &self,
        what: &str,
        status: StatusCode,
        ours: impl Layer<Handler, Service: Http>,
        theirs: impl Layer<Handler, Service: Http>,
    ) {
        let (ours, theirs) = (ours.layer(Handler), theirs.layer(Handler));
        for peer in self.peers {
            assert_eq!([send(&ours, request(peer)), send(&theirs, request(peer))], [StatusCode::OK; 2]);
        }
        let [bare, ours, theirs] = medians(
            self.rounds,
            [
                &mut || self.nanoseconds(&Handler, StatusCode::OK),
                &mut || self.nanoseconds(&ours, status),
                &mut || self.nanoseconds(&theirs, status),
            ],
        );
        let (ours, theirs) = (ours - bare, theirs - bare);
        print_row(what, &format!("{ours:.0} ns"), &format!("`tower_governor` {theirs:.0} ns"), ours / theirs);
    }

    fn nanoseconds(&self, service: &impl Http, status: StatusCode) -> f64 {
        let mut peers = self.peers.iter().cycle();
        let batch = |_| {
            let requests: Vec<_> = peers.by_ref().take(BATCH).map(request).collect();
            time(|| assert!(requests.into_iter().all(|request| send(service, request) == status)))
                .as_secs_f64()
        };
        (0..REQUESTS / BATCH).map(batch).sum::<f64>() * 1e9 / REQUESTS as f64
    }
}

fn request(peer: &SocketAddr) -> Request<Body> {
    Request::builder().extension(ConnectInfo(*peer)).body(Body::empty()).expect("nothing in it is parsed")
}

/// Clones the service for the request, as axum, tonic and hyper do.
fn send(service: &impl Http, request: Request<Body>) -> StatusCode {
    let (mut service, context) = (service.clone(), &mut Context::from_waker(Waker::noop()));
    assert!(service.poll_ready(context).is_ready());
    let Poll::Ready(Ok(response)) = pin!(service.call(request)).poll(context) else {
        panic!("nothing here waits")
    };
    black_box(response).status()
}

//! A service to put the layer before, and requests for it.

use std::convert::Infallible;
use std::net::SocketAddr;

use axum::http::{Request, Response};
use ratetwin_limiter::tower::RateLimitLayer;
use ratetwin_limiter::{Failsafe, ManualClock, MemoryLimiter, Policy, Window};
use tower::{Layer, ServiceExt, service_fn};

/// 17.2 seconds before the end of a minute, and 6,377.2 before the end of a day.
pub(crate) const NOW: u64 = 1_700_000_022_800;
pub(crate) const ONE_A_MINUTE: Policy = Policy::new().with(Window::PerMin, 1);

pub(crate) fn memory() -> MemoryLimiter<ManualClock> {
    MemoryLimiter::with_clock(ManualClock::new(NOW))
}

pub(crate) fn layer(policy: Policy) -> RateLimitLayer {
    RateLimitLayer::new("api", Failsafe::closed(memory()), policy)
}

pub(crate) fn from(peer: &str) -> Request<()> {
    Request::builder().extension(peer.parse::<SocketAddr>().unwrap()).body(()).unwrap()
}

pub(crate) async fn serve<B>(_: Request<B>) -> Result<Response<String>, Infallible> {
    Ok(Response::new("served".to_owned()))
}

/// The status and each field of a response, which was served if and only if it is a 200 with no gRPC error.
pub(crate) fn shown(response: &Response<String>) -> String {
    assert_eq!(
        response.body() == "served",
        response.status() == 200 && !response.headers().contains_key("grpc-status")
    );
    let fields =
        response.headers().iter().map(|(name, value)| format!(" | {name}: {}", value.to_str().unwrap()));
    response.status().as_str().to_owned() + &fields.collect::<String>()
}

pub(crate) async fn send(layer: &RateLimitLayer, request: Request<()>) -> String {
    shown(&layer.layer(service_fn(serve)).oneshot(request).await.unwrap())
}

pub(crate) async fn next(layer: &RateLimitLayer) -> String {
    send(layer, from("192.0.2.1:1000")).await
}

//! A `tower` layer that puts any of the limiters before an HTTP service.
//!
//! [`RateLimitLayer`] is the way in. The `axum` and `tonic` features let it find the peer's address where
//! those frameworks put it. Any other server inserts a [`SocketAddr`](std::net::SocketAddr) into each
//! request's extensions.

mod caller;
mod fields;
mod forwarded;
mod layer;
mod response;
mod route;
mod scratch;
mod service;

pub use layer::RateLimitLayer;
pub use service::{RateLimit, ResponseFuture};

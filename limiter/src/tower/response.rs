//! The responses that the layer gives in place of the service's.

use std::sync::Once;

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Response, StatusCode};

use super::fields::{Left, Limits};

const GRPC_RESOURCE_EXHAUSTED: &str = "8";
const GRPC_INTERNAL: &str = "13";
const GRPC_UNAVAILABLE: &str = "14";

/// A refusal, or with nothing `left` to show, a check that failed closed.
pub(super) fn not_allowed<R: Default>(
    request: &HeaderMap,
    limits: &Limits,
    left: Option<Left>,
) -> Response<R> {
    let Some(left) = left else { return empty(request, StatusCode::SERVICE_UNAVAILABLE, GRPC_UNAVAILABLE) };
    let mut response = empty(request, StatusCode::TOO_MANY_REQUESTS, GRPC_RESOURCE_EXHAUSTED);
    response.headers_mut().insert(RETRY_AFTER, left.seconds.into());
    limits.append_to(response.headers_mut(), left);
    response
}

/// Serving such a request would leave a service that is set up wrongly without any limit.
#[cold]
pub(super) fn no_key<R: Default>(request: &HeaderMap) -> Response<R> {
    report_no_key();
    empty(request, StatusCode::INTERNAL_SERVER_ERROR, GRPC_INTERNAL)
}

fn report_no_key() {
    static REPORTED: Once = Once::new();
    REPORTED.call_once(|| {
        tracing::error!(
            "a request has no key and no peer address, so the rate limiter answers 500. With axum, turn on the \
             `axum` feature and serve `into_make_service_with_connect_info::<SocketAddr>()`; with tonic, turn on \
             the `tonic` feature; otherwise put a `SocketAddr` in the request's extensions"
        );
    });
}

/// gRPC has a status of its own, under a 200. Many of its clients would take a 429 for an outage, and retry.
fn empty<R: Default>(request: &HeaderMap, status: StatusCode, grpc_status: &'static str) -> Response<R> {
    let mut response = Response::new(R::default());
    match request.get(CONTENT_TYPE).filter(|it| it.as_bytes().starts_with(b"application/grpc")) {
        None => *response.status_mut() = status,
        Some(kind) => {
            response.headers_mut().insert(CONTENT_TYPE, kind.clone());
            response.headers_mut().insert("grpc-status", HeaderValue::from_static(grpc_status));
        }
    }
    response
}

//! The service that the layer makes, and the responses that it gives by itself.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode};
use pin_project_lite::pin_project;
use tower::Service;

use super::fields::Fields;
use super::route::{Pending, Progress, Route, Verdict};

/// A service behind a [`RateLimitLayer`](super::RateLimitLayer).
#[derive(Clone)]
pub struct RateLimit<S> {
    pub(super) inner: S,
    pub(super) route: Arc<Route>,
}

impl<S, B, R> Service<Request<B>> for RateLimit<S>
where
    S: Service<Request<B>, Response = Response<R>> + Clone,
    R: Default,
{
    type Response = Response<R>;
    type Error = S::Error;
    type Future = ResponseFuture<S, B>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (head, body) = request.into_parts();
        let state = match self.route.decide(&head) {
            Progress::Decided(verdict) => State::after(verdict, &mut self.inner, head, body),
            Progress::Waiting(verdict) => {
                // The service that was polled ready goes with the request, since a clone may not be ready.
                let fresh = self.inner.clone();
                State::Waiting {
                    verdict,
                    call: Some(Box::new((mem::replace(&mut self.inner, fresh), head, body))),
                }
            }
        };
        ResponseFuture { state }
    }
}

impl<S: fmt::Debug> fmt::Debug for RateLimit<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimit").field("inner", &self.inner).finish_non_exhaustive()
    }
}

pin_project! {
    /// The response of a [`RateLimit`].
    pub struct ResponseFuture<S, B> where S: Service<Request<B>> {
        #[pin]
        state: State<S, B>,
    }
}

pin_project! {
    #[project = Projected]
    enum State<S, B> where S: Service<Request<B>> {
        Waiting { verdict: Pending<Verdict>, call: Option<Box<(S, Parts, B)>> },
        Called { #[pin] response: S::Future, fields: Option<Fields> },
        Stopped { response: Option<S::Response> },
    }
}

impl<S: Service<Request<B>, Response = Response<R>>, B, R: Default> State<S, B> {
    #[inline]
    fn after(verdict: Verdict, service: &mut S, head: Parts, body: B) -> Self {
        let response = match verdict {
            Verdict::Allowed(fields) => {
                return Self::Called { response: service.call(Request::from_parts(head, body)), fields };
            }
            Verdict::Refused { fields, retry_after } => {
                let mut response =
                    own_response(&head, StatusCode::TOO_MANY_REQUESTS, GRPC_RESOURCE_EXHAUSTED);
                response.headers_mut().insert(RETRY_AFTER, retry_after.into());
                fields.append_to(response.headers_mut());
                response
            }
            Verdict::FailedClosed => own_response(&head, StatusCode::SERVICE_UNAVAILABLE, GRPC_UNAVAILABLE),
            Verdict::NoKey => own_response(&head, StatusCode::INTERNAL_SERVER_ERROR, GRPC_INTERNAL),
        };
        Self::Stopped { response: Some(response) }
    }
}

const GRPC_RESOURCE_EXHAUSTED: &str = "8";
const GRPC_INTERNAL: &str = "13";
const GRPC_UNAVAILABLE: &str = "14";

/// A gRPC client takes a bare 429 for an outage, so it is given its own status too.
fn own_response<R: Default>(request: &Parts, status: StatusCode, grpc_status: &'static str) -> Response<R> {
    let mut response = Response::new(R::default());
    *response.status_mut() = status;
    if let Some(kind) =
        request.headers.get(CONTENT_TYPE).filter(|it| it.as_bytes().starts_with(b"application/grpc"))
    {
        response.headers_mut().insert(CONTENT_TYPE, kind.clone());
        response.headers_mut().insert("grpc-status", HeaderValue::from_static(grpc_status));
    }
    response
}

impl<S: Service<Request<B>, Response = Response<R>>, B, R: Default> Future for ResponseFuture<S, B> {
    type Output = Result<Response<R>, S::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        const ONCE: &str = "a future is not polled after it has ended";
        let mut state = self.project().state;
        loop {
            match state.as_mut().project() {
                Projected::Waiting { verdict, call } => {
                    let verdict = ready!(verdict.as_mut().poll(context));
                    let (mut service, head, body) = *call.take().expect(ONCE);
                    state.set(State::after(verdict, &mut service, head, body));
                }
                Projected::Called { response, fields } => {
                    let mut response = ready!(response.poll(context))?;
                    if let Some(fields) = fields.take() {
                        fields.append_to(response.headers_mut());
                    }
                    return Poll::Ready(Ok(response));
                }
                Projected::Stopped { response } => return Poll::Ready(Ok(response.take().expect(ONCE))),
            }
        }
    }
}

impl<S: Service<Request<B>>, B> fmt::Debug for ResponseFuture<S, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

//! The service that the layer makes.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use http::{Request, Response};
use pin_project_lite::pin_project;
use tower::Service;

use super::fields::Left;
use super::response;
use super::route::{Answer, Check, PendingAnswer, Route};
use super::scratch::with_text;
use crate::fold_key;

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
    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        let (route, mut own_key) = (&*self.route, None);
        if let Some(key) = &route.caller.key {
            let (head, body) = request.into_parts();
            own_key = key(&head);
            request = Request::from_parts(head, body);
        }
        let (mut answer, mut pending) = (None, None);
        with_text(|key| {
            key.push_str(&route.limits.name);
            if route.caller.write_key(key, own_key.as_deref(), &request).is_some() {
                match &route.check {
                    Check::Sync(check) => answer = Some(check(&fold_key(key))),
                    Check::Async(check) => pending = Some(check(fold_key(key).into_owned())),
                }
            }
        });
        let state = if let Some(answer) = answer {
            self.proceed(request, answer)
        } else if let Some(answer) = pending {
            // The service that was polled ready goes with the request, since a clone may not be ready.
            let fresh = self.clone();
            State::Waiting { answer, call: Some(Box::new((mem::replace(self, fresh), request))) }
        } else {
            State::Stopped { response: Some(response::no_key(request.headers())) }
        };
        ResponseFuture { state }
    }
}

impl<S> RateLimit<S> {
    #[inline(always)]
    fn proceed<B, R: Default>(
        &mut self,
        request: Request<B>,
        Answer { is_allowed, left }: Answer,
    ) -> State<S, B>
    where
        S: Service<Request<B>, Response = Response<R>>,
    {
        if !is_allowed {
            return State::Stopped {
                response: Some(response::not_allowed(request.headers(), &self.route.limits, left)),
            };
        }
        let to_tell =
            left.filter(|_| self.route.tells_when_allowed).map(|left| (Arc::clone(&self.route), left));
        State::Called { response: self.inner.call(request), to_tell }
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
        Waiting { answer: PendingAnswer, call: Option<Box<(RateLimit<S>, Request<B>)>> },
        Called { #[pin] response: S::Future, to_tell: Option<(Arc<Route>, Left)> },
        Stopped { response: Option<S::Response> },
    }
}

impl<S: Service<Request<B>, Response = Response<R>>, B, R: Default> Future for ResponseFuture<S, B> {
    type Output = Result<Response<R>, S::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        const ONCE: &str = "a future is not polled after it has ended";
        let mut state = self.project().state;
        loop {
            match state.as_mut().project() {
                Projected::Waiting { answer, call } => {
                    let answer = ready!(answer.as_mut().poll(context));
                    let (mut service, request) = *call.take().expect(ONCE);
                    state.set(service.proceed(request, answer));
                }
                Projected::Called { response, to_tell: None } => return response.poll(context),
                Projected::Called { response, to_tell: Some((route, left)) } => {
                    let mut response = ready!(response.poll(context))?;
                    route.limits.append_to(response.headers_mut(), *left);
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

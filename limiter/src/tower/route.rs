//! What a layer does with a request, whichever kind of limiter it has.

use std::cell::Cell;
use std::pin::Pin;
use std::sync::{Arc, Once};

use http::request::Parts;

use super::caller::Caller;
use super::fields::{Fields, Left, Limits};
use crate::{Allowance, Checked, Outcome, fold_key};

pub(super) type Pending<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// A limiter's answer, without its type.
pub(super) struct Answer {
    is_allowed: bool,
    /// `None` if the limiter failed, or does not tell.
    left: Option<Left>,
}

impl From<Outcome<Checked>> for Answer {
    #[inline]
    fn from(outcome: Outcome<Checked>) -> Self {
        let quota = if let Outcome::Answered(checked) = &outcome { checked.quota() } else { None };
        let left = quota.map(|it| Left {
            window: Some(it.window()),
            remaining: it.remaining(),
            reset_after: it.reset_after(),
        });
        Self { is_allowed: outcome.is_allowed(), left }
    }
}

impl From<Outcome<Allowance>> for Answer {
    #[inline]
    fn from(outcome: Outcome<Allowance>) -> Self {
        let allowance = if let Outcome::Answered(allowance) = outcome { Some(allowance) } else { None };
        let left = allowance.map(|it| Left {
            window: None,
            remaining: it.remaining(),
            reset_after: it.reset_after(),
        });
        Self { is_allowed: outcome.is_allowed(), left }
    }
}

#[derive(Clone)]
pub(super) enum Check {
    Sync(Arc<dyn Fn(&str) -> Answer + Send + Sync>),
    Async(Arc<dyn Fn(String) -> Pending<Answer> + Send + Sync>),
}

impl Check {
    /// This check on Tokio's threads for blocking work.
    pub(super) fn off_thread(self) -> Self {
        let Self::Sync(check) = self else { return self };
        Self::Async(Arc::new(move |key| {
            let check = Arc::clone(&check);
            let answer = async { tokio::task::spawn_blocking(move || check(&key)).await };
            Box::pin(async { answer.await.unwrap_or(Answer { is_allowed: false, left: None }) })
        }))
    }
}

/// What becomes of a request.
pub(super) enum Verdict {
    Allowed(Option<Fields>),
    Refused { fields: Fields, retry_after: u64 },
    FailedClosed,
    NoKey,
}

pub(super) enum Progress {
    Decided(Verdict),
    Waiting(Pending<Verdict>),
}

#[derive(Clone)]
pub(super) struct Route {
    pub(super) check: Check,
    pub(super) limits: Limits,
    pub(super) caller: Caller,
    pub(super) tells_when_allowed: bool,
}

thread_local! {
    /// Spares each request the allocations for its key and for the text of its fields.
    static TEXT: Cell<String> = const { Cell::new(String::new()) };
}

impl Route {
    #[inline]
    pub(super) fn decide(self: &Arc<Self>, request: &Parts) -> Progress {
        with_text(|text| {
            text.push_str(&self.limits.name);
            if self.caller.write_key(text, request).is_none() {
                report_no_key();
                return Progress::Decided(Verdict::NoKey);
            }
            match &self.check {
                Check::Sync(check) => {
                    let answer = check(&fold_key(text));
                    Progress::Decided(self.verdict(answer, text))
                }
                Check::Async(check) => {
                    let (answer, route) = (check(fold_key(text).into_owned()), Arc::clone(self));
                    Progress::Waiting(Box::pin(async move {
                        let answer = answer.await;
                        with_text(|text| route.verdict(answer, text))
                    }))
                }
            }
        })
    }

    #[inline]
    fn verdict(&self, Answer { is_allowed, left }: Answer, text: &mut String) -> Verdict {
        let mut fields = |left| self.limits.fields(left, text);
        match left {
            _ if is_allowed => Verdict::Allowed(left.filter(|_| self.tells_when_allowed).map(fields)),
            Some(left) => Verdict::Refused { fields: fields(left), retry_after: left.seconds() },
            None => Verdict::FailedClosed,
        }
    }
}

#[inline]
fn with_text<T>(action: impl FnOnce(&mut String) -> T) -> T {
    let mut text = TEXT.take();
    let result = action(&mut text);
    text.clear();
    text.shrink_to(1 << 10);
    TEXT.set(text);
    result
}

#[cold]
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

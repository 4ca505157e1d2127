//! A layer's settings, and its limiter with the type left out.

use std::pin::Pin;
use std::sync::Arc;

use super::caller::Caller;
use super::fields::{Left, Limits};
use crate::{Allowance, Checked, Outcome};

#[derive(Clone)]
pub(super) struct Route {
    pub(super) check: Check,
    pub(super) limits: Limits,
    pub(super) caller: Caller,
    pub(super) tells_when_allowed: bool,
}

#[derive(Clone)]
pub(super) enum Check {
    Sync(Arc<dyn Fn(&str) -> Answer + Send + Sync>),
    Async(Arc<dyn Fn(String) -> PendingAnswer + Send + Sync>),
}

impl Check {
    /// This check on Tokio's threads for blocking work.
    pub(super) fn off_thread(self) -> Self {
        let Self::Sync(check) = self else { return self };
        Self::Async(Arc::new(move |key| {
            let check = Arc::clone(&check);
            Box::pin(async {
                let answer = tokio::task::spawn_blocking(move || check(&key)).await;
                answer.unwrap_or(Answer { is_allowed: false, left: None })
            })
        }))
    }
}

pub(super) type PendingAnswer = Pin<Box<dyn Future<Output = Answer> + Send>>;

pub(super) struct Answer {
    pub(super) is_allowed: bool,
    /// `None` if the limiter failed, or allows the request and tells no more.
    pub(super) left: Option<Left>,
}

impl From<Outcome<Checked>> for Answer {
    #[inline]
    fn from(outcome: Outcome<Checked>) -> Self {
        let quota = if let Outcome::Answered(checked) = &outcome { checked.quota() } else { None };
        let left = quota.map(|it| Left::new(Some(it.window()), it.remaining(), it.reset_after()));
        Self { is_allowed: outcome.is_allowed(), left }
    }
}

impl From<Outcome<Allowance>> for Answer {
    #[inline]
    fn from(outcome: Outcome<Allowance>) -> Self {
        let allowance = if let Outcome::Answered(allowance) = outcome { Some(allowance) } else { None };
        let left = allowance.map(|it| Left::new(None, it.remaining(), it.reset_after()));
        Self { is_allowed: outcome.is_allowed(), left }
    }
}

//! What a subject says to a call.

mod causes;

use std::any::Any;
use std::error::Error;
use std::fmt::Display;
use std::time::Duration;

use ratetwin_limiter::{Allowance, Decision, Tally, Window};
use ratetwin_reference::model;

use crate::number::Number;

/// What a subject said: whichever of these it knows. Any number is an answer, right or wrong.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Answer {
    /// The count, or for `size` the size. Not a number where an adapter said `null`.
    pub(crate) count: Option<Number>,
    pub(crate) allowed: Option<bool>,
    pub(crate) remaining: Option<Number>,
    pub(crate) reset_at: Option<Number>,
    pub(crate) retry_after_ms: Option<Number>,
    pub(crate) refusal: Option<Named>,
}

/// What a limiter says of the window that refused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Named {
    /// `None` for a name that is no window's.
    pub(crate) window: Option<Window>,
    pub(crate) limit: Option<Number>,
    /// The time until this window ends, which is not the whole wait if a longer one is full too.
    pub(crate) reset_in_ms: Option<Number>,
}

/// How a call ended.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Outcome {
    Answered(Answer),
    Failed { message: Box<str>, may_have_applied: bool },
    Crashed(Box<str>),
    Hung,
    Cancelled,
}

impl Outcome {
    #[inline]
    pub(crate) fn answer(&self) -> Option<&Answer> {
        match self {
            Self::Answered(answer) => Some(answer),
            _ => None,
        }
    }
}

impl Answer {
    /// Whether it tells anything of the count. An answer to an attempt must.
    pub(crate) fn shows_count(&self) -> bool {
        self.count.is_some() || self.allowed.is_some() || self.remaining.is_some()
    }

    /// The wait that a refusal gives. Libraries put all sorts of things there when they allow a hit.
    #[inline]
    pub(crate) fn wait_ms(&self) -> Option<f64> {
        self.retry_after_ms.filter(|_| self.allowed == Some(false)).map(Number::get)
    }

    #[inline]
    pub(crate) fn for_twin(&self) -> model::Answer {
        model::Answer {
            allowed: self.allowed,
            count: self.count.map(Number::get),
            remaining: self.remaining.map(Number::get),
            reset_at: self.reset_at.map(Number::get),
        }
    }

    /// Whether a refusal gives this cap, and a wait from some instant of its call to its `reset_at`.
    pub(crate) fn is_consistent(&self, cap: u64, clock: std::ops::Range<u64>) -> bool {
        let wait_from =
            |now: u64| self.reset_at.map_or(0.0, |reset_at| (reset_at.get() - now as f64).max(0.0));
        let waits = wait_from(clock.end)..=wait_from(clock.start);
        self.refusal.is_none_or(|named| {
            named.limit.is_none_or(|limit| limit.is(cap))
                && named.reset_in_ms.is_none_or(|wait| waits.contains(&wait.get()))
        })
    }
}

/// A store's reply to one call. Give whichever of the count, the verdict and what remains it knows.
///
/// Most closures need not name this type. An integer is a count, a `bool` is the verdict, a pair is
/// the count and `reset_at`, and a `Result` of any of them is that or an error. To see which errors show
/// their causes, read [`error_with_causes`](Self::error_with_causes).
///
/// ```
/// let reply = ratetwin::Reply::new().allowed(true).remaining(4).reset_at(60_000);
/// # assert_ne!(reply, ratetwin::Reply::new());
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Reply(pub(crate) Outcome);

/// An integer or float that a store answers with.
pub trait Numeric: Copy {
    /// The value. Every right answer is exact in an `f64`.
    fn to_f64(self) -> f64;
}

macro_rules! numeric {
    ($($type:ty)*) => {$(
        impl Numeric for $type {
            #[inline]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }

        impl From<$type> for Reply {
            #[inline]
            fn from(count: $type) -> Self {
                Self::new().count(count)
            }
        }
    )*};
}

numeric!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);

impl Default for Reply {
    fn default() -> Self {
        Self::new()
    }
}

impl Reply {
    /// A reply that says nothing yet.
    #[inline]
    pub fn new() -> Self {
        Self(Outcome::Answered(Answer::default()))
    }

    /// A failure after which the call may have counted.
    pub fn error(message: impl Display) -> Self {
        Self::failed(causes::displayed(&message), true)
    }

    /// The same as [`error`](Self::error), with the error's chain of causes in its message.
    ///
    /// A closure's `Err` shows its causes without this if it is a `Box<dyn Error>` or an `Arc` of one, an
    /// `io::Error`, an error of `ratetwin-limiter`, an error of the DynamoDB SDK from an operation on items,
    /// or a type that prints them under `{:#}`, as `anyhow::Error` does. Any other type shows only its own
    /// line, since a `Result` may hold errors that are not an [`Error`].
    ///
    /// ```
    /// # use ratetwin::Reply;
    /// let count = "many".parse::<u64>();
    /// let reply = count.map_or_else(|error| Reply::error_with_causes(&error), Reply::from);
    /// # assert_eq!(reply, Reply::error("invalid digit found in string"));
    /// ```
    pub fn error_with_causes(error: &dyn Error) -> Self {
        Self::failed(causes::chain(error), true)
    }

    /// A failure that certainly counted nothing.
    pub fn error_not_applied(message: impl Display) -> Self {
        Self::failed(causes::displayed(&message), false)
    }

    #[cold]
    fn from_any_error(error: impl Display + 'static) -> Self {
        let typed = (&error as &dyn Any).downcast_ref::<ratetwin_limiter::Error>();
        let message = causes::as_error(&error).map_or_else(|| causes::displayed(&error), causes::chain);
        Self::failed(message, typed.is_none_or(ratetwin_limiter::Error::may_have_counted))
    }

    fn failed(message: String, may_have_applied: bool) -> Self {
        Self(Outcome::Failed { message: message.into(), may_have_applied })
    }

    #[inline]
    fn with(mut self, change: impl FnOnce(&mut Answer)) -> Self {
        if let Outcome::Answered(answer) = &mut self.0 {
            change(answer);
        }
        self
    }

    /// The key's count in its window, or for `size` the entries held.
    #[inline]
    pub fn count(self, count: impl Numeric) -> Self {
        self.with(|answer| answer.count = Some(count.to_f64().into()))
    }

    /// Whether the attempt may go ahead.
    #[inline]
    pub fn allowed(self, allowed: bool) -> Self {
        self.with(|answer| answer.allowed = Some(allowed))
    }

    /// How many further hits would be allowed at this instant.
    #[inline]
    pub fn remaining(self, remaining: impl Numeric) -> Self {
        self.with(|answer| answer.remaining = Some(remaining.to_f64().into()))
    }

    /// When the window ends, in milliseconds since the Unix epoch.
    #[inline]
    pub fn reset_at(self, reset_at: impl Numeric) -> Self {
        self.with(|answer| answer.reset_at = Some(reset_at.to_f64().into()))
    }

    /// On a refusal, how long it is until the same hit would be allowed.
    #[inline]
    pub fn retry_after_ms(self, wait_ms: impl Numeric) -> Self {
        self.with(|answer| answer.retry_after_ms = Some(wait_ms.to_f64().into()))
    }

    /// A limiter's refusal, with its wait rounded up to milliseconds.
    pub fn refused_for(wait: Duration) -> Self {
        Self::new().allowed(false).retry_after_ms(wait.as_nanos().div_ceil(1_000_000))
    }

    /// A limiter's refusal by `window`, whose cap is `limit`.
    pub fn refused_by(self, window: Window, limit: impl Numeric) -> Self {
        self.naming(window, limit.to_f64(), None)
    }

    fn naming(self, window: Window, limit: f64, wait: Option<Duration>) -> Self {
        let reset_in_ms = wait.map(|wait| wait.as_millis().to_f64().into());
        let named = Named { window: Some(window), limit: Some(limit.into()), reset_in_ms };
        self.allowed(false).with(|answer| answer.refusal = Some(named))
    }
}

impl From<()> for Reply {
    fn from((): ()) -> Self {
        Self::new()
    }
}

impl From<bool> for Reply {
    fn from(allowed: bool) -> Self {
        Self::new().allowed(allowed)
    }
}

impl<C: Numeric, R: Numeric> From<(C, R)> for Reply {
    #[inline]
    fn from((count, reset_at): (C, R)) -> Self {
        Self::new().count(count).reset_at(reset_at)
    }
}

impl From<Tally> for Reply {
    #[inline]
    fn from(tally: Tally) -> Self {
        (tally.count(), tally.reset_at()).into()
    }
}

impl From<Allowance> for Reply {
    fn from(allowance: Allowance) -> Self {
        Self::new()
            .allowed(allowance.is_allowed())
            .remaining(allowance.remaining())
            .reset_at(allowance.reset_at())
    }
}

impl From<Decision> for Reply {
    fn from(decision: Decision) -> Self {
        decision.refusal().map_or(true.into(), |refusal| {
            let named =
                Self::new().naming(refusal.window(), refusal.limit().to_f64(), Some(refusal.retry_after()));
            named.reset_at(refusal.reset_at())
        })
    }
}

impl<T: Into<Reply>, E: Display + 'static> From<Result<T, E>> for Reply {
    #[inline]
    fn from(result: Result<T, E>) -> Self {
        result.map_or_else(Self::from_any_error, Into::into)
    }
}

//! Why a store or limiter gave no answer.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting was refused at construction.
    InvalidConfig,
    /// The key is longer than the backend can hold.
    KeyTooLong,
    /// The window's end does not fit the time type.
    TimeOutOfRange,
    /// The store does not have this optional ability.
    Unsupported,
    /// The store was closed.
    Closed,
    /// The backend throttled the request.
    Throttled,
    /// The call ran past its deadline.
    DeadlineExceeded,
    /// The backend holds something that is not a count.
    Malformed,
    /// Any other failure of the backend.
    Backend,
    /// The memory ceiling leaves no room for a new key.
    Full,
    /// The backend was not asked, because it keeps failing.
    BreakerOpen,
}

/// A failure to count or decide. Its message never holds a key, since it ends up in logs.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: Cow<'static, str>,
    may_have_counted: bool,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// A failure that certainly counted nothing.
    pub fn not_counted(kind: ErrorKind, message: impl Into<Cow<'static, str>>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), may_have_counted: false, source: None }))
    }

    /// A failure after which the attempt may have been counted, or may still be.
    pub fn maybe_counted(kind: ErrorKind, message: impl Into<Cow<'static, str>>) -> Self {
        let mut error = Self::not_counted(kind, message);
        error.0.may_have_counted = true;
        error
    }

    /// This error with the backend's own as its cause.
    #[must_use]
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }

    pub(crate) fn unsupported(ability: &str) -> Self {
        Self::not_counted(ErrorKind::Unsupported, format!("this store does not offer `{ability}`"))
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// False only when the attempt certainly raised no counter, in any window.
    pub fn may_have_counted(&self) -> bool {
        self.0.may_have_counted
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

// A derived `source` would give the `Arc`, which callers cannot downcast to the backend's error.
impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

//! A newer `libsqlite3-sys` under the version that `rusqlite` 0.36 asks for.

pub use newer::*;

/// Stands in for the newer crate's, whose `extended_code` is no longer a plain integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error {
    pub code: ErrorCode,
    pub extended_code: i32,
}

impl Error {
    pub fn new(extended_code: i32) -> Self {
        Self { code: newer::Error::new(extended_code).code, extended_code }
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        newer::Error::new(self.extended_code).fmt(f)
    }
}

impl std::error::Error for Error {}

//! The never-evicting twin that rate limiters are checked against.
//!
//! Everything here is meant to be verified by reading. It shares the contract's types with
//! `ratetwin-limiter` and none of its logic, because a bug on both sides compares equal.
//!
//! ```
//! use ratetwin_limiter::Store;
//! use ratetwin_reference::TwinStore;
//!
//! let twin = TwinStore::new(60_000)?;
//! twin.hit("a", 0)?;
//! twin.hit("a", 60_000)?;
//! assert_eq!(twin.hit("a", 59_999)?.count(), 2, "an ended window is still remembered");
//! # Ok::<(), ratetwin_limiter::Error>(())
//! ```

mod limiter;
mod profile;
mod store;

pub use limiter::TwinLimiter;
pub use profile::{Anchor, Boundary, Charges, Counter, Counting, ProfileTwin};
pub use store::TwinStore;

use ratetwin_limiter::{Error, ErrorKind};

/// The end of the window of `length` that holds `now`.
fn window_end(now: u64, length: u64) -> Result<u64, Error> {
    let start = now - now % length;
    start.checked_add(length).ok_or_else(|| {
        Error::not_counted(ErrorKind::TimeOutOfRange, "the window's end does not fit in 64 bits")
    })
}

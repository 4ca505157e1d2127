//! The never-evicting twin that rate limiters are checked against.
//!
//! Everything here is meant to be verified by reading. It shares the contract's types with
//! `ratetwin-limiter` and none of its logic, because a bug on both sides compares equal.
//!
//! Start with `fixed_window.rs`, which decides every verdict on a fixed-window limiter. The types
//! below put the same model behind a store's or a limiter's interface, for use in your own tests.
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

mod counting;
mod fixed_window;
// The harness needs these two. They are no promise to anyone else until more algorithms have shaped them.
#[doc(hidden)]
#[allow(missing_docs)]
pub mod model;
mod profile;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod registry;
mod twins;

pub use counting::{Counting, ProfileTwin};
pub use fixed_window::Counter;
pub use profile::{Anchor, Boundary, Charges};
pub use twins::{TwinLimiter, TwinStore};

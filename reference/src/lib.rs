//! The never-evicting twin that rate limiters are checked against.
//!
//! Everything here is meant to be verified by reading. It shares the contract's types with
//! `ratetwin-limiter` and none of its logic, because a bug on both sides compares equal.
//!
//! Each algorithm is one file, such as `fixed_window.rs` or `token_bucket.rs`, which decides every verdict
//! on a limiter of that kind. The types below put the fixed window behind a store's or a limiter's interface, for use in your own tests.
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

mod allowance;
mod any;
mod block;
mod counting;
mod fixed_window;
mod hits;
mod level;
// The harness needs the hidden modules. They are no promise to anyone else.
#[doc(hidden)]
#[allow(missing_docs)]
pub mod model;
mod own;
mod per_key_grid;
mod profile;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod registry;
mod sliding_counter;
mod sliding_log;
mod token_bucket;
mod twins;
#[doc(hidden)]
pub mod wait;

pub use counting::{Counting, ProfileTwin};
pub use fixed_window::Counter;
pub use own::{Attempt, OwnModel, Usage};
pub use profile::{Algorithm, Anchor, Boundary, Charges, Refill, Starts};
pub use twins::{TwinLimiter, TwinStore};

//! Fixed-window rate limiters on memory, DynamoDB, Redis and SQLite.

mod clock;
mod contract;
mod decision;
mod error;
mod policy;

pub use clock::{Clock, ManualClock, SystemClock};
pub use contract::{AsyncLimiter, AsyncStore, Limiter, Store, Tally};
pub use decision::{Decision, Refusal};
pub use error::{Error, ErrorKind};
pub use policy::{Policy, Window};

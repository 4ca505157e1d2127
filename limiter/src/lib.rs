//! Fixed-window rate limiters on memory, DynamoDB, Redis and SQLite.

mod clock;
mod contract;
mod decision;
#[cfg(feature = "dynamodb-own-client")]
pub mod dynamodb;
mod error;
mod failsafe;
mod memory;
mod policy;
#[cfg(feature = "redis")]
pub mod redis;
#[cfg(feature = "sqlite")]
pub mod sqlite;
mod store_limiter;
mod sync;
mod window;

pub use clock::{Clock, ManualClock, SystemClock};
pub use contract::{AsyncLimiter, AsyncStore, Limiter, Store, Tally};
pub use decision::{Decision, Refusal};
pub use error::{Error, ErrorKind};
pub use failsafe::{Failsafe, Outcome};
pub use memory::{MemoryLimiter, MemoryStore};
pub use policy::{Policy, Window};
pub use store_limiter::{Allowance, StoreLimiter};

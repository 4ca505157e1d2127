//! Fixed-window rate limiters on memory, DynamoDB, Redis and SQLite.

#![cfg_attr(docsrs, feature(doc_cfg))]

mod breaker;
mod clock;
mod contract;
mod decision;
#[cfg(feature = "dynamodb-own-client")]
pub mod dynamodb;
mod error;
mod failsafe;
#[cfg(any(feature = "dynamodb-own-client", feature = "tower"))]
mod key;
mod memory;
mod policy;
#[cfg(feature = "redis")]
pub mod redis;
#[cfg(feature = "sqlite")]
pub mod sqlite;
mod store_limiter;
mod sync;
#[cfg(feature = "tower")]
pub mod tower;
mod window;

pub use clock::{Clock, ManualClock, SystemClock};
pub use contract::{AsyncLimiter, AsyncStore, Limiter, Store, Tally};
pub use decision::{Checked, Decision, Quota, Refusal};
pub use error::{Error, ErrorKind};
pub use failsafe::{Failsafe, Outcome};
#[cfg(any(feature = "dynamodb-own-client", feature = "tower"))]
pub use key::fold_key;
pub use memory::{MemoryLimiter, MemoryStore};
pub use policy::{Policy, Window};
pub use store_limiter::{Allowance, StoreLimiter};

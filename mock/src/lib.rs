//! DynamoDB and Redis under a virtual clock and scripted faults.

mod backend;
mod engine;
mod exchange;
mod fault;
mod partitions;
#[cfg(feature = "redis")]
pub mod redis;
mod settings;

pub use backend::{Control, RequestId};
pub use exchange::{Access, Applied, Change, Exchange, Expiry, Moment, Number, Outcome};
pub use fault::{Exception, Fault, Malformation, Reason, Shortage, Status};
pub use settings::{Partitions, Settings};

//! DynamoDB and Redis under a virtual clock and scripted faults, and those faults for any TCP server.

#![cfg_attr(docsrs, feature(doc_cfg))]
// Only DynamoDB uses the whole of the shared layer.
#![cfg_attr(not(feature = "dynamodb"), allow(dead_code))]

mod backend;
#[cfg(feature = "clock")]
#[doc(hidden)]
pub mod clock;
#[cfg(feature = "dynamodb")]
pub mod dynamodb;
mod engine;
mod exchange;
mod fault;
#[doc(hidden)]
pub mod json;
mod log;
mod partitions;
#[cfg(feature = "redis")]
pub mod redis;
mod settings;
#[cfg(feature = "tcp")]
pub mod tcp;

pub use backend::{Control, RequestId};
pub use exchange::{Access, Applied, Change, Exchange, Expiry, Moment, Number, Outcome};
pub use fault::{Exception, Fault, Malformation, Reason, Shortage, Status, ThrottleCode};
pub use settings::{Partitions, Settings};

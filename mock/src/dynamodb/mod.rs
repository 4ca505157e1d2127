//! DynamoDB with faults.
//!
//! [`DynamoDb`] speaks the wire protocol, to the real SDK in this process or over loopback.
//! [`Counters`] is a map of counters that behaves the same way without the wire's cost.

mod arn;
mod auto_control;
mod checked_list;
mod client;
mod counters;
mod engine;
mod faults_file;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod handle;
mod ledger;
mod limits;
mod names;
mod outline;
mod rule;
mod server;
mod units;
mod wire;

pub use counters::{Added, Counters, CountersError, Stored};
pub use faults_file::{FaultsFile, FaultsFileError};
pub use handle::{DynamoDb, TableError, WireExchange};
pub use rule::Rule;
pub use server::Server;

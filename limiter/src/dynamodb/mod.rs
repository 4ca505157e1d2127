//! A limiter and a store that count in a DynamoDB table.
//!
//! The table has a string hash key `pk`, a string range key `sk`, and `expiresAt` as its TTL
//! attribute. Calls need a tokio runtime with its timer enabled.
//!
//! Every decision is made above the [`Table`] trait, which [`SdkTable`] implements on the AWS SDK.

mod builder;
#[cfg(feature = "dynamodb")]
mod default_client;
mod limiter;
mod link;
mod recent;
mod sdk;
mod sdk_error;
mod sending;
mod store;
mod table;

pub use builder::{DynamoDbLimiterBuilder, DynamoDbStoreBuilder};
pub use limiter::DynamoDbLimiter;
pub use sdk::SdkTable;
pub use store::{DynamoDbStore, STORE_GRACE};
pub use table::{Add, Added, Count, Failure, ItemKey, MAX_PARTITION_KEY_BYTES, Table, TableError};

pub use crate::key::fold_key;

//! The DynamoDB store.

use std::fmt;
use std::time::Duration;

use tokio::time::Instant;

use super::link::{Link, Setback, Written};
use super::{Add, DynamoDbStoreBuilder, Failure, ItemKey, SdkTable, Table, TableError};
use crate::{AsyncStore, Error, Tally, window};

/// How long a [`DynamoDbStore`]'s item outlives its window, for requests that arrive late. The
/// window's end is first rounded up to a whole second.
pub const STORE_GRACE: Duration = Duration::from_secs(30);

/// An [`AsyncStore`] that counts in a DynamoDB table, in windows of any length.
///
/// A hit is one update. It is counted at most once, and has a deadline. An item's sort key is
/// `<length>ms#<start>`, both in milliseconds, so stores of different lengths and a
/// [`DynamoDbLimiter`](super::DynamoDbLimiter) can share a table and a prefix.
pub struct DynamoDbStore<T = SdkTable> {
    link: Link<T>,
    window_ms: u64,
}

impl DynamoDbStore {
    /// Starts on a store that counts in the table with this name, in windows of `window_ms`.
    pub fn builder(table_name: impl Into<String>, window_ms: u64) -> DynamoDbStoreBuilder {
        DynamoDbStoreBuilder::new(table_name.into(), window_ms)
    }
}

impl<T> DynamoDbStore<T> {
    pub(super) fn new(link: Link<T>, window_ms: u64) -> Self {
        Self { link, window_ms }
    }
}

impl<T: Table> AsyncStore for DynamoDbStore<T> {
    fn window_length_ms(&self) -> Option<u64> {
        Some(self.window_ms)
    }

    async fn hit(&self, key: &str, now: u64) -> Result<Tally, Error> {
        self.link.check_key(key)?;
        let end = window::end_of(now, self.window_ms)?;
        let pk = self.link.partition_key(key);
        let sk = format!("{}ms#{}", self.window_ms, end - self.window_ms);
        // No count reaches this cap. The condition is there to hand back a count that is no number.
        let add = Add::new(ItemKey::new(&pk, &sk), u64::MAX, end.div_ceil(1_000) + STORE_GRACE.as_secs());
        let setback = match self.link.write(add, Instant::now() + self.link.deadline).await {
            Ok(Written::Counted(count)) => return Ok(Tally::new(count, end)),
            Ok(Written::ConditionFailed(_)) => {
                Setback::Failed(TableError::new(Failure::Rejected, "its condition failed"))
            }
            Err(setback) => setback,
        };
        Err(self.link.error(setback, false))
    }
}

impl<T> fmt::Debug for DynamoDbStore<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DynamoDbStore")
            .field("table_name", &self.link.table_name)
            .field("window_ms", &self.window_ms)
            .finish_non_exhaustive()
    }
}

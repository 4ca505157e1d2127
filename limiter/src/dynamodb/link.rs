//! What the limiter and the store share: item keys, a write that counts at most once, and errors.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::{Add, Added, Count, Failure, MAX_PARTITION_KEY_BYTES, Table, TableError};
use crate::{Error, ErrorKind};

/// The wait before the one retry of a throttled write. More retries would only heat the partition.
const RETRY_WAIT: Duration = Duration::from_millis(25);

/// A table, and the settings for using it.
#[derive(Debug)]
pub(super) struct Link<T> {
    pub(super) table: T,
    pub(super) table_name: String,
    pub(super) prefix: String,
    pub(super) deadline: Duration,
    pub(super) sdk_retries: bool,
}

/// A write that the table answered, with a sound count.
pub(super) enum Written {
    Counted(u64),
    ConditionFailed(u64),
}

/// Why a call has no answer.
pub(super) enum Setback {
    Failed(TableError),
    /// The write failed before it was sent, as for want of a region or credentials.
    Unsent(TableError),
    Malformed,
    /// The deadline passed with a write under way.
    Unanswered,
    /// The deadline passed before a write was sent.
    OutOfTime,
}

impl<T: Table> Link<T> {
    /// Refuses a key that would make too long a partition key.
    pub(super) fn check_key(&self, key: &str) -> Result<(), Error> {
        let bytes = self.prefix.len() + 1 + key.len();
        if bytes <= MAX_PARTITION_KEY_BYTES {
            return Ok(());
        }
        let message = format!(
            "DynamoDB table `{}`: the partition key has {bytes} bytes with its prefix, and the limit is \
             {MAX_PARTITION_KEY_BYTES}; `fold_key` shortens a long key",
            self.table_name
        );
        Err(Error::not_counted(ErrorKind::KeyTooLong, message))
    }

    pub(super) fn partition_key(&self, key: &str) -> String {
        [&self.prefix, "#", key].concat()
    }

    /// Sends `add`, and once more if it was throttled, which is certain not to have applied.
    pub(super) async fn write(&self, add: Add<'_>, deadline: Instant) -> Result<Written, Setback> {
        let mut earlier: Option<TableError> = None;
        loop {
            let unsent = AtomicBool::new(false);
            let result = timeout_at(deadline, self.table.add_noting_unsent(add, &unsent)).await;
            let unsent = unsent.into_inner();
            let error = match result {
                Ok(Ok(added)) => return written(added),
                Ok(Err(error)) if unsent => return Err(Setback::Unsent(error)),
                Err(_) if unsent => return Err(Setback::OutOfTime),
                Ok(Err(error)) if error.failure().is_throttle() => error,
                Ok(Err(error)) => return Err(Setback::Failed(error)),
                Err(_) => return Err(Setback::Unanswered),
            };
            match earlier {
                // A hot partition is still news when the retry met some other throttle.
                Some(hot) if hot.failure() == Failure::KeyRangeThrottle => return Err(Setback::Failed(hot)),
                None if self.may_retry(deadline) => earlier = Some(error),
                _ => return Err(Setback::Failed(error)),
            }
            sleep(RETRY_WAIT).await;
        }
    }

    /// The second half of a call's time is kept for the reads that a throttle may need.
    fn may_retry(&self, deadline: Instant) -> bool {
        !self.sdk_retries && Instant::now() + RETRY_WAIT + self.deadline / 2 <= deadline
    }

    /// The error for `setback`, in a call that has or has not `counted` a window before it.
    pub(super) fn error(&self, setback: Setback, counted: bool) -> Error {
        let (kind, what, may_have_applied) = match &setback {
            Setback::Failed(error) => {
                let (kind, what) = describe(error.failure());
                // After the SDK's own retries, an error describes only the last of them.
                (kind, what, self.sdk_retries || error.failure() == Failure::Uncertain)
            }
            Setback::Unsent(_) => (ErrorKind::Backend, "the write could not be sent", false),
            Setback::Malformed => {
                (ErrorKind::Malformed, "an item's `count` attribute is not a non-negative integer", true)
            }
            Setback::Unanswered => (ErrorKind::DeadlineExceeded, "no reply came before the deadline", true),
            Setback::OutOfTime => {
                (ErrorKind::DeadlineExceeded, "the deadline passed before a write was sent", false)
            }
        };
        let message = format!("DynamoDB table `{}`: {what}", self.table_name);
        let error = if counted || may_have_applied {
            Error::maybe_counted(kind, message)
        } else {
            Error::not_counted(kind, message)
        };
        match setback {
            Setback::Failed(source) | Setback::Unsent(source) => error.with_source(source),
            _ => error,
        }
    }
}

fn written(added: Added) -> Result<Written, Setback> {
    match added {
        // A count of 0 after adding 1 was -1 before.
        Added::Counted(Count::Value(count @ 1..)) => Ok(Written::Counted(count)),
        Added::ConditionFailed(Count::Value(count)) => Ok(Written::ConditionFailed(count)),
        Added::ConditionFailed(Count::Absent) => Ok(Written::ConditionFailed(0)),
        Added::Counted(_) | Added::ConditionFailed(Count::Malformed) => Err(Setback::Malformed),
    }
}

fn describe(failure: Failure) -> (ErrorKind, &'static str) {
    match failure {
        Failure::KeyRangeThrottle => (ErrorKind::Throttled, "the write was throttled on a hot partition"),
        Failure::Throttle => (ErrorKind::Throttled, "the write was throttled"),
        Failure::MissingTable => (ErrorKind::Backend, "there is no such table"),
        Failure::Rejected => (ErrorKind::Backend, "the write was rejected"),
        Failure::Uncertain => (ErrorKind::Backend, "the write failed, and may have applied"),
    }
}

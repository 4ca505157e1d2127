//! The seam between the decisions and the SDK: two operations on counters.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// The most bytes that `<prefix>#<key>` may have.
pub const MAX_PARTITION_KEY_BYTES: usize = 2_048;

/// A table of counters. An implementation makes one request a call, and neither retries nor decides.
pub trait Table: Send + Sync {
    /// In one atomic step, adds 1 to the item's count if that is absent or below the cap, and sets
    /// the item's expiry if it has none.
    fn add(&self, add: Add<'_>) -> impl Future<Output = Result<Added, TableError>> + Send;

    /// [`add`](Self::add), which sets `unsent` if it ends or is dropped with its request certainly not sent.
    #[doc(hidden)]
    fn add_noting_unsent(
        &self,
        add: Add<'_>,
        _unsent: &AtomicBool,
    ) -> impl Future<Output = Result<Added, TableError>> + Send {
        self.add(add)
    }

    /// Reads the item's count, strongly consistent.
    fn read(&self, item: ItemKey<'_>) -> impl Future<Output = Result<Count, TableError>> + Send;
}

impl<T: Table> Table for Arc<T> {
    fn add(&self, add: Add<'_>) -> impl Future<Output = Result<Added, TableError>> + Send {
        (**self).add(add)
    }

    fn add_noting_unsent(
        &self,
        add: Add<'_>,
        unsent: &AtomicBool,
    ) -> impl Future<Output = Result<Added, TableError>> + Send {
        (**self).add_noting_unsent(add, unsent)
    }

    fn read(&self, item: ItemKey<'_>) -> impl Future<Output = Result<Count, TableError>> + Send {
        (**self).read(item)
    }
}

/// Which item. Its `Debug` output leaves out the partition key, which holds the caller's key.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ItemKey<'a> {
    pk: &'a str,
    sk: &'a str,
}

impl<'a> ItemKey<'a> {
    /// The item with these keys.
    pub const fn new(pk: &'a str, sk: &'a str) -> Self {
        Self { pk, sk }
    }

    /// The partition key, such as `RL#alice`.
    pub const fn pk(self) -> &'a str {
        self.pk
    }

    /// The sort key, such as `perMin#1700000040`.
    pub const fn sk(self) -> &'a str {
        self.sk
    }
}

impl fmt::Debug for ItemKey<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ItemKey").field("sk", &self.sk).finish_non_exhaustive()
    }
}

/// A request to add 1 to a count that is below a cap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Add<'a> {
    item: ItemKey<'a>,
    cap: u64,
    expires_at: u64,
}

impl<'a> Add<'a> {
    /// An add to `item` below `cap`. `expires_at` is in seconds since the Unix epoch.
    pub const fn new(item: ItemKey<'a>, cap: u64, expires_at: u64) -> Self {
        Self { item, cap, expires_at }
    }

    /// The item to add to.
    pub const fn item(self) -> ItemKey<'a> {
        self.item
    }

    /// The count at which the condition fails.
    pub const fn cap(self) -> u64 {
        self.cap
    }

    /// The expiry for an item that has none, in seconds since the Unix epoch.
    pub const fn expires_at(self) -> u64 {
        self.expires_at
    }
}

/// What came of an [`Add`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Added {
    /// It applied, and this is the count after it.
    Counted(Count),
    /// Its condition failed, and this is the count that stays.
    ConditionFailed(Count),
}

/// What an item holds as its `count`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    /// There is no such item, or it has no such attribute.
    Absent,
    /// A non-negative integer. One past 64 bits reads as `u64::MAX`.
    Value(u64),
    /// A negative or fractional number, or no number at all.
    Malformed,
}

impl Count {
    /// Reads a DynamoDB number: decimal text, perhaps with a sign, a fraction and an exponent.
    pub fn from_number(text: &str) -> Self {
        text.parse().ok().or_else(|| whole_number(text)).map_or(Self::Malformed, Self::Value)
    }
}

/// Works on the digits, because a float would round away a small fraction of a large number.
fn whole_number(text: &str) -> Option<u64> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = [whole, fraction].concat();
    let exponent = i64::from(exponent.parse::<i32>().ok()?);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return Some(0);
    }
    if mantissa.starts_with('-') {
        return None;
    }
    let zeros = u32::try_from(exponent + whole.len() as i64 - significant.len() as i64).ok()?;
    Some(significant.parse().unwrap_or(u64::MAX).saturating_mul(10_u64.saturating_pow(zeros)))
}

/// How a request failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Failure {
    /// A throttle with a reason that ends in `KeyRangeThroughputExceeded`: one partition is hot.
    KeyRangeThrottle,
    /// Any other throttle, one without reasons included.
    Throttle,
    /// The table does not exist.
    MissingTable,
    /// The request was not sent, or was turned down with any other 4xx status.
    Rejected,
    /// A 5xx status, a time-out or a lost reply. This is the one failure that may have applied.
    Uncertain,
}

impl Failure {
    pub(super) fn is_throttle(self) -> bool {
        matches!(self, Self::KeyRangeThrottle | Self::Throttle)
    }
}

/// A failed request. It becomes the source of an [`Error`](crate::Error), whose own message depends
/// only on the [`Failure`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub struct TableError {
    failure: Failure,
    detail: Cow<'static, str>,
}

impl TableError {
    /// A failure and its description, which must not hold a key.
    pub fn new(failure: Failure, detail: impl Into<Cow<'static, str>>) -> Self {
        Self { failure, detail: detail.into() }
    }

    /// How the request failed.
    pub fn failure(&self) -> Failure {
        self.failure
    }
}

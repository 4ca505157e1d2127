//! What the subjects on the DynamoDB mock have in common.

use aws_sdk_dynamodb::Client;
use ratetwin::{Async, Profile, Setup, Subject, SubjectBuilder};
use ratetwin_limiter::AsyncLimiter;
use ratetwin_limiter::dynamodb::{
    Add, Added, Count, DynamoDbLimiter, DynamoDbLimiterBuilder, Failure, ItemKey, MAX_PARTITION_KEY_BYTES,
    Table, TableError,
};
use ratetwin_mock::Fault;
use ratetwin_mock::dynamodb::{self as mock, Counters, CountersError, Stored};

pub(crate) const TABLE: &str = "limits";
pub(crate) const KEY_MAX_BYTES: u64 = (MAX_PARTITION_KEY_BYTES - "RL#".len()) as u64;

/// A client on the mock, which has a table in the limiter's layout.
pub(crate) fn client_with_table(setup: &Setup) -> Client {
    if setup.client() == 0 {
        setup
            .dynamodb()
            .create_table(TABLE, "pk", Some("sk"), Some("expiresAt"))
            .expect("the table is valid");
    }
    setup.dynamodb_client()
}

pub(crate) fn on_sdk(setup: &Setup) -> DynamoDbLimiterBuilder {
    DynamoDbLimiter::builder(TABLE).client(client_with_table(setup)).clock(setup.clock())
}

/// What the production limiter claims. Its items outlive their windows by a minute at least, which
/// lateness and skew share.
pub(crate) fn limiter_profile() -> Profile {
    let profile =
        Profile::new().flood_aware(true).hardened(true).deadline_ms(2_000).key_max_bytes(KEY_MAX_BYTES);
    profile.backward(true).late_ms(30_000).skew_ms(10_000)
}

/// A limiter that claims all that the production one does.
pub(crate) fn limiter_subject<L: AsyncLimiter + 'static>(
    name: &str,
    open: impl Fn(&Setup) -> L + Send + Sync + 'static,
) -> SubjectBuilder<Async<L>> {
    Subject::new_async(name, async move |setup| open(setup))
        .check(async |limiter, call| limiter.check(call.key(), &call.policy()).await)
        .clients()
        .profile(limiter_profile())
}

/// The limiter's seam on the mock's plain map.
pub(crate) struct CountersTable(pub(crate) Counters);

impl Table for CountersTable {
    async fn add(&self, add: Add<'_>) -> Result<Added, TableError> {
        Ok(
            match self
                .0
                .add(add.item().pk(), add.item().sk(), add.cap(), add.expires_at())
                .await
                .map_err(table_error)?
            {
                mock::Added::Yes(stored) => Added::Counted(count(Some(stored))),
                mock::Added::No(stored) => Added::ConditionFailed(count(stored)),
            },
        )
    }

    async fn read(&self, item: ItemKey<'_>) -> Result<Count, TableError> {
        self.0.read(item.pk(), item.sk(), true).await.map(count).map_err(table_error)
    }
}

pub(crate) fn count(stored: Option<Stored>) -> Count {
    match stored {
        None => Count::Absent,
        Some(Stored::Count(count)) => Count::Value(count),
        Some(_) => Count::Malformed,
    }
}

pub(crate) fn table_error(error: CountersError) -> TableError {
    let failure = match &error {
        CountersError::Fault(fault) if fault.is_key_range_throttle() => Failure::KeyRangeThrottle,
        CountersError::Fault(Fault::Throttle { .. }) => Failure::Throttle,
        CountersError::Fault(Fault::MissingTable) => Failure::MissingTable,
        CountersError::InvalidKey => Failure::Rejected,
        _ => Failure::Uncertain,
    };
    TableError::new(failure, "the mock failed the request")
}

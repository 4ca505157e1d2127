//! Settings for the limiter and the store.

use std::fmt;
use std::time::Duration;

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::Region;

use super::link::Link;
use super::{DynamoDbLimiter, DynamoDbStore, MAX_PARTITION_KEY_BYTES, SdkTable, Table};
use crate::{Clock, Error, ErrorKind, SystemClock, window};

const LONGEST_DEADLINE: Duration = Duration::from_secs(86_400);

#[derive(Debug)]
struct Settings {
    table_name: String,
    client: Option<Client>,
    region: Option<String>,
    prefix: String,
    deadline: Duration,
    sdk_retries: bool,
}

impl Settings {
    fn new(table_name: String) -> Self {
        let (prefix, deadline) = ("RL".to_owned(), Duration::from_secs(2));
        Self { table_name, client: None, region: None, prefix, deadline, sdk_retries: false }
    }

    fn sdk_table(&mut self) -> Result<SdkTable, Error> {
        let client = match (self.client.take(), self.region.take()) {
            (_, Some(region)) if region.trim().is_empty() => return Err(invalid("the region is blank")),
            (Some(client), None) => client,
            (Some(client), Some(region)) => {
                Client::from_conf(client.config().to_builder().region(Region::new(region)).build())
            }
            #[cfg(feature = "dynamodb")]
            (None, region) => {
                let client = super::default_client::DefaultClient::shared(region, self.sdk_retries);
                return Ok(SdkTable::on_default(client, &self.table_name));
            }
            #[cfg(not(feature = "dynamodb"))]
            (None, _) => return Err(invalid("pass a client, or enable the `dynamodb` feature to get one")),
        };
        let on_client = if self.sdk_retries { SdkTable::with_sdk_retries } else { SdkTable::new };
        Ok(on_client(client, self.table_name.as_str()))
    }

    fn link<T>(self, table: T) -> Result<Link<T>, Error> {
        let Self { table_name, prefix, deadline, sdk_retries, .. } = self;
        if table_name.trim().is_empty() {
            return Err(invalid("the table name is blank"));
        }
        if prefix.len() >= MAX_PARTITION_KEY_BYTES {
            return Err(invalid("the prefix leaves no room in a partition key of 2048 bytes"));
        }
        if deadline.is_zero() || deadline > LONGEST_DEADLINE {
            return Err(invalid("the deadline must be more than zero and at most a day"));
        }
        Ok(Link { table, table_name, prefix, deadline, sdk_retries })
    }
}

fn invalid(message: &'static str) -> Error {
    Error::not_counted(ErrorKind::InvalidConfig, message)
}

/// The setters that both builders have.
macro_rules! shared_setters {
    () => {
        /// Sends requests with this client's settings. Without one, the `dynamodb` feature supplies
        /// a default client, which is built on first use and shared per region.
        pub fn client(mut self, client: Client) -> Self {
            self.settings.client = Some(client);
            self
        }

        /// The table's region. Without one, the client's is used, or the SDK's default chain decides.
        pub fn region(mut self, region: impl Into<String>) -> Self {
            self.settings.region = Some(region.into());
            self
        }

        /// What each partition key starts with, before a `#`. The default is `RL`.
        pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
            self.settings.prefix = prefix.into();
            self
        }

        /// How long a call may take, all its requests together. The default is 2 seconds.
        pub fn deadline(mut self, deadline: Duration) -> Self {
            self.settings.deadline = deadline;
            self
        }
    };
}

/// Settings for a [`DynamoDbLimiter`].
#[must_use]
pub struct DynamoDbLimiterBuilder {
    settings: Settings,
    clock: Box<dyn Clock>,
    ttl_multiplier: f64,
}

impl DynamoDbLimiterBuilder {
    pub(super) fn new(table_name: String) -> Self {
        Self { settings: Settings::new(table_name), clock: Box::new(SystemClock), ttl_multiplier: 2.0 }
    }

    shared_setters!();

    /// Where the time is read. The default is the system's clock.
    pub fn clock(mut self, clock: impl Clock + 'static) -> Self {
        self.clock = Box::new(clock);
        self
    }

    /// How many window lengths after its first write an item expires: at least 1, and 2 by default.
    pub fn ttl_multiplier(mut self, multiplier: f64) -> Self {
        self.ttl_multiplier = multiplier;
        self
    }

    /// Leaves retrying to the client's own policy. Off by default, because the SDK resends a write
    /// whose reply was lost, which can count one attempt several times.
    pub fn sdk_retries(mut self, enabled: bool) -> Self {
        self.settings.sdk_retries = enabled;
        self
    }

    /// The limiter, on the AWS SDK. Nothing is sent until the first check.
    pub fn build(mut self) -> Result<DynamoDbLimiter, Error> {
        let table = self.settings.sdk_table()?;
        self.build_on(table)
    }

    /// The limiter, on another [`Table`]. The client and the region play no part.
    pub fn build_on<T: Table>(self, table: T) -> Result<DynamoDbLimiter<T>, Error> {
        if !self.ttl_multiplier.is_finite() || self.ttl_multiplier < 1.0 {
            return Err(invalid("the TTL multiplier must be finite and at least 1"));
        }
        Ok(DynamoDbLimiter::new(self.settings.link(table)?, self.clock, self.ttl_multiplier))
    }
}

impl fmt::Debug for DynamoDbLimiterBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DynamoDbLimiterBuilder").field("settings", &self.settings).finish_non_exhaustive()
    }
}

/// Settings for a [`DynamoDbStore`].
#[derive(Debug)]
#[must_use]
pub struct DynamoDbStoreBuilder {
    settings: Settings,
    window_ms: u64,
}

impl DynamoDbStoreBuilder {
    pub(super) fn new(table_name: String, window_ms: u64) -> Self {
        Self { settings: Settings::new(table_name), window_ms }
    }

    shared_setters!();

    /// The store, on the AWS SDK. Nothing is sent until the first hit.
    pub fn build(mut self) -> Result<DynamoDbStore, Error> {
        let table = self.settings.sdk_table()?;
        self.build_on(table)
    }

    /// The store, on another [`Table`]. The client and the region play no part.
    pub fn build_on<T: Table>(self, table: T) -> Result<DynamoDbStore<T>, Error> {
        window::validate_length(self.window_ms)?;
        Ok(DynamoDbStore::new(self.settings.link(table)?, self.window_ms))
    }
}

//! The two operations as DynamoDB requests.

use std::collections::HashMap;
use std::fmt;

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::retry::RetryConfig;
use aws_sdk_dynamodb::operation::update_item::UpdateItemError;
use aws_sdk_dynamodb::types::{AttributeValue, ReturnValue, ReturnValuesOnConditionCheckFailure};

use super::sdk_error::table_error;
use super::{Add, Added, Count, ItemKey, Table, TableError};

/// A [`Table`] on the AWS SDK. Clones share their client.
#[derive(Clone)]
pub struct SdkTable {
    client: Source,
    name: String,
}

#[derive(Clone)]
enum Source {
    Given(Client),
    #[cfg(feature = "dynamodb")]
    Default(super::default_client::DefaultClient),
}

impl SdkTable {
    /// The table with this name, through a copy of `client` that never retries.
    pub fn new(client: Client, table_name: impl Into<String>) -> Self {
        Self::with_sdk_retries(without_retries(client), table_name)
    }

    /// The same through `client` as it is, for a limiter with
    /// [`sdk_retries`](super::DynamoDbLimiterBuilder::sdk_retries) on.
    pub fn with_sdk_retries(client: Client, table_name: impl Into<String>) -> Self {
        Self { client: Source::Given(client), name: table_name.into() }
    }

    #[cfg(feature = "dynamodb")]
    pub(super) fn on_default(region: Option<String>, table_name: &str, sdk_retries: bool) -> Self {
        let client = super::default_client::DefaultClient::new(region, sdk_retries);
        Self { client: Source::Default(client), name: table_name.to_owned() }
    }

    async fn client(&self) -> &Client {
        match &self.client {
            Source::Given(client) => client,
            #[cfg(feature = "dynamodb")]
            Source::Default(client) => client.get().await,
        }
    }
}

/// Derives a client once, because overriding the settings of each request is slow.
pub(super) fn without_retries(client: Client) -> Client {
    if client.config().retry_config() == Some(&RetryConfig::disabled()) {
        return client;
    }
    Client::from_conf(client.config().to_builder().retry_config(RetryConfig::disabled()).build())
}

// The SDK's futures are many kilobytes. Boxing them keeps a check's future cheap to move.
impl Table for SdkTable {
    async fn add(&self, add: Add<'_>) -> Result<Added, TableError> {
        let sending = Box::pin(
            (self.client().await.update_item())
                .table_name(&self.name)
                .set_key(Some(key_attributes(add.item())))
                .update_expression("ADD #count :one SET #expiresAt = if_not_exists(#expiresAt, :expiresAt)")
                .condition_expression("attribute_not_exists(#count) OR #count < :cap")
                .expression_attribute_names("#count", "count")
                .expression_attribute_names("#expiresAt", "expiresAt")
                .expression_attribute_values(":one", number(1))
                .expression_attribute_values(":cap", number(add.cap()))
                .expression_attribute_values(":expiresAt", number(add.expires_at()))
                .return_values(ReturnValue::UpdatedNew)
                .return_values_on_condition_check_failure(ReturnValuesOnConditionCheckFailure::AllOld)
                .send(),
        );
        match sending.await {
            Ok(output) => Ok(Added::Counted(count_in(output.attributes()))),
            Err(error) => match error.as_service_error() {
                Some(UpdateItemError::ConditionalCheckFailedException(failed)) => {
                    Ok(Added::ConditionFailed(count_in(failed.item())))
                }
                _ => Err(table_error(error)),
            },
        }
    }

    async fn read(&self, item: ItemKey<'_>) -> Result<Count, TableError> {
        let sending = Box::pin(
            (self.client().await.get_item())
                .table_name(&self.name)
                .set_key(Some(key_attributes(item)))
                .consistent_read(true)
                .send(),
        );
        sending.await.map(|output| count_in(output.item())).map_err(table_error)
    }
}

fn key_attributes(item: ItemKey<'_>) -> HashMap<String, AttributeValue> {
    let attribute = |name: &str, text: &str| (name.to_owned(), AttributeValue::S(text.to_owned()));
    HashMap::from([attribute("pk", item.pk()), attribute("sk", item.sk())])
}

fn number(value: u64) -> AttributeValue {
    AttributeValue::N(value.to_string())
}

fn count_in(item: Option<&HashMap<String, AttributeValue>>) -> Count {
    match item.and_then(|item| item.get("count")) {
        None => Count::Absent,
        Some(AttributeValue::N(text)) => Count::from_number(text),
        Some(_) => Count::Malformed,
    }
}

impl fmt::Debug for SdkTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SdkTable").field("name", &self.name).finish_non_exhaustive()
    }
}

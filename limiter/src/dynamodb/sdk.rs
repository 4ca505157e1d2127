//! The two operations as DynamoDB requests.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::AtomicBool;

use aws_sdk_dynamodb::config::retry::RetryConfig;
use aws_sdk_dynamodb::operation::get_item::GetItemInput;
use aws_sdk_dynamodb::operation::update_item::{UpdateItemError, UpdateItemInput};
use aws_sdk_dynamodb::types::{AttributeValue, ReturnValue, ReturnValuesOnConditionCheckFailure};
use aws_sdk_dynamodb::{Client, Config};

use super::sdk_error::table_error;
use super::sending::{Sender, StopAbandoned};
use super::{Add, Added, Count, ItemKey, Table, TableError};

/// A [`Table`] on the AWS SDK. Clones share their client.
#[derive(Clone)]
pub struct SdkTable {
    source: Source,
    sender: Sender,
    name: String,
}

#[derive(Clone)]
enum Source {
    Given(Client),
    #[cfg(feature = "dynamodb")]
    Default(std::sync::Arc<super::default_client::DefaultClient>),
}

impl Source {
    async fn client(&self) -> Result<&Client, TableError> {
        match self {
            Self::Given(client) => Ok(client),
            #[cfg(feature = "dynamodb")]
            Self::Default(client) => client.get().await,
        }
    }
}

impl SdkTable {
    /// The table with this name, through a copy of `client` that never retries.
    pub fn new(client: Client, table_name: impl Into<String>) -> Self {
        Self::on(Source::Given(client_from(client.config(), false)), table_name.into())
    }

    /// The same with `client`'s own retries, for a limiter with
    /// [`sdk_retries`](super::DynamoDbLimiterBuilder::sdk_retries) on.
    pub fn with_sdk_retries(client: Client, table_name: impl Into<String>) -> Self {
        Self::on(Source::Given(client_from(client.config(), true)), table_name.into())
    }

    #[cfg(feature = "dynamodb")]
    pub(super) fn on_default(
        client: std::sync::Arc<super::default_client::DefaultClient>,
        table_name: &str,
    ) -> Self {
        Self::on(Source::Default(client), table_name.to_owned())
    }

    fn on(source: Source, name: String) -> Self {
        Self { source, sender: Sender::new(), name }
    }
}

/// Derives a client once, because overriding the settings of each request is slow.
pub(super) fn client_from(config: &Config, sdk_retries: bool) -> Client {
    let config = config.to_builder().interceptor(StopAbandoned);
    Client::from_conf(if sdk_retries { config } else { config.retry_config(RetryConfig::disabled()) }.build())
}

impl Table for SdkTable {
    async fn add(&self, add: Add<'_>) -> Result<Added, TableError> {
        self.add_noting_unsent(add, &AtomicBool::default()).await
    }

    async fn add_noting_unsent(&self, add: Add<'_>, unsent: &AtomicBool) -> Result<Added, TableError> {
        let update = UpdateItemInput::builder()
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
            .return_values_on_condition_check_failure(ReturnValuesOnConditionCheckFailure::AllOld);
        let source = self.source.clone();
        let request = async move {
            match update.send_with(source.client().await?).await {
                Ok(output) => Ok(Added::Counted(count_in(output.attributes()))),
                Err(error) => match error.as_service_error() {
                    Some(UpdateItemError::ConditionalCheckFailedException(failed)) => {
                        Ok(Added::ConditionFailed(count_in(failed.item())))
                    }
                    _ => Err(table_error(error)),
                },
            }
        };
        self.sender.send(request, unsent).await
    }

    async fn read(&self, item: ItemKey<'_>) -> Result<Count, TableError> {
        let get = GetItemInput::builder()
            .table_name(&self.name)
            .set_key(Some(key_attributes(item)))
            .consistent_read(true);
        let source = self.source.clone();
        let request = async move {
            let output = get.send_with(source.client().await?).await.map_err(table_error)?;
            Ok(count_in(output.item()))
        };
        self.sender.send(request, &AtomicBool::default()).await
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

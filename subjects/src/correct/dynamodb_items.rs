//! Items of numbers under one key, for the correct stores on DynamoDB.

use std::collections::{BTreeMap, HashMap};

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::retry::RetryConfig;
use aws_sdk_dynamodb::error::ProvideErrorMetadata;
use aws_sdk_dynamodb::types::AttributeValue;
use ratetwin::Setup;

pub(super) const TABLE: &str = "buckets";
/// What a key may have of a hash key's 2,048 bytes, beside a short prefix.
pub(super) const KEY_MAX_BYTES: u64 = 2_000;

pub(super) type Numbers = BTreeMap<String, u64>;

/// A client with the SDK's retries, on a table with the hash key `id` and the TTL `ttl`.
pub(super) fn retrying_client(setup: &Setup) -> Client {
    if setup.client() == 0 {
        setup.dynamodb().create_table(TABLE, "id", None, Some("ttl")).expect("the table is valid");
    }
    setup.dynamodb_client()
}

pub(super) fn id(key: &str) -> AttributeValue {
    AttributeValue::S(format!("key/{key}"))
}

pub(super) fn number(value: u64) -> AttributeValue {
    AttributeValue::N(value.to_string())
}

/// Well after `end`, for requests that are late.
pub(super) fn ttl(end: u64) -> u64 {
    end / 1_000 + 45
}

pub(super) fn numbers(item: HashMap<String, AttributeValue>) -> Result<Numbers, String> {
    let parse = |(name, value): (String, AttributeValue)| {
        let number = value.as_n().ok().and_then(|text| text.parse().ok());
        number.map(|number| (name, number)).ok_or_else(|| "the item is malformed".to_owned())
    };
    item.into_iter().filter(|(name, _)| name != "id").map(parse).collect()
}

/// `None` where the write's condition failed.
pub(super) fn conditional<T>(
    result: Result<T, impl ProvideErrorMetadata + ToString>,
) -> Result<Option<T>, String> {
    match result {
        Err(error) if error.code() == Some("ConditionalCheckFailedException") => Ok(None),
        other => other.map(Some).map_err(|error| error.to_string()),
    }
}

/// A client that sends each request once.
pub(super) struct Items(pub(super) Client);

impl Items {
    pub(super) fn new(setup: &Setup) -> Self {
        let config = retrying_client(setup).config().to_builder().retry_config(RetryConfig::disabled());
        Self(Client::from_conf(config.build()))
    }

    /// Empty where there is no item.
    pub(super) async fn get(&self, key: &str) -> Result<Numbers, String> {
        let request = self.0.get_item().table_name(TABLE).key("id", id(key)).consistent_read(true);
        numbers(Box::pin(request.send()).await.map_err(|error| error.to_string())?.item.unwrap_or_default())
    }

    /// Replaces the item if there is none, or if `condition` holds of `:given`.
    pub(super) async fn put_if(
        &self,
        key: &str,
        item: Numbers,
        condition: &str,
        given: u64,
    ) -> Result<bool, String> {
        let request = (self.0.put_item().table_name(TABLE))
            .set_item(Some(item.into_iter().map(|(name, value)| (name, number(value))).collect()))
            .item("id", id(key))
            .condition_expression(format!("attribute_not_exists(id) OR {condition}"))
            .expression_attribute_values(":given", number(given));
        Ok(conditional(Box::pin(request.send()).await)?.is_some())
    }

    /// Reads, changes and writes the item, and starts again if another writer came between.
    pub(super) async fn change<T>(&self, key: &str, change: impl Fn(&mut Numbers) -> T) -> Result<T, String> {
        loop {
            let read = self.get(key).await?;
            let mut item = read.clone();
            let result = change(&mut item);
            if item == read {
                return Ok(result);
            }
            let revision = read.get("revision").copied().unwrap_or(0);
            item.insert("revision".into(), revision + 1);
            if self.put_if(key, item, "revision = :given", revision).await? {
                return Ok(result);
            }
        }
    }
}

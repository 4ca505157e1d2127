//! What the tests share.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::retry::RetryConfig;
use aws_sdk_dynamodb::operation::get_item::builders::GetItemFluentBuilder;
use aws_sdk_dynamodb::operation::update_item::builders::UpdateItemFluentBuilder;
use aws_sdk_dynamodb::types::{AttributeValue, ReturnValue, ReturnValuesOnConditionCheckFailure};
use ratetwin_mock::dynamodb::DynamoDb;

pub(crate) const TABLE: &str = "limits";

pub(crate) fn s(text: &str) -> AttributeValue {
    AttributeValue::S(text.to_owned())
}

pub(crate) fn n(number: impl ToString) -> AttributeValue {
    AttributeValue::N(number.to_string())
}

/// Creates the usual table, and gives a client that makes one attempt a call.
pub(crate) fn set_up(mock: &DynamoDb) -> Client {
    mock.create_table(TABLE, "pk", Some("sk"), Some("expiresAt")).unwrap();
    Client::from_conf(mock.client_config().retry_config(RetryConfig::disabled()).build())
}

/// Adds 1 to `count` if it is absent or below `cap`.
pub(crate) fn add(client: &Client, pk: &str, sk: &str, cap: u64, expires_at: u64) -> UpdateItemFluentBuilder {
    client
        .update_item()
        .table_name(TABLE)
        .key("pk", s(pk))
        .key("sk", s(sk))
        .update_expression("ADD #count :one SET expiresAt = if_not_exists(expiresAt, :ttl)")
        .condition_expression("attribute_not_exists(#count) OR #count < :cap")
        .expression_attribute_names("#count", "count")
        .expression_attribute_values(":one", n(1))
        .expression_attribute_values(":cap", n(cap))
        .expression_attribute_values(":ttl", n(expires_at))
        .return_values(ReturnValue::UpdatedNew)
        .return_values_on_condition_check_failure(ReturnValuesOnConditionCheckFailure::AllOld)
}

pub(crate) fn get(client: &Client, pk: &str, sk: &str, consistent: bool) -> GetItemFluentBuilder {
    client.get_item().table_name(TABLE).key("pk", s(pk)).key("sk", s(sk)).consistent_read(consistent)
}

pub(crate) fn idle() -> Context<'static> {
    Context::from_waker(Waker::noop())
}

/// A call that is polled by hand, with no runtime to help it along.
pub(crate) struct Call<T>(Pin<Box<dyn Future<Output = T>>>);

impl<T> Call<T> {
    /// Polls it once, which must leave it waiting at the gate.
    pub(crate) fn start(call: impl Future<Output = T> + 'static) -> Self {
        let mut call = Self(Box::pin(call));
        assert!(call.answer().is_none(), "the call did not wait at the gate");
        call
    }

    pub(crate) fn answer(&mut self) -> Option<T> {
        match self.0.as_mut().poll(&mut idle()) {
            Poll::Ready(answer) => Some(answer),
            Poll::Pending => None,
        }
    }
}

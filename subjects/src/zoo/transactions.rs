//! A store that counts in a DynamoDB transaction, and so must tell why one was cancelled.

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::retry::RetryConfig;
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::types::{AttributeValue, CancellationReason, TransactWriteItem, Update};
use ratetwin::{Call, Charges, Profile, Reply, Rule, Setup, Subject};

use super::{broken, end_of_window, sound};
use crate::BuiltIn;
use crate::dynamodb::{KEY_MAX_BYTES, TABLE, client_with_table};

pub(super) const ALL: &[BuiltIn] = &[
    sound(
        "correct:zoo-dynamodb-transaction",
        "counts in a transaction, and refuses only if its condition failed",
    )
    .by(|name| subject(name, |reason| reason.code() == Some("ConditionalCheckFailed"))),
    broken(
        "zoo:dynamodb-any-cancellation",
        Rule::NoFalseRefusal,
        1,
        "any cancelled transaction is taken for a full window, even a throttled one",
    )
    .by(|name| subject(name, |_| true)),
];

/// Whether a cancellation's reason is taken to mean that the window is full.
type MeansFull = fn(&CancellationReason) -> bool;

async fn hit(client: &Client, window_ms: u64, means_full: MeansFull, call: Call<'_>) -> Reply {
    // DynamoDB would cancel the transaction for this too.
    if call.key().len() as u64 > KEY_MAX_BYTES {
        return Reply::error_not_applied("the key is too long");
    }
    let end = end_of_window(call.now(), window_ms);
    let number = |value: u64| AttributeValue::N(value.to_string());
    let add = (Update::builder().table_name(TABLE))
        .key("pk", AttributeValue::S(format!("RL#{}", call.key())))
        .key("sk", AttributeValue::S(end.to_string()))
        .update_expression("ADD hits :one SET expiresAt = :ttl")
        .condition_expression("attribute_not_exists(hits) OR hits < :limit")
        .expression_attribute_values(":one", number(1))
        .expression_attribute_values(":limit", number(call.limit()))
        .expression_attribute_values(":ttl", number(end / 1_000 + 45));
    let action = TransactWriteItem::builder().set_update(add.build().ok()).build();
    let sent = Box::pin(client.transact_write_items().transact_items(action).send()).await;
    match sent.map_err(|error| error.into_service_error()) {
        Ok(_) => true.into(),
        Err(TransactWriteItemsError::TransactionCanceledException(cancelled)) => {
            if cancelled.cancellation_reasons().iter().any(means_full) {
                false.into()
            } else {
                Reply::error_not_applied(cancelled)
            }
        }
        Err(error) => Reply::error(error),
    }
}

fn subject(name: &str, means_full: MeansFull) -> Subject {
    let open = async |setup: &Setup| {
        let config = client_with_table(setup).config().to_builder().retry_config(RetryConfig::disabled());
        (Client::from_conf(config.build()), setup.window_ms())
    };
    Subject::new_async(name, open)
        .hit(async move |(client, window_ms), call| hit(client, *window_ms, means_full, call).await)
        .clients()
        .on_dynamodb()
        .profile(Profile::new().charges(Charges::Admitted).key_max_bytes(KEY_MAX_BYTES))
        .into()
}

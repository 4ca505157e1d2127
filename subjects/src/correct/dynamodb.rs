//! Stores on the DynamoDB mock, through the real SDK, with layouts unlike the production one.

use std::cell::Cell;
use std::time::Duration;

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::types::{Put, ReturnValue, TransactWriteItem, Update};
use ratetwin::{Anchor, Call, Charges, Profile, Reply, Setup, Subject};

use super::dynamodb_items::{
    Items, KEY_MAX_BYTES, Numbers, TABLE, conditional, id, number, numbers, retrying_client, ttl,
};
use crate::BuiltIn;
use crate::Kind::Correct;

pub(super) const ALL: &[BuiltIn] = &[
    BuiltIn::new(
        "correct:dynamodb-optimistic",
        Correct,
        "reads one item a key, then writes it if unchanged",
        optimistic,
    ),
    BuiltIn::new(
        "correct:dynamodb-first-hit",
        Correct,
        "adds to a live item, or else replaces an ended one",
        first_hit,
    ),
    BuiltIn::new(
        "correct:dynamodb-receipts",
        Correct,
        "a transaction with a receipt, which makes retries safe",
        receipts,
    ),
    BuiltIn::new(
        "correct:dynamodb-one-item",
        Correct,
        "a limiter with all of a key's windows in one item",
        one_item,
    ),
];

fn profile() -> Profile {
    Profile::new().key_max_bytes(KEY_MAX_BYTES)
}

fn optimistic(name: &str) -> Subject {
    Subject::new_async(name, async |setup| (Items::new(setup), setup.window_ms()))
        .hit(async |(items, window_ms), call| {
            let end = (call.now() / window_ms + 1) * window_ms;
            let count = |item: &mut Numbers| {
                let hits = call.cost() + if item.get("ends") == Some(&end) { item["hits"] } else { 0 };
                item.extend([("hits".into(), hits), ("ends".into(), end), ("ttl".into(), ttl(end))]);
                (hits, end)
            };
            items.change(call.key(), count).await
        })
        .cost()
        .clients()
        .on_dynamodb()
        .profile(profile().expiry_max_windows(0))
        .into()
}

/// Adds to the key's item if its window is live and its count stays above -1.
async fn add_if_live(items: &Items, call: Call<'_>, amount: i64) -> Result<Option<Numbers>, String> {
    let request = (items.0.update_item().table_name(TABLE).key("id", id(call.key())))
        .update_expression(if amount < 0 { "SET hits = hits - :amount" } else { "ADD hits :amount" })
        .condition_expression(if amount < 0 { "ends > :now AND hits >= :amount" } else { "ends > :now" })
        .expression_attribute_values(":amount", number(amount.unsigned_abs()))
        .expression_attribute_values(":now", number(call.now()))
        .return_values(ReturnValue::AllNew);
    conditional(Box::pin(request.send()).await)?.and_then(|output| output.attributes).map(numbers).transpose()
}

fn first_hit(name: &str) -> Subject {
    Subject::new_async(name, async |setup| (Items::new(setup), setup.window_ms()))
        .hit(async |(items, window_ms), call| {
            // A caller that loses the race to open a window finds it open on its second try.
            for _ in 0..2 {
                if let Some(item) = add_if_live(items, call, 1).await? {
                    return Ok((item["hits"], item["ends"]));
                }
                let end = call.now() + window_ms;
                let item =
                    Numbers::from([("hits".into(), 1), ("ends".into(), end), ("ttl".into(), ttl(end))]);
                if items.put_if(call.key(), item, "ends <= :given", call.now()).await? {
                    return Ok((1, end));
                }
            }
            Err("the item is neither live nor ended".to_owned())
        })
        .peek(async |(items, _), call| {
            let item = items.get(call.key()).await;
            item.map(|item| if item.get("ends") > Some(&call.now()) { item["hits"] } else { 0 })
        })
        .refund(async |(items, _), call| add_if_live(items, call, -1).await.map(drop))
        .forget(async |(items, _), call| {
            Box::pin(items.0.delete_item().table_name(TABLE).key("id", id(call.key())).send()).await.map(drop)
        })
        .clients()
        .on_dynamodb()
        .profile(profile().anchor(Anchor::FirstHit))
        .into()
}

struct Receipts {
    client: Client,
    window_ms: u64,
    issuer: usize,
    issued: Cell<u64>,
}

impl Receipts {
    async fn admit(&self, call: Call<'_>) -> Result<bool, String> {
        let Some(room) = call.limit().checked_sub(call.cost()) else { return Ok(false) };
        let end = (call.now() / self.window_ms + 1) * self.window_ms;
        let serial = self.issued.replace(self.issued.get() + 1);
        let receipt = (Put::builder().table_name(TABLE))
            .item("id", id(&format!("receipt/{}/{serial}", self.issuer)))
            .item("ttl", number(ttl(end)))
            .condition_expression("attribute_not_exists(id)");
        let spend = (Update::builder().table_name(TABLE).key("id", id(&format!("{end}/{}", call.key()))))
            .update_expression("ADD spent :cost SET #ttl = :ttl")
            .condition_expression("attribute_not_exists(spent) OR spent <= :room")
            .expression_attribute_names("#ttl", "ttl")
            .expression_attribute_values(":cost", number(call.cost()))
            .expression_attribute_values(":room", number(room))
            .expression_attribute_values(":ttl", number(ttl(end)));
        let request = (self.client.transact_write_items())
            .transact_items(TransactWriteItem::builder().set_put(receipt.build().ok()).build())
            .transact_items(TransactWriteItem::builder().set_update(spend.build().ok()).build());
        match Box::pin(request.send()).await.map_err(|error| error.into_service_error()) {
            Ok(_) => Ok(true),
            // With the receipt there already, an earlier try of this very call went through.
            Err(TransactWriteItemsError::TransactionCanceledException(cancelled)) => {
                let failed = |reason: &_| {
                    aws_sdk_dynamodb::types::CancellationReason::code(reason)
                        == Some("ConditionalCheckFailed")
                };
                let first_failed = cancelled.cancellation_reasons().iter().position(failed);
                first_failed.map(|index| index == 0).ok_or_else(|| cancelled.to_string())
            }
            Err(error) => Err(error.to_string()),
        }
    }
}

fn receipts(name: &str) -> Subject {
    const DEADLINE_MS: u64 = 5_000;
    let open = async |setup: &Setup| Receipts {
        client: retrying_client(setup),
        window_ms: setup.window_ms(),
        issuer: setup.client(),
        issued: Cell::new(0),
    };
    Subject::new_async(name, open)
        .hit(async |store, call| {
            tokio::time::timeout(Duration::from_millis(DEADLINE_MS), store.admit(call)).await
        })
        .cost()
        .clients()
        .on_dynamodb()
        .profile(profile().charges(Charges::Admitted).late_ms(20_000).skew_ms(5_000).deadline_ms(DEADLINE_MS))
        .into()
}

fn check_in_item(item: &mut Numbers, call: Call<'_>) -> Reply {
    for (window, cap) in call.policy().caps() {
        let end = (call.now() / window.length_ms() + 1) * window.length_ms();
        let (hits_name, end_name) = (format!("{window}Hits"), format!("{window}Ends"));
        let hits = if item.get(&end_name) == Some(&end) { item[&hits_name] } else { 0 };
        if hits >= cap {
            return Reply::new().refused_by(window, cap).reset_at(end);
        }
        let longest_ttl = item.get("ttl").map_or(ttl(end), |&held| held.max(ttl(end)));
        item.extend([(hits_name, hits + 1), (end_name, end), ("ttl".into(), longest_ttl)]);
    }
    Reply::new().allowed(true)
}

fn one_item(name: &str) -> Subject {
    Subject::new_async(name, async |setup| Items::new(setup))
        .check(async |items, call| items.change(call.key(), |item| check_in_item(item, call)).await)
        .clients()
        .on_dynamodb()
        .profile(profile())
        .into()
}

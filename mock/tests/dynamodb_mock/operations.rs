//! What each operation leaves in the log, on tables with other names and key types.

use aws_sdk_dynamodb::types::{TransactWriteItem, Update};
use ratetwin_mock::{Change, Exchange, Expiry, Fault, Malformation, Outcome, Partitions};
use serde_json::{Value, json};

use crate::support::{Served, TABLE, add, code, last, n, once, running, s, sleep_ms};

fn key(pk: &str) -> Value {
    json!({"pk": {"S": pk}, "sk": {"S": "w"}})
}

fn item(pk: &str, hits: u64) -> Value {
    json!({"pk": {"S": pk}, "sk": {"S": "w"}, "hits": {"N": hits.to_string()}})
}

/// Each change as `entry: name before>after ...`.
fn changes(exchange: &Exchange) -> Vec<String> {
    let side = |number: Option<f64>| number.map_or("-".into(), |number| number.to_string());
    let describe = |change: &Change| {
        let numbers =
            change.numbers.iter().map(|n| format!(" {} {}>{}", n.name, side(n.before), side(n.after)));
        format!("{}:{}", change.entry, numbers.collect::<String>())
    };
    exchange.changes.iter().map(describe).collect()
}

#[test]
fn a_write_logs_every_number_but_only_a_real_change() {
    let served = Served::new(|_| {});
    let update = |expression: &str, values: &str| {
        let body = json!({"TableName": TABLE, "Key": key("a"), "UpdateExpression": expression, "ReturnValues": values});
        served.ok("UpdateItem", body);
        changes(&last(&served.mock))
    };
    served.ok("PutItem", json!({"TableName": TABLE, "Item": item("a", 7)}));
    assert_eq!(changes(&last(&served.mock)), ["a | w: hits ->7"]);
    assert_eq!(last(&served.mock).changes[0].expiry, Expiry::Never);
    served.ok("PutItem", json!({"TableName": TABLE, "Item": item("a", 7)}));
    assert_eq!(last(&served.mock).changes, []);
    assert_eq!(update("SET twice = hits + hits", "UPDATED_OLD"), ["a | w: hits 7>7 twice ->14"]);
    assert_eq!(update("SET hits = twice remove twice", "UPDATED_NEW"), ["a | w: hits 7>14 twice 14>-"]);
    assert_eq!(update("SET hits = pk", "NONE"), ["a | w: hits 14>-"]);
    assert_eq!(update("SET hits = pk", "ALL_NEW"), [""; 0]);
    for changed in [vec![Expiry::Removed], vec![]] {
        served.ok("DeleteItem", json!({"TableName": TABLE, "Key": key("a")}));
        assert_eq!(Vec::from_iter(last(&served.mock).changes.iter().map(|change| change.expiry)), changed);
    }
}

#[test]
fn number_and_binary_keys_name_their_items_and_are_never_spoilt() {
    let served = Served::new(|_| {});
    served.ok("GetItem", json!({"TableName": TABLE, "Key": key("a")}));
    let table = json!({
        "TableName": "typed",
        "BillingMode": "PAY_PER_REQUEST",
        "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}, {"AttributeName": "tag", "KeyType": "RANGE"}],
        "AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "N"}, {"AttributeName": "tag", "AttributeType": "B"}],
    });
    served.ok("CreateTable", table);
    served.mock.add_rule(once(Fault::Malformed(Malformation::Text)));
    for spelling in ["10", "1e1", "010.0"] {
        served.ok(
            "UpdateItem",
            json!({"TableName": "typed", "Key": {"id": {"N": spelling}, "tag": {"B": "AP8="}}}),
        );
        let exchange = last(&served.mock);
        assert_eq!((&*exchange.entries[0], exchange.fault), ("10 | 00ff [table typed]", None));
        assert_eq!(exchange.changes.len(), usize::from(spelling == "10"));
    }
}

#[test]
fn a_batch_logs_each_item_and_its_reads_may_be_stale() {
    let served = Served::new(|settings| settings.stale_ms = Some(u64::MAX));
    let writes = json!([{"PutRequest": {"Item": item("a", 1)}}, {"DeleteRequest": {"Key": key("b")}}]);
    served.ok("BatchWriteItem", json!({"RequestItems": {TABLE: writes}}));
    assert_eq!(last(&served.mock).entries, ["a | w".into(), "b | w".into()]);
    assert_eq!(changes(&last(&served.mock)), ["a | w: hits ->1"]);
    for (consistent, found) in [(false, json!([])), (true, json!([item("a", 1)]))] {
        let reads =
            json!({"RequestItems": {TABLE: {"Keys": [key("a"), key("b")], "ConsistentRead": consistent}}});
        assert_eq!(served.ok("BatchGetItem", reads)["Responses"][TABLE], found);
        assert_eq!(last(&served.mock).stale, !consistent);
    }
    let reads = json!({"TransactItems": [{"Get": {"TableName": TABLE, "Key": key("a")}}]});
    assert_eq!(served.ok("TransactGetItems", reads)["Responses"][0]["Item"], item("a", 1));
}

fn transaction(token: &str, cap: u64) -> Value {
    let plain = json!({
        "TableName": TABLE, "Key": key("a"),
        "UpdateExpression": "ADD hits :one", "ExpressionAttributeValues": {":one": {"N": "1"}},
    });
    let mut capped = plain.clone();
    capped["Key"] = key("b");
    capped["ConditionExpression"] = "attribute_not_exists(hits) OR hits < :cap".into();
    capped["ExpressionAttributeValues"][":cap"] = json!({"N": cap.to_string()});
    capped["ReturnValuesOnConditionCheckFailure"] = "ALL_OLD".into();
    json!({"ClientRequestToken": token, "TransactItems": [{"Update": plain}, {"Update": capped}]})
}

#[test]
fn a_transaction_applies_whole_and_once_and_a_forced_failure_looks_like_a_real_one() {
    let served = Served::new(|_| {});
    served.ok("TransactWriteItems", transaction("first", 1));
    assert_eq!(changes(&last(&served.mock)), ["a | w: hits ->1", "b | w: hits ->1"]);
    let real = served.fails("TransactWriteItems", transaction("second", 1), "TransactionCanceledException");
    assert_eq!(last(&served.mock).outcome, Outcome::ConditionFailed);

    served.mock.add_rule(once(Fault::ConditionFails));
    served.ok("TransactWriteItems", transaction("first", 1));
    served.fails("TransactWriteItems", transaction("first", 9), "IdempotentParameterMismatchException");
    assert_eq!(
        served.fails("TransactWriteItems", transaction("second", 9), "TransactionCanceledException"),
        real
    );
    assert_eq!(json!(served.mock.items(TABLE)), json!([item("a", 1), item("b", 1)]));
}

#[tokio::test(start_paused = true)]
async fn a_transaction_costs_double_and_its_token_lasts_ten_minutes() {
    let (mock, client) = running(|settings| settings.partitions = Some(Partitions::new(1, 2, 2)));
    let update = Update::builder().table_name(TABLE).key("pk", s("a")).key("sk", s("w"));
    let update = update.update_expression("ADD hits :one").expression_attribute_values(":one", n(1));
    let action = TransactWriteItem::builder().update(update.build().unwrap()).build();
    let call = client.transact_write_items().client_request_token("token").transact_items(action);
    call.clone().send().await.unwrap();
    assert_eq!(call.clone().send().await.map_err(code).unwrap_err(), "ThrottlingException");
    for (wait_ms, hits) in [(599_000, 1), (1001, 2)] {
        sleep_ms(wait_ms).await;
        call.clone().send().await.unwrap();
        assert_eq!(json!(mock.items(TABLE)), json!([item("a", hits)]));
    }
}

#[test]
fn a_query_meets_a_spoilt_item_in_its_own_partition_only() {
    let served = Served::new(|_| {});
    served.ok("PutItem", json!({"TableName": TABLE, "Item": item("a", 1)}));
    served.mock.add_rule(once(Fault::Malformed(Malformation::Text)));
    served.ok("GetItem", json!({"TableName": TABLE, "Key": key("a")}));
    for (pk, met) in [("a", true), ("b", false)] {
        let terms = json!({"pk": {"ComparisonOperator": "EQ", "AttributeValueList": [{"S": pk}]}});
        let reply = served.ok("Query", json!({"TableName": TABLE, "KeyConditions": terms}));
        assert_eq!((last(&served.mock).met_malformed, reply.get("ConsumedCapacity")), (met, None));
    }
}

#[tokio::test]
async fn expressions_nest_300_deep_and_no_deeper() {
    let (_, client) = running(|_| {});
    let wrapped = |open: &str, close: &str, depth| open.repeat(depth) + "a < b" + &close.repeat(depth);
    for (condition, expected) in [
        (wrapped("(", " OR a<b)", 300), "ConditionalCheckFailedException"),
        (wrapped("NOT (", ")", 150), "ConditionalCheckFailedException"),
        (wrapped("(", " OR a<b)", 301), "ValidationException"),
        (wrapped("(", "", 4000), "ValidationException"),
        (wrapped("not ", "", 1020), "ValidationException"),
    ] {
        let put = client.put_item().table_name(TABLE).item("pk", s("a")).item("sk", s("w"));
        assert_eq!(put.condition_expression(condition).send().await.map_err(code).unwrap_err(), expected);
    }
    let deep = "(".repeat(4000);
    let scan = client.scan().table_name(TABLE).filter_expression(&deep);
    let query = client.query().table_name(TABLE).key_condition_expression(&deep);
    let update = add(&client, "a", "w", 1, 1).update_expression(format!("SET a = {deep}"));
    let errors = [
        scan.send().await.map_err(code).err(),
        query.send().await.map_err(code).err(),
        update.send().await.map_err(code).err(),
    ];
    assert_eq!(errors, [(); 3].map(|()| Some("ValidationException".to_owned())));
}

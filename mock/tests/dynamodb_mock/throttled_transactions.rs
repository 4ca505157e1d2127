//! The two forms that a transaction's throttle takes.

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::operation::transact_write_items::builders::TransactWriteItemsFluentBuilder;
use aws_sdk_dynamodb::types::{Put, TransactWriteItem};
use ratetwin_mock::dynamodb::{DynamoDb, FaultsFile};
use ratetwin_mock::{Access, Fault, Outcome, ThrottleCode};
use serde_json::json;

use crate::support::{Served, TABLE, code, hit, last, once, running, s, set_up};

const THROTTLED: Fault = Fault::TransactionThrottled { code: ThrottleCode::ThrottlingError, item: 0 };

fn three_puts(client: &Client, table: &str) -> TransactWriteItemsFluentBuilder {
    let put = |pk| {
        let put = Put::builder().table_name(table).item("pk", s(pk)).item("sk", s("w"));
        TransactWriteItem::builder().put(put.build().unwrap()).build()
    };
    client.transact_write_items().set_transact_items(Some(["a", "b", "c"].map(put).into()))
}

#[tokio::test(start_paused = true)]
async fn the_sdk_reads_each_items_reason_and_retries_only_a_plain_throttle() {
    let (mock, _) = running(|_| {});
    for (code, name) in [
        (ThrottleCode::ThrottlingError, "ThrottlingError"),
        (ThrottleCode::ProvisionedThroughputExceeded, "ProvisionedThroughputExceeded"),
    ] {
        for (item, place) in [(0, 0), (1, 1), (3, 2), (u32::MAX, 2)] {
            mock.add_rule(once(Fault::TransactionThrottled { code, item }));
            let error = three_puts(&mock.client(), TABLE).send().await.unwrap_err().into_service_error();
            let TransactWriteItemsError::TransactionCanceledException(error) = error else {
                panic!("{error}")
            };
            let mut expected = [("None", false); 3];
            expected[place] = (name, true);
            let reasons = error.cancellation_reasons().iter();
            assert_eq!(
                Vec::from_iter(reasons.map(|it| (it.code().unwrap(), it.message.is_some()))),
                expected
            );
            assert_eq!((last(&mock).outcome, mock.items(TABLE).len()), (Outcome::NotRun, 0));
        }
    }
    assert_eq!(mock.log().len(), 8);

    mock.add_rule(once(Fault::key_range_throttle(Access::Write)));
    three_puts(&mock.client(), TABLE).send().await.unwrap();
    assert_eq!((mock.log().len(), mock.items(TABLE).len()), (10, 3));
}

#[tokio::test(start_paused = true)]
async fn only_a_transaction_that_reaches_its_items_is_cancelled() {
    let (mock, client) = running(|_| {});
    let with_token = |token| three_puts(&client, TABLE).client_request_token(token).send();
    with_token("applied").await.unwrap();
    mock.add_rule(once(THROTTLED));
    hit(&client, "a").await.unwrap();
    with_token("applied").await.unwrap();
    assert_eq!(
        three_puts(&client, "absent").send().await.map_err(code).unwrap_err(),
        "ResourceNotFoundException"
    );
    assert_eq!(with_token("cancelled").await.map_err(code).unwrap_err(), "TransactionCanceledException");
    with_token("cancelled").await.unwrap();
    assert_eq!(last(&mock).changes.len(), 1);
}

#[test]
fn a_transaction_of_reads_is_cancelled_too() {
    let served = Served::new(|_| {});
    served.mock.add_rule(once(THROTTLED));
    let get = |pk| json!({"Get": {"TableName": TABLE, "Key": {"pk": {"S": pk}, "sk": {"S": "w"}}}});
    let error = served.fails(
        "TransactGetItems",
        json!({"TransactItems": [get("a"), get("b")]}),
        "TransactionCanceledException",
    );
    assert!(error["Message"].as_str().unwrap().ends_with("[ThrottlingError, None]"), "{error}");
    assert_eq!(error["CancellationReasons"][1], json!({"Code": "None"}));
}

#[tokio::test(start_paused = true)]
async fn a_faults_file_can_ask_for_it_on_transactions_alone() {
    let file = |operation: &str| {
        let fault = json!({"transaction_throttled": {"code": "ThrottlingError"}});
        json!({"format": 1, "rules": [{"operation": operation, "fault": fault}]})
            .to_string()
            .parse::<FaultsFile>()
    };
    let mock = DynamoDb::with_faults(file("TransactWriteItems").unwrap());
    three_puts(&set_up(&mock), TABLE).send().await.unwrap_err();
    assert_eq!(last(&mock).fault, Some(THROTTLED));
    assert!(file("UpdateItem").unwrap_err().to_string().ends_with("its operation is not a transaction"));
}

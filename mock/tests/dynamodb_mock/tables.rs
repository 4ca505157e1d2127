//! Housekeeping, and what becomes of tables at a restart.

use aws_sdk_dynamodb::Client;
use ratetwin_mock::dynamodb::DynamoDb;
use ratetwin_mock::{Exchange, Expiry, Moment, Settings};
use serde_json::{Value, json};

use crate::support::{Call, Served, TABLE, add, last, post, set_up};

fn restart(mock: &DynamoDb) {
    mock.control().restart(Settings::default(), Moment::default());
}

/// Adds 1 in `table`, and takes the log.
fn write(mock: &DynamoDb, client: &Client, table: &str) -> Exchange {
    let _call = Call::start(add(client, "a", "w", 9, 60).table_name(table).send());
    mock.control().admit(0, None);
    mock.control().take_log().remove(0)
}

fn indexed(name: &str) -> Value {
    let key = |name, kind| json!({"AttributeName": name, "KeyType": kind});
    let typed = |name, kind| json!({"AttributeName": name, "AttributeType": kind});
    json!({
        "TableName": name,
        "BillingMode": "PAY_PER_REQUEST",
        "DeletionProtectionEnabled": true,
        "KeySchema": [key("pk", "HASH"), key("sk", "RANGE")],
        "AttributeDefinitions": [typed("pk", "S"), typed("sk", "S"), typed("count", "N")],
        "GlobalSecondaryIndexes": [
            {"IndexName": "byCount", "KeySchema": [key("count", "HASH")], "Projection": {"ProjectionType": "ALL"}},
        ],
    })
}

#[test]
fn a_table_is_active_at_once_and_described_the_same_every_time() {
    let [first, second] = [(); 2].map(|()| Served::new(|_| {}));
    let created = first.ok("CreateTable", indexed("wide"));
    assert_eq!(created, second.ok("CreateTable", indexed("wide")));
    assert_eq!(created["TableDescription"]["TableStatus"], "ACTIVE");
    assert_eq!(created["TableDescription"]["GlobalSecondaryIndexes"][0]["IndexStatus"], "ACTIVE");
    assert_eq!(first.ok("DescribeTable", json!({"TableName": "wide"}))["Table"]["TableStatus"], "ACTIVE");
    assert_eq!(first.ok("ListTables", json!({}))["TableNames"], json!([TABLE, "wide"]));
    first.fails("CreateTable", indexed("wide"), "ResourceInUseException");
    assert_eq!(first.mock.log(), []);
}

#[test]
fn ttl_can_be_switched_on_late_and_a_deleted_table_takes_its_items() {
    let served = Served::new(|settings| settings.delete_after_ms = Some(0));
    let put = |id| json!({"TableName": "plain", "Item": {"id": {"S": id}, "until": {"N": "5"}}});
    served.mock.create_table("plain", "id", None, None).unwrap();
    served.ok("PutItem", put("a"));
    assert_eq!(
        (last(&served.mock).changes[0].expiry, served.mock.items("plain").len()),
        (Expiry::Unknown, 1)
    );
    let ttl = json!({"AttributeName": "until", "Enabled": true});
    served.ok("UpdateTimeToLive", json!({"TableName": "plain", "TimeToLiveSpecification": ttl}));
    let described = served.ok("DescribeTimeToLive", json!({"TableName": "plain"}));
    assert_eq!(described["TimeToLiveDescription"]["TimeToLiveStatus"], "ENABLED");
    assert_eq!(served.ok("Scan", json!({"TableName": "plain"}))["Count"], 0);

    served.mock.set_wall_clock(0);
    served.ok("PutItem", put("b"));
    served.ok("DeleteTable", json!({"TableName": "plain"}));
    served.fails("PutItem", put("b"), "ResourceNotFoundException");
    served.mock.create_table("plain", "other", None, None).unwrap();
    served.mock.set_wall_clock(9000);
    assert_eq!(served.mock.items("plain"), []);
}

#[test]
fn a_restart_empties_tables_and_their_indexes() {
    let mock = DynamoDb::gated();
    let (client, server) = (set_up(&mock), mock.serve(0).unwrap());
    assert_eq!(post(server.address(), "CreateTable", &indexed("wide").to_string()).0, 200);
    for table in [TABLE, "wide", TABLE, "wide"] {
        let exchange = write(&mock, &client, table);
        assert_eq!((&*exchange.entries[0], exchange.changes[0].numbers[0].after), ("a | w", Some(1.0)));
        restart(&mock);
    }
    let mut scan = Call::start(client.scan().table_name("wide").index_name("byCount").send());
    mock.control().admit(0, None);
    assert_eq!(scan.answer().unwrap().unwrap().count, 0);
    mock.create_table("wide", "id", None, None).expect("protection does not outlast a restart");
}

#[test]
fn a_left_over_table_is_replaced_unless_it_has_been_written_to_since() {
    let mock = DynamoDb::gated();
    let client = set_up(&mock);
    let create = || mock.create_table(TABLE, "pk", Some("sk"), None);
    assert!(create().unwrap_err().to_string().contains("already exists"));
    restart(&mock);
    assert_eq!((create().is_ok(), create().is_ok()), (true, false));
    restart(&mock);
    assert_eq!(write(&mock, &client, TABLE).changes[0].expiry, Expiry::Unknown);
    assert_eq!((create().is_ok(), mock.items(TABLE).len()), (false, 1));
}

#[test]
fn left_over_tables_do_not_pile_up_and_one_in_use_stays() {
    let mock = DynamoDb::gated();
    let (client, server) = (set_up(&mock), mock.serve(0).unwrap());
    for case in 10..60 {
        mock.create_table(&format!("case{case}"), "id", None, None).unwrap();
        write(&mock, &client, TABLE);
        restart(&mock);
    }
    let expected: Vec<String> = (45..60).map(|case| format!("case{case}")).chain([TABLE.into()]).collect();
    assert_eq!(post(server.address(), "ListTables", "{}").1, json!({"TableNames": expected}).to_string());
}

#[test]
fn a_restart_empties_tables_whose_names_mean_something_to_sqlite() {
    let mock = DynamoDb::gated();
    let client = set_up(&mock);
    for name in ["x\"; --", "ab"] {
        assert!(mock.create_table(name, "pk", Some("sk"), None).is_err(), "{name}");
    }
    for name in ["LIMITS", "_tables", "_config", "_stream_records", "sqlite_master", "select", "a.b-c"] {
        for _ in 0..2 {
            mock.create_table(name, "pk", Some("sk"), None).unwrap();
            assert_eq!(write(&mock, &client, name).changes[0].numbers[0].after, Some(1.0), "{name}");
            assert_eq!(write(&mock, &client, TABLE).changes[0].numbers[0].after, Some(1.0), "{name}");
            restart(&mock);
        }
    }
}

//! Any valid name for a table or an index, and an ARN in place of a table's.

use ratetwin_mock::Fault;
use serde_json::{Value, json};

use crate::support::{Served, TABLE, last, once, post};

const ARN: &str = "arn:aws:dynamodb:eu-west-1:123456789012:table/limits";

fn key() -> Value {
    json!({"pk": {"S": "a"}, "sk": {"S": "w"}})
}

fn item(owner: &str) -> Value {
    json!({"pk": {"S": "a"}, "sk": {"S": "w"}, "owner": {"S": owner}})
}

/// The first index holds whole items, and the others only keys.
fn table(name: &str, [whole, keys, local]: [&str; 3]) -> Value {
    let key = |name, kind| json!({"AttributeName": name, "KeyType": kind});
    let typed = |name| json!({"AttributeName": name, "AttributeType": "S"});
    let index = |name, keys: &[Value], projection| json!({"IndexName": name, "KeySchema": keys, "Projection": {"ProjectionType": projection}});
    json!({
        "TableName": name,
        "BillingMode": "PAY_PER_REQUEST",
        "KeySchema": [key("pk", "HASH"), key("sk", "RANGE")],
        "AttributeDefinitions": [typed("pk"), typed("sk"), typed("owner")],
        "GlobalSecondaryIndexes": [
            index(whole, &[key("sk", "HASH")], "ALL"),
            index(keys, &[key("sk", "HASH")], "KEYS_ONLY"),
        ],
        "LocalSecondaryIndexes": [index(local, &[key("pk", "HASH"), key("owner", "RANGE")], "KEYS_ONLY")],
    })
}

/// One request of each kind on items, which between them leave the table empty.
fn on_items(table: &str) -> Vec<(&'static str, Value)> {
    let one = json!({":one": {"N": "1"}});
    let add = json!({"TableName": table, "Key": key(), "UpdateExpression": "ADD hits :one", "ExpressionAttributeValues": one});
    let keyed = json!({"TableName": table, "Key": key()});
    let query = json!({"TableName": table, "KeyConditionExpression": "pk = :a", "ExpressionAttributeValues": {":a": {"S": "a"}}});
    vec![
        ("PutItem", json!({"TableName": table, "Item": item("one")})),
        ("BatchWriteItem", json!({"RequestItems": {table: [{"PutRequest": {"Item": item("two")}}]}})),
        ("UpdateItem", add.clone()),
        ("UpdateItem", add.clone()),
        ("TransactWriteItems", json!({"TransactItems": [{"Update": add}]})),
        ("GetItem", keyed.clone()),
        ("BatchGetItem", json!({"RequestItems": {table: {"Keys": [key()]}}})),
        ("TransactGetItems", json!({"TransactItems": [{"Get": keyed}]})),
        ("Query", query),
        ("Scan", json!({"TableName": table})),
        ("DeleteItem", keyed),
    ]
}

fn with_figures(mut request: Value) -> Value {
    request["ReturnConsumedCapacity"] = "INDEXES".into();
    request["ReturnItemCollectionMetrics"] = "SIZE".into();
    request
}

/// The replies through a table's whole life, mistakes included.
fn life(served: &Served, name: &str, indexes: [&str; 3]) -> String {
    let named = json!({"TableName": name});
    let ttl =
        json!({"TableName": name, "TimeToLiveSpecification": {"AttributeName": "until", "Enabled": true}});
    let mut requests = vec![
        ("DescribeTable", named.clone()),
        ("CreateTable", table(name, [indexes[0]; 3])),
        ("CreateTable", table(name, indexes)),
        ("CreateTable", table(name, indexes)),
        ("UpdateTimeToLive", ttl.clone()),
        ("DescribeTimeToLive", named.clone()),
        ("DescribeTable", named.clone()),
        ("PutItem", json!({"TableName": name, "Item": item("")})),
        ("PutItem", json!({"TableName": name, "Item": item("one")})),
        ("BatchGetItem", json!({"RequestItems": {name: {"Keys": []}}})),
        ("Scan", json!({"TableName": name, "IndexName": "Absent"})),
    ];
    requests.extend(indexes.map(|index| ("Scan", json!({"TableName": name, "IndexName": index}))));
    requests.extend(on_items(name));
    requests.extend([("DeleteTable", named.clone()), ("DeleteTable", named), ("UpdateTimeToLive", ttl)]);
    requests.extend(on_items(name));
    let send = |(operation, request): (&str, Value)| {
        let (status, reply) = post(served.server.address(), operation, &with_figures(request).to_string());
        format!("{operation} {status} {reply}\n")
    };
    requests.into_iter().map(send).collect()
}

#[test]
fn a_table_behaves_alike_under_any_valid_name() {
    let served = Served::new(|_| {});
    served.ok("PutItem", json!({"TableName": TABLE, "Item": item("first")}));
    let usual = life(&served, "ttt", ["index1", "index2", "index3"]);
    for shown in [
        "Table: ttt not found",
        "Duplicate index name: index1",
        "already exists: ttt",
        "IndexName: index3",
        "specified index: Absent",
        "RequestItems.ttt.member",
        r#""IndexArn":"arn:aws:dynamodb:us-east-1:000000000000:table/ttt/index/index2""#,
        r#""GlobalSecondaryIndexes":{"index1":{"#,
        r#""ItemCollectionMetrics":{"ttt":["#,
        r#""Responses":{"ttt":[{"hits":{"N":"3"}"#,
    ] {
        assert!(usual.contains(shown), "no {shown} in {usual}");
    }
    assert!(!usual.contains("alias"), "{usual}");

    let longest = "N".repeat(255);
    for name in ["Limits", "sqlite_x", "_tables", "_config", "json_each", "...", "Items", &longest] {
        let expected = (usual.replace("ttt", name).replace("index1", "BY-sk"))
            .replace("index2", "by-sk")
            .replace("index3", &longest);
        assert_eq!(life(&served, name, ["BY-sk", "by-sk", &longest]), expected);
        assert_eq!(served.ok("GetItem", json!({"TableName": TABLE, "Key": key()}))["Item"], item("first"));
    }
}

#[test]
fn tables_that_differ_in_case_keep_their_own_items_and_are_listed_in_byte_order() {
    let served = Served::new(|_| {});
    served.fails("DeleteTable", json!({"TableName": "Limits"}), "ResourceNotFoundException");
    let names = ["LIMITS", "Limits", "_tables", TABLE, "sqlite_x"];
    for name in names.into_iter().rev().filter(|&name| name != TABLE) {
        served.mock.create_table(name, "pk", Some("sk"), None).unwrap();
    }
    let puts = names.map(|name| json!({"Put": {"TableName": name, "Item": item(name)}}));
    served.ok("TransactWriteItems", json!({"TransactItems": puts}));
    let keys = Value::from_iter(names.map(|name| (name, json!({"Keys": [key()]}))));
    let held = Value::from_iter(names.map(|name| (name, json!([item(name)]))));
    assert_eq!(served.ok("BatchGetItem", json!({"RequestItems": keys}))["Responses"], held);

    assert_eq!(served.ok("ListTables", json!({})), json!({"TableNames": names}));
    assert_eq!(
        served.ok("ListTables", json!({"ExclusiveStartTableName": "Lim", "Limit": 2})),
        json!({"TableNames": ["Limits", "_tables"], "LastEvaluatedTableName": "_tables"})
    );
    assert_eq!(
        served.ok("ListTables", json!({"ExclusiveStartTableName": "_tables", "Limit": 2})),
        json!({"TableNames": [TABLE, "sqlite_x"]})
    );
    served.fails("ListTables", json!({"Limit": 0}), "ValidationException");
}

#[test]
fn a_name_may_be_spelt_with_escapes_and_a_request_must_be_an_object() {
    let served = Served::new(|_| {});
    let send = |operation, body| post(served.server.address(), operation, body).0;
    assert_eq!(send("Scan", r#" { "Table\u004eame" : "\u006cimits" } "#), 200);
    assert_eq!(send("DeleteTable", r#"["limits"]"#), 400);
}

#[test]
fn an_arn_stands_for_its_table_in_every_request_on_items() {
    let [by_name, by_arn] = [(); 2].map(|()| Served::new(|_| {}));
    for dress in [with_figures, |request| request] {
        for ((operation, named), (_, with_arn)) in on_items(TABLE).into_iter().zip(on_items(ARN)) {
            let expected = by_name.ok(operation, dress(named)).to_string().replace(TABLE, ARN);
            assert_eq!(by_arn.ok(operation, dress(with_arn)).to_string(), expected);
            let [expected, logged] = [&by_name, &by_arn].map(|served| last(&served.mock));
            assert_eq!((logged.entries, logged.changes), (expected.entries, expected.changes));
            assert_eq!(by_arn.mock.items(ARN), by_name.mock.items(TABLE));
        }
    }
}

#[test]
fn an_arn_stands_for_its_table_in_every_request_on_tables() {
    let served = Served::new(|_| {});
    let created = served.ok("CreateTable", table(&ARN.replace(TABLE, "Other"), ["one", "two", "three"]));
    assert_eq!(created["TableDescription"]["TableName"], "Other");
    let mut named = json!({"TableName": created["TableDescription"]["TableArn"]});
    assert_eq!(served.ok("DescribeTable", named.clone())["Table"]["TableName"], "Other");
    named["TimeToLiveSpecification"] = json!({"AttributeName": "until", "Enabled": true});
    served.ok("UpdateTimeToLive", named.clone());
    assert_eq!(
        served.ok("DescribeTimeToLive", named.clone())["TimeToLiveDescription"]["AttributeName"],
        "until"
    );
    served.ok("DeleteTable", named);
    assert_eq!(served.ok("ListTables", json!({}))["TableNames"], json!([TABLE]));
}

#[test]
fn a_rule_and_a_request_may_each_give_the_name_or_the_arn() {
    let served = Served::new(|_| {});
    for (in_rule, in_request) in [(TABLE, ARN), (ARN, TABLE)] {
        served.mock.add_rule(once(Fault::MissingTable).table(in_rule).key_contains("w"));
        served.fails("GetItem", json!({"TableName": in_request, "Key": key()}), "ResourceNotFoundException");
    }
}

#[test]
fn one_table_under_both_spellings_is_one_table() {
    let served = Served::new(|_| {});
    let put = |table| json!({"Put": {"TableName": table, "Item": item("one")}});
    served.fails(
        "TransactWriteItems",
        json!({"TransactItems": [put(TABLE), put(ARN)]}),
        "ValidationException",
    );
    let write = |pk| json!([{"PutRequest": {"Item": {"pk": {"S": pk}, "sk": {"S": "w"}}}}]);
    served.fails(
        "BatchWriteItem",
        json!({"RequestItems": {TABLE: write("a"), ARN: write("b")}}),
        "ValidationException",
    );
    assert_eq!(served.mock.items(TABLE), []);
}

#[test]
fn what_is_not_a_tables_arn_is_refused() {
    let served = Served::new(|_| {});
    for (part, wrong) in [
        (TABLE, "limits/index/one"),
        (TABLE, ""),
        ("dynamodb", "s3"),
        ("123456789012", "123"),
        ("eu-west-1", ""),
        ("eu-west-1", &"r".repeat(1024)),
    ] {
        served.fails("Scan", json!({"TableName": ARN.replace(part, wrong)}), "ValidationException");
    }
    served.fails("Scan", json!({"TableName": TABLE, "IndexName": ARN}), "ValidationException");
    served.fails("Scan", json!({"TableName": ARN.replace(TABLE, "absent")}), "ResourceNotFoundException");
}

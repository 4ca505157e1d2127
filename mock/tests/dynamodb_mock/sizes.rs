//! Oversized requests, and the memory that the mock holds. An in-process mock runs on the test's thread,
//! where allocations are counted.

use std::sync::Arc;

use allocation_counter::measure;
use aws_sdk_dynamodb::types::{AttributeValue, Put, TransactWriteItem};
use ratetwin_mock::dynamodb::DynamoDb;
use ratetwin_mock::{Control, Moment, Settings};
use serde_json::{Value, json};

use crate::support::{Call, Served, TABLE, add, idle, n, post, s, set_up};

fn repeated(text: &str, times: usize) -> String {
    format!("[{}]", vec![text; times].join(","))
}

fn put(key: &str, value: &str) -> String {
    format!(r#""TableName":"limits","Item":{{"pk":{{"S":"{key}"}},"sk":{{"S":"w"}},"v":{value}}}"#)
}

/// Each body ends in a syntax error, which a parser that went on to the end would report instead.
#[test]
fn an_oversized_request_gets_dynamodbs_error_before_its_end_is_read() {
    let served = Served::new(|_| {});
    let numbers = |count| format!(r#"{{"L":{}}}"#, repeated(r#"{"N":"1"}"#, count));
    let text = |bytes| format!(r#"{{"S":"{}"}}"#, "x".repeat(bytes));
    let actions =
        |kind, value: &str, count| repeated(&format!(r#"{{"{kind}":{{{}}}}}"#, put("a", value)), count);
    let batch = |value: &str, count| {
        format!(r#""RequestItems":{{"limits":{}}}"#, actions("PutRequest", value, count))
    };
    let transaction = |value: &str, count| format!(r#""TransactItems":{}"#, actions("Put", value, count));
    let item_size = "Item size has exceeded the maximum allowed size";
    for (operation, members, message) in [
        ("PutItem", put("a", &numbers(140_000)), item_size),
        (
            "PutItem",
            put("a", &format!(r#"{{"M":{{"m":{{"NS":{}}}}}}}"#, repeated("\"1\"", 210_000))),
            item_size,
        ),
        ("BatchWriteItem", batch(&numbers(140_000), 1), item_size),
        ("TransactWriteItems", transaction(&numbers(140_000), 1), item_size),
        ("TransactWriteItems", transaction(&text(400_000), 11), "cannot be larger than 4 MB"),
        ("TransactWriteItems", transaction(&text(5_000), 101), "less than or equal to 100"),
        ("BatchWriteItem", batch(&text(20_000), 26), "less than or equal to 25"),
        (
            "BatchGetItem",
            format!(r#""RequestItems":{{"t":{{"Keys":{}}}}}"#, repeated("{}", 200_000)),
            "equal to 100",
        ),
        (
            "UpdateItem",
            format!(r#""ExpressionAttributeValues":{{":v":{}}}"#, numbers(700_000)),
            "exceeds max size",
        ),
        (
            "Query",
            format!(r#""KeyConditionExpression":"{}""#, "=".repeat(500_000)),
            "Expression size has exceeded",
        ),
        ("PutItem", put("a", &repeated("0", 500_000)), "500000 JSON values"),
    ] {
        let (status, reply) = post(served.server.address(), operation, &format!("{{{members},!"));
        assert!(
            status == 400 && reply.contains("ValidationException") && reply.contains(message),
            "{reply:.300}"
        );
    }
    for operation in ["GetItem", "CreateTable"] {
        let (_, reply) =
            post(served.server.address(), operation, &format!(r#"{{"Key":{}}}"#, repeated("0", 500_000)));
        assert!(reply.contains("500000 JSON values"), "{reply:.300}");
    }
}

#[test]
fn an_item_of_exactly_400_kb_is_stored_and_one_byte_more_is_not() {
    let served = Served::new(|_| {});
    let mixed = json!({"M": {"é": {"L": [
        {"N": "-0012.3400e5"}, {"N": "0.000"}, {"NS": ["100", "0.001"]}, {"B": "AA=="}, {"BS": ["AAA=", "AAAA"]},
        {"SS": ["a\n", ""]}, {"BOOL": false}, {"NULL": true},
    ]}}});
    let mut item =
        json!({"pk": {"S": "a"}, "sk": {"S": "w"}, "v": {"L": vec![mixed; 5_000]}, "pad": {"S": ""}});
    let room = (400 << 10) - dynoxide::types::item_size(&serde_json::from_value(item.clone()).unwrap());
    item["pad"]["S"] = "x".repeat(room).into();
    served.ok("PutItem", json!({"TableName": TABLE, "Item": item}));
    item["pad"]["S"] = "x".repeat(room + 1).into();
    served.fails("PutItem", json!({"TableName": TABLE, "Item": item}), "ValidationException");
}

struct Gated {
    mock: DynamoDb,
    control: Arc<dyn Control>,
}

impl Gated {
    fn start(stale_ms: Option<u64>) -> (Self, aws_sdk_dynamodb::Client) {
        let (mock, mut settings) = (DynamoDb::gated(), Settings::default());
        settings.stale_ms = stale_ms;
        let control = mock.control();
        control.restart(settings, Moment::default());
        let client = set_up(&mock);
        (Self { mock, control }, client)
    }

    fn admit<T>(&self, mut call: Call<T>) -> T {
        let std::task::Poll::Ready((request, _)) = self.control.poll_arrival(&mut idle()) else { panic!() };
        self.control.admit(request, None);
        call.answer().unwrap()
    }
}

#[tokio::test]
async fn an_oversized_item_is_refused_in_little_memory() {
    let (gated, client) = Gated::start(None);
    let put = client.put_item().table_name(TABLE).item("pk", s("a")).item("sk", s("w"));
    let put = put.item("v", AttributeValue::L(vec![n(1); 200_000]));
    let used = measure(|| assert!(gated.admit(Call::start(put.send())).is_err()));
    assert!(used.bytes_max < 50 << 20, "{used:?}");

    let put = client.put_item().table_name(TABLE).item("v", s(&"x".repeat(16 << 20)));
    assert_eq!(put.send().await.unwrap_err().raw_response().unwrap().status().as_u16(), 413);
}

#[tokio::test]
async fn a_token_holds_little_memory_however_large_its_transaction() {
    let (gated, client) = Gated::start(None);
    let put = Put::builder()
        .table_name(TABLE)
        .item("pk", s("a"))
        .item("sk", s("w"))
        .item("v", s(&"x".repeat(2_000)));
    let action = TransactWriteItem::builder().put(put.build().unwrap()).build();
    let send = |tokens: std::ops::Range<u32>| {
        for token in tokens {
            let call = client.transact_write_items().client_request_token(format!("{token:036}"));
            gated.admit(Call::start(call.transact_items(action.clone()).send())).unwrap();
        }
        gated.control.take_log();
    };
    send(0..1);
    let held = measure(|| send(1..301)).bytes_current;
    assert!(held < 300 * 250, "{held}");
}

#[tokio::test]
async fn a_flood_holds_as_much_memory_for_its_last_keys_as_for_earlier_ones() {
    for in_one_item in [false, true] {
        let (gated, client) = Gated::start(Some(1_000));
        let flood = |round: usize| {
            for key in (round * 100..).take(100).map(|key| format!("key{key:04}")) {
                let call = add(&client, if in_one_item { "all" } else { &key }, "w", 5, 9);
                let call = if in_one_item { call.expression_attribute_names("#count", key) } else { call };
                gated.admit(Call::start(call.send())).unwrap();
            }
        };
        let held = [0, 1, 2, 3].map(|round| measure(|| flood(round)).bytes_current);
        assert!(held[3] < 100 * 1_500, "{held:?}");
        let changes = gated.control.take_log().pop().unwrap().changes;
        assert_eq!(changes[0].numbers.len(), if in_one_item { 1 } else { 2 });
        let attributes = |item: &std::collections::BTreeMap<String, Value>| item.len() - 3;
        assert_eq!(gated.mock.items(TABLE).iter().map(attributes).sum::<usize>(), 400);
    }
}

//! The mock over HTTP, bad requests included.

use std::future::poll_fn;
use std::io::Write;
use std::net::TcpStream;

use ratetwin_mock::dynamodb::DynamoDb;
use ratetwin_mock::{Fault, Outcome};
use serde_json::{Value, json};

use crate::support::{Served, TABLE, exchange, head, last, once, post, set_up};

fn item() -> Value {
    json!({"TableName": TABLE, "Item": {"pk": {"S": "a"}, "sk": {"S": "w"}}})
}

fn put() -> Vec<u8> {
    let body = item().to_string();
    (head("PutItem", body.len()) + &body).into_bytes()
}

#[test]
fn it_listens_on_loopback_until_dropped() {
    let mock = DynamoDb::new();
    let server = mock.serve(0).unwrap();
    let address = server.address();
    assert_eq!(server.url(), format!("http://127.0.0.1:{}", address.port()));
    assert_eq!(mock.serve(address.port()).unwrap_err().kind(), std::io::ErrorKind::AddrInUse);
    let mut open = TcpStream::connect(address).unwrap();
    drop(server);
    assert_eq!(std::io::Read::read(&mut open, &mut [0]).unwrap_or(0), 0);
}

#[test]
fn a_broken_transport_closes_the_connection_with_no_reply() {
    let served = Served::new(|_| {});
    for fault in [Fault::Dropped { applied: false }, Fault::Timeout { ms: 5, applied: true }] {
        served.mock.add_rule(once(fault));
        assert_eq!(exchange(served.server.address(), &put()), "");
    }
    assert_eq!(served.mock.items(TABLE).len(), 1);
    served.mock.add_rule(once(Fault::SlowRequest { ms: 5 }));
    served.ok("PutItem", item());
}

#[tokio::test]
async fn hanging_up_does_not_recall_a_request() {
    let mock = DynamoDb::gated();
    set_up(&mock);
    let (server, control) = (mock.serve(0).unwrap(), mock.control());
    for expected in 0..20 {
        TcpStream::connect(server.address()).unwrap().write_all(&put()).unwrap();
        let (id, _) = poll_fn(|context| control.poll_arrival(context)).await;
        control.admit(id, None);
        assert_eq!((id, last(&mock).outcome), (expected, Outcome::Done));
    }
}

#[test]
fn an_oversized_body_is_refused_unread() {
    let served = Served::new(|_| {});
    let response = exchange(served.server.address(), head("PutItem", (16 << 20) + 1).as_bytes());
    assert!(
        response.starts_with("HTTP/1.1 413") && response.contains("16777216 bytes at most"),
        "{response}"
    );
}

#[test]
fn bad_requests_get_errors_and_change_nothing() {
    let served = Served::new(|_| {});
    let with = |member: &str, value: Value| {
        let mut body = item();
        body[member] = value;
        body.to_string()
    };
    let nested = |open: &str, close: &str, depth| {
        let condition = format!("{}attribute_exists(pk){}", open.repeat(depth), close.repeat(depth));
        with("ConditionExpression", condition.into())
    };
    let deep_value = format!(r#"{{"TableName":"limits","Item":{{"a":{}"#, r#"{"L":["#.repeat(100_000));
    for (operation, body, code) in [
        ("PutItem", String::new(), "SerializationException"),
        ("PutItem", "{\"TableName\":".into(), "SerializationException"),
        ("PutItem", deep_value, "SerializationException"),
        ("PutItem", "{}".into(), "ValidationException"),
        ("PutItem", with("TableName", 7.into()), "SerializationException"),
        ("PutItem", with("TableName", "absent".into()), "ResourceNotFoundException"),
        ("PutItem", with("Item", json!({"pk": {"S": "a"}})), "ValidationException"),
        ("PutItem", with("Item", json!({"pk": {"N": "1e99999999999"}, "sk": {}})), "ValidationException"),
        ("PutItem", nested("(", ")", 2000), "ValidationException"),
        ("PutItem", nested("NOT ", "", 100_000), "ValidationException"),
        ("BatchWriteItem", "{}".into(), "ValidationException"),
        ("CreateTable", "[".into(), "SerializationException"),
        ("ExecuteStatement", "{}".into(), "UnknownOperationException"),
        ("", String::new(), "UnknownOperationException"),
    ] {
        let (status, reply) = post(served.server.address(), operation, &body);
        assert!(
            status == 400 && reply.contains(code) && !reply.contains("VALIDATION"),
            "{body:.80}: {reply:.300}"
        );
    }
    assert!(served.mock.log().iter().all(|exchange| exchange.outcome == Outcome::Rejected));
    assert_eq!(served.ok("Scan", json!({"TableName": TABLE}))["Count"], 0);
    assert!(exchange(served.server.address(), b"not HTTP\r\n\r\n").starts_with("HTTP/1.1 400"));
}

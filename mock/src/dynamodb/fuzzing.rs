//! The bodies of ratetwin's own fuzz targets for the DynamoDB mock. This is not public API.

use std::cell::RefCell;

use bytes::Bytes;
use serde_json::{Value, json};

use super::engine::WireEngine;
use super::wire::{Reply, Request};
use super::{DynamoDb, FaultsFile};
use crate::engine::Engine;
use crate::{Access, Fault, Malformation, Moment, Outcome, Settings};

const TABLE: &str = r#"{"TableName": "limits", "BillingMode": "PAY_PER_REQUEST",
    "KeySchema": [{"AttributeName": "pk", "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}],
    "AttributeDefinitions": [{"AttributeName": "pk", "AttributeType": "S"}, {"AttributeName": "sk", "AttributeType": "S"}]}"#;

fn assert_json(reply: &Reply) {
    let body: Value = serde_json::from_slice(&reply.body).expect("a reply is JSON");
    assert!(body.is_object() && (reply.status == 200) != body["__type"].is_string(), "{body}");
}

/// A file is refused in one printable line, or else makes a mock that deals with every request.
pub fn faults_file(bytes: &[u8]) {
    let file = match FaultsFile::parse(bytes) {
        Ok(file) => file,
        Err(error) => return assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    let _context = runtime.as_ref().expect("a runtime starts").enter();
    let mock = DynamoDb::with_faults(file);
    let key = json!({"pk": {"S": "alice"}, "sk": {"S": "b"}});
    let read = json!({"TableName": "limits", "Key": key});
    let write = json!({
        "TableName": "limits", "Key": key, "UpdateExpression": "ADD n :one",
        "ConditionExpression": "attribute_not_exists(m)", "ExpressionAttributeValues": {":one": {"N": "1"}},
    });
    for (operation, body) in [("UpdateItem", &write), ("UpdateItem", &write), ("GetItem", &read)] {
        // One poll sends it. A reply that a rule delays is not waited for.
        let sending = std::pin::pin!(mock.send(Request::new(operation, body.to_string().into())));
        let context = &mut std::task::Context::from_waker(std::task::Waker::noop());
        if let std::task::Poll::Ready(Ok(reply)) = sending.poll(context) {
            assert_json(&reply);
        }
    }
    assert_eq!(mock.log().len(), 3);
}

/// One request a line, a second apart: its operation, a space and its body. A mark before the
/// operation adds a fault. The table `limits` is there from the start.
pub fn requests(bytes: &[u8]) {
    thread_local! {
        static ENGINE: RefCell<WireEngine> = RefCell::new(WireEngine::new());
    }
    ENGINE.with_borrow_mut(|engine| {
        let settings = Settings { stale_ms: Some(1_500), delete_after_ms: Some(0), partitions: None };
        engine.restart(settings, Moment::default());
        assert_eq!(engine.keep_house("CreateTable", TABLE.as_bytes(), Moment::default()).status, 200);
        for (second, line) in (0..).zip(bytes.split(|&byte| byte == b'\n')) {
            run_line(engine, line, Moment { elapsed_ms: second * 1_000, wall_ms: second * 1_000 });
        }
    });
}

fn run_line(engine: &mut WireEngine, line: &[u8], now: Moment) {
    let (fault, line) = match line {
        [b'!', rest @ ..] => (Some(Fault::ConditionFails), rest),
        [b'"', rest @ ..] => (Some(Fault::Malformed(Malformation::Text)), rest),
        [b'-', rest @ ..] => (Some(Fault::Malformed(Malformation::Negative)), rest),
        [b'.', rest @ ..] => (Some(Fault::Malformed(Malformation::Fraction)), rest),
        _ => (None, line),
    };
    let (operation, body) = line.split_at(line.iter().position(|&byte| byte == b' ').unwrap_or(0));
    let request = Request::new(&String::from_utf8_lossy(operation), Bytes::copy_from_slice(body));
    engine.advance(now);
    let access = engine.describe(&request).map(|description| description.access);
    let fault = fault.filter(|fault| engine.can_meet(&request, fault));
    let effect = engine.execute(&request, now, fault.as_ref());

    assert_json(&effect.reply);
    assert!(effect.reply.status < 500, "only a fault fails the server: {:?}", effect.reply.body);
    let may_change = access == Some(Access::Write) && effect.outcome == Outcome::Done;
    assert!(may_change || effect.changes.is_empty(), "{:?} changed {:?}", effect.outcome, effect.changes);
}

//! The shortcut gives the replies, changes and costs that dynoxide gives.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::dynamodb::engine::WireEngine;
use crate::dynamodb::wire::Request;
use crate::engine::Engine;
use crate::{Moment, Settings};

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// Mostly one of `usual`.
fn mostly<T: Clone>(rng: &mut Rng, usual: &[T], odd: &[T]) -> T {
    let choices = if rng.u8(..25) == 0 { odd } else { usual };
    pick(rng, choices)
}

fn name(rng: &mut Rng) -> &'static str {
    mostly(rng, &["#a", "#a", "b", "c", "#dotted"], &["id", "count", "b.c", "c[0]", "#undefined"])
}

fn operand(rng: &mut Rng) -> String {
    let value = pick(rng, &[":x", ":y"]);
    let defaulted = format!("if_not_exists({}, {value})", name(rng));
    let name = name(rng).to_owned();
    pick(rng, &[value.to_owned(), name, defaulted.clone(), defaulted])
}

fn update_expression(rng: &mut Rng) -> String {
    let add = |rng: &mut Rng| format!("{} {}", name(rng), mostly(rng, &[":x", ":y"], &["b"]));
    let set = |rng: &mut Rng| {
        let rest = format!("{}{}", mostly(rng, &[" + ", " - "], &["+", "-"]), operand(rng));
        format!("{} = {}{}", name(rng), operand(rng), pick(rng, &["", &rest]))
    };
    match rng.u8(..12) {
        0..=2 => format!("ADD {}", add(rng)),
        3 | 4 => format!("SET {}", set(rng)),
        5 => format!("ADD {}, {}", add(rng), add(rng)),
        6 | 7 => format!("SET {}, {}", set(rng), set(rng)),
        8 | 9 => format!("ADD {} SET {}", add(rng), set(rng)),
        10 => format!("SET {} ADD {}", set(rng), add(rng)),
        _ => format!("SET {} {} b", set(rng), pick(rng, &["REMOVE", "remove"])),
    }
}

fn condition(rng: &mut Rng) -> String {
    let test = match rng.u8(..5) {
        0 => format!("attribute_exists({})", name(rng)),
        1 => format!("attribute_not_exists({})", name(rng)),
        _ => format!("{} {} :y", name(rng), mostly(rng, &["<", "<=", "=", ">=", ">"], &["<>"])),
    };
    let (open, close) = mostly(rng, &[("", "")], &[("(", ")"), ("NOT ", "")]);
    let joint = mostly(rng, &["OR", "OR", "AND"], &["or", "and"]);
    let rest = if rng.bool() { format!(" {joint} {}", condition(rng)) } else { String::new() };
    format!("{open}{test}{rest}{close}")
}

fn value(rng: &mut Rng) -> Value {
    let misspelt = ["0.5", "01", "+1", "-0", "1e1", "x"];
    let signed = ["9223372036854775807", "-9223372036854775808"];
    let unsigned =
        ["18446744073709551614", "18446744073709551615", "-18446744073709551615", "18446744073709551616"];
    let odd = [&misspelt[..], &signed, &unsigned].concat();
    let number = json!({"N": mostly(rng, &["0", "1", "1", "2", "3", "-1", "100"], &odd)});
    mostly(rng, &[number], &[json!({"S": "1"}), json!({"N": "1", "S": "1"})])
}

fn key(rng: &mut Rng) -> Value {
    let text = |length: usize| json!({"id": {"S": "k".repeat(length)}});
    let odd = [
        text(0),
        text(2048),
        text(2049),
        json!({"id": {"N": "1"}}),
        json!({"id": {"S": "k"}, "b": {"N": "1"}}),
    ];
    mostly(rng, &[text(1), text(2)], &odd)
}

fn update(rng: &mut Rng, shape: &Value) -> Value {
    let (text, mut body) = (shape.to_string(), shape.clone());
    let used = |placeholder: &&str| text.contains(placeholder);
    let mut values: Map<_, _> =
        [":x", ":y"].into_iter().filter(used).map(|name| (name.into(), value(rng))).collect();
    let mut names: Map<_, _> = [("#a", mostly(rng, &["a"], &["b", "id"])), ("#dotted", "b.c")]
        .into_iter()
        .filter(|(placeholder, _)| used(placeholder))
        .map(|(placeholder, name)| (placeholder.into(), name.into()))
        .collect();
    match rng.u8(..100) {
        0 => drop(values.insert(":unused".into(), value(rng))),
        1 => drop(names.insert("#unused".into(), "a".into())),
        2 => drop(values.remove(":y")),
        _ => {}
    }
    if !names.is_empty() || rng.u8(..50) == 0 {
        body["ExpressionAttributeNames"] = names.into();
    }
    (body["Key"], body["ExpressionAttributeValues"]) = (key(rng), values.into());
    body
}

fn table() -> Value {
    json!({
        "TableName": "things",
        "BillingMode": "PAY_PER_REQUEST",
        "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
        "AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "S"}],
    })
}

#[test]
fn an_expired_item_is_gone_whichever_of_its_versions_dynoxide_saw() {
    let mut engine = WireEngine::new();
    let (start, end) = (Moment::default(), Moment { elapsed_ms: 9_000, wall_ms: 9_000 });
    engine.restart(Settings { delete_after_ms: Some(0), ..Settings::default() }, start);
    let ttl =
        json!({"TableName": "things", "TimeToLiveSpecification": {"AttributeName": "ends", "Enabled": true}});
    let add = |id| {
        json!({
            "TableName": "things",
            "Key": {"id": {"S": id}},
            "UpdateExpression": "ADD ends :x",
            "ExpressionAttributeValues": {":x": {"N": "1"}},
        })
    };
    let updates = ["seen", "seen", "seen", "unseen", "unseen"].map(|id| ("UpdateItem", add(id)));
    for (operation, body) in [("CreateTable", table()), ("UpdateTimeToLive", ttl)].into_iter().chain(updates)
    {
        assert_eq!(
            engine.execute(&Request::new(operation, body.to_string().into()), start, None).reply.status,
            200
        );
    }
    assert!(engine.store.has_unsaved());
    engine.advance(end);
    let scan = engine.execute(&Request::new("Scan", r#"{"TableName": "things"}"#.into()), end, None);
    let scan: Value = serde_json::from_slice(&scan.reply.body).unwrap();
    assert_eq!(scan["Count"], 0);
}

#[test]
fn the_shortcut_agrees_with_dynoxide() {
    let table = table();
    let [mut quick, mut slow] = [WireEngine::new(), WireEngine::new()];
    let run = |engine: &mut WireEngine, operation: &str, body: &Value| {
        let effect =
            engine.execute(&Request::new(operation, body.to_string().into()), Moment::default(), None);
        (effect.reply.status, effect.reply.body, effect.outcome, effect.changes, effect.half_units)
    };
    assert_eq!(run(&mut quick, "CreateTable", &table), run(&mut slow, "CreateTable", &table));
    let (rng, mut taken, mut reads) = (&mut Rng::with_seed(1), 0, 0);
    let shapes = if std::env::var_os("LONG_SWEEPS").is_some() { 1500 } else { 300 };
    for _ in 0..shapes {
        let shape = json!({
            "TableName": "things",
            "UpdateExpression": update_expression(rng),
            "ConditionExpression": (rng.u8(..4) > 0).then(|| condition(rng)),
            "ReturnValues": mostly(rng, &[None, Some("NONE"), Some("UPDATED_NEW"), Some("ALL_NEW")], &[Some("ALL_OLD")]),
            "ReturnValuesOnConditionCheckFailure": pick(rng, &[None, Some("NONE"), Some("ALL_OLD")]),
        });
        for _ in 0..14 {
            let (operation, mut body) = match rng.u8(..14) {
                0 => ("DeleteItem", json!({"TableName": "things", "Key": key(rng)})),
                1 => ("Scan", json!({"TableName": "things"})),
                2 | 3 => {
                    ("GetItem", json!({"TableName": "things", "Key": key(rng), "ConsistentRead": rng.bool()}))
                }
                _ => ("UpdateItem", update(rng, &shape)),
            };
            let answer = run(&mut quick, operation, &body);
            // This changes no reply, and is beyond the shortcut.
            body["ReturnConsumedCapacity"] = "NONE".into();
            assert_eq!(answer, run(&mut slow, operation, &body), "{operation} {body}");
            taken += usize::from(!answer.3.is_empty() && quick.store.has_unsaved());
            reads += usize::from(operation == "GetItem" && quick.store.has_unsaved());
            assert!(!slow.store.has_unsaved());
        }
    }
    assert!(taken > shapes, "the shortcut made only {taken} changes");
    assert!(reads > shapes / 5, "the shortcut read only {reads} items that dynoxide had yet to be given");
}

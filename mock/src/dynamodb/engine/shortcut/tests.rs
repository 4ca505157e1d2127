//! The shortcut gives the replies, changes and costs that dynoxide gives.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::Moment;
use crate::dynamodb::engine::WireEngine;
use crate::dynamodb::wire::Request;
use crate::engine::Engine;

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
    let odd = ["0.5", "01", "+1", "-0", "1e1", "9223372036854775807", "-9223372036854775808", "x"];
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

#[test]
fn the_shortcut_agrees_with_dynoxide() {
    let table = json!({
        "TableName": "things",
        "BillingMode": "PAY_PER_REQUEST",
        "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
        "AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "S"}],
    });
    let [mut quick, mut slow] = [WireEngine::new(), WireEngine::new()];
    let run = |engine: &mut WireEngine, operation: &str, body: &Value| {
        let effect =
            engine.execute(&Request::new(operation, body.to_string().into()), Moment::default(), None);
        (effect.reply.status, effect.reply.body, effect.outcome, effect.changes, effect.half_units)
    };
    assert_eq!(run(&mut quick, "CreateTable", &table), run(&mut slow, "CreateTable", &table));
    let (rng, mut taken) = (&mut Rng::with_seed(1), 0);
    for _ in 0..1500 {
        let shape = json!({
            "TableName": "things",
            "UpdateExpression": update_expression(rng),
            "ConditionExpression": (rng.u8(..4) > 0).then(|| condition(rng)),
            "ReturnValues": mostly(rng, &[None, Some("NONE"), Some("UPDATED_NEW"), Some("ALL_NEW")], &[Some("ALL_OLD")]),
            "ReturnValuesOnConditionCheckFailure": pick(rng, &[None, Some("NONE"), Some("ALL_OLD")]),
        });
        for _ in 0..12 {
            let (operation, body) = match rng.u8(..12) {
                0 => ("DeleteItem", json!({"TableName": "things", "Key": key(rng)})),
                1 => ("Scan", json!({"TableName": "things"})),
                _ => ("UpdateItem", update(rng, &shape)),
            };
            slow.shortcuts = super::Shortcuts::default();
            let answer = run(&mut quick, operation, &body);
            assert_eq!(answer, run(&mut slow, operation, &body), "{operation} {body}");
            taken += usize::from(!answer.3.is_empty() && quick.store.has_unsaved());
            assert!(!slow.store.has_unsaved());
        }
    }
    assert!(taken > 1500, "the shortcut made only {taken} changes");
}

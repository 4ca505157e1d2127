//! The same generated requests go to the mock and to dynalite, an independent implementation.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr};
use std::process::{Child, Command, Stdio};

use fastrand::Rng;
use ratetwin_mock::dynamodb::DynamoDb;
use serde_json::{Value, json};

use crate::peers::peer;
use crate::requests::{TABLE, create_table, generate};
use crate::support::post;

const STEPS: usize = 3000;

struct Dynalite {
    process: Child,
    address: SocketAddr,
}

impl Dynalite {
    fn start(mut command: Command) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut port = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut port).unwrap();
        Self { process, address: (Ipv4Addr::LOCALHOST, port.trim().parse().expect("dynalite's port")).into() }
    }
}

impl Drop for Dynalite {
    fn drop(&mut self) {
        // Waiting closes its standard input, at which it exits.
        let _ = self.process.wait();
    }
}

fn sort(list: Option<&mut Value>) {
    if let Some(Value::Array(list)) = list {
        list.sort_by_key(Value::to_string);
    }
}

fn sort_sets(value: &mut Value) {
    sort(value.get_mut("SS"));
    match value {
        Value::Array(list) => list.iter_mut().for_each(sort_sets),
        Value::Object(members) => members.values_mut().for_each(sort_sets),
        _ => {}
    }
}

/// The reply without what DynamoDB leaves open: the order of sets, scans and batches, and errors' wording.
/// Empty `Attributes` count as absent.
fn ask(address: SocketAddr, operation: &str, body: &Value) -> (Value, String) {
    let (status, text) = post(address, operation, &body.to_string());
    let mut reply: Value = serde_json::from_str(&text).unwrap();
    if status != 200 {
        return (
            json!({"status": status, "error": reply["__type"].as_str().unwrap().split('#').next_back()}),
            text,
        );
    }
    if reply["Attributes"] == json!({}) {
        reply = json!({});
    }
    sort_sets(&mut reply);
    sort(reply.get_mut("Items").filter(|_| operation == "Scan"));
    sort(reply.get_mut("Responses").and_then(|tables| tables.get_mut(TABLE)));
    (reply, text)
}

fn items(address: SocketAddr) -> Value {
    ask(address, "Scan", &json!({"TableName": TABLE})).0["Items"].take()
}

/// The ways in which the two are known to differ. The manual lists them. None affects what is stored.
fn known_difference(
    operation: &str,
    body: &Value,
    ours: &Value,
    theirs: &Value,
    their_text: &str,
) -> Option<&'static str> {
    let reads_a_range = matches!(operation, "Query" | "Scan");
    let beside_the_list = |reply: &Value| {
        let mut attributes = reply["Attributes"].as_object().cloned().unwrap_or_default();
        attributes.remove("log");
        (reply["error"].clone(), attributes)
    };
    let updates_an_element =
        body["UpdateExpression"].as_str().is_some_and(|update| update.contains("log[0]"))
            && body["ReturnValues"].as_str().is_some_and(|returned| returned.starts_with("UPDATED"));
    if reads_a_range && ours["error"].is_null() && their_text.contains("Invalid FilterExpression") {
        Some("an invalid filter passes")
    } else if reads_a_range && body["TableName"] != TABLE && theirs["error"] == "ValidationException" {
        Some("a missing table is reported before an invalid expression")
    } else if ours["error"] == "ConditionalCheckFailedException" && their_text.contains("is part of the key")
    {
        Some("a condition fails before an update of the key is refused")
    } else if updates_an_element && beside_the_list(ours) == beside_the_list(theirs) {
        Some("the whole of a list is returned for an updated element")
    } else {
        None
    }
}

#[test]
fn dynalite_gives_the_same_replies() {
    let Some(command) = peer("node", "dynalite.js") else { return };
    let (dynalite, server) = (Dynalite::start(command), DynamoDb::new().serve(0).unwrap());
    let addresses = [server.address(), dynalite.address];
    for address in addresses {
        assert_eq!(post(address, "CreateTable", &create_table().to_string()).0, 200);
        while !post(address, "DescribeTable", &json!({"TableName": TABLE}).to_string()).1.contains("ACTIVE") {
        }
    }
    let mut agreed: BTreeMap<String, usize> = BTreeMap::new();
    let rng = &mut Rng::with_seed(1);
    for step in 0..STEPS {
        let (operation, body) = generate(rng);
        let [(ours, our_text), (theirs, their_text)] =
            addresses.map(|address| ask(address, operation, &body));
        if ours == theirs {
            *agreed.entry(ours["error"].as_str().unwrap_or(operation).to_owned()).or_default() += 1;
        } else {
            let known = known_difference(operation, &body, &ours, &theirs, &their_text);
            assert!(
                known.is_some(),
                "step {step}: {operation} {body}\nmock: {our_text}\ndynalite: {their_text}"
            );
        }
        let [our_items, their_items] = addresses.map(items);
        assert_eq!(our_items, their_items, "after step {step}: {operation} {body}");
    }
    // Eight operations that succeeded, and three errors.
    assert!(agreed.len() == 11 && agreed.values().all(|&count| count >= 20), "{agreed:?}");
    assert!(agreed.values().sum::<usize>() >= STEPS * 98 / 100, "{agreed:?}");
}

#[test]
fn the_log_follows_the_store_and_replies_have_stable_bytes() {
    let mocks = [(); 2].map(|()| DynamoDb::new());
    let servers = mocks.each_ref().map(|mock| mock.serve(0).unwrap());
    let rng = &mut Rng::with_seed(2);
    let requests = std::iter::repeat_with(|| generate(rng)).take(1500);
    for (operation, body) in [("CreateTable", create_table())].into_iter().chain(requests) {
        let [first, second] =
            servers.each_ref().map(|server| post(server.address(), operation, &body.to_string()));
        assert_eq!(first, second, "{operation} {body}");
        let mut mirrored = json!(mocks[0].items(TABLE));
        sort_sets(&mut mirrored);
        sort(Some(&mut mirrored));
        assert_eq!(mirrored, items(servers[0].address()), "after {operation} {body}");
    }
}

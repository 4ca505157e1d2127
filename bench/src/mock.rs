//! The DynamoDB mock: the wire engine beside a canned reply and without its shortcut, the fast path beside
//! the wire, and a restart.

use std::pin::pin;
use std::task::{Context, Waker};

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::operation::update_item::builders::UpdateItemFluentBuilder;
use aws_sdk_dynamodb::types::{
    AttributeValue, ReturnConsumedCapacity, ReturnValue, ReturnValuesOnConditionCheckFailure,
};
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use ratetwin_mock::dynamodb::{Counters, DynamoDb};
use ratetwin_mock::{Control, Moment, Settings};

use crate::measure::{medians, print_head, print_row, time};

const KEYS: [&str; 4] = ["RL#alice", "RL#bob", "RL#carol", "RL#dave"];
const WINDOW: &str = "perMin#1800000000";
const EXPIRES_AT: u64 = 1_800_000_120;
const CAP: u64 = 100;
/// As in a generated case, the mock restarts after this many requests.
const CASE: usize = 20;

#[derive(Debug)]
struct Canned;

impl HttpConnector for Canned {
    fn call(&self, _: HttpRequest) -> HttpConnectorFuture {
        let body = r#"{"Attributes":{"count":{"N":"1"},"expiresAt":{"N":"1800000120"}}}"#;
        HttpConnectorFuture::ready(Ok(HttpResponse::new(200.try_into().expect("a status"), body.into())))
    }
}

fn update(client: &Client, key: &str) -> UpdateItemFluentBuilder {
    let number = |number: u64| AttributeValue::N(number.to_string());
    client
        .update_item()
        .table_name("limits")
        .key("pk", AttributeValue::S(key.into()))
        .key("sk", AttributeValue::S(WINDOW.into()))
        .update_expression("ADD #count :one SET expiresAt = if_not_exists(expiresAt, :ttl)")
        .condition_expression("attribute_not_exists(#count) OR #count < :cap")
        .expression_attribute_names("#count", "count")
        .expression_attribute_values(":one", number(1))
        .expression_attribute_values(":cap", number(CAP))
        .expression_attribute_values(":ttl", number(EXPIRES_AT))
        .return_values(ReturnValue::UpdatedNew)
        .return_values_on_condition_check_failure(ReturnValuesOnConditionCheckFailure::AllOld)
}

async fn add(client: &Client, key: &str) -> bool {
    update(client, key).send().await.is_ok()
}

/// Spells out a default, which changes nothing but that the shortcut leaves the update to dynoxide.
async fn add_without_shortcut(client: &Client, key: &str) -> bool {
    update(client, key).return_consumed_capacity(ReturnConsumedCapacity::None).send().await.is_ok()
}

fn run_case<F: Future<Output = bool>>(control: &dyn Control, call: impl Fn(&'static str) -> F) {
    let context = &mut Context::from_waker(Waker::noop());
    for request in 0..CASE {
        let mut call = pin!(call(KEYS[request % KEYS.len()]));
        let mut answer = call.as_mut().poll(context);
        if answer.is_pending() {
            control.admit(request, None);
            answer = call.poll(context);
        }
        assert_eq!(answer, true.into());
    }
}

fn restart(control: &dyn Control) {
    control.restart(Settings::default(), Moment::default());
}

fn micros_a_request<F: Future<Output = bool>>(
    cases: usize,
    control: &dyn Control,
    call: impl Fn(&'static str) -> F,
) -> f64 {
    let spent = time(|| {
        for _ in 0..cases {
            run_case(control, &call);
            restart(control);
        }
    });
    spent.as_secs_f64() * 1e6 / (cases * CASE) as f64
}

fn canned_client(mock: &DynamoDb) -> Client {
    let config = mock.client_config().http_client(http_client_fn(|_, _| SharedHttpConnector::new(Canned)));
    Client::from_conf(config.build())
}

/// The most that the SDK can do.
pub(crate) fn canned_requests_a_second() -> f64 {
    let (canned, idle) = (canned_client(&DynamoDb::gated()), Counters::gated());
    1e6 / micros_a_request(400, &*idle.control(), |key| add(&canned, key))
}

/// Prints the group's table.
pub fn run(quick: bool) {
    let (rounds, cases) = if quick { (3, 5) } else { (41, 10) };
    let (mock, counters) = (DynamoDb::gated(), Counters::gated());
    mock.create_table("limits", "pk", Some("sk"), Some("expiresAt")).expect("a valid table");
    let (client, canned) = (mock.client(), canned_client(&mock));
    let (wire_gate, fast_gate) = (&*mock.control(), &*counters.control());
    let add_fast = async |key| counters.add(key, WINDOW, CAP, EXPIRES_AT).await.is_ok();
    let [ceiling, wire, evaluated, fast, restarting] = medians(
        rounds,
        [
            &mut || micros_a_request(cases, fast_gate, |key| add(&canned, key)),
            &mut || micros_a_request(cases, wire_gate, |key| add(&client, key)),
            &mut || micros_a_request(cases, wire_gate, |key| add_without_shortcut(&client, key)),
            &mut || micros_a_request(100 * cases, fast_gate, add_fast),
            &mut || {
                run_case(wire_gate, |key| add(&client, key));
                time(|| restart(wire_gate)).as_secs_f64() * 1e6
            },
        ],
    );
    let us = |micros: f64| format!("{micros:.2} µs");
    print_head();
    print_row("SDK on the mock, beside a canned reply", &us(wire), &us(ceiling), ceiling / wire);
    print_row(
        "an update by the shortcut, beside one by dynoxide",
        &us(wire),
        &us(evaluated),
        evaluated / wire,
    );
    print_row("`Counters`, beside the SDK on the mock", &us(fast), &us(wire), wire / fast);
    print_row("a restart, beside one request", &us(restarting), &us(wire), restarting / wire);
}

//! What the tests share.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::retry::RetryConfig;
use aws_sdk_dynamodb::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_dynamodb::operation::get_item::builders::GetItemFluentBuilder;
use aws_sdk_dynamodb::operation::update_item::builders::UpdateItemFluentBuilder;
use aws_sdk_dynamodb::types::{AttributeValue, ReturnValue, ReturnValuesOnConditionCheckFailure};
use fastrand::Rng;
use ratetwin_mock::dynamodb::{DynamoDb, FaultsFile, Rule, Server};
use ratetwin_mock::{Exchange, Fault, Settings};
use serde_json::Value;

pub(crate) const TABLE: &str = "limits";

pub(crate) fn s(text: &str) -> AttributeValue {
    AttributeValue::S(text.to_owned())
}

pub(crate) fn n(number: impl ToString) -> AttributeValue {
    AttributeValue::N(number.to_string())
}

/// Creates the usual table, and gives a client that makes one attempt a call.
pub(crate) fn set_up(mock: &DynamoDb) -> Client {
    mock.create_table(TABLE, "pk", Some("sk"), Some("expiresAt")).unwrap();
    Client::from_conf(mock.client_config().retry_config(RetryConfig::disabled()).build())
}

/// Adds 1 to `count` if it is absent or below `cap`.
pub(crate) fn add(client: &Client, pk: &str, sk: &str, cap: u64, expires_at: u64) -> UpdateItemFluentBuilder {
    client
        .update_item()
        .table_name(TABLE)
        .key("pk", s(pk))
        .key("sk", s(sk))
        .update_expression("ADD #count :one SET expiresAt = if_not_exists(expiresAt, :ttl)")
        .condition_expression("attribute_not_exists(#count) OR #count < :cap")
        .expression_attribute_names("#count", "count")
        .expression_attribute_values(":one", n(1))
        .expression_attribute_values(":cap", n(cap))
        .expression_attribute_values(":ttl", n(expires_at))
        .return_values(ReturnValue::UpdatedNew)
        .return_values_on_condition_check_failure(ReturnValuesOnConditionCheckFailure::AllOld)
}

pub(crate) fn get(client: &Client, pk: &str, sk: &str, consistent: bool) -> GetItemFluentBuilder {
    client.get_item().table_name(TABLE).key("pk", s(pk)).key("sk", s(sk)).consistent_read(consistent)
}

pub(crate) fn idle() -> Context<'static> {
    Context::from_waker(Waker::noop())
}

/// A call that is polled by hand, with no runtime to help it along.
pub(crate) struct Call<T>(Pin<Box<dyn Future<Output = T>>>);

impl<T> Call<T> {
    /// Polls it once, which must leave it waiting at the gate.
    pub(crate) fn start(call: impl Future<Output = T> + 'static) -> Self {
        let mut call = Self(Box::pin(tokio::task::unconstrained(call)));
        assert!(call.answer().is_none(), "the call did not wait at the gate");
        call
    }

    pub(crate) fn answer(&mut self) -> Option<T> {
        match self.0.as_mut().poll(&mut idle()) {
            Poll::Ready(answer) => Some(answer),
            Poll::Pending => None,
        }
    }
}

/// The error's code, or how the transport broke.
pub(crate) fn code<E: ProvideErrorMetadata>(error: SdkError<E>) -> String {
    match &error {
        SdkError::DispatchFailure(failure) if failure.is_timeout() => "timed out",
        SdkError::DispatchFailure(failure) if failure.is_io() => "dropped",
        _ => error.code().unwrap(),
    }
    .to_owned()
}

pub(crate) fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// A mock that runs by itself, with the usual table.
pub(crate) fn running(change: impl FnOnce(&mut Settings)) -> (DynamoDb, Client) {
    let mut settings = Settings::default();
    change(&mut settings);
    let mock = DynamoDb::with_faults(FaultsFile::default().settings(settings));
    let client = set_up(&mock);
    (mock, client)
}

pub(crate) fn once(fault: Fault) -> Rule {
    Rule::new(fault).count(1)
}

/// Adds 1 to a key under a cap that is out of reach.
pub(crate) async fn hit(client: &Client, pk: &str) -> Result<(), String> {
    add(client, pk, "w", u64::MAX, 253_402_300_799).send().await.map(drop).map_err(code)
}

/// The `count` of the table's only item.
pub(crate) fn count(mock: &DynamoDb) -> u64 {
    mock.items(TABLE).first().map_or(0, |item| item["count"]["N"].as_str().unwrap().parse().unwrap())
}

pub(crate) fn last(mock: &DynamoDb) -> Exchange {
    mock.log().pop().unwrap()
}

pub(crate) async fn sleep_ms(ms: u64) {
    tokio::time::sleep(std::time::Duration::from_millis(ms)).await;
}

/// The head of a request. It is unsigned, but has the headers that dynalite looks for.
pub(crate) fn head(operation: &str, body_bytes: usize) -> String {
    format!(
        "POST / HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\nContent-Length: {body_bytes}\r\n\
         Content-Type: application/x-amz-json-1.0\r\nX-Amz-Target: DynamoDB_20120810.{operation}\r\n\
         X-Amz-Date: 20300101T000000Z\r\n\
         Authorization: AWS4-HMAC-SHA256 Credential=mock, SignedHeaders=host, Signature=0\r\n\r\n"
    )
}

/// Sends bytes, and gives all that comes back.
pub(crate) fn exchange(address: SocketAddr, request: &[u8]) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(request).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

/// Posts a body, checks the reply's CRC, and gives its status and body.
pub(crate) fn post(address: SocketAddr, operation: &str, body: &str) -> (u16, String) {
    let response = exchange(address, (head(operation, body.len()) + body).as_bytes());
    let (head, body) = response.split_once("\r\n\r\n").unwrap_or_else(|| panic!("no reply to {operation}"));
    let crc = format!("x-amz-crc32: {}", crc32fast::hash(body.as_bytes()));
    assert!(head.lines().any(|line| line == crc), "{response}");
    (head["HTTP/1.1 ".len()..][..3].parse().unwrap(), body.to_owned())
}

/// A served mock with the usual table, spoken to in plain JSON.
pub(crate) struct Served {
    pub(crate) mock: DynamoDb,
    pub(crate) server: Server,
}

impl Served {
    pub(crate) fn new(change: impl FnOnce(&mut Settings)) -> Self {
        let (mock, _) = running(change);
        Self { server: mock.serve(0).unwrap(), mock }
    }

    fn call(&self, operation: &str, body: &Value, status: u16) -> Value {
        let reply = post(self.server.address(), operation, &body.to_string());
        assert_eq!(reply.0, status, "{operation} {body} gave {}", reply.1);
        serde_json::from_str(&reply.1).unwrap()
    }

    pub(crate) fn ok(&self, operation: &str, body: Value) -> Value {
        self.call(operation, &body, 200)
    }

    /// Expects the error `code`, and gives its body.
    pub(crate) fn fails(&self, operation: &str, body: Value, code: &str) -> Value {
        let error = self.call(operation, &body, 400);
        assert!(error["__type"].as_str().unwrap().ends_with(&format!("#{code}")), "{error}");
        error
    }
}

//! Requests and replies as they travel.

use bytes::Bytes;
use dynoxide::DynoxideError;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::arn;
use super::outline::Outline;
use crate::{Access, Exception, Fault, Reason, Status};

pub(super) const TARGET_HEADER: &str = "x-amz-target";
pub(super) const REGION: &str = "us-east-1";
/// DynamoDB's own limit on a request.
pub(super) const MAX_BODY_BYTES: usize = 16 << 20;
const TARGET_PREFIX: &str = "DynamoDB_20120810.";
const SERVICE: &str = "com.amazonaws.dynamodb.v20120810";

/// The operations on items. Any other is housekeeping, or unknown.
pub(super) const ITEM_OPERATIONS: [(&str, Access); 10] = [
    ("UpdateItem", Access::Write),
    ("GetItem", Access::Read),
    ("PutItem", Access::Write),
    ("DeleteItem", Access::Write),
    ("Query", Access::Read),
    ("Scan", Access::Read),
    ("BatchGetItem", Access::Read),
    ("BatchWriteItem", Access::Write),
    ("TransactGetItems", Access::Read),
    ("TransactWriteItems", Access::Write),
];

pub(super) fn is_transaction(operation: &str) -> bool {
    matches!(operation, "TransactGetItems" | "TransactWriteItems")
}

pub(super) enum Request {
    Items(ItemRequest),
    Other { operation: String, body: Bytes },
}

pub(super) struct ItemRequest {
    pub(super) operation: &'static str,
    pub(super) access: Access,
    pub(super) body: Bytes,
    pub(super) outline: Outline,
}

impl Request {
    /// `target` is the `X-Amz-Target` header.
    pub(super) fn new(target: &str, body: Bytes) -> Self {
        let name = target.strip_prefix(TARGET_PREFIX).unwrap_or(target);
        match ITEM_OPERATIONS.into_iter().find(|&(operation, _)| operation == name) {
            Some((operation, access)) => {
                Self::Items(ItemRequest { operation, access, outline: Outline::of(operation, &body), body })
            }
            None => Self::Other { operation: name.to_owned(), body },
        }
    }

    pub(super) fn operation(&self) -> &str {
        match self {
            Self::Items(request) => request.operation,
            Self::Other { operation, .. } => operation,
        }
    }

    pub(super) fn body(&self) -> &Bytes {
        let (Self::Items(ItemRequest { body, .. }) | Self::Other { body, .. }) = self;
        body
    }
}

/// Decodes a body, and sorts a failure into DynamoDB's two kinds.
pub(super) fn decode<T: DeserializeOwned>(body: &[u8]) -> dynoxide::Result<T> {
    serde_json::from_slice(body).map_err(|error| {
        let text = error.to_string();
        // dynoxide validates while it decodes, and marks the message with the kind of error.
        let marked = text.split_once(':').filter(|(marker, _)| {
            ["VALIDATION", "SERIALIZATION"].iter().any(|kind| marker.starts_with(kind))
        });
        let message =
            marked.map_or(&*text, |(_, rest)| rest.rsplit_once(" at line ").map_or(rest, |cut| cut.0));
        let invalid = ["missing field", "unknown variant", "invalid type: null", "AttributeValue"];
        if text.starts_with("VALIDATION")
            || marked.is_none() && invalid.iter().any(|sign| text.contains(sign))
        {
            DynoxideError::ValidationException(message.to_owned())
        } else {
            DynoxideError::SerializationException(message.to_owned())
        }
    })
}

pub(super) fn status_and_body(result: dynoxide::Result<Value>) -> (u16, Value) {
    match result {
        Ok(body) => (200, body),
        Err(error) => (error.status_code(), serde_json::from_str(&error.to_json()).unwrap_or_default()),
    }
}

#[derive(Clone)]
pub(super) struct Reply {
    pub(super) status: u16,
    pub(super) body: Bytes,
}

impl Reply {
    /// Members are sorted, so that the same reply always has the same bytes.
    pub(super) fn new(status: u16, mut body: Value) -> Self {
        body.sort_all_objects();
        if let Some(Value::Array(tables)) = body.get_mut("ConsumedCapacity") {
            tables.sort_by(|a, b| a["TableName"].as_str().cmp(&b["TableName"].as_str()));
        }
        Self { status, body: serde_json::to_vec(&body).unwrap_or_default().into() }
    }

    pub(super) fn of(result: dynoxide::Result<Value>) -> Self {
        let (status, body) = status_and_body(result);
        Self::new(status, body)
    }

    pub(super) fn error(status: u16, kind: &str, message: &str) -> Self {
        Self::new(status, json!({"__type": kind, "message": message}))
    }

    pub(super) fn too_large() -> Self {
        let message = format!("A request may have {MAX_BODY_BYTES} bytes at most");
        Self::error(413, "com.amazon.coral.service#RequestEntityTooLarge", &message)
    }

    /// The reply for a throttle, a server error or a missing table.
    pub(super) fn of_fault(fault: &Fault, table: &str, index: Option<&str>) -> Self {
        let (status, code, message) = match fault {
            Fault::Throttle { exception, reasons } => {
                return Self::throttle(*exception, reasons, table, index);
            }
            Fault::MissingTable => (400, "ResourceNotFoundException", "Requested resource not found"),
            Fault::ServerError { status: Status::Unavailable, .. } => {
                (503, "ServiceUnavailable", "Injected outage")
            }
            _ => (500, "InternalServerError", "Injected server fault"),
        };
        Self::error(status, &format!("{SERVICE}#{code}"), message)
    }

    fn throttle(exception: Exception, reasons: &[Reason], table: &str, index: Option<&str>) -> Self {
        // The member's case differs by exception, and botocore drops a list in the wrong one.
        let (namespace, member) = match exception {
            Exception::Throttling => ("com.amazon.coral.availability", "throttlingReasons"),
            _ => (SERVICE, "ThrottlingReasons"),
        };
        let mut body =
            json!({"__type": format!("{namespace}#{}", exception.name()), "message": "Throughput exceeded"});
        let describe = |reason: &Reason| {
            let mut resource = arn::of_table(table);
            if reason.is_index() {
                resource.extend(["/index/", index.unwrap_or("index")]);
            }
            json!({"reason": reason, "resource": resource})
        };
        if !reasons.is_empty() {
            body[member] = reasons.iter().map(describe).collect();
        }
        Self::new(400, body)
    }

    /// There is no `Date`, which would shift the SDK's signing clock.
    pub(super) fn headers(&self) -> [(&'static str, String); 3] {
        [
            ("content-type", "application/x-amz-json-1.0".to_owned()),
            ("x-amz-crc32", crc32fast::hash(&self.body).to_string()),
            ("x-amzn-requestid", "ratetwin-mock".to_owned()),
        ]
    }
}

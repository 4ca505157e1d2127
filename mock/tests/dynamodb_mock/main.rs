//! The DynamoDB mock, through its public API.

mod differential;
mod support;

//! What can be shown of the limiters with neither the twin nor the mock.

mod breaker;
mod ceiling;
#[cfg(feature = "dynamodb-own-client")]
mod dynamodb;
mod events;
mod failsafe;
mod heap;
mod memory;
mod store_limiter;
mod vocabulary;

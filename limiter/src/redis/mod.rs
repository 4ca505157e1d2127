//! A store that counts in Redis.

mod builder;
mod connection;
mod failure;
mod store;

pub use builder::RedisStoreBuilder;
pub use store::RedisStore;

//! A store that counts in a SQLite file, which threads and processes can share.

mod builder;
mod checkpoint;
mod file;
mod store;

pub use builder::SqliteStoreBuilder;
pub use store::SqliteStore;

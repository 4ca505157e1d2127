//! Counting in this process's memory.
//!
//! From the bottom up: a `Table` maps keys to counts, a `Slot` holds one window's tables for many
//! threads, and `Counters` pairs the latest window's slot with the spare. Tables take what they
//! allocate from a `Share` of the ceiling.

mod ceiling;
mod counters;
mod index;
mod limiter;
mod lock;
mod slot;
mod store;
mod table;

pub use limiter::MemoryLimiter;
pub use store::MemoryStore;

//! Benchmarks of the harness and the limiters beside their peers.

mod heap;
pub mod limiters;
pub mod measure;
pub mod mock;

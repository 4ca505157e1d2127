//! Benchmarks of the harness and the limiters beside their peers.

pub mod faults;
pub mod growth;
pub mod harness;
mod heap;
pub mod layer;
pub mod limiters;
pub mod measure;
pub mod mock;
pub mod redis;
pub mod twins;

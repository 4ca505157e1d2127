//! The gated Redis and the plain server, against a real `redis-server`.
#![cfg(feature = "redis")]

mod changes;
mod clock;
mod cluster;
mod faults;
mod growth;
mod process;
mod protocol;
mod rig;
mod valkey;

//! The gated Redis and the plain server, against a real `redis-server`.
#![cfg(feature = "redis")]

mod changes;
mod clock;
mod faults;
mod process;
mod protocol;
mod rig;

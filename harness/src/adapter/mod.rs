//! Stores in any language: a child process that speaks JSON lines.

mod activity;
mod ahead;
mod connection;
pub(crate) mod greeting;
mod lines;
mod pipes;
mod process;
mod session;
pub(crate) mod wire;

pub(crate) use session::connect;

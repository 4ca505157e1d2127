//! Stores in any language: a child process that speaks JSON lines.

mod activity;
mod ahead;
mod burst;
mod connection;
pub(crate) mod greeting;
mod lines;
mod log;
mod pipes;
mod process;
mod process_tree;
mod session;
pub(crate) mod wire;

pub(crate) use session::connect;

//! Stores in any language: a child process that speaks JSON lines.

mod activity;
mod ahead;
mod burst;
mod connection;
pub(crate) mod greeting;
mod lines;
mod log;
mod process;
mod process_tree;
mod reconnection;
mod session;
pub(crate) mod wire;

pub(crate) use activity::Activity;
pub(crate) use burst::bursts;
pub(crate) use session::connect;

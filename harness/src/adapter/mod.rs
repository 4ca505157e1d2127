//! Stores in any language: a child process that speaks JSON lines.

mod ahead;
mod burst;
mod family;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod greeting;
mod lines;
mod log;
mod process;
mod pulse;
mod reconnection;
mod session;
mod talk;
mod wire;

pub(crate) use burst::bursts;
pub(crate) use log::with_log;
pub(crate) use pulse::Pulse;
pub(crate) use session::connect;

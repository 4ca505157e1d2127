//! The `tower` layer, in process and over loopback.

mod answers;
mod callers;
mod servers;
mod support;

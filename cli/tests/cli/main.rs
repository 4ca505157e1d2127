//! The `ratetwin` command, run as its users run it.
#![cfg(unix)]

mod campaigns;
mod failures;
mod identify;
mod mock;
mod output;
mod support;
mod usage;

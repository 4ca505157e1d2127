//! The command against adapters in `scripts/`, which share no code with the helper packages.
#![cfg(unix)]

mod backends;
mod budgets;
mod misbehaviour;
mod processes;
mod requests;
mod stores;
mod support;
mod verdicts;

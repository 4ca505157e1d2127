//! The command against adapters and services in `scripts/`, which share no code with the helper packages.
#![cfg(unix)]

mod backends;
mod budgets;
mod misbehaviour;
mod processes;
mod requests;
mod services;
mod stores;
mod support;
mod verdicts;

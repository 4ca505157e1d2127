//! The DynamoDB limiter's and store's decisions, on a scripted table and paused time.
//!
//! A test's number is that of its behaviour in the manual.

mod hardening;
mod layout;
mod rig;
mod settings;
mod throttles;

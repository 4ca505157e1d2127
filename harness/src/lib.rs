//! Finds the bugs in a rate limiter before traffic does.
//!
//! ratetwin drives a store and a never-evicting twin through the same generated clocks, keys and
//! faults, and shrinks any disagreement to a few steps that can be read and replayed.
//!
//! Describe a store as a [`Subject`]. Then [`conformance!`] makes tests of it, a [`Campaign`] checks it
//! from your own code, [`fuzz`] is the body of a fuzz target, and a [`Checker`] serves proptest.
//!
//! The features `dynamodb` and `redis` let a subject run on a backend that the harness supplies, under
//! the scenario's clock and faults, and `tcp` brings faults to a server of your own. `http` checks a service
//! from its URL. `html` and `junit` add those reports, and `schema` the JSON Schema.

#![cfg_attr(docsrs, feature(doc_cfg))]

mod ability;
mod adapter;
mod campaign;
mod checker;
mod error;
mod fuzz;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod generate;
mod history;
mod info;
mod judge;
mod kit;
mod message;
mod number;
mod profile;
mod reach;
mod reply;
mod report;
mod rule;
mod run;
mod scenario;
#[cfg(feature = "http")]
mod service;
mod shrink;
mod strategy;
mod subject;
mod text;
mod twin;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use ability::Ability;
pub use campaign::{Campaign, Progress, Saved, Shard};
pub use checker::Checker;
pub use error::Error;
pub use fuzz::fuzz;
pub use generate::Focus;
#[doc(hidden)]
pub use kit::run_conformance_test as __run_conformance_test;
pub use profile::{KeyKind, PolicyCharges, Profile};
pub use ratetwin_limiter::{Clock, ManualClock, Policy, Window};
pub use ratetwin_reference::{Algorithm, Anchor, Attempt, Boundary, Charges, Refill, Starts, Usage};
pub use reach::Reached;
pub use reply::{Numeric, Reply};
pub use report::{Failure, Identification, Report, Skip, SubjectReport, Verdict};
pub use rule::Rule;
pub use run::{Call, Setup};
pub use scenario::Scenario;
#[cfg(feature = "http")]
pub use service::Service;
pub use strategy::{ScenarioTree, Scenarios};
#[doc(hidden)]
pub use subject::bare as __bare;
pub use subject::{Async, Blocking, Subject, SubjectBuilder};

/// The folder in which failures are saved when no other is named.
pub const FAILURES_FOLDER: &str = "ratetwin-failures";

/// A subject's panic can poison a lock, and what the lock guards is still wanted for the report.
#[inline]
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Scrambles a number, one to one, with SplitMix64's constants. Saved floods depend on it never changing.
#[inline]
fn mix(number: u64) -> u64 {
    let number = number.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let number = (number ^ number >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let number = (number ^ number >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    number ^ number >> 31
}

/// The size of a sweep in an ordinary run, or in the nightly one, which sets `LONG_SWEEPS`.
#[cfg(test)]
fn sweep<T>(quick: T, long: T) -> T {
    if std::env::var_os("LONG_SWEEPS").is_some() { long } else { quick }
}

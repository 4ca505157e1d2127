//! Stores with one planted fault each. One that survives a campaign means the harness has gone blind.
//!
//! A family shares one sound store, in which each member swaps a part or throws a switch. The sound
//! stores are subjects too, which shows that what gets caught is what was planted.

mod abilities;
mod any;
mod blocks;
mod bucket_parts;
mod bucket_races;
mod buckets;
mod counters;
mod counts;
mod eviction;
mod gcra;
mod grids;
mod keys;
mod log_parts;
mod logs;
mod outages;
mod parts;
mod policies;
mod promises;
mod races;
mod redis;
mod redis_scripts;
mod service_parts;
mod services;
mod throttle_limiter;
mod throttles;
mod time;
mod timers;
mod transactions;
mod windows;

pub(crate) use parts::Parts;
use ratetwin::{Rule, Subject};

use crate::{BuiltIn, Kind, Recipe};

const FAMILIES: &[&[BuiltIn]] = &[
    windows::ALL,
    time::ALL,
    keys::ALL,
    counts::ALL,
    eviction::ALL,
    abilities::ALL,
    policies::ALL,
    races::ALL,
    timers::ALL,
    outages::ALL,
    redis::ALL,
    throttles::ALL,
    grids::ALL,
    buckets::ALL,
    bucket_races::ALL,
    gcra::ALL,
    logs::ALL,
    counters::ALL,
    blocks::ALL,
    promises::ALL,
    any::ALL,
    redis_scripts::ALL,
    transactions::ALL,
    services::ALL,
];

pub(crate) fn all() -> impl Iterator<Item = BuiltIn> {
    FAMILIES.iter().copied().flatten().copied()
}

/// All of a subject but its store.
struct Label {
    name: &'static str,
    kind: Kind,
    about: &'static str,
}

/// A store whose smallest failure breaks `rule` in so many `calls`.
const fn broken(name: &'static str, rule: Rule, calls: u64, about: &'static str) -> Label {
    Label { name, kind: Kind::Broken { rule, calls }, about }
}

/// A family's store with nothing planted.
const fn sound(name: &'static str, about: &'static str) -> Label {
    Label { name, kind: Kind::Correct, about }
}

impl Label {
    const fn of(self, parts: Parts) -> BuiltIn {
        let Self { name, kind, about } = self;
        BuiltIn { name, about, kind, algorithm: None, needs_redis: false, recipe: Recipe::Assembled(parts) }
    }

    const fn by(self, describe: fn(&'static str) -> Subject) -> BuiltIn {
        BuiltIn::new(self.name, self.kind, self.about, describe)
    }
}

fn end_of_window(now: u64, window_ms: u64) -> u64 {
    (now / window_ms + 1) * window_ms
}

//! Correct stores of unlike designs, which between them use every ability and every field of the
//! profile. One that fails a campaign means the harness cries wolf.

mod buckets;
mod concurrent;
mod counters;
mod dynamodb;
mod dynamodb_items;
mod gcra;
mod limiters;
mod logs;
mod memory;
mod redis;
mod windows;

use ratetwin::{Algorithm, Subject};

use crate::{BuiltIn, Kind};

const FAMILIES: &[&[BuiltIn]] = &[
    memory::ALL,
    concurrent::ALL,
    limiters::ALL,
    dynamodb::ALL,
    redis::ALL,
    windows::ALL,
    buckets::ALL,
    gcra::ALL,
    logs::ALL,
    counters::ALL,
];

pub(crate) fn all() -> impl Iterator<Item = BuiltIn> {
    FAMILIES.iter().copied().flatten().copied()
}

const fn correct(
    name: &'static str,
    algorithm: Algorithm,
    about: &'static str,
    describe: fn(&'static str) -> Subject,
) -> BuiltIn {
    BuiltIn::new(name, Kind::Correct, about, describe).known_as(algorithm)
}

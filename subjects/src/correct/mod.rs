//! Correct stores of unlike designs, which between them use every ability and every field of the
//! profile. One that fails a campaign means the harness cries wolf.

mod concurrent;
mod dynamodb;
mod dynamodb_items;
mod limiters;
mod memory;
mod redis;

use crate::BuiltIn;

pub(crate) fn all() -> impl Iterator<Item = BuiltIn> {
    [memory::ALL, concurrent::ALL, limiters::ALL, dynamodb::ALL, redis::ALL].into_iter().flatten().copied()
}

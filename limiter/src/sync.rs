//! What the memory store synchronises with. The thread tests compile it against `shuttle`'s instead.

pub(crate) use std::sync::atomic::AtomicU64;
pub(crate) use std::sync::{Mutex, MutexGuard};

/// How many locks a busy window's keys are spread over.
pub(crate) const SHARDS: usize = 256;

/// How often a thread tries a held lock again before it sleeps.
pub(crate) const TRIES: usize = 16;

//! What the conformance kit checks, saves, replays and shows.

mod saved;
mod support;

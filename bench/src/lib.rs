//! Benchmarks of the harness and the limiters beside their peers.

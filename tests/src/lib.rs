//! Property suites, snapshots and the manual's examples.

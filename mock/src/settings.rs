//! How a DynamoDB table behaves when no fault is scripted.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

/// How a DynamoDB table behaves when no fault is scripted. The default is an ideal table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// A read that is not consistent misses the writes of this many of the latest milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale_ms: Option<u64>,
    /// An item is deleted this long after it expires. When absent, expired items stay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delete_after_ms: Option<u64>,
    /// The throughput of partitions. When absent, it has no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partitions: Option<Partitions>,
}

/// Partitions that keys share, each with its own budget. Keys are dealt to them in order of first use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Partitions {
    /// How many there are.
    pub count: NonZeroU32,
    /// Write units a second in each. DynamoDB's own ceiling is 1,000.
    pub write_units: u32,
    /// Read units a second in each. DynamoDB's own ceiling is 3,000.
    pub read_units: u32,
}

impl Partitions {
    /// `count` partitions, or one if that is 0, each with this many units a second.
    pub fn new(count: u32, write_units: u32, read_units: u32) -> Self {
        Self { count: NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN), write_units, read_units }
    }
}

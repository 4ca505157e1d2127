//! Each partition's read and write budget on the virtual clock.

use std::collections::HashMap;
use std::sync::Arc;

use crate::{Access, Partitions};

/// Credit is kept in two-thousandths of a unit, so that a millisecond and a half unit are both whole.
const CREDIT_PER_HALF_UNIT: i64 = 1_000;

/// Refills steadily and holds one second's worth. A request needs some credit and may overdraw,
/// because its cost is known only once it has run.
struct Bucket {
    units_a_second: i64,
    credit: i64,
    refilled_ms: u64,
}

impl Bucket {
    fn full(units_a_second: u32) -> Self {
        let units_a_second = i64::from(units_a_second);
        Self { units_a_second, credit: 2 * CREDIT_PER_HALF_UNIT * units_a_second, refilled_ms: 0 }
    }

    fn refill(&mut self, elapsed_ms: u64) {
        let passed = i64::try_from(elapsed_ms.saturating_sub(self.refilled_ms)).unwrap_or(i64::MAX);
        let earned = passed.saturating_mul(2 * self.units_a_second);
        self.credit = self.credit.saturating_add(earned).min(2 * CREDIT_PER_HALF_UNIT * self.units_a_second);
        self.refilled_ms = elapsed_ms;
    }
}

pub(crate) struct Budgets {
    settings: Partitions,
    /// Dealing in order of first use, not by hash, keeps a run the same under any key prefix.
    dealt: HashMap<Arc<str>, usize>,
    /// Each partition's read and write bucket.
    buckets: Vec<[Bucket; 2]>,
}

impl Budgets {
    pub(crate) fn new(settings: Partitions) -> Self {
        Self { settings, dealt: HashMap::new(), buckets: Vec::new() }
    }

    fn bucket(&mut self, partition_key: &Arc<str>, access: Access) -> &mut Bucket {
        let next = self.dealt.len() % self.settings.count.get() as usize;
        let partition = *self.dealt.entry(Arc::clone(partition_key)).or_insert(next);
        if partition == self.buckets.len() {
            let Partitions { read_units, write_units, .. } = self.settings;
            self.buckets.push([Bucket::full(read_units), Bucket::full(write_units)]);
        }
        &mut self.buckets[partition][usize::from(access == Access::Write)]
    }

    pub(crate) fn has_room(&mut self, partition_key: &Arc<str>, access: Access, elapsed_ms: u64) -> bool {
        let bucket = self.bucket(partition_key, access);
        bucket.refill(elapsed_ms);
        bucket.credit >= 2 * CREDIT_PER_HALF_UNIT
    }

    pub(crate) fn charge(&mut self, partition_key: &Arc<str>, access: Access, half_units: u64) {
        let cost = i64::try_from(half_units).unwrap_or(i64::MAX).saturating_mul(CREDIT_PER_HALF_UNIT);
        let bucket = self.bucket(partition_key, access);
        bucket.credit = bucket.credit.saturating_sub(cost);
    }
}

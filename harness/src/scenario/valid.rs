//! What makes a scenario well formed, and the limits on its size.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::{FORMAT, Op, Scenario, Step, delay_ms};

/// The last instant of the year 9999. Every window ends by then.
pub(crate) const END_OF_TIME_MS: u64 = 253_402_300_799_999;
/// A hundred years.
pub(crate) const MAX_WINDOW_MS: u64 = 100 * 365 * 86_400_000;
/// The largest limit, cap or cost. Each fits any 32-bit integer, so an overflow is the store's own.
pub(crate) const MAX_AMOUNT: u64 = i32::MAX as u64;

const MAX_CALLS: u64 = 1_000_000;
const MAX_KEY_BYTES: u64 = 256 << 20;
const MAX_CLIENTS: usize = 64;
const MAX_OVERLAPPING_STEPS: usize = 64;
const MAX_DELAY_MS: u64 = 86_400_000;

/// The last time at which a call with this window may be made, leaving room for expiries, skew and delays.
pub(crate) fn horizon(window_ms: u64) -> u64 {
    END_OF_TIME_MS - 2 * window_ms - 3 * MAX_DELAY_MS
}

/// Reads steps, checking each as it is read so that an error carries its line.
pub(super) fn steps<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Step>, D::Error> {
    struct Checked(Step);

    impl<'de> Deserialize<'de> for Checked {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            deserializer.deserialize_map(CheckedVisitor)
        }
    }

    struct CheckedVisitor;

    impl<'de> serde::de::Visitor<'de> for CheckedVisitor {
        type Value = Checked;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str(r#"a step, such as {"op": "hit", "key": "a", "at": 0}"#)
        }

        fn visit_map<A: serde::de::MapAccess<'de>>(self, map: A) -> Result<Checked, A::Error> {
            let step = Step::deserialize(serde::de::value::MapAccessDeserializer::new(map))?;
            step.validate().map_err(A::Error::custom)?;
            Ok(Checked(step))
        }
    }

    Ok(Vec::<Checked>::deserialize(deserializer)?.into_iter().map(|checked| checked.0).collect())
}

fn within(field: &str, value: u64, low: u64, high: u64) -> Result<(), String> {
    if (low..=high).contains(&value) {
        return Ok(());
    }
    Err(format!("`{field}` is {value}, and must be from {low} to {high}"))
}

impl Step {
    fn validate(&self) -> Result<(), String> {
        let op = self.op.name();
        let present_only_if = |field: &str, present: bool, allowed: bool| {
            if present && !allowed { Err(format!("`{op}` takes no `{field}`")) } else { Ok(()) }
        };
        present_only_if("key", self.key.is_some(), self.op.takes_key())?;
        present_only_if("flood", self.flood.is_some(), self.op.takes_key())?;
        present_only_if("policy", self.policy.is_some(), self.op == Op::Check)?;
        present_only_if("cost", self.cost != 1, self.op == Op::Hit)?;
        if self.op.takes_key() && self.key.is_none() {
            return Err(format!("`{op}` needs a `key`"));
        }
        if self.op == Op::Check && self.policy.is_none() {
            return Err("`check` needs a `policy`".into());
        }
        if self.task_turns > 0 && !self.late_timers {
            return Err("`task_turns` needs `late_timers`".into());
        }
        within("at", self.at, 0, END_OF_TIME_MS)?;
        within("cost", self.cost, 1, MAX_AMOUNT)?;
        within("client", self.client.into(), 0, MAX_CLIENTS as u64 - 1)?;
        within("times", self.times.into(), 1, MAX_CALLS)?;
        within("keys", self.key_count().into(), 1, MAX_CALLS)?;
        within("cancel_at_wait", self.cancel_at_wait.unwrap_or(1).into(), 1, u32::MAX.into())?;
        for (window, cap) in self.caps().written() {
            within(window.name(), cap.into(), 0, MAX_AMOUNT)?;
        }
        self.faults.iter().try_for_each(|injection| within("ms", delay_ms(&injection.fault), 0, MAX_DELAY_MS))
    }
}

impl Scenario {
    pub(crate) fn validate(&self) -> Result<(), String> {
        within("format", self.format, FORMAT, FORMAT)?;
        within("window_ms", self.window_ms, 1, MAX_WINDOW_MS)?;
        within("limit", self.limit, 1, MAX_AMOUNT)?;
        within("bucket_size", self.bucket_size(), 1, MAX_AMOUNT)?;
        within("block_ms", self.block_ms(), 1, MAX_WINDOW_MS)?;
        if self.fill_ms() > MAX_WINDOW_MS {
            return Err(format!(
                "`bucket_size` is {}, and must take at most 100 years to fill",
                self.bucket_size()
            ));
        }
        if self.skew_ms.len() > MAX_CLIENTS || self.skew_spread_ms() > MAX_DELAY_MS {
            return Err(format!(
                "`skew_ms` holds at most {MAX_CLIENTS} clocks, within {MAX_DELAY_MS} ms of each other"
            ));
        }
        for (number, earlier) in (1..).zip(&self.earlier) {
            let nested = || Err("it has `earlier` cases of its own".into());
            let valid = if earlier.earlier.is_empty() { earlier.validate() } else { nested() };
            valid.map_err(|cause| format!("`earlier` case {number}: {cause}"))?;
        }
        let Some(first) = self.steps.first() else { return Err("`steps` is empty".into()) };
        if first.overlap {
            return Err("step 1 has no earlier step to `overlap`".into());
        }
        if [Op::Hit, Op::Check].iter().all(|&op| self.steps.iter().any(|step| step.op == op)) {
            return Err("a scenario uses `hit` or `check`, not both".into());
        }
        if self.calls_with_earlier() > MAX_CALLS {
            return Err(format!(
                "it makes {} calls, and the limit is {MAX_CALLS}",
                self.calls_with_earlier()
            ));
        }
        let key_bytes: u64 =
            self.steps.iter().map(|step| step.calls() * (step.key_text().len() as u64 + 16)).sum();
        if key_bytes > MAX_KEY_BYTES {
            return Err(format!(
                "its calls carry {key_bytes} bytes of keys, and the limit is {MAX_KEY_BYTES}"
            ));
        }
        for (number, step) in (1..).zip(&self.steps) {
            let problem = |cause: &str| format!("step {number}: {cause}");
            step.validate().map_err(|cause| problem(&cause))?;
            let longest =
                step.caps().enforced().last().map_or(self.window_ms, |(window, _)| window.length_ms());
            if step.last_at().saturating_add(longest + self.skew_spread_ms()) > END_OF_TIME_MS {
                return Err(problem("its window could end after the year 9999"));
            }
        }
        self.groups().filter(|group| group.len() > 1).try_for_each(|group| {
            let steps = &self.steps[group.clone()];
            let cause = if steps.len() > MAX_OVERLAPPING_STEPS {
                format!("at most {MAX_OVERLAPPING_STEPS} steps may overlap")
            } else if steps.iter().any(|step| !step.op.takes_key() || step.every_ms > 0) {
                "only calls with a key may overlap, and without `every_ms`".into()
            } else if !steps.is_sorted_by_key(|step| step.at) {
                "the clock may not step back while calls overlap".into()
            } else {
                return Ok(());
            };
            Err(format!("steps {} to {}: {cause}", group.start + 1, group.end))
        })
    }
}

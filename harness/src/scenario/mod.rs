//! A scenario: plain, versioned data that is generated, shrunk, saved, replayed and shown.

mod caps;
mod extremes;
mod faults;
mod file;
mod keys;
mod valid;

use std::ops::Range;
use std::sync::Arc;

use ratetwin_limiter::Window;
use ratetwin_mock::{Access, Fault, Settings};
use serde::{Deserialize, Serialize};

pub(crate) use caps::Caps;
pub(crate) use extremes::{EARLY_DAYS_MS, Extreme, FAR_FUTURE_MS};
pub(crate) use faults::{cuts_connection, delay_ms, delay_mut, loses_reply};
pub(crate) use file::{read_limited, stable_hash, write_ascii_string};
pub(crate) use keys::{KeyId, Keys};
pub(crate) use valid::{END_OF_TIME_MS, MAX_AMOUNT, MAX_WINDOW_MS, horizon};

use crate::Ability;

pub(crate) const FORMAT: u64 = 1;
pub(crate) const DEFAULT_WINDOW_MS: u64 = 60_000;
/// 15 January 2027. Fixed, so that a seed means the same on every day.
pub(crate) const PRESENT_MS: u64 = 1_800_000_000_000;
/// How many requests a fault with no `count` is taken to delay: six windows, four tries each.
const UNCOUNTED_REQUESTS: u32 = 24;

/// Settings, clock moves, calls, faults and a schedule. A saved one outlives any change to the generator.
///
/// ```
/// let scenario = ratetwin::Scenario::from_json(
///     r#"{"format": 1, "limit": 5, "steps": [{"op": "hit", "key": "a", "at": 0, "times": 3}]}"#,
/// )?;
/// assert_eq!(scenario.calls(), 3);
/// # Ok::<(), ratetwin::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(description = "A ratetwin scenario."))]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    /// Lets an editor find this schema. It means nothing to ratetwin.
    #[serde(rename = "$schema", default, skip_serializing_if = "Option::is_none")]
    pub(crate) schema: Option<String>,
    /// The version of this format.
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = 1)))]
    pub(crate) format: u64,
    /// What the scenario shows, for its readers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) note: Option<String>,
    /// The subject that it was found to catch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) subject: Option<String>,
    /// The rule that that subject broke.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) rule: Option<String>,
    /// It failed in only some runs, so a replay runs it many times.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) flaky: bool,
    /// The store's window. A `check` does not use it.
    #[serde(default = "default_window_ms")]
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = MAX_WINDOW_MS)))]
    pub(crate) window_ms: u64,
    /// The store's limit. A `check` does not use it.
    #[serde(default = "one::<u64>")]
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = MAX_AMOUNT)))]
    pub(crate) limit: u64,
    /// How many tokens a bucket holds. The default is the limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = MAX_AMOUNT)))]
    pub(crate) bucket_size: Option<u64>,
    /// How long a refusal bars its key, on a subject that offers `block`. The default is the window.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = MAX_WINDOW_MS)))]
    pub(crate) block_ms: Option<u64>,
    /// How far each client's clock is ahead of the backend's, by client.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) skew_ms: Vec<i64>,
    /// How the DynamoDB table behaves when no fault is scripted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) table: Settings,
    /// Cases to run first in the same process, unjudged, for a fault that needs what they leave behind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) earlier: Vec<Scenario>,
    /// The calls, in the order in which they start.
    #[serde(deserialize_with = "valid::steps")]
    pub(crate) steps: Vec<Step>,
}

/// What a call asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Op {
    Hit,
    Check,
    Peek,
    Refund,
    Forget,
    Reset,
    Size,
}

/// One call, or a run or flood of like calls.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Step {
    pub(crate) op: Op,
    /// The key, or in a flood the start of every key. `reset` and `size` take none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<Arc<str>>,
    /// Milliseconds since the Unix epoch. A time before the previous step's steps the clock back.
    #[cfg_attr(feature = "schema", schemars(range(max = END_OF_TIME_MS)))]
    pub(crate) at: u64,
    /// Which instance makes the call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) client: u8,
    /// How many hits a `hit` counts as.
    #[serde(default = "one::<u64>", skip_serializing_if = "is_one")]
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = MAX_AMOUNT)))]
    pub(crate) cost: u64,
    /// The caps of a `check`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) policy: Option<Caps>,
    /// Makes the call once for each of many keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) flood: Option<Flood>,
    /// Repeats the call, or the whole flood.
    #[serde(default = "one::<u32>", skip_serializing_if = "is_one")]
    #[cfg_attr(feature = "schema", schemars(range(min = 1)))]
    pub(crate) times: u32,
    /// The time from each of the step's calls to its next.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) every_ms: u64,
    /// Starts without waiting for earlier steps to return.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) overlap: bool,
    /// Once the step has started, which waiting request goes next: 0 is the oldest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) schedule: Vec<u8>,
    /// What each call's backend requests meet. The first that matches a request applies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) faults: Vec<Injection>,
    /// Drops each call once this many of its requests have reached the backend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cancel_after: Option<u32>,
    /// Drops each call's future at this one of its waits, counted from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(range(min = 1)))]
    pub(crate) cancel_at_wait: Option<u32>,
    /// The subject's timers that fall due as the clock moves here run after each call, not before it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) late_timers: bool,
    /// With `late_timers`, the subject's own tasks get this many turns first, so the call finds them part-way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) task_turns: u8,
    /// For a service: if the key's last call was told to wait, each call comes no sooner than that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) obeys_wait: bool,
}

/// Distinct keys: the step's key followed by a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Flood {
    /// How many keys.
    #[cfg_attr(feature = "schema", schemars(range(min = 1)))]
    pub(crate) keys: u32,
    /// The first number.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) from: u32,
    /// Spells each number as 16 scrambled hexadecimal digits, as tokens and hashes look.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) scatter: bool,
}

/// A fault, and which of a call's requests meet it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Injection {
    /// Only reads, or only writes. Both when absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) on: Option<Access>,
    /// How many such requests pass first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) skip: u32,
    /// How many then meet the fault. All when absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) count: Option<u32>,
    pub(crate) fault: Fault,
}

fn default_window_ms() -> u64 {
    DEFAULT_WINDOW_MS
}

fn one<T: From<u8>>() -> T {
    T::from(1)
}

fn is_one<T: From<u8> + PartialEq>(value: &T) -> bool {
    *value == one()
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Scenario {
    pub(crate) fn new(window_ms: u64, limit: u64, steps: Vec<Step>) -> Self {
        Self {
            schema: None,
            format: FORMAT,
            note: None,
            subject: None,
            rule: None,
            flaky: false,
            window_ms,
            limit,
            bucket_size: None,
            block_ms: None,
            skew_ms: Vec::new(),
            table: Settings::default(),
            earlier: Vec::new(),
            steps,
        }
    }

    /// How many calls it makes, a flood or run counting as all of its calls.
    pub fn calls(&self) -> u64 {
        self.steps.iter().map(Step::calls).fold(0, u64::saturating_add)
    }

    pub(crate) fn calls_with_earlier(&self) -> u64 {
        self.earlier.iter().map(Self::calls).fold(self.calls(), u64::saturating_add)
    }

    /// The subject that it was found to catch, if it names one.
    pub fn subject(&self) -> Option<&str> {
        self.subject.as_deref()
    }

    /// The name of the rule that it was found to break, if it names one.
    pub fn rule(&self) -> Option<&str> {
        self.rule.as_deref()
    }

    #[inline]
    pub(crate) fn bucket_size(&self) -> u64 {
        self.bucket_size.unwrap_or(self.limit)
    }

    #[inline]
    pub(crate) fn block_ms(&self) -> u64 {
        self.block_ms.unwrap_or(self.window_ms)
    }

    /// How long an empty bucket takes to fill.
    pub(crate) fn fill_ms(&self) -> u64 {
        let ms = (u128::from(self.bucket_size()) * u128::from(self.window_ms)).div_ceil(self.limit.into());
        ms.try_into().unwrap_or(u64::MAX)
    }

    pub(crate) fn clients(&self) -> usize {
        self.steps.iter().map(|step| usize::from(step.client) + 1).max().unwrap_or(1)
    }

    pub(crate) fn skew_of(&self, client: u8) -> i64 {
        self.skew_ms.get(usize::from(client)).copied().unwrap_or(0)
    }

    /// The distance between the fastest and the slowest clock, the backend's included.
    pub(crate) fn skew_spread_ms(&self) -> u64 {
        let (low, high) =
            self.skew_ms.iter().fold((0, 0), |(low, high), &skew| (skew.min(low), skew.max(high)));
        high.abs_diff(low)
    }

    pub(crate) fn has_clock_before_epoch(&self) -> bool {
        !self.skew_ms.is_empty()
            && self.steps.iter().any(|step| step.at.checked_add_signed(self.skew_of(step.client)).is_none())
    }

    pub(crate) fn start(&self) -> u64 {
        self.steps.first().map_or(0, |step| step.at)
    }

    /// The time from its first call to its latest.
    pub(crate) fn span_ms(&self) -> u64 {
        self.steps.iter().map(Step::last_at).max().unwrap_or(0).saturating_sub(self.start())
    }

    pub(crate) fn has_overlap(&self) -> bool {
        self.steps.iter().any(|step| step.overlap)
    }

    /// Each step together with those that overlap it.
    pub(crate) fn groups(&self) -> impl Iterator<Item = Range<usize>> {
        let mut start = 0;
        self.steps.chunk_by(|_, next| next.overlap).map(move |group| {
            start += group.len();
            start - group.len()..start
        })
    }
}

impl Op {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Hit => "hit",
            Self::Check => "check",
            other => other.ability().map_or("", Ability::name),
        }
    }

    pub(crate) fn ability(self) -> Option<Ability> {
        match self {
            Self::Hit => None,
            Self::Check => Some(Ability::Policy),
            Self::Peek => Some(Ability::Peek),
            Self::Refund => Some(Ability::Refund),
            Self::Forget => Some(Ability::Forget),
            Self::Reset => Some(Ability::Reset),
            Self::Size => Some(Ability::Size),
        }
    }

    pub(crate) fn is_attempt(self) -> bool {
        matches!(self, Self::Hit | Self::Check)
    }

    pub(crate) fn takes_key(self) -> bool {
        !matches!(self, Self::Reset | Self::Size)
    }
}

impl Step {
    #[inline]
    pub(crate) fn new(op: Op, key: &Arc<str>, at: u64) -> Self {
        Self {
            op,
            key: op.takes_key().then(|| Arc::clone(key)),
            at,
            client: 0,
            cost: 1,
            policy: None,
            flood: None,
            times: 1,
            every_ms: 0,
            overlap: false,
            schedule: Vec::new(),
            faults: Vec::new(),
            cancel_after: None,
            cancel_at_wait: None,
            late_timers: false,
            task_turns: 0,
            obeys_wait: false,
        }
    }

    pub(crate) fn key_text(&self) -> &str {
        self.key.as_deref().unwrap_or("")
    }

    pub(crate) fn key_count(&self) -> u32 {
        self.flood.map_or(1, |flood| flood.keys)
    }

    pub(crate) fn calls(&self) -> u64 {
        u64::from(self.key_count()) * u64::from(self.times)
    }

    /// The time of its last call.
    #[inline]
    pub(crate) fn last_at(&self) -> u64 {
        if self.every_ms == 0 {
            return self.at;
        }
        self.at.saturating_add(self.every_ms.saturating_mul(self.calls().saturating_sub(1)))
    }

    pub(crate) fn caps(&self) -> Caps {
        self.policy.unwrap_or_default()
    }

    /// The smallest window that its policy caps, and that cap.
    #[inline]
    pub(crate) fn smallest_cap(&self) -> Option<(Window, u64)> {
        self.policy.as_ref()?.enforced().next()
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancel_after.or(self.cancel_at_wait).is_some()
    }

    pub(crate) fn has_faults(&self) -> bool {
        !self.faults.is_empty() || self.is_cancelled()
    }
}

impl Injection {
    /// The longest that it can hold up one call.
    pub(crate) fn lateness_ms(&self) -> u64 {
        delay_ms(&self.fault).saturating_mul(self.count.unwrap_or(UNCOUNTED_REQUESTS).into())
    }

    pub(crate) fn once(on: Option<Access>, skip: u32, fault: Fault) -> Self {
        Self { on, skip, count: Some(1), fault }
    }

    /// Whether it applies to a request that follows so many reads and writes of the same call.
    pub(crate) fn matches(&self, access: Access, reads: u32, writes: u32) -> bool {
        let earlier = match self.on {
            None => reads + writes,
            Some(on) if on != access => return false,
            Some(Access::Read) => reads,
            Some(Access::Write) => writes,
        };
        earlier.checked_sub(self.skip).is_some_and(|nth| self.count.is_none_or(|count| nth < count))
    }
}

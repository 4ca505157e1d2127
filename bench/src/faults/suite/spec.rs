//! What a store's author knows of it: its algorithm, its variant and the settings that it takes.

use std::ops::RangeInclusive;

use ratetwin::__bare::Bare;
use ratetwin::{Ability, KeyKind, PolicyCharges, Refill};

const YEAR_2200_MS: u64 = 7_258_118_400_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Design {
    Fixed,
    Policy(PolicyCharges),
    Bucket(Refill),
    Log,
    Counter,
    Any,
}

pub(super) struct Spec {
    pub(super) design: Design,
    pub(super) from_first_hit: bool,
    pub(super) holds_its_end: bool,
    pub(super) charges_refusals: bool,
    pub(super) blocks: bool,
    pub(super) backward: bool,
    pub(super) skew_ms: u64,
    pub(super) clock_slack_ms: u64,
    pub(super) retry_slack_ms: u64,
    pub(super) reset_slack_ms: u64,
    pub(super) retain_ms: u64,
    pub(super) windows_ms: RangeInclusive<u64>,
    pub(super) window_step_ms: u64,
    pub(super) limits: RangeInclusive<u64>,
    pub(super) times: RangeInclusive<u64>,
    pub(super) span_max_ms: u64,
    pub(super) bucket_size_max: u64,
    pub(super) cost_max: u64,
    pub(super) keys: KeyKind,
    pub(super) key_max_bytes: usize,
    pub(super) capacity: usize,
    pub(super) ceiling: usize,
}

impl Spec {
    /// An error names what the store declares and the suite has no model for.
    pub(super) fn of(store: &Bare) -> Result<Self, String> {
        // Each field is taken out as it is read, so that what is left is what is not understood.
        let mut left = store.declared();
        let mut is = |field: &str, value: serde_json::Value| {
            left.get(field) == Some(&value) && left.remove(field).is_some()
        };
        let backward = is("backward", true.into());
        let mut is = |field, value: &str| is(field, value.into());
        let design = match () {
            () if is("refill", "token") => Design::Bucket(Refill::Token),
            () if is("refill", "window") => Design::Bucket(Refill::Window),
            () if is("policy_charges", "each") => Design::Policy(PolicyCharges::Each),
            () if is("policy_charges", "all-or-nothing") => Design::Policy(PolicyCharges::AllOrNothing),
            () if store.can(Ability::Policy) => Design::Policy(PolicyCharges::InOrder),
            () if is("algorithm", "token-bucket") => Design::Bucket(Refill::Continuous),
            () if is("algorithm", "sliding-log") => Design::Log,
            () if is("algorithm", "sliding-counter") => Design::Counter,
            () if is("algorithm", "any") => Design::Any,
            () => Design::Fixed,
        };
        let (is_policy, blocks) = (matches!(design, Design::Policy(_)), store.can(Ability::Block));
        let is_exact = is_policy || design == Design::Fixed;
        if matches!(design, Design::Bucket(_)) {
            is("algorithm", "token-bucket");
        }
        let from_first_hit = !is_policy && is("anchor", "first-hit");
        let holds_its_end = !is_policy && is("boundary", "old");
        let charges_refusals = if is_exact { !is("charges", "admitted") } else { is("charges", "all") };
        let keys = [("plain", KeyKind::Plain), ("one", KeyKind::One)].into_iter();
        let keys = keys.filter(|(name, _)| is("keys", name)).last().map_or(KeyKind::Any, |(_, kind)| kind);

        let mut number = |field, default| left.remove(field).and_then(|it| it.as_u64()).unwrap_or(default);
        let skew_ms = number("skew_ms", 0);
        let spec = Self {
            design,
            from_first_hit,
            holds_its_end,
            charges_refusals,
            blocks,
            backward: backward && !blocks && !is_policy && design != Design::Counter,
            skew_ms: if is_exact && !from_first_hit && !blocks { skew_ms } else { 0 },
            clock_slack_ms: if is_exact { 0 } else { number("clock_slack_ms", 1) },
            retry_slack_ms: number("retry_slack_ms", 0),
            reset_slack_ms: number("reset_slack_ms", 0),
            retain_ms: number("retain_ms", 0) + number("late_ms", 0) + skew_ms,
            windows_ms: number("window_min_ms", 1)..=number("window_max_ms", u64::MAX),
            window_step_ms: number("window_step_ms", 1),
            limits: number("limit_min", 1)..=number("limit_max", u64::MAX),
            times: number("time_min_ms", 0)..=number("time_max_ms", u64::MAX).min(YEAR_2200_MS),
            span_max_ms: number("span_max_ms", YEAR_2200_MS),
            bucket_size_max: number("bucket_size_max", u64::MAX),
            cost_max: if store.can(Ability::Cost) { number("cost_max", u64::MAX) } else { 1 },
            keys,
            key_max_bytes: number("key_max_bytes", u64::MAX) as usize,
            capacity: number("capacity", u64::MAX) as usize,
            ceiling: number("ceiling", u64::MAX) as usize,
        };
        left.iter().next().map_or(Ok(spec), |(field, value)| Err(format!("`{field}: {value}`")))
    }

    pub(super) fn takes_key(&self, key: &str) -> bool {
        let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
        key.len() <= self.key_max_bytes
            && match self.keys {
                KeyKind::Any => true,
                KeyKind::Plain => (1..=32).contains(&key.len()) && key.bytes().all(is_plain),
                _ => key == "alice",
            }
    }
}

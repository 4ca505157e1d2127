//! How a store differs from the contract on purpose.

use ratetwin_reference::registry::Algorithm;
use ratetwin_reference::{Anchor, Boundary, Charges};
use serde_json::Value;

use crate::scenario::{MAX_AMOUNT, MAX_WINDOW_MS};

macro_rules! profile {
    ($($(#[$doc:meta])* $field:ident($given:ty): $kept:ty = $default:expr;)*) => {
        /// What a store declares about itself. A declared difference is no fault.
        ///
        /// ```
        /// use ratetwin::{Anchor, Profile};
        ///
        /// let profile = Profile::new().anchor(Anchor::FirstHit).window_step_ms(1_000);
        /// # assert_ne!(profile, Profile::new());
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[must_use]
        pub struct Profile { pub(crate) algorithm: Algorithm, $(pub(crate) $field: $kept,)* }

        impl Profile {
            /// The contract, with no differences.
            pub const fn new() -> Self {
                Self { algorithm: Algorithm::FixedWindow, $($field: $default,)* }
            }

            $($(#[$doc])* pub fn $field(self, $field: $given) -> Self {
                Self { $field: $field.into(), ..self }
            })*

            /// The name of each field, as an adapter declares it.
            pub(crate) const FIELDS: &[&str] = &[$(stringify!($field),)*];

            /// Each field that differs from the contract, with its value as an adapter would write it.
            pub(crate) fn differences(&self) -> Vec<(&'static str, Value)> {
                let fields = [$((stringify!($field), self.$field != Self::new().$field, self.$field.to_json()),)*];
                fields.into_iter().filter_map(|(name, differs, value)| differs.then_some((name, value))).collect()
            }
        }
    };
}

profile! {
    /// Where windows start.
    anchor(Anchor): Anchor = Anchor::Epoch;
    /// Which window holds the instant at which one ends.
    boundary(Boundary): Boundary = Boundary::New;
    /// Whether a hit over the limit is counted.
    charges(Charges): Charges = Charges::All;
    /// How far `reset_at` may be from the true end, for stores that round.
    reset_slack_ms(u64): u64 = 0;
    /// The shortest window that it supports.
    window_min_ms(u64): u64 = 1;
    /// The longest window that it supports.
    window_max_ms(u64): Option<u64> = None;
    /// It supports only windows that are a multiple of this.
    window_step_ms(u64): u64 = 1;
    /// Longer keys may be refused with an error, but never confused.
    key_max_bytes(u64): Option<u64> = None;
    /// Once more distinct keys than this have been touched, any key may be forgotten.
    capacity(u64): Option<u64> = None;
    /// How long after its window ends an entry may still show in `size`, as seen after a later hit.
    retain_ms(u64): u64 = 0;
    /// A backend entry expires within this many window lengths, plus a minute, of its window's end.
    expiry_max_windows(u64): u64 = 10;
    /// It copes with a clock that steps back: exact in the latest window, never too high in others.
    backward(bool): bool = false;
    /// How far its clients' clocks may differ with counts still right.
    skew_ms(u64): u64 = 0;
    /// How late a request may reach the backend with counts still right.
    late_ms(u64): u64 = 0;
    /// It answers DynamoDB's key-range throttles by reading, refusing a flood and remembering.
    flood_aware(bool): bool = false;
    /// Being flood-aware, it also remembers ordinary refusals and reports a malformed count as an error.
    hardened(bool): bool = false;
    /// A call returns within this much virtual time, whatever the backend does.
    deadline_ms(u64): Option<u64> = None;
    /// The largest cost of one hit that it supports.
    cost_max(u64): u64 = MAX_AMOUNT;
    /// Its clock cannot be controlled, so time stands still in long windows and clock checks are skipped.
    real_clock(bool): bool = false;
    /// It has a circuit breaker: for this long after a fault, a call may fail having counted nothing.
    cooldown_ms(u64): u64 = 0;
    /// Backend entries whose names start with one of these are no counters, and are not judged.
    other_prefixes(&'static [&'static str]): &'static [&'static str] = &[];
    /// Its client gives up on a reply after this much real time. Some replies then come later than that.
    reply_timeout_ms(u64): Option<u64> = None;
    /// It runs on Redis Cluster, where the keys of one command or script must share a slot.
    cluster(bool): bool = false;
}

/// A field's value as the protocol writes it.
trait ToJson {
    fn to_json(self) -> Value;
}

macro_rules! to_json {
    ($($type:ty: $convert:expr;)*) => {$(
        impl ToJson for $type {
            fn to_json(self) -> Value {
                $convert(self)
            }
        }
    )*};
}

to_json! {
    u64: Value::from;
    Option<u64>: Value::from;
    bool: Value::from;
    &[&str]: Value::from;
    Anchor: |anchor| Value::from(if anchor == Anchor::Epoch { "epoch" } else { "first-hit" });
    Boundary: |boundary| Value::from(if boundary == Boundary::New { "new" } else { "old" });
    Charges: |charges| Value::from(if charges == Charges::All { "all" } else { "admitted" });
}

impl Default for Profile {
    fn default() -> Self {
        Self::new()
    }
}

impl Profile {
    /// Whether the subject may refuse this key for its length.
    pub(crate) fn is_too_long(&self, key: &str) -> bool {
        self.key_max_bytes.is_some_and(|most| key.len() as u64 > most)
    }

    /// The supported window that is nearest to `wanted_ms`, if any is supported.
    pub(crate) fn nearest_window(&self, wanted_ms: u64) -> Option<u64> {
        const OUTLASTS_ANY_CASE_MS: u64 = 3_600_000;
        let step = self.window_step_ms.max(1);
        let longest = self.window_max_ms.unwrap_or(u64::MAX).min(MAX_WINDOW_MS) / step;
        let floor = if self.real_clock { OUTLASTS_ANY_CASE_MS } else { 1 };
        let shortest = self.window_min_ms.max(floor).div_ceil(step);
        (shortest <= longest).then(|| wanted_ms.div_ceil(step).clamp(shortest, longest) * step)
    }
}

//! How a store differs from the contract on purpose.

mod design;
mod values;

use std::ops::RangeInclusive;

pub(crate) use design::Choice;
use ratetwin_reference::{Algorithm, Anchor, Boundary, Charges, OwnModel, Refill, Starts, Usage};
use serde_json::Value;
pub use values::{KeyKind, PolicyCharges};
pub(crate) use values::{Named, Wire};

use crate::scenario::{END_OF_TIME_MS, MAX_AMOUNT, MAX_WINDOW_MS};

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
        #[derive(Clone, Copy, Debug, Eq)]
        #[must_use]
        pub struct Profile { $(pub(crate) $field: $kept,)* }

        impl PartialEq for Profile {
            fn eq(&self, other: &Self) -> bool {
                let (own, other) = (self.without_defaults(), other.without_defaults());
                $(own.$field == other.$field)&&*
            }
        }

        impl Profile {
            /// The contract, with no differences.
            pub const fn new() -> Self {
                Self { $($field: $default,)* }
            }

            $($(#[$doc])* pub fn $field(self, $field: $given) -> Self {
                Self { $field: $field.into(), ..self }
            })*

            /// The name of each field, as an adapter declares it.
            pub(crate) const FIELDS: &[&str] = &[$(stringify!($field),)*];

            /// Each field that differs from the contract, with its value as an adapter would write it.
            pub(crate) fn differences(&self) -> Vec<(&'static str, Value)> {
                let own = self.without_defaults();
                let fields = [$((stringify!($field), own.$field != Self::new().$field, own.$field.to_json()),)*];
                fields.into_iter().filter_map(|(name, differs, value)| differs.then_some((name, value))).collect()
            }

            /// Sets the field with this name, if there is one, or says what it takes. `null` is its default.
            pub(crate) fn set(&mut self, name: &str, value: &Value) -> Result<(), String> {
                match name {
                    $(stringify!($field) => {
                        self.$field = if value.is_null() { $default } else { Wire::from_json(value)? };
                    })*
                    _ => {}
                }
                Ok(())
            }
        }
    };
}

profile! {
    /// How it decides.
    algorithm(Algorithm): Algorithm = Algorithm::FixedWindow;
    /// How a bucket earns its tokens: continuously, unless this is set.
    refill(Refill): Option<Refill> = None;
    /// What a new key's bucket holds: all that it can, unless this is set.
    starts(Starts): Option<Starts> = None;
    /// Where windows start.
    anchor(Anchor): Anchor = Anchor::Epoch;
    /// Which window holds the instant at which one ends.
    boundary(Boundary): Boundary = Boundary::New;
    /// Whether a hit over the limit is counted. By default a fixed window counts it, and no other algorithm does.
    charges(Charges): Option<Charges> = None;
    /// Which windows of a policy count a check that is refused.
    policy_charges(PolicyCharges): PolicyCharges = PolicyCharges::InOrder;
    /// How far off it may be in any elapsed time. The default is 0 for a fixed window, and otherwise 1.
    clock_slack_ms(u64): Option<u64> = None;
    /// How much longer than needed a wait may be, for stores that round up.
    retry_slack_ms(u64): u64 = 0;
    /// How far `reset_at` may be from the true end, for stores that round.
    reset_slack_ms(u64): u64 = 0;
    /// The shortest window that it supports.
    window_min_ms(u64): u64 = 1;
    /// The longest window that it supports.
    window_max_ms(u64): Option<u64> = None;
    /// It supports only windows that are a multiple of this.
    window_step_ms(u64): u64 = 1;
    /// The lowest limit that it takes.
    limit_min(u64): u64 = 1;
    /// The highest limit that it takes.
    limit_max(u64): u64 = MAX_AMOUNT;
    /// The largest bucket that it takes.
    bucket_size_max(u64): u64 = MAX_AMOUNT;
    /// The longest that an empty bucket of its may take to fill.
    fill_max_ms(u64): Option<u64> = None;
    /// The earliest time that it is given.
    time_min_ms(u64): u64 = 0;
    /// The latest time that it is given.
    time_max_ms(u64): u64 = END_OF_TIME_MS;
    /// The most time that one case covers.
    span_max_ms(u64): u64 = END_OF_TIME_MS;
    /// The keys that it takes.
    keys(KeyKind): KeyKind = KeyKind::Any;
    /// Longer keys may be refused with an error, but never confused.
    key_max_bytes(u64): Option<u64> = None;
    /// Once more distinct keys than this have been touched, any key may be forgotten.
    capacity(u64): Option<u64> = None;
    /// While this many keys are live, it may turn a new one away with an error that counts nothing.
    ceiling(u64): Option<u64> = None;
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

impl Default for Profile {
    fn default() -> Self {
        Self::new()
    }
}

impl Profile {
    /// Judges it by a model of your own, in place of an algorithm that ratetwin knows.
    ///
    /// The function says how much a key may spend. A cost up to the range's start must be allowed, one over its
    /// end must be refused, and between them either verdict stands. It must depend on its argument alone, and as
    /// the time grows neither end may fall.
    pub fn model(self, may_spend: fn(&Usage<'_>) -> RangeInclusive<u64>) -> Self {
        self.algorithm(Algorithm::Own(OwnModel::new(may_spend)))
    }

    #[inline]
    pub(crate) fn is_fixed_window(&self) -> bool {
        matches!(self.algorithm, Algorithm::FixedWindow)
    }

    #[inline]
    pub(crate) fn charges_in_force(&self) -> Charges {
        self.charges.unwrap_or(if self.is_fixed_window() { Charges::All } else { Charges::Admitted })
    }

    #[inline]
    pub(crate) fn clock_slack_in_force(&self) -> u64 {
        self.clock_slack_ms.unwrap_or(u64::from(!self.is_fixed_window()))
    }

    /// Saying what would hold anyway makes no difference.
    fn without_defaults(self) -> Self {
        let plain = Self::new().algorithm(self.algorithm);
        Self {
            refill: self.refill.filter(|&refill| refill != Refill::default()),
            starts: self.starts.filter(|&starts| starts != Starts::default()),
            charges: self.charges.filter(|&charges| charges != plain.charges_in_force()),
            clock_slack_ms: self.clock_slack_ms.filter(|&ms| ms != plain.clock_slack_in_force()),
            ..self
        }
    }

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

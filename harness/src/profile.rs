//! How a store differs from the contract on purpose.

use ratetwin_reference::{Anchor, Boundary, Charges, Counting};

use crate::scenario::{MAX_AMOUNT, MAX_WINDOW_MS};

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
pub struct Profile {
    pub(crate) anchor: Anchor,
    pub(crate) boundary: Boundary,
    pub(crate) charges: Charges,
    pub(crate) reset_slack_ms: u64,
    pub(crate) window_min_ms: u64,
    pub(crate) window_max_ms: Option<u64>,
    pub(crate) window_step_ms: u64,
    pub(crate) key_max_bytes: Option<u64>,
    pub(crate) capacity: Option<u64>,
    pub(crate) retain_ms: u64,
    pub(crate) expiry_max_windows: u64,
    pub(crate) backward: bool,
    pub(crate) skew_ms: u64,
    pub(crate) late_ms: u64,
    pub(crate) flood_aware: bool,
    pub(crate) hardened: bool,
    pub(crate) deadline_ms: Option<u64>,
    pub(crate) cost_max: u64,
    pub(crate) real_clock: bool,
}

impl Default for Profile {
    fn default() -> Self {
        Self::new()
    }
}

macro_rules! setters {
    ($($(#[$doc:meta])* $field:ident: $type:ty;)*) => {$(
        $(#[$doc])*
        pub fn $field(self, $field: $type) -> Self {
            Self { $field: $field.into(), ..self }
        }
    )*};
}

impl Profile {
    /// The contract, with no differences.
    pub const fn new() -> Self {
        Self {
            anchor: Anchor::Epoch,
            boundary: Boundary::New,
            charges: Charges::All,
            reset_slack_ms: 0,
            window_min_ms: 1,
            window_max_ms: None,
            window_step_ms: 1,
            key_max_bytes: None,
            capacity: None,
            retain_ms: 0,
            expiry_max_windows: 10,
            backward: false,
            skew_ms: 0,
            late_ms: 0,
            flood_aware: false,
            hardened: false,
            deadline_ms: None,
            cost_max: MAX_AMOUNT,
            real_clock: false,
        }
    }

    setters! {
        /// Where windows start.
        anchor: Anchor;
        /// Which window holds the instant at which one ends.
        boundary: Boundary;
        /// Whether a hit over the limit is counted.
        charges: Charges;
        /// How far `reset_at` may be from the true end, for stores that round.
        reset_slack_ms: u64;
        /// The shortest window that it supports.
        window_min_ms: u64;
        /// The longest window that it supports.
        window_max_ms: u64;
        /// It supports only windows that are a multiple of this.
        window_step_ms: u64;
        /// Longer keys may be refused with an error, but never confused.
        key_max_bytes: u64;
        /// Once more distinct keys than this have been touched, any key may be forgotten.
        capacity: u64;
        /// How long after its window ends an entry may still show in `size`, as seen after a later hit.
        retain_ms: u64;
        /// A backend entry expires within this many window lengths, plus a minute, of its window's end.
        expiry_max_windows: u64;
        /// It copes with a clock that steps back: exact in the latest window, never too high in others.
        backward: bool;
        /// How far its clients' clocks may differ with counts still right.
        skew_ms: u64;
        /// How late a request may reach the backend with counts still right.
        late_ms: u64;
        /// It answers DynamoDB's key-range throttles by reading, refusing a flood and remembering.
        flood_aware: bool;
        /// Being flood-aware, it also remembers ordinary refusals and reports a malformed count as an error.
        hardened: bool;
        /// A call returns within this much virtual time, whatever the backend does.
        deadline_ms: u64;
        /// The largest cost of one hit that it supports.
        cost_max: u64;
        /// Its clock cannot be controlled, so time stands still in long windows and clock checks are skipped.
        real_clock: bool;
    }

    pub(crate) fn counting(&self, window_ms: u64) -> Counting {
        Counting::new(window_ms, self.anchor, self.boundary, self.charges)
    }

    /// How one capped window counts: a refusing window is never raised.
    pub(crate) fn capped_counting(&self, window_ms: u64) -> Counting {
        Counting::new(window_ms, self.anchor, self.boundary, Charges::Admitted)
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

//! A number that a subject said.

use std::fmt;
use std::num::NonZeroU64;

/// A not-a-number that stands for no number at all.
const UNUSED_BITS: u64 = u64::MAX;

/// An `f64` whose `Option` takes no more room. A history holds several for each of a million calls.
#[derive(Clone, Copy)]
pub(crate) struct Number(NonZeroU64);

impl Number {
    #[inline]
    pub(crate) fn get(self) -> f64 {
        f64::from_bits(self.0.get() ^ UNUSED_BITS)
    }

    /// The same for equal numbers, and never 0.
    #[inline]
    pub(crate) fn fingerprint(self) -> u64 {
        self.0.get()
    }

    /// Whether it is exactly this count.
    #[inline]
    pub(crate) fn is(self, count: u64) -> bool {
        // Counts are far below 2^63, and a signed one converts in a single instruction.
        self.get() == count.cast_signed() as f64
    }
}

impl From<f64> for Number {
    #[inline]
    fn from(number: f64) -> Self {
        // The pattern next to the unused one is not a number either.
        Self(NonZeroU64::new(number.to_bits() ^ UNUSED_BITS).unwrap_or(NonZeroU64::MIN))
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

#[test]
fn every_float_comes_back_as_it_went_in() {
    for number in [0.0, -0.0, 1.5, f64::MAX, f64::NEG_INFINITY, f64::NAN] {
        assert_eq!(Number::from(number).get().to_bits(), number.to_bits());
    }
    assert!(Number::from(f64::from_bits(UNUSED_BITS)).get().is_nan());
}

//! The values of a profile's fields, and how the protocol writes them.

use ratetwin_reference::{Algorithm, Anchor, Boundary, Charges, Refill, Starts};
use serde_json::Value;

/// Which windows of a policy count a check that is refused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PolicyCharges {
    /// Those before the first that is full, from the shortest up.
    #[default]
    InOrder,
    /// Every one that is below its cap.
    Each,
    /// None. The whole check is one atomic step.
    AllOrNothing,
}

/// The keys that a subject takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum KeyKind {
    /// Any text.
    #[default]
    Any,
    /// From 1 to 32 lower-case letters and digits.
    Plain,
    /// It has no keys, so every call gets the same one.
    One,
}

pub(crate) trait Wire: Sized {
    fn to_json(self) -> Value;

    /// The error says what the value must be.
    fn from_json(value: &Value) -> Result<Self, String>;
}

/// A choice among names. A value's first name is the one that is written.
pub(crate) trait Named: Copy + PartialEq + 'static {
    const NAMES: &[(&str, Self)];

    fn name(self) -> &'static str {
        // Only a user's own model has no name on the wire.
        Self::NAMES.iter().find(|(_, value)| *value == self).map_or("own", |(name, _)| name)
    }
}

macro_rules! named {
    ($($type:ident: $($name:literal $value:ident),*;)*) => {$(
        impl Named for $type {
            const NAMES: &[(&str, Self)] = &[$(($name, Self::$value),)*];
        }
    )*};
}

named! {
    Algorithm: "fixed-window" FixedWindow, "token-bucket" TokenBucket, "gcra" GCRA, "leaky-bucket" LEAKY_BUCKET,
        "sliding-log" SlidingLog, "sliding-counter" SlidingCounter, "any" Any;
    Refill: "continuous" Continuous, "token" Token, "window" Window;
    Starts: "full" Full, "empty" Empty;
    Anchor: "epoch" Epoch, "first-hit" FirstHit, "per-key" PerKey;
    Boundary: "new" New, "old" Old;
    Charges: "all" All, "admitted" Admitted;
    PolicyCharges: "in-order" InOrder, "each" Each, "all-or-nothing" AllOrNothing;
    KeyKind: "any" Any, "plain" Plain, "one" One;
}

impl<T: Named> Wire for T {
    fn to_json(self) -> Value {
        self.name().into()
    }

    fn from_json(value: &Value) -> Result<Self, String> {
        let found = Self::NAMES.iter().find(|(name, _)| value == name).map(|&(_, found)| found);
        found.ok_or_else(|| {
            let mut names = Vec::from_iter(Self::NAMES.iter().map(|(name, _)| format!("{name:?}")));
            let last = names.pop().unwrap_or_default();
            format!("{} or {last}", names.join(", "))
        })
    }
}

impl<T: Wire> Wire for Option<T> {
    fn to_json(self) -> Value {
        self.map_or(Value::Null, T::to_json)
    }

    fn from_json(value: &Value) -> Result<Self, String> {
        T::from_json(value).map(Some)
    }
}

impl Wire for u64 {
    fn to_json(self) -> Value {
        self.into()
    }

    fn from_json(value: &Value) -> Result<Self, String> {
        let whole = value.as_f64().filter(|number| *number >= 0.0 && number.fract() == 0.0);
        Ok(value.as_u64().or(whole.map(|number| number as u64)).ok_or("a whole number, 0 or more")?)
    }
}

impl Wire for bool {
    fn to_json(self) -> Value {
        self.into()
    }

    fn from_json(value: &Value) -> Result<Self, String> {
        Ok(value.as_bool().ok_or("true or false")?)
    }
}

impl Wire for &[&str] {
    fn to_json(self) -> Value {
        self.into()
    }

    /// Text that was read is not `'static`, so the subject's info keeps it in place of the profile.
    fn from_json(_: &Value) -> Result<Self, String> {
        Ok(&[])
    }
}

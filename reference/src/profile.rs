//! The ways in which a store may differ from the contract on purpose.

use crate::OwnModel;

/// How a limiter decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Algorithm {
    /// It counts hits in a window, and starts again when the window ends.
    #[default]
    FixedWindow,
    /// Hits take tokens from a bucket, which fills at the rate of the limit.
    TokenBucket,
    /// It counts the hits of the last window's length.
    SlidingLog,
    /// It counts this window's hits, and a share of the previous window's.
    SlidingCounter,
    /// It keeps to the limit in some way. Up to twice the limit would go unnoticed.
    Any,
    /// It follows a model of your own.
    Own(OwnModel),
}

impl Algorithm {
    /// The generic cell rate algorithm, whose arithmetic is a token bucket's.
    pub const GCRA: Self = Self::TokenBucket;
    /// A leaky bucket that refuses what overflows, whose arithmetic is a token bucket's.
    pub const LEAKY_BUCKET: Self = Self::TokenBucket;
}

/// How a bucket earns its tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Refill {
    /// In fractions, as time passes.
    #[default]
    Continuous,
    /// One whole token at a time.
    Token,
    /// The whole limit at a time, once in each window.
    Window,
}

/// What a new key's bucket holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Starts {
    /// All that it can.
    #[default]
    Full,
    /// Nothing.
    Empty,
}

/// Where windows start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Anchor {
    /// At multiples of the window's length since the epoch.
    #[default]
    Epoch,
    /// At a key's first hit after its last window ended.
    FirstHit,
    /// On a grid of the key's own, at an offset that is not known and does not change.
    PerKey,
}

/// Which window holds the instant at which one ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Boundary {
    /// The next one.
    #[default]
    New,
    /// The one that ends.
    Old,
}

/// Which hits are counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Charges {
    /// Every one.
    #[default]
    All,
    /// Only those that stay within the limit.
    Admitted,
}

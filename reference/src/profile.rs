//! The ways in which a store may differ from the contract on purpose.

/// Where windows start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Anchor {
    /// At multiples of the window's length since the epoch.
    #[default]
    Epoch,
    /// At a key's first hit after its last window ended.
    FirstHit,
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

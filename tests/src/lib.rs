//! Property suites, snapshots and the manual's examples.

#[cfg(doctest)]
#[doc = include_str!("../../docs/backends.md")]
mod backends {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/mock.md")]
mod mock {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/limiters.md")]
mod limiters {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/tower.md")]
mod tower {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/rust-stores.md")]
mod rust_stores {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/algorithms.md")]
mod algorithms {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/formats.md")]
mod formats {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/fuzzing.md")]
mod fuzzing {}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}

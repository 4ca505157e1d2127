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
#[doc = include_str!("../../docs/services.md")]
mod services {}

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

#[cfg(doctest)]
#[doc = include_str!("../../harness/README.md")]
mod harness_readme {}

#[cfg(doctest)]
#[doc = include_str!("../../limiter/README.md")]
mod limiter_readme {}

#[cfg(doctest)]
#[doc = include_str!("../../mock/README.md")]
mod mock_readme {}

#[cfg(doctest)]
#[doc = include_str!("../../reference/README.md")]
mod reference_readme {}

#[cfg(doctest)]
#[doc = include_str!("../../subjects/README.md")]
mod subjects_readme {}

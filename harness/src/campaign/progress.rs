//! What a campaign tells whoever is watching.

use std::time::Duration;

use crate::Rule;

/// How a campaign is getting on.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// It is running cases.
    #[non_exhaustive]
    Searching {
        /// The subject's name.
        subject: &'a str,
        /// Cases so far.
        cases: u64,
        /// Calls so far.
        calls: u64,
        /// Since the campaign began.
        elapsed: Duration,
        /// How much of the budget is spent, from 0 to 1.
        spent: f64,
    },
    /// It is about to search a service in real time.
    #[non_exhaustive]
    Waiting {
        /// The subject's name.
        subject: &'a str,
        /// About how long its windows take to wait out.
        time: Duration,
    },
    /// A case failed, and is about to be shrunk.
    #[non_exhaustive]
    Found {
        /// The subject's name.
        subject: &'a str,
        /// The rule that it broke. The shrunk scenario may break a different one.
        rule: Rule,
        /// Cases so far, this one included.
        cases: u64,
        /// The failing case's size.
        calls: u64,
    },
    /// It is shrinking a failure.
    #[non_exhaustive]
    Shrinking {
        /// The subject's name.
        subject: &'a str,
        /// The size of the smallest failing scenario so far.
        calls: u64,
        /// How many scenarios it has tried.
        tries: u64,
    },
}

//! The log: what each request asked for, and what came of it.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Fault;

/// An instant on the backend's two clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    /// Milliseconds since the start, which time delays and budgets. It never goes back.
    pub elapsed_ms: u64,
    /// Milliseconds since the Unix epoch, by which entries expire.
    pub wall_ms: u64,
}

/// Whether a request only reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// It cannot change anything.
    Read,
    /// It may change something.
    Write,
}

/// One request and what came of it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Exchange {
    /// The operation or command, such as `UpdateItem` or `INCR`. Where the protocol is unknown, its size.
    pub operation: Cow<'static, str>,
    /// Whether it only reads.
    pub access: Access,
    /// The items or Redis keys that it addresses. Different entries have different names.
    pub entries: Vec<Arc<str>>,
    /// When it was sent.
    pub sent: Moment,
    /// When the backend ran it, if it did.
    pub applied: Option<Applied>,
    /// When a reply or a transport error went back, if one did.
    pub answered: Option<Moment>,
    /// The fault that it met, whether scripted or a partition's own throttle.
    pub fault: Option<Fault>,
    /// Whether that fault came from a partition's budget.
    pub hot_partition: bool,
    /// What the backend made of it.
    pub outcome: Outcome,
    /// Whether it addressed an item that [`Fault::Malformed`] had spoilt and that was still so.
    pub met_malformed: bool,
    /// Whether it read an older value than the backend held.
    pub stale: bool,
    /// The entries whose contents or expiry it changed.
    pub changes: Vec<Change>,
}

/// When a request ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Applied {
    /// How many requests ran before it.
    pub order: u64,
    /// The time.
    pub at: Moment,
}

/// What the backend made of a request. Its caller may never have heard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It never ran.
    #[default]
    NotRun,
    /// It succeeded.
    Done,
    /// Its condition failed.
    ConditionFailed,
    /// It named a script that Redis does not have.
    ScriptMissing,
    /// The backend found it invalid.
    Rejected,
    /// It was passed on to a server that cannot be seen into, and may have changed anything.
    Forwarded,
}

/// One entry after a request changed it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// The entry's name.
    pub entry: Arc<str>,
    /// Its numeric attributes, in order of name. A plain Redis value is named `value`.
    ///
    /// Those that changed are all there. The rest are too, if the entry has no more than 32 attributes.
    pub numbers: Vec<Number>,
    /// When it goes.
    pub expiry: Expiry,
}

/// How many attributes an entry may have for a change to list them all. Past it, an entry with an attribute
/// for each key would make the log grow as the square of the keys.
pub(crate) const MAX_LISTED: usize = 32;

impl Change {
    pub(crate) fn new(entry: Arc<str>, mut numbers: Vec<Number>, expiry: Expiry) -> Self {
        if numbers.len() > MAX_LISTED {
            numbers.retain(|number| number.before != number.after);
            numbers.shrink_to_fit();
        }
        Self { entry, numbers, expiry }
    }
}

/// A numeric attribute on both sides of a change.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Number {
    /// The attribute or field.
    pub name: Cow<'static, str>,
    /// Its value before, if it was there and a number.
    pub before: Option<f64>,
    /// Its value after, if it is there and a number.
    pub after: Option<f64>,
}

/// When an entry goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Expiry {
    /// The request removed it.
    Removed,
    /// The first instant on the backend's wall clock at which it may be gone.
    At(u64),
    /// It stays for ever.
    Never,
    /// Its table has no TTL attribute, so there is no telling.
    Unknown,
}

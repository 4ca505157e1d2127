//! The subjects that the `ratetwin` command knows by name. Each is described through the harness's
//! public API alone, as a store's author would describe it.

mod dynamodb;
mod production;
mod zoo;

use ratetwin::{Rule, Subject};

/// What a built-in subject is there for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// A production store or limiter that needs no server. These are checked when none is named.
    Production,
    /// A production one that needs a server, or one of the others driven in another way.
    OnRequest,
    /// A correct store of some other design, which shows that the harness does not cry wolf.
    Correct,
    /// A store with one planted fault.
    Broken {
        /// The rule that its smallest failure breaks.
        rule: Rule,
        /// How many calls that takes.
        calls: u64,
    },
}

/// A subject that the command knows by name.
#[derive(Clone, Copy, Debug)]
pub struct BuiltIn {
    name: &'static str,
    about: &'static str,
    kind: Kind,
    needs_redis: bool,
    describe: fn(&'static str) -> Subject,
}

impl BuiltIn {
    const fn new(
        name: &'static str,
        kind: Kind,
        about: &'static str,
        describe: fn(&'static str) -> Subject,
    ) -> Self {
        Self { name, about, kind, needs_redis: false, describe }
    }

    const fn on_redis(self) -> Self {
        Self { needs_redis: true, ..self }
    }

    /// Every built-in subject.
    pub fn all() -> impl Iterator<Item = Self> {
        production::ALL.iter().copied().chain(zoo::all())
    }

    /// The one with this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|built_in| built_in.name == name)
    }

    /// Its name, such as `memory-store` or `zoo:late-boundary`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What it is, or for a broken one what is wrong with it.
    pub fn about(&self) -> &'static str {
        self.about
    }

    /// What it is there for.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Whether it needs `redis-server` on the `PATH`.
    pub fn needs_redis(&self) -> bool {
        self.needs_redis
    }

    /// The subject itself.
    pub fn subject(&self) -> Subject {
        (self.describe)(self.name).built_in()
    }
}

//! The subjects that the `ratetwin` command knows by name. Each is described through the harness's
//! public API alone, as a store's author would describe it.

mod correct;
mod dynamodb;
mod keyed;
mod production;
mod redis_pool;
mod safeguards;
mod zoo;

use ratetwin::{Algorithm, Rule, Subject};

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
    algorithm: Option<Algorithm>,
    needs_redis: bool,
    recipe: Recipe,
}

#[derive(Clone, Copy, Debug)]
enum Recipe {
    Described(fn(&'static str) -> Subject),
    Assembled(zoo::Parts),
}

impl BuiltIn {
    const fn new(
        name: &'static str,
        kind: Kind,
        about: &'static str,
        describe: fn(&'static str) -> Subject,
    ) -> Self {
        Self { name, about, kind, algorithm: None, needs_redis: false, recipe: Recipe::Described(describe) }
    }

    const fn on_redis(self) -> Self {
        Self { needs_redis: true, ..self }
    }

    const fn known_as(self, algorithm: Algorithm) -> Self {
        Self { algorithm: Some(algorithm), ..self }
    }

    /// Every built-in subject.
    pub fn all() -> impl Iterator<Item = Self> {
        production::ALL.iter().chain(safeguards::ALL).copied().chain(correct::all()).chain(zoo::all())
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

    /// The algorithm that identifying it must name, for the correct stores that pin one.
    pub fn algorithm(&self) -> Option<Algorithm> {
        self.algorithm
    }

    /// Whether it needs `redis-server` on the `PATH`.
    pub fn needs_redis(&self) -> bool {
        self.needs_redis
    }

    /// The subject itself.
    pub fn subject(&self) -> Subject {
        match self.recipe {
            Recipe::Described(describe) => describe(self.name).built_in(),
            Recipe::Assembled(parts) => parts.subject(self.name).built_in(),
        }
    }

    /// The same store answering each hit with `allowed` alone, which makes its fault harder to see.
    /// Only the zoo's in-memory stores that show a count have such a form.
    pub fn showing_only_verdicts(&self) -> Option<Subject> {
        match self.recipe {
            Recipe::Described(_) => None,
            Recipe::Assembled(parts) => Some(parts.showing_only_verdicts()?.subject(self.name)),
        }
    }
}

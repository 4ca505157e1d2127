//! The rules that a subject is judged by.

use std::fmt;
use std::str::FromStr;

macro_rules! rules {
    ($($rule:ident $name:literal $statement:literal,)*) => {
        /// One thing that every history must satisfy.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Rule { $(#[doc = $statement] $rule,)* }

        impl Rule {
            /// Every rule.
            pub const ALL: &[Self] = &[$(Self::$rule,)*];

            /// The name that reports use, such as `no over-admission`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$rule => $name,)* }
            }

            /// What the rule demands, in one sentence.
            pub const fn statement(self) -> &'static str {
                match self { $(Self::$rule => $statement,)* }
            }
        }
    };
}

rules! {
    Agreement "agreement"
        "Some order of overlapping steps and some outcome of uncertain ones explains every answer.",
    NoOverAdmission "no over-admission" "A call is allowed only if each of its windows could be below its cap.",
    NoFalseRefusal "no false refusal" "A call is refused only by a window that could be at its cap.",
    AtMostOnce "at most once" "A call raises each counter by no more than its cost.",
    NoUnprovokedError "no unprovoked error"
        "Only a call that met a fault or passed a declared limit may fail, crash or hang.",
    Recovery "recovery" "From 5 seconds after the last fault, answers follow from what the backend holds.",
    Expiry "expiry" "Every stored entry outlives its window, and not by more than the profile allows.",
    BoundedMemory "bounded memory" "`size` counts only keys of windows that the store may still hold.",
    FloodRefused "flood refused" "Under a key-range throttle, a key that is read to be at its cap is refused.",
    QuietWhenRemembered "quiet when remembered"
        "A remembered refusal makes no request, and lasts 5 seconds at most.",
    Deadline "deadline" "A call returns within the deadline that the profile declares.",
    HonestWait "honest wait" "A refused hit is allowed once its wait is over, and the wait is no longer than needed.",
    HonestRemaining "honest remaining" "After `remaining` n, the key's next n hits are allowed.",
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Rule {
    type Err = crate::Error;

    /// Reads a rule's name. Spaces, hyphens and underscores are alike, to spare shell quoting.
    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let plain = |text: &str| text.to_ascii_lowercase().replace(['-', '_'], " ");
        Self::ALL.iter().copied().find(|rule| plain(rule.name()) == plain(name)).ok_or_else(|| {
            let names: Vec<&str> = Self::ALL.iter().map(|rule| rule.name()).collect();
            crate::Error::new(format!("unknown rule {name:?}; the rules are: {}", names.join(", ")))
        })
    }
}

/// A set of rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Rules(u32);

impl Rules {
    pub(crate) fn with(self, rule: Rule) -> Self {
        Self(self.0 | 1 << rule as u32)
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) fn has(self, rule: Rule) -> bool {
        self.0 & 1 << rule as u32 != 0
    }
}

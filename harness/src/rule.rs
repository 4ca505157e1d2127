//! The rules that a subject is judged by.

use std::fmt;
use std::str::FromStr;

/// One thing that every history must satisfy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "`Rule::statement` is the one description of each")]
pub enum Rule {
    Agreement,
    NoOverAdmission,
    NoFalseRefusal,
    AtMostOnce,
    NoUnprovokedError,
    Recovery,
    Expiry,
    BoundedMemory,
    FloodRefused,
    QuietWhenRemembered,
    Deadline,
}

impl Rule {
    /// Every rule.
    pub const ALL: &[Self] = &[
        Self::Agreement,
        Self::NoOverAdmission,
        Self::NoFalseRefusal,
        Self::AtMostOnce,
        Self::NoUnprovokedError,
        Self::Recovery,
        Self::Expiry,
        Self::BoundedMemory,
        Self::FloodRefused,
        Self::QuietWhenRemembered,
        Self::Deadline,
    ];

    /// The name that reports use, such as `no over-admission`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Agreement => "agreement",
            Self::NoOverAdmission => "no over-admission",
            Self::NoFalseRefusal => "no false refusal",
            Self::AtMostOnce => "at most once",
            Self::NoUnprovokedError => "no unprovoked error",
            Self::Recovery => "recovery",
            Self::Expiry => "expiry",
            Self::BoundedMemory => "bounded memory",
            Self::FloodRefused => "flood refused",
            Self::QuietWhenRemembered => "quiet when remembered",
            Self::Deadline => "deadline",
        }
    }

    /// What the rule demands, in one sentence.
    pub const fn statement(self) -> &'static str {
        match self {
            Self::Agreement => {
                "Some order of overlapping steps and some outcome of uncertain ones explains every answer."
            }
            Self::NoOverAdmission => "A call is allowed only if each of its windows could be below its cap.",
            Self::NoFalseRefusal => "A call is refused only by a window that could be at its cap.",
            Self::AtMostOnce => "A call raises each counter by no more than its cost.",
            Self::NoUnprovokedError => {
                "Only a call that met a fault or passed a declared limit may fail, crash or hang."
            }
            Self::Recovery => {
                "From 5 seconds after the last fault, answers follow from what the backend holds."
            }
            Self::Expiry => {
                "Every stored entry outlives its window, and not by more than the profile allows."
            }
            Self::BoundedMemory => "`size` counts only keys of windows that the store may still hold.",
            Self::FloodRefused => {
                "Under a key-range throttle, a key that is read to be at its cap is refused."
            }
            Self::QuietWhenRemembered => {
                "A remembered refusal makes no request, and lasts 5 seconds at most."
            }
            Self::Deadline => "A call returns within the deadline that the profile declares.",
        }
    }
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

    pub(crate) fn has(self, rule: Rule) -> bool {
        self.0 & 1 << rule as u32 != 0
    }
}

//! A profile's design: its algorithm, and the fields that choose a variant of that.

use ratetwin_reference::{Algorithm, Anchor, Boundary, Charges, Refill, Starts};

use super::{Named, PolicyCharges, Profile};

/// One of a design's fields.
#[derive(Clone, PartialEq)]
pub(crate) struct Choice {
    pub(crate) field: &'static str,
    /// The value as an adapter writes it, and as Rust does.
    pub(crate) name: &'static str,
    pub(crate) rust: String,
}

fn choice<T: Named + std::fmt::Debug>(field: &'static str, kind: &str, value: T) -> Choice {
    Choice { field, name: value.name(), rust: format!("{kind}::{value:?}") }
}

impl Profile {
    /// The same ranges and slacks, with the algorithm and its variant of `design`.
    pub(crate) fn with_design(self, design: Self) -> Self {
        let Self { algorithm, refill, starts, anchor, boundary, charges, .. } = design;
        Self { algorithm, refill, starts, anchor, boundary, charges, ..self }
    }

    /// This profile under every design, narrowest first.
    pub(crate) fn designs(self, has_policy: bool) -> Vec<Self> {
        let of = |algorithm| self.with_design(Self::new().algorithm(algorithm));
        let mut shapes = Vec::new();
        for anchor in [Anchor::Epoch, Anchor::FirstHit, Anchor::PerKey] {
            let fixed = of(Algorithm::FixedWindow).anchor(anchor);
            shapes.extend([fixed, fixed.boundary(Boundary::Old)]);
        }
        let counter = of(Algorithm::SlidingCounter);
        shapes.extend([of(Algorithm::SlidingLog), counter, counter.anchor(Anchor::FirstHit)]);
        for refill in [Refill::Continuous, Refill::Token, Refill::Window] {
            let bucket = of(Algorithm::TokenBucket).refill(refill);
            shapes.extend([bucket, bucket.starts(Starts::Empty)]);
        }
        shapes.push(of(Algorithm::Any));

        let charged = |shape: Self| match shape.algorithm {
            _ if has_policy => {
                let others = PolicyCharges::NAMES.iter().filter(|(_, other)| *other != self.policy_charges);
                [shape].into_iter().chain(others.map(|&(_, other)| shape.policy_charges(other))).collect()
            }
            Algorithm::TokenBucket => vec![shape],
            Algorithm::FixedWindow => vec![shape, shape.charges(Charges::Admitted)],
            _ => vec![shape, shape.charges(Charges::All)],
        };
        shapes.into_iter().flat_map(charged).collect()
    }

    /// Each field of its design that its algorithm takes, defaults included.
    pub(crate) fn choices(&self, has_policy: bool) -> Vec<Choice> {
        let (is_fixed, is_bucket) = (self.is_fixed_window(), self.algorithm == Algorithm::TokenBucket);
        let has_anchor = is_fixed || self.algorithm == Algorithm::SlidingCounter;
        let choices = [
            (true, choice("algorithm", "Algorithm", self.algorithm)),
            (is_bucket, choice("refill", "Refill", self.refill.unwrap_or_default())),
            (is_bucket, choice("starts", "Starts", self.starts.unwrap_or_default())),
            (has_anchor, choice("anchor", "Anchor", self.anchor)),
            (is_fixed, choice("boundary", "Boundary", self.boundary)),
            (!is_bucket && !has_policy, choice("charges", "Charges", self.charges_in_force())),
            (has_policy, choice("policy_charges", "PolicyCharges", self.policy_charges)),
        ];
        choices.into_iter().filter_map(|(applies, choice)| applies.then_some(choice)).collect()
    }

    /// How its variant differs from its algorithm's default, in a few words each.
    pub(crate) fn variant(&self) -> impl Iterator<Item = &'static str> + use<> {
        let is_fixed = self.is_fixed_window();
        let declared = [
            (self.refill == Some(Refill::Token), "it gains whole tokens"),
            (self.refill == Some(Refill::Window), "it gains its limit once a window"),
            (self.starts == Some(Starts::Empty), "it starts empty"),
            (self.anchor == Anchor::FirstHit, "a key's first hit opens its window"),
            (self.anchor == Anchor::PerKey, "each key has a grid of its own"),
            (self.policy_charges == PolicyCharges::Each, "each window below its cap counts a check"),
            (self.policy_charges == PolicyCharges::AllOrNothing, "no window counts a refused check"),
            (self.boundary == Boundary::Old, "a window includes its end"),
            (is_fixed && self.charges == Some(Charges::Admitted), "refused hits are not counted"),
            (!is_fixed && self.charges == Some(Charges::All), "refused hits are counted"),
        ];
        declared.into_iter().filter_map(|(holds, words)| holds.then_some(words))
    }

    /// Such as "a token bucket (it starts empty)".
    pub(crate) fn design_in_words(&self) -> String {
        let noun = match self.algorithm {
            Algorithm::FixedWindow => "a fixed window",
            Algorithm::TokenBucket => "a token bucket",
            Algorithm::SlidingLog => "a sliding log",
            Algorithm::SlidingCounter => "a sliding counter",
            _ => "a limiter of some other kind",
        };
        let variant = Vec::from_iter(self.variant()).join("; ");
        if variant.is_empty() { noun.into() } else { format!("{noun} ({variant})") }
    }
}

//! What goes wrong with counts, limits and costs.

use ratetwin::Rule::{Agreement, NoFalseRefusal, NoOverAdmission};
use ratetwin::{Ability, Charges, Profile, Reply};

use super::parts::{CALLS, GRID, Parts};
use super::{broken, sound};
use crate::BuiltIn;

const COSTED: Parts = Parts { offers: &[Ability::Cost], ..GRID };

/// Counts a hit only if all of it fits.
const ADMITTING: Parts = Parts {
    profile: || Profile::new().charges(Charges::Admitted),
    charge: |entry, ask| {
        if entry.count + ask.cost <= ask.limit { entry.holding(entry.count + ask.cost) } else { entry }
    },
    answer: Some(|before, _, ask| (before.count + ask.cost <= ask.limit).into()),
    ..COSTED
};

pub(super) const ALL: &[BuiltIn] = &[
    sound("correct:zoo-admitting", "the zoo's in-memory store, counting only what it admits")
        .of(Parts { offers: CALLS, ..ADMITTING }),
    broken("zoo:one-too-few", NoFalseRefusal, 1, "the hit that reaches the limit is refused")
        .of(Parts { answer: Some(|_, after, ask| (after.count < ask.limit).into()), ..GRID }),
    broken("zoo:allows-all", NoOverAdmission, 2, "every hit is allowed")
        .of(Parts { answer: Some(|_, _, _| true.into()), ..GRID }),
    broken("zoo:one-too-many", NoOverAdmission, 2, "the first hit past the limit is allowed")
        .of(Parts { answer: Some(|before, _, ask| (before.count <= ask.limit).into()), ..GRID }),
    broken("zoo:remaining-below-zero", Agreement, 2, "what remains goes below zero")
        .of(Parts { answer: Some(|_, after, ask| Reply::new().remaining(ask.limit - after.count)), ..GRID }),
    broken("zoo:count-stops-past-limit", Agreement, 3, "the count stops one past the limit").of(Parts {
        charge: |entry, ask| entry.holding(entry.count.min(ask.limit) + 1),
        answer: Some(|_, after, _| after.count.into()),
        ..GRID
    }),
    broken("zoo:count-wraps-at-u8", Agreement, 256, "the count wraps at 8 bits")
        .of(Parts { charge: |entry, _| entry.holding((entry.count + 1) % 256), ..GRID }),
    broken("zoo:count-sticks-at-999", Agreement, 1_000, "the count saturates at three digits")
        .of(Parts { charge: |entry, _| entry.holding((entry.count + 1).min(999)), ..GRID }),
    broken("zoo:count-wraps-at-i16", Agreement, 32_768, "the count turns negative past 15 bits")
        .of(Parts { charge: |entry, _| entry.holding(((entry.count + 1) as i16).into()), ..GRID }),
    broken("zoo:count-wraps-at-i32", Agreement, 2, "large costs turn the count negative past 31 bits")
        .of(Parts { charge: |entry, ask| entry.holding(((entry.count + ask.cost) as i32).into()), ..COSTED }),
    broken("zoo:count-in-f32", Agreement, 1, "the count is kept in a 32-bit float").of(Parts {
        charge: |entry, ask| entry.holding((entry.count as f32 + ask.cost as f32) as i64),
        ..COSTED
    }),
    broken("zoo:limit-in-u16", NoFalseRefusal, 1, "the limit wraps at 16 bits")
        .of(Parts { answer: Some(|_, after, ask| (after.count <= ask.limit % 65_536).into()), ..GRID }),
    broken(
        "zoo:limit-compared-as-text",
        NoFalseRefusal,
        2,
        "count and limit are compared as text, so 2 is over 10",
    )
    .of(Parts {
        answer: Some(|_, after, ask| (after.count.to_string() <= ask.limit.to_string()).into()),
        ..GRID
    }),
    broken("zoo:cost-lost-at-rollover", Agreement, 2, "the hit that rolls a window over counts as one").of(
        Parts {
            open: |ended, ask| ask.on_grid().holding(if ended.is_some() { 1 - ask.cost } else { 0 }),
            ..COSTED
        },
    ),
    broken("zoo:cost-overdraws", NoOverAdmission, 1, "any cost is admitted while something remains").of(
        Parts {
            charge: |entry, ask| {
                if entry.count < ask.limit { entry.holding(entry.count + ask.cost) } else { entry }
            },
            answer: Some(|before, _, ask| (before.count < ask.limit).into()),
            ..ADMITTING
        },
    ),
    broken("zoo:cost-partly-charged", NoFalseRefusal, 2, "a cost that is refused still takes what remains")
        .of(Parts {
            charge: |entry, ask| entry.holding((entry.count + ask.cost).min(ask.limit)),
            ..ADMITTING
        }),
];

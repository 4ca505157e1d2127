//! Fixed windows where each key has a grid of its own.

use ratetwin::Algorithm::FixedWindow;
use ratetwin::Rule::Agreement;
use ratetwin::{Anchor, Profile};

use super::parts::{Ask, Entry, FIRST_HIT, GRID, Parts};
use super::{broken, end_of_window, sound};
use crate::BuiltIn;

pub(super) const ALL: &[BuiltIn] = &[
    sound("correct:zoo-per-key", "the zoo's in-memory store, with a grid for each key")
        .of(PER_KEY)
        .known_as(FixedWindow),
    broken("zoo:grid-follows-hits", Agreement, 4, "a key's grid moves to its first hit after each rest")
        .of(Parts { open: FIRST_HIT.open, ..PER_KEY }),
    broken("zoo:grid-reset-from-epoch", Agreement, 2, "the reset time leaves out the key's offset")
        .of(Parts { answer: Some(|_, after, ask| (after.count, ask.on_grid().end).into()), ..PER_KEY }),
];

const PER_KEY: Parts =
    Parts { profile: || Profile::new().anchor(Anchor::PerKey), open: |_, ask| on_own_grid(ask), ..GRID };

fn on_own_grid(ask: Ask) -> Entry {
    let hash = ask.key.bytes().fold(5_381_u64, |hash, byte| hash.wrapping_mul(33) ^ u64::from(byte));
    let offset = hash % ask.window_ms;
    ask.until(end_of_window(ask.now + offset, ask.window_ms) - offset)
}

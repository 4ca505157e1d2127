//! What storage does to keys: cutting, folding, escaping, coercing and hashing.

use std::net::IpAddr;

use ratetwin::Profile;
use ratetwin::Rule::{Agreement, NoUnprovokedError};

use super::broken;
use super::parts::{GRID, Parts};
use crate::BuiltIn;

/// A store that tells windows apart by name alone, and so keeps the ended ones.
const LINGERING: Parts = Parts { is_live: |_, _| true, ..GRID };

pub(super) const ALL: &[BuiltIn] = &[
    broken("zoo:key-prefix", Agreement, 2, "only a key's first 10 characters name its counter")
        .of(Parts { name: |ask| first(ask.key, 10), ..GRID }),
    broken("zoo:key-cut-at-4096", Agreement, 2, "only a key's first 4,096 characters name its counter")
        .of(Parts { name: |ask| first(ask.key, 4_096), ..GRID }),
    broken("zoo:key-suffix", Agreement, 2, "only a key's last 64 characters name its counter")
        .of(Parts { name: |ask| last(ask.key, 64), ..GRID }),
    broken("zoo:key-ends", Agreement, 2, "a key is known by its length and 32 characters from each end").of(
        Parts {
            name: |ask| format!("{}:{}{}", ask.key.len(), first(ask.key, 32), last(ask.key, 32)),
            ..GRID
        },
    ),
    broken("zoo:key-cut-at-its-limit", Agreement, 2, "a key over the declared limit is cut, not refused")
        .of(Parts { profile: || Profile::new().key_max_bytes(250), name: |ask| first(ask.key, 250), ..GRID }),
    broken("zoo:key-cut-mid-character", NoUnprovokedError, 1, "it panics when byte 16 is inside a character")
        .of(Parts { name: |ask| format!("{}/{}", &ask.key[..ask.key.len().min(16)], ask.key), ..GRID }),
    broken(
        "zoo:key-empty-panics",
        NoUnprovokedError,
        1,
        "it picks a shard by a first byte that may not exist",
    )
    .of(Parts { name: |ask| format!("{}/{}", ask.key.as_bytes()[0] % 16, ask.key), ..GRID }),
    broken("zoo:key-ends-at-nul", Agreement, 2, "a key ends at its first NUL")
        .of(Parts { name: |ask| ask.key.chars().take_while(|&c| c != '\0').collect(), ..GRID }),
    broken("zoo:key-padded", Agreement, 2, "trailing spaces are ignored, as in a CHAR column")
        .of(Parts { name: |ask| ask.key.trim_end_matches(' ').into(), ..GRID }),
    broken("zoo:key-case-folded", Agreement, 2, "keys that differ in ASCII case share a counter")
        .of(Parts { name: |ask| ask.key.to_ascii_lowercase(), ..GRID }),
    broken("zoo:key-composed", Agreement, 2, "a letter and its combining accent are composed into one").of(
        Parts { name: |ask| ask.key.replace("e\u{301}", "\u{e9}").replace("u\u{308}", "\u{fc}"), ..GRID },
    ),
    broken("zoo:key-in-three-bytes", Agreement, 2, "characters of four bytes are all stored as U+FFFD")
        .of(Parts { name: |ask| ask.key.replace(|c: char| c.len_utf8() == 4, "\u{fffd}"), ..GRID }),
    broken("zoo:key-low-bytes", Agreement, 2, "each character is stored as its low byte")
        .of(Parts { name: |ask| ask.key.chars().map(|c| char::from(c as u8)).collect(), ..GRID }),
    broken("zoo:key-separator-replaced", Agreement, 2, "a `|` in a key is replaced by `-`")
        .of(Parts { name: |ask| ask.key.replace('|', "-"), ..GRID }),
    broken("zoo:key-half-escaped", Agreement, 2, "`|` is escaped as `%7C`, and `%` is not escaped")
        .of(Parts { name: |ask| ask.key.replace('|', "%7C"), ..GRID }),
    broken("zoo:key-separator-doubled", Agreement, 2, "a `/` is written as `__`, which a key may hold too")
        .of(Parts { name: |ask| ask.key.replace('/', "__"), ..GRID }),
    broken("zoo:key-tags-stripped", Agreement, 2, "angle brackets are stripped from keys")
        .of(Parts { name: |ask| ask.key.replace(['<', '>'], ""), ..GRID }),
    broken("zoo:key-as-number", Agreement, 2, "a key that reads as an integer is stored as one")
        .of(Parts { name: |ask| ask.key.parse::<i64>().map_or(ask.key.into(), |n| n.to_string()), ..GRID }),
    broken("zoo:key-as-address", Agreement, 2, "a key that reads as an IP address is stored as one").of(
        Parts { name: |ask| ask.key.parse::<IpAddr>().map_or(ask.key.into(), |ip| ip.to_string()), ..GRID },
    ),
    broken("zoo:key-inherited", Agreement, 1, "the key `constructor` finds what every object inherits")
        .of(Parts { open: |_, ask| ask.on_grid().holding((ask.key == "constructor").into()), ..GRID }),
    broken(
        "zoo:key-meets-sidecar",
        Agreement,
        2,
        "a window's end is filed under `KEY:reset`, among the counts",
    )
    .of(Parts {
        tidy: |table, ask| {
            let sidecar = ask.on_grid().holding(ask.on_grid().end as i64);
            table.entries.insert(format!("{}:reset", ask.key), sidecar);
        },
        ..GRID
    }),
    broken("zoo:key-polynomial-hash", Agreement, 2, "a key is known by its hash in powers of 131").of(
        Parts {
            name: |ask| {
                ask.key
                    .bytes()
                    .fold(1_u64, |hash, byte| hash.wrapping_mul(131).wrapping_add(byte.into()))
                    .to_string()
            },
            ..GRID
        },
    ),
    broken("zoo:key-32-bit-hash", Agreement, 2, "a key is known by a well-mixed hash of 32 bits")
        .of(Parts { name: |ask| (hash(ask.key) as u32).to_string(), ..GRID }),
    broken(
        "zoo:window-then-key",
        Agreement,
        2,
        "the window's number and the key are joined with no separator",
    )
    .of(Parts { name: |ask| format!("{}{}", ask.now / ask.window_ms, ask.key), ..LINGERING }),
    broken(
        "zoo:key-then-window",
        Agreement,
        2,
        "the key and the window's start are joined with no separator",
    )
    .of(Parts { name: |ask| format!("{}{}", ask.key, ask.now - ask.now % ask.window_ms), ..LINGERING }),
];

fn first(key: &str, characters: usize) -> String {
    key.chars().take(characters).collect()
}

fn last(key: &str, characters: usize) -> String {
    key.chars().rev().take(characters).collect()
}

/// A good hash that is the same in every release.
pub(super) fn hash(key: &str) -> u64 {
    key.bytes().fold(1, |hash: u64, byte| {
        let hash = (hash ^ u64::from(byte)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        hash ^ hash >> 29
    })
}

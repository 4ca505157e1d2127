//! Faults in the optional calls. Each store offers all of them, so the faulty one has to be found.

use ratetwin::Ability;
use ratetwin::Rule::Agreement;

use super::broken;
use super::parts::{self, CALLS, Parts};
use crate::BuiltIn;

const GRID: Parts = Parts { offers: CALLS, ..parts::GRID };
const FIRST_HIT: Parts = Parts { offers: CALLS, ..parts::FIRST_HIT };

pub(super) const ALL: &[BuiltIn] = &[
    broken("zoo:peek-trusts-expired", Agreement, 2, "a peek trusts an ended entry that is not deleted yet")
        .of(Parts { peek: |table, ask| table.entries.get(ask.key).map_or(0, |entry| entry.count), ..GRID }),
    broken("zoo:peek-late-boundary", Agreement, 2, "a peek alone takes a window's end to be inside it").of(
        Parts {
            peek: |table, ask| {
                table.entries.get(ask.key).filter(|entry| ask.now <= entry.end).map_or(0, |entry| entry.count)
            },
            ..FIRST_HIT
        },
    ),
    broken("zoo:peek-opens-window", Agreement, 3, "a peek starts a first-hit window").of(Parts {
        peek: |table, ask| {
            let entry = table.live(ask).copied().unwrap_or(ask.until(ask.now + ask.window_ms));
            table.entries.insert(ask.key.into(), entry);
            entry.count
        },
        ..FIRST_HIT
    }),
    broken("zoo:peek-unknown-key", Agreement, 1, "a peek at a key with no entry gives a marker, not 0")
        .of(Parts { peek: |table, ask| table.live(ask).map_or(-1, |entry| entry.count), ..GRID }),
    broken("zoo:refund-opens-window", Agreement, 2, "a refund with no open window starts one").of(Parts {
        refund: |table, ask| match table.live(ask) {
            Some(_) => (FIRST_HIT.refund)(table, ask),
            None => drop(table.entries.insert(ask.key.into(), ask.until(ask.now + ask.window_ms))),
        },
        answer: Some(|_, after, _| (after.count, after.end).into()),
        ..FIRST_HIT
    }),
    broken(
        "zoo:refund-after-window",
        Agreement,
        3,
        "a refund after the window ended starts the next below zero",
    )
    .of(Parts {
        refund: |table, ask| match table.entries.get_mut(ask.key) {
            Some(ended) if ended.end <= ask.now => *ended = ask.on_grid().holding(-1),
            _ => (GRID.refund)(table, ask),
        },
        ..GRID
    }),
    broken("zoo:refund-below-zero", Agreement, 4, "more refunds than hits take a live count below zero").of(
        Parts { refund: |table, ask| table.live(ask).into_iter().for_each(|entry| entry.count -= 1), ..GRID },
    ),
    broken(
        "zoo:refund-closes-window",
        Agreement,
        4,
        "a refund to zero deletes the entry, which moves its window",
    )
    .of(Parts {
        refund: |table, ask| match table.live(ask) {
            Some(entry) if entry.count > 1 => entry.count -= 1,
            _ => (GRID.forget)(table, ask),
        },
        ..FIRST_HIT
    }),
    broken("zoo:forget-by-prefix", Agreement, 3, "forgetting a key drops every key that starts with it")
        .of(Parts { forget: |table, ask| table.entries.retain(|key, _| !key.starts_with(ask.key)), ..GRID }),
    broken("zoo:forget-by-namespace", Agreement, 3, "forgetting a key also drops what matches `KEY:*`").of(
        Parts {
            forget: |table, ask| {
                let is_under = |rest: &str| rest.is_empty() || rest.starts_with(':');
                table.entries.retain(|key, _| !key.strip_prefix(ask.key).is_some_and(is_under));
            },
            ..GRID
        },
    ),
    broken(
        "zoo:forget-by-pattern",
        Agreement,
        3,
        "forget takes `_` for any one character, as SQL's LIKE does",
    )
    .of(Parts {
        forget: |table, ask| {
            let is_like = |key: &str| {
                key.len() == ask.key.len()
                    && key.bytes().zip(ask.key.bytes()).all(|(own, wanted)| wanted == b'_' || own == wanted)
            };
            table.entries.retain(|key, _| !is_like(key));
        },
        ..GRID
    }),
    broken("zoo:forget-keeps-window", Agreement, 4, "forget zeroes the count and leaves the window running")
        .of(Parts {
            forget: |table, ask| table.live(ask).into_iter().for_each(|entry| entry.count = 0),
            ..FIRST_HIT
        }),
    broken("zoo:reset-misses-slashes", Agreement, 3, "reset's wildcard does not match a key with a `/`")
        .of(Parts { reset: |table| table.entries.retain(|key, _| key.contains('/')), ..GRID }),
    broken("zoo:reset-one-page", Agreement, 103, "reset drops only the first page of 100 keys").of(Parts {
        reset: |table| {
            let mut oldest_first: Vec<_> = table.entries.drain().collect();
            oldest_first.sort_unstable_by_key(|(_, entry)| entry.serial);
            table.entries.extend(oldest_first.into_iter().skip(100));
        },
        ..GRID
    }),
    broken("zoo:unshared-clients", Agreement, 2, "each client counts on its own")
        .of(Parts { offers: &[Ability::Clients], ..GRID }),
];

//! Entries that go too soon, or never: lifetimes, capacities, clean-ups and leaks.

use ratetwin::Rule::{Agreement, BoundedMemory};
use ratetwin::{Ability, Profile};

use super::keys::hash;
use super::parts::{Ask, FIRST_HIT, GRID, Parts, Table};
use super::{broken, sound};
use crate::BuiltIn;

/// Drops ended windows as each new one begins.
const SWEPT: Parts = Parts {
    offers: &[Ability::Size],
    tidy: |table, ask| {
        if table.is_due(ask.now, ask.window_ms) {
            table.entries.clear();
        }
    },
    ..GRID
};

pub(super) const ALL: &[BuiltIn] = &[
    sound("correct:zoo-swept", "the zoo's in-memory store, dropping ended windows").of(SWEPT),
    broken("zoo:default-lifetime", Agreement, 2, "entries get a cache's default life of 300 seconds")
        .of(Parts { is_live: |entry, ask| ask.now < entry.end.min(entry.opened_at + 300_000), ..GRID }),
    broken("zoo:idle-for-a-week", Agreement, 2, "an entry that is not hit for a week is dropped")
        .of(Parts { is_live: |entry, ask| ask.now < entry.end.min(entry.hit_at + 604_800_000), ..GRID }),
    broken(
        "zoo:emptied-when-full",
        Agreement,
        10_002,
        "the table is emptied once it holds over 10,000 entries",
    )
    .of(Parts {
        tidy: |table, _| {
            if table.entries.len() > 10_000 {
                table.entries.clear();
            }
        },
        ..GRID
    }),
    broken("zoo:hidden-lru", Agreement, 502, "an undeclared LRU cache holds 500 keys")
        .of(Parts { tidy: |table, ask| evict_least_recent(table, ask, 500), ..GRID }),
    broken("zoo:hidden-fifo", Agreement, 20_002, "an undeclared queue holds 20,000 keys").of(Parts {
        tidy: |table, ask| {
            if !table.entries.contains_key(ask.key) {
                table.queue.push_back((0, ask.key.into()));
            }
            if table.queue.len() > 20_000
                && let Some((_, oldest)) = table.queue.pop_front()
            {
                table.entries.remove(&oldest);
            }
        },
        ..GRID
    }),
    broken("zoo:capacity-one-short", Agreement, 101, "it declares room for 100 keys and holds 99").of(
        Parts {
            profile: || Profile::new().capacity(100),
            tidy: |table, ask| evict_least_recent(table, ask, 99),
            ..GRID
        },
    ),
    broken(
        "zoo:full-table-stops-counting",
        Agreement,
        2_050,
        "past 2,048 keys, a new key's hits are not kept",
    )
    .of(Parts {
        tidy: |table, _| {
            if table.entries.len() > 2_048 {
                let last_hit = table.hits - 1;
                table.entries.retain(|_, entry| entry.serial != last_hit);
            }
        },
        ..GRID
    }),
    broken("zoo:refund-misses-cold", Agreement, 1_003, "a refund misses a key that is 1,000 hits old").of(
        Parts {
            offers: &[Ability::Refund],
            refund: |table, ask| {
                let hits = table.hits;
                if table.live(ask).is_some_and(|entry| hits - entry.serial < 1_000) {
                    (GRID.refund)(table, ask);
                }
            },
            ..GRID
        },
    ),
    broken("zoo:direct-mapped", Agreement, 3, "a key evicts whichever other has its slot, of 4,096").of(
        Parts {
            tidy: |table, ask| {
                table.queue.resize(4_096, (0, String::new()));
                let (hits, tenant) = &mut table.queue[(hash(ask.key) % 4_096) as usize];
                if *hits > 0 && tenant != ask.key {
                    table.entries.remove(tenant);
                }
                (*hits, *tenant) = (*hits + 1, ask.key.into());
            },
            ..GRID
        },
    ),
    broken("zoo:thousandth-call-sweeps", Agreement, 1_000, "every 1,000th hit sweeps out live entries too")
        .of(Parts {
            tidy: |table, _| {
                if table.hits.is_multiple_of(1_000) {
                    table.entries.clear();
                }
            },
            ..GRID
        }),
    broken(
        "zoo:sweep-rounds-to-seconds",
        Agreement,
        2,
        "a sweep each second drops what ends within that second",
    )
    .of(Parts {
        tidy: |table, ask| {
            if table.is_due(ask.now, 1_000) {
                table.entries.retain(|_, entry| entry.end / 1_000 > ask.now / 1_000);
            }
        },
        ..FIRST_HIT
    }),
    broken(
        "zoo:sweeps-a-ms-early",
        Agreement,
        65,
        "a sweep at 64 entries drops windows in their last millisecond",
    )
    .of(Parts {
        tidy: |table, ask| {
            if table.entries.len() >= 64 && (ask.now + 1).is_multiple_of(ask.window_ms) {
                table.entries.retain(|_, entry| entry.end > ask.now + 1);
            }
        },
        ..GRID
    }),
    broken("zoo:stale-timer", Agreement, 4, "a forgotten key's timer still fires, and ends its next window")
        .of(Parts {
            offers: &[Ability::Forget],
            tidy: |table, ask| {
                while let Some((_, key)) = table.queue.pop_front_if(|(due, _)| *due <= ask.now) {
                    table.entries.remove(&key);
                }
                if !table.entries.contains_key(ask.key) {
                    table.queue.push_back((ask.now + ask.window_ms, ask.key.into()));
                }
            },
            ..FIRST_HIT
        }),
    broken("zoo:leak", BoundedMemory, 3, "ended windows are never removed")
        .of(Parts { tidy: GRID.tidy, ..SWEPT }),
    broken("zoo:leaks-refused-keys", BoundedMemory, 4, "keys that went over the limit are never removed").of(
        Parts {
            tidy: |table, ask| {
                if table.is_due(ask.now, ask.window_ms) {
                    table.entries.retain(|_, entry| entry.count > ask.limit);
                }
            },
            ..SWEPT
        },
    ),
    broken("zoo:sweep-gives-up", BoundedMemory, 103, "a sweep removes 100 entries at most").of(Parts {
        tidy: |table, ask| {
            if table.is_due(ask.now, ask.window_ms) {
                let mut oldest_first: Vec<_> = table.entries.drain().collect();
                oldest_first.sort_unstable_by_key(|(_, entry)| entry.serial);
                table.entries.extend(oldest_first.into_iter().skip(100));
            }
        },
        ..SWEPT
    }),
];

fn evict_least_recent(table: &mut Table, ask: Ask, room: usize) {
    if table.entries.len() >= room && !table.entries.contains_key(ask.key) {
        let least_recent = table.entries.values().map(|entry| entry.serial).min();
        table.entries.retain(|_, entry| Some(entry.serial) != least_recent);
    }
}

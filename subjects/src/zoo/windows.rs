//! Where windows start and end.

use ratetwin::Profile;
use ratetwin::Rule::Agreement;

use super::parts::{CALLS, Entry, FIRST_HIT, GRID, Parts};
use super::{broken, end_of_window, sound};
use crate::BuiltIn;

pub(super) const ALL: &[BuiltIn] = &[
    sound("correct:zoo-grid", "the zoo's in-memory store with nothing planted")
        .of(Parts { offers: CALLS, ..GRID }),
    sound("correct:zoo-first-hit", "the same with windows that start at the first hit")
        .of(Parts { offers: CALLS, ..FIRST_HIT }),
    broken("zoo:late-boundary", Agreement, 2, "the instant at which a window ends still counts in it")
        .of(Parts { is_live: |entry, ask| ask.now <= entry.end, ..GRID }),
    broken("zoo:early-boundary", Agreement, 2, "a first-hit window ends a millisecond early")
        .of(Parts { is_live: |entry, ask| ask.now + 1 < entry.end, ..FIRST_HIT }),
    broken("zoo:rollover-charged-twice", Agreement, 2, "the hit that rolls a window over is charged twice")
        .of(Parts { open: |ended, ask| ask.on_grid().holding(ended.is_some().into()), ..GRID }),
    broken("zoo:window-extended", Agreement, 3, "every hit restarts a first-hit window").of(Parts {
        charge: |entry, ask| Entry { end: ask.now + ask.window_ms, ..entry.holding(entry.count + 1) },
        ..FIRST_HIT
    }),
    broken("zoo:refusal-extends-window", Agreement, 3, "a hit over the limit restarts a first-hit window")
        .of(Parts {
            charge: |entry, ask| Entry {
                end: if entry.count >= ask.limit { ask.now + ask.window_ms } else { entry.end },
                ..entry.holding(entry.count + 1)
            },
            ..FIRST_HIT
        }),
    broken("zoo:reset-from-request", Agreement, 1, "the reset time is the request's time plus a window")
        .of(Parts { answer: Some(|_, after, ask| (after.count, ask.now + ask.window_ms).into()), ..GRID }),
    broken(
        "zoo:reset-past-its-slack",
        Agreement,
        1,
        "the reset time is rounded down, where it claims nearest",
    )
    .of(Parts {
        profile: || (FIRST_HIT.profile)().reset_slack_ms(500),
        answer: Some(|_, after, _| (after.count, after.end / 1_000 * 1_000).into()),
        ..FIRST_HIT
    }),
    broken(
        "zoo:undeclared-first-hit",
        Agreement,
        2,
        "windows start at the first hit, and it does not say so",
    )
    .of(Parts { profile: Profile::new, ..FIRST_HIT }),
    broken(
        "zoo:steps-one-window",
        Agreement,
        3,
        "after a long silence the window moves on by only one length",
    )
    .of(Parts {
        open: |ended, ask| ended.map_or(ask.on_grid(), |ended| ask.until(ended.end + ask.window_ms)),
        ..GRID
    }),
    broken("zoo:keeps-its-phase", Agreement, 3, "a key's later windows line up with its first").of(Parts {
        open: |ended, ask| {
            let origin = ended.map_or(ask.now, |ended| ended.end);
            ask.until(origin + end_of_window(ask.now - origin, ask.window_ms))
        },
        ..FIRST_HIT
    }),
    broken(
        "zoo:overdraft-carried",
        Agreement,
        3,
        "hits over the limit are carried into the very next window",
    )
    .of(Parts {
        open: |ended, ask| {
            let previous = ended.filter(|ended| ask.now < ended.end + ask.window_ms);
            ask.on_grid().holding(previous.map_or(0, |previous| (previous.count - ask.limit).max(0)))
        },
        ..GRID
    }),
    broken("zoo:one-timer-for-all", Agreement, 3, "one timer ends every key's first-hit window").of(Parts {
        tidy: |table, ask| {
            if ask.now >= table.due {
                table.entries.clear();
                table.due = ask.now + ask.window_ms;
            }
        },
        ..FIRST_HIT
    }),
    broken("zoo:step-back-wipes", Agreement, 3, "a hit from an earlier window wipes the latest one").of(
        Parts {
            profile: || Profile::new().backward(true),
            is_live: |entry, ask| entry.end == ask.on_grid().end,
            ..GRID
        },
    ),
    broken("zoo:step-back-charges-latest", Agreement, 2, "a hit from an earlier window counts in the latest")
        .of(Parts { profile: || Profile::new().backward(true), ..GRID }),
];

//! What storage does to time: narrow integers, floats, rings, text and calendars.

use ratetwin::Profile;
use ratetwin::Rule::Agreement;

use super::parts::{Ask, Entry, FIRST_HIT, GRID, Parts};
use super::{broken, end_of_window};
use crate::BuiltIn;

const DAY_MS: u64 = 86_400_000;
const LONGEST_TIMER_MS: u64 = i32::MAX as u64;

pub(super) const ALL: &[BuiltIn] = &[
    broken(
        "zoo:timer-overflow",
        Agreement,
        2,
        "a window of 2^31 ms or more overflows its timer, which fires at once",
    )
    .of(Parts {
        open: |_, ask| if ask.window_ms > LONGEST_TIMER_MS { ask.until(ask.now + 1) } else { ask.on_grid() },
        ..GRID
    }),
    broken("zoo:window-in-seconds", Agreement, 2, "the window's length is rounded up to whole seconds")
        .of(Parts { open: |_, ask| ask.until(ask.now + ask.window_ms.next_multiple_of(1_000)), ..FIRST_HIT }),
    broken("zoo:window-in-u16-seconds", Agreement, 2, "the window's length saturates at 65,535 seconds")
        .of(Parts { open: |_, ask| ask.until(ask.now + ask.window_ms.min(65_535_000)), ..FIRST_HIT }),
    broken("zoo:time-in-f32", Agreement, 2, "the time is kept in a 32-bit float")
        .of(Parts { clock: |now| now as f32 as u64, ..GRID }),
    broken("zoo:time-in-float-seconds", Agreement, 2, "windows are numbered by dividing fractional seconds")
        .of(Parts {
            is_live: |entry, ask| {
                same(entry, ask, |now| ((now as f64 / 1e3) / (ask.window_ms as f64 / 1e3)) as u64)
            },
            ..GRID
        }),
    broken("zoo:age-in-u32", Agreement, 2, "an entry's age wraps at 2^32 ms, so an old one looks new").of(
        Parts {
            profile: || (FIRST_HIT.profile)().window_max_ms(DAY_MS),
            is_live: |entry, ask| u64::from((ask.now - entry.opened_at) as u32) < ask.window_ms,
            ..FIRST_HIT
        },
    ),
    broken("zoo:year-2038", Agreement, 2, "the time saturates at 2^31 seconds")
        .of(Parts { clock: |now| now.min((1 << 31) * 1_000), ..GRID }),
    broken("zoo:year-2106", Agreement, 2, "the time wraps at 2^32 seconds")
        .of(Parts { clock: |now| now % ((1 << 32) * 1_000), ..FIRST_HIT }),
    broken("zoo:year-2262", Agreement, 2, "the time saturates at 2^63 nanoseconds")
        .of(Parts { clock: |now| now.min((1 << 63) / 1_000_000), ..GRID }),
    broken("zoo:time-zero-is-unset", Agreement, 2, "a window that opened at time 0 is taken for none")
        .of(Parts { is_live: |entry, ask| entry.opened_at != 0 && ask.now < entry.end, ..FIRST_HIT }),
    broken("zoo:times-compared-as-text", Agreement, 2, "times are compared as text, so 9 comes after 10")
        .of(Parts { is_live: |entry, ask| ask.now.to_string() < entry.end.to_string(), ..GRID }),
    broken("zoo:window-number-in-u16", Agreement, 2, "the window's number wraps at 16 bits")
        .of(Parts { is_live: |entry, ask| in_ring(entry, ask, 1 << 16), ..GRID }),
    broken("zoo:window-number-in-u32", Agreement, 2, "the window's number wraps at 32 bits")
        .of(Parts { is_live: |entry, ask| in_ring(entry, ask, 1 << 32), ..GRID }),
    broken("zoo:ring-of-60", Agreement, 2, "windows share a ring of 60 slots")
        .of(Parts { is_live: |entry, ask| in_ring(entry, ask, 60), ..GRID }),
    broken("zoo:ring-of-97", Agreement, 2, "windows share a ring of 97 slots")
        .of(Parts { is_live: |entry, ask| in_ring(entry, ask, 97), ..GRID }),
    broken("zoo:time-of-day", Agreement, 2, "a window is named by the time of day at which it starts").of(
        Parts { is_live: |entry, ask| same(entry, ask, |now| (now - now % ask.window_ms) % DAY_MS), ..GRID },
    ),
    broken("zoo:local-time", Agreement, 2, "windows follow a time zone five and a half hours ahead")
        .of(Parts { clock: |now| now + 19_800_000, ..GRID }),
    broken(
        "zoo:local-minutes",
        Agreement,
        2,
        "a minute is named by New York's time, which repeats an hour in autumn",
    )
    .of(Parts {
        profile: || Profile::new().window_min_ms(60_000).window_max_ms(60_000),
        name: |ask| format!("{} {}", in_new_york(ask.now) / 60_000, ask.key),
        is_live: |_, _| true,
        ..GRID
    }),
    broken(
        "zoo:table-per-day",
        Agreement,
        2,
        "each day has a table of its own, which cuts a window at midnight",
    )
    .of(Parts {
        is_live: |entry, ask| ask.now < entry.end.min(end_of_window(entry.opened_at, DAY_MS)),
        ..GRID
    }),
    broken("zoo:table-per-year", Agreement, 2, "each calendar year has a table of its own").of(Parts {
        profile: || (FIRST_HIT.profile)().window_max_ms(DAY_MS),
        is_live: |entry, ask| ask.now < entry.end && same(entry, ask, |now| month_number(now) / 12),
        ..FIRST_HIT
    }),
];

/// Whether the entry's window and the call's get the same stamp.
fn same(entry: Entry, ask: Ask, stamp: impl Fn(u64) -> u64) -> bool {
    stamp(entry.opened_at) == stamp(ask.now)
}

fn in_ring(entry: Entry, ask: Ask, slots: u64) -> bool {
    same(entry, ask, |now| now / ask.window_ms % slots)
}

/// A day ahead of New York's clocks, which gain an hour from March's second Sunday to November's first.
fn in_new_york(now: u64) -> u64 {
    const HOUR_MS: u64 = 3_600_000;
    // The clocks change at 07:00 and 06:00 UTC, and 4 January 1970 was a Sunday.
    let month_of_last_sunday = |hour: u64, weeks_back: u64| {
        let day = now.saturating_sub(hour * HOUR_MS) / DAY_MS;
        month_number(day.saturating_sub((day + 4) % 7 + 7 * weeks_back) * DAY_MS) % 12
    };
    let is_summer = (2..11).contains(&month_of_last_sunday(7, 1)) && month_of_last_sunday(6, 0) % 10 >= 2;
    now + DAY_MS - if is_summer { 4 } else { 5 } * HOUR_MS
}

/// Calendar months since January 1970.
pub(super) fn month_number(now: u64) -> u64 {
    const DAYS_IN_400_YEARS: u64 = 146_097;
    let (cycles, mut days) = (now / DAY_MS / DAYS_IN_400_YEARS, now / DAY_MS % DAYS_IN_400_YEARS);
    let mut month = cycles * 400 * 12;
    loop {
        let year = 1_970 + month / 12;
        let is_leap = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
        let lengths = [31, 28 + u64::from(is_leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
        let Some(left) = days.checked_sub(lengths[(month % 12) as usize]) else { return month };
        (days, month) = (left, month + 1);
    }
}

//! Window lengths, starting times and clock moves, aimed at where time handling goes wrong.

use super::dice::Dice;
use crate::Profile;
use crate::scenario::{END_OF_TIME_MS, MAX_WINDOW_MS, PRESENT_MS, Scenario, horizon};

const SECOND: u64 = 1_000;
pub(super) const MINUTE: u64 = 60 * SECOND;
pub(super) const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;
const YEAR: u64 = 365 * DAY;

/// The most that a clock is skewed or a request delayed, whatever a subject declares.
pub(super) const LONGEST_LAG_MS: u64 = HOUR;

const ROUND_WINDOWS: &[u64] = &[
    MINUTE,
    SECOND,
    HOUR,
    10 * SECOND,
    DAY,
    1,
    10,
    100,
    500,
    15 * MINUTE,
    7 * DAY,
    30 * DAY,
    YEAR,
    10 * YEAR,
];
const ODD_WINDOWS: &[u64] = &[
    2,
    3,
    7,
    300,
    999,
    1_001,
    1_500,
    7 * SECOND,
    59_999,
    90 * SECOND,
    7 * MINUTE,
    25 * HOUR,
    31 * DAY,
    1 << 16,
    1 << 31,
    1 << 32,
];

/// Instants at which a number outgrows its type or gains a digit, or a calendar turns, in order.
#[rustfmt::skip]
pub(super) const LANDMARKS: &[u64] = &[
    1 << 24, 1 << 31, 1 << 32,
    // The year 2000, and a billion seconds.
    946_684_800_000, 1_000_000_000_000,
    // A Monday, and an odd multiple of 2^31 ms and one of 2^32, where today's times wrap in 32 bits.
    1_800_230_400_000, 839 << 31, 420 << 32,
    // Europe's change to summer time and back, New Year 2028, the leap day after it, and the day after that.
    1_806_195_600_000, 1_824_944_400_000, 1_830_297_600_000, 1_835_395_200_000, 1_835_481_600_000,
    (1 << 31) * SECOND, 1 << 41,
    // New Year and 1 March 2100.
    4_102_444_800_000, 4_107_542_400_000,
    (1 << 32) * SECOND, 1 << 42, (1 << 53) / 1_000, (1 << 63) / 1_000_000, 10_000_000_000_000, u64::MAX / 1_000_000,
    100_000_000_000_000, 1 << 47,
];

/// When clocks go back in 2027, by which an hour of local time comes twice. From the IANA time zone database.
#[rustfmt::skip]
pub(super) const FALL_BACKS: &[u64] = &[
    // Auckland, Sydney, Adelaide and Santiago.
    1_806_760_800_000, 1_806_768_000_000, 1_806_769_800_000, 1_806_807_600_000,
    // Cairo, Jerusalem, and all of Europe.
    1_824_757_200_000, 1_824_937_200_000, 1_824_944_400_000,
    // Halifax, New York, Chicago, Denver, Los Angeles and Anchorage.
    1_825_563_600_000, 1_825_567_200_000, 1_825_570_800_000, 1_825_574_400_000, 1_825_578_000_000, 1_825_581_600_000,
];

/// Lifetimes and periods that caches, timers, calendars and narrow integers bring with them.
#[rustfmt::skip]
pub(super) const PERIODS: &[u64] = &[
    SECOND, MINUTE, 5 * MINUTE, 10 * MINUTE, HOUR, 12 * HOUR, DAY, 7 * DAY, 28 * DAY, 30 * DAY, 31 * DAY, YEAR, 366 * DAY,
    1 << 16, 1 << 31, 1 << 32, (1 << 16) * SECOND, (1 << 32) * SECOND, 146_097 * DAY,
];

/// Sizes of rings and of narrow window numbers. The last three are multiples of every small size.
pub(super) const RINGS: &[u64] = &[
    2,
    3,
    4,
    8,
    10,
    16,
    24,
    60,
    64,
    100,
    256,
    1_000,
    1_024,
    1 << 16,
    1 << 32,
    5_040,
    720_720,
    3_603_600 << 6,
];

pub(super) fn window(dice: &mut Dice<'_>, profile: &Profile) -> u64 {
    let wanted = match dice.below(16) {
        0..=2 => MINUTE,
        3..=8 => dice.pick(ROUND_WINDOWS),
        9..=11 => dice.pick(ODD_WINDOWS),
        12 | 13 => dice.any_magnitude(4 * YEAR),
        14 => profile.window_min_ms,
        _ => profile.window_max_ms.unwrap_or(60 * DAY).min(20 * YEAR),
    };
    profile.nearest_window(wanted).unwrap_or(wanted)
}

pub(super) fn start(dice: &mut Dice<'_>, window_ms: u64) -> u64 {
    let start = match dice.below(16) {
        0..=2 => 0,
        3 | 4 => dice.up_to(12 * window_ms),
        5..=10 => PRESENT_MS + dice.up_to(YEAR),
        11..=13 => dice.pick(LANDMARKS).saturating_sub(dice.any_magnitude(2 * window_ms)),
        14 => dice.up_to(END_OF_TIME_MS),
        _ => END_OF_TIME_MS,
    };
    let start = start.min(horizon(window_ms).saturating_sub(8 * window_ms));
    if dice.chance(80) { start - start % window_ms } else { start }
}

/// `start` if the subject takes it, and otherwise as far into the times that it does take.
pub(super) fn within(start: u64, scenario: &Scenario, profile: &Profile) -> u64 {
    let first = if profile.time_min_ms == 0 { 0 } else { profile.time_min_ms + scenario.skew_spread_ms() };
    if profile.real_clock || (first..=profile.time_max_ms).contains(&start) {
        return start;
    }
    let last = profile.time_max_ms.min(horizon(MAX_WINDOW_MS)).saturating_sub(8 * scenario.window_ms);
    first + start % (last.saturating_sub(first) + 1)
}

/// The numbers by which storage may name the window that holds `now`.
pub(super) fn stamps(now: u64, window_ms: u64) -> [u64; 5] {
    let start = now - now % window_ms;
    [now / window_ms, start, start / SECOND, start + window_ms, (start + window_ms) / SECOND]
}

/// Where a move may aim.
pub(super) struct Aim<'a> {
    pub(super) now: u64,
    pub(super) window_ms: u64,
    /// The end of the window that is being aimed at.
    pub(super) end: u64,
    pub(super) profile: &'a Profile,
}

pub(super) const KINDS_OF_MOVE: usize = 16;
/// A bit for each kind of move that takes only seconds.
pub(super) const WITHIN_SECONDS: u16 = 1 | 1 << 14;

/// A time that is not before `aim.now`.
pub(super) fn forward(dice: &mut Dice<'_>, kind: usize, aim: &Aim<'_>) -> u64 {
    let &Aim { now, window_ms, end, profile } = aim;
    let target = match kind {
        0 => now + dice.any_magnitude(SECOND.min(window_ms / 4)),
        1 | 2 => end.saturating_sub(1),
        3 | 4 => end,
        5 => end + 1,
        6 => now + dice.up_to(end.saturating_sub(now)),
        7 => end.saturating_sub(dice.any_magnitude(profile.late_ms.max(profile.skew_ms).max(SECOND))),
        8 => dice.beside(now + window_ms),
        9 => {
            let windows = dice.pick(&[1, 1, 2, 9]);
            dice.beside(end + windows * window_ms)
        }
        10 => now.saturating_add(dice.pick(RINGS).saturating_mul(window_ms)),
        11 => now + dice.pick(PERIODS) + dice.pick(&[0, 0, 1]),
        12 => now + dice.up_to(3 * window_ms),
        13 => dice.beside(end.saturating_add(profile.retain_ms.max(profile.late_ms))),
        // What a flood-aware limiter remembers, and what any subject may still suffer from, ends about here.
        14 => now + dice.pick(&[5_001, 4_999, 5_000, 7_001, 2_500, 30_000]),
        _ => {
            let period = dice.pick(&PERIODS[..8]);
            dice.beside(now - now % period + period)
        }
    };
    target.max(now)
}

pub(super) fn backward(dice: &mut Dice<'_>, aim: &Aim<'_>) -> u64 {
    let start = aim.end.saturating_sub(aim.window_ms).min(aim.now);
    match dice.below(6) {
        0 => aim.now.saturating_sub(dice.any_magnitude(8 * SECOND)),
        1 => start.saturating_sub(1),
        2 => start,
        3 => aim.now.saturating_sub(aim.window_ms),
        4 => aim.now.saturating_sub(dice.up_to(4 * aim.window_ms)),
        _ => aim.now.saturating_sub(dice.any_magnitude(1_000).saturating_mul(aim.window_ms)),
    }
}

/// Two times, and what the earlier one's key needs before or after it for the two to be spelt alike
/// when a key and its window's stamp are joined with nothing between them.
pub(super) fn splice(dice: &mut Dice<'_>, window_ms: u64) -> Option<([u64; 2], [String; 2])> {
    let (index, digit, kind) =
        (1 + dice.below(9) as u64, 1 + dice.below(9) as u64, dice.pick(&[0, 0, 0, 1, 2]));
    let (earlier, stamp_first) = (index * window_ms, dice.chance(128));
    // Window numbers count in ones. Starts count in windows, in milliseconds or seconds.
    let (stamp, unit) = [(index, window_ms), (earlier, 1), (earlier / SECOND, SECOND)][kind];
    let spellings =
        (digit..digit + 60).map(|digits| if kind > 0 && stamp_first { 0 } else { digits }).map(|digits| {
            let joined = if stamp_first { format!("{stamp}{digits}") } else { format!("{digits}{stamp}") };
            (digits, joined.parse::<u64>().unwrap_or(u64::MAX).saturating_mul(unit))
        });
    let (digits, later) = spellings.into_iter().find(|(_, later)| later % window_ms == 0)?;
    let affixes =
        if stamp_first { [digits.to_string(), String::new()] } else { [String::new(), digits.to_string()] };
    (earlier < later && later < horizon(window_ms)).then_some(([earlier, later], affixes))
}

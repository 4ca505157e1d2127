//! The slowest hit while a window fills, ends, and is let go of.

use std::time::Duration;

use ratetwin_limiter::{MemoryStore, Store};

use super::{NOW, PlainMap, WINDOW_MS, write_key};
use crate::measure::{medians, print_row, time};

/// Enough for the store to free all of the ended window, and to spread the new one.
const HITS_AFTER_THE_BOUNDARY: u64 = 10_000;

pub(super) fn run(quick: bool) {
    let (millions, rounds) = if quick { (1, 1) } else { (10, 3) };
    let mut ours = || {
        let store = MemoryStore::new(WINDOW_MS).expect("the window has a length");
        slowest_hit_ms(millions, |key, now| store.hit(key, now).expect("the time is in range").count())
    };
    let mut theirs = || {
        let mut map = PlainMap::default();
        slowest_hit_ms(millions, |key, now| map.hit(key, now))
    };
    let [ours, theirs] = medians(rounds, [&mut ours, &mut theirs]);
    print_row(
        &format!("the slowest hit, {millions} million keys and then a boundary"),
        &format!("{ours:.1} ms"),
        &format!("`HashMap` {theirs:.0} ms"),
        theirs / ours,
    );
}

fn slowest_hit_ms(millions: u64, mut hit: impl FnMut(&str, u64) -> u64) -> f64 {
    let mut key = String::new();
    let mut slowest = Duration::ZERO;
    for (now, keys) in [(NOW, millions * 1_000_000), (NOW + WINDOW_MS, HITS_AFTER_THE_BOUNDARY)] {
        for number in 0..keys {
            write_key(&mut key, number);
            slowest = slowest.max(time(|| assert_eq!(hit(&key, now), 1)));
        }
    }
    slowest.as_secs_f64() * 1e3
}

//! The heap under a ceiling, with a flood of distinct keys in one window.

use ratetwin_limiter::{
    Error, ErrorKind, Limiter, ManualClock, MemoryLimiter, MemoryStore, Policy, Store, Window,
};

use super::{NOW, WINDOW_MS, write_key};
use crate::heap;
use crate::measure::print_row;

const KEYS: usize = 10_000_000;
const CEILING_BYTES: usize = 64 << 20;
const VALID: &str = "the settings are valid";

pub(super) fn run() {
    flood("store", || {
        let store = MemoryStore::new(WINDOW_MS).and_then(|it| it.with_ceiling(CEILING_BYTES)).expect(VALID);
        move |key: &str| Ok(store.hit(key, NOW)?.count())
    });
    flood("limiter of two windows", || {
        let limiter =
            MemoryLimiter::with_clock(ManualClock::new(NOW)).with_ceiling(CEILING_BYTES).expect(VALID);
        let policy = Policy::new().with(Window::PerMin, 10).with(Window::PerDay, 10);
        move |key: &str| {
            Ok(limiter.check_with_quota(key, &policy)?.quota().map_or(0, |it| 10 - it.remaining()))
        }
    });
}

/// Hits every key twice, and checks each count.
fn flood<H: Fn(&str) -> Result<u64, Error>>(what: &str, open: impl Fn() -> H) {
    let (mut key, mut counts) = (String::with_capacity(16), vec![0_u8; KEYS]);
    let used = heap::used_by(|| {
        let hit = open();
        for number in (0..KEYS).chain(0..KEYS) {
            write_key(&mut key, number as u64);
            match hit(&key) {
                Ok(count) => {
                    counts[number] += 1;
                    assert_eq!(count, u64::from(counts[number]));
                }
                Err(error) => assert!(error.kind() == ErrorKind::Full && counts[number] == 0),
            }
        }
    });
    let held = counts.iter().filter(|&&count| count == 2).count();
    print_row(
        &format!("peak heap of a {what}, 10,000,000 keys"),
        &format!("{} bytes, {held} keys held", used.peak_bytes),
        &format!("a ceiling of {CEILING_BYTES}"),
        used.peak_bytes as f64 / CEILING_BYTES as f64,
    );
}

//! The heap of a store with a ceiling, under a flood of distinct keys in one window.

use ratetwin_limiter::{ErrorKind, MemoryStore, Store};

use super::{NOW, WINDOW_MS, write_key};
use crate::heap;
use crate::measure::{Target, print_row};

const KEYS: usize = 10_000_000;
const CEILING_BYTES: usize = 64 << 20;

pub(super) fn run() {
    let (mut key, mut counts) = (String::with_capacity(16), vec![0_u8; KEYS]);
    let used = heap::used_by(|| {
        let store = MemoryStore::new(WINDOW_MS)
            .and_then(|it| it.with_ceiling(CEILING_BYTES))
            .expect("both are valid");
        for number in (0..KEYS).chain(0..KEYS) {
            write_key(&mut key, number as u64);
            match store.hit(&key, NOW) {
                Ok(tally) => {
                    counts[number] += 1;
                    assert_eq!(tally.count(), u64::from(counts[number]));
                }
                Err(error) => assert!(error.kind() == ErrorKind::Full && counts[number] == 0),
            }
        }
    });
    let held = counts.iter().filter(|&&count| count == 2).count();
    print_row(
        "peak heap, 10,000,000 keys hit twice, each count checked",
        &format!("{} bytes, {held} keys held", used.peak_bytes),
        &format!("a ceiling of {CEILING_BYTES}"),
        used.peak_bytes as f64 / CEILING_BYTES as f64,
        Target::AtMost(1.0),
    );
}

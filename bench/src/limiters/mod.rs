//! The memory store beside `governor` and a plain `HashMap`.

mod ceiling;
mod footprint;
mod hit;
mod pause;

use std::collections::HashMap;
use std::fmt::Write;

use crate::measure::print_head;

const WINDOW_MS: u64 = 60_000;
const NOW: u64 = 1_800_000_000_000;

/// Prints the table. A `quick` run has fewer rounds, and a tenth of the keys in the slowest hit.
pub fn run(quick: bool) {
    print_head();
    hit::run(quick);
    pause::run(quick);
    footprint::run();
    ceiling::run();
}

/// Overwrites `key` with 16 bytes that no other `number` gives.
fn write_key(key: &mut String, number: u64) {
    key.clear();
    write!(key, "{:016x}", number.wrapping_mul(0x9e37_79b9_7f4a_7c15)).expect("a string takes any text");
}

fn keys(count: usize) -> Vec<String> {
    let key = |number| {
        let mut key = String::with_capacity(16);
        write_key(&mut key, number);
        key
    };
    (0..count as u64).map(key).collect()
}

/// The obvious store: one map, replaced whole when a window ends.
#[derive(Default)]
struct PlainMap {
    window: u64,
    counts: HashMap<String, u64>,
}

impl PlainMap {
    fn hit(&mut self, key: &str, now: u64) -> u64 {
        if self.window != now / WINDOW_MS {
            *self = Self { window: now / WINDOW_MS, counts: HashMap::new() };
        }
        if let Some(count) = self.counts.get_mut(key) {
            *count += 1;
            return *count;
        }
        self.counts.insert(key.to_owned(), 1);
        1
    }
}

//! Stores that stand in for a log with a few counts: two windows, or a ring of cells.

use std::collections::HashMap;
use std::mem;

use ratetwin::Algorithm::{Any, SlidingCounter};
use ratetwin::{Anchor, Charges, Reply, Subject};

use super::correct;
use crate::BuiltIn;
use crate::keyed::{Hit, any, keyed, sliding_counter};

pub(super) const ALL: &[BuiltIn] = &[
    correct(
        "correct:epoch-counter",
        SlidingCounter,
        "two maps that swap on the epoch's grid, with a float weight rounded down",
        epoch,
    ),
    correct(
        "correct:first-hit-counter",
        SlidingCounter,
        "a sliding counter from the first hit that rounds up, and writes nothing on a refusal",
        first_hit,
    ),
    correct(
        "correct:charging-counter",
        SlidingCounter,
        "a sliding counter from the first hit that rounds down, and charges refusals",
        charging,
    ),
    correct(
        "correct:cell-ring",
        Any,
        "a ring of ten cells that charges refusals, which only `any` fits",
        ring,
    ),
];

#[derive(Default)]
struct Maps {
    window: u64,
    current: HashMap<String, u64>,
    previous: HashMap<String, u64>,
}

fn epoch(name: &str) -> Subject {
    Subject::new(name, |setup| (Maps::default(), setup.window_ms()))
        .hit(|(maps, window_ms), call| {
            let window = call.now() / *window_ms;
            for _ in 0..(window - mem::replace(&mut maps.window, window)).min(2) {
                maps.previous = mem::take(&mut maps.current);
            }
            let count = |map: &HashMap<String, u64>| map.get(call.key()).copied().unwrap_or(0);
            let weight = 1.0 - (call.now() % *window_ms) as f64 / *window_ms as f64;
            let used = (count(&maps.previous) as f64 * weight) as u64 + count(&maps.current);
            let left = call.limit().saturating_sub(used);
            if call.cost() > left {
                return Reply::from(false).remaining(left);
            }
            *maps.current.entry(call.key().into()).or_default() += call.cost();
            Reply::from(true).remaining(left - call.cost())
        })
        .forget(|(maps, _), call| {
            maps.current.remove(call.key());
            maps.previous.remove(call.key());
        })
        .size(|(maps, _)| {
            maps.current.len() + maps.previous.keys().filter(|key| !maps.current.contains_key(*key)).count()
        })
        .cost()
        .profile(sliding_counter())
        .into()
}

#[derive(Clone, Copy)]
struct Chain {
    start: u64,
    current: u64,
    previous: u64,
}

impl Chain {
    /// The windows of a key as they stand at this hit.
    fn at(held: Option<Self>, hit: Hit) -> Self {
        match held.map(|held| (held, (hit.now - held.start) / hit.window_ms)) {
            Some((held, 0)) => held,
            Some((held, 1)) => Self { start: held.start + hit.window_ms, current: 0, previous: held.current },
            _ => Self { start: hit.now, current: 0, previous: 0 },
        }
    }

    /// The previous count times the milliseconds for which it still weighs.
    fn weight(self, hit: Hit) -> u128 {
        u128::from(self.previous) * u128::from(self.start + hit.window_ms - hit.now)
    }

    /// When a refused hit will fit.
    fn fits_at(self, hit: Hit) -> u64 {
        let (end, fading, room) = match (hit.limit - hit.cost).checked_sub(self.current) {
            Some(room) => (self.start + hit.window_ms, self.previous, room),
            None => (self.start + 2 * hit.window_ms, self.current, hit.limit - hit.cost),
        };
        end - (u128::from(room) * u128::from(hit.window_ms) / u128::from(fading)) as u64
    }
}

fn first_hit(name: &str) -> Subject {
    let decide = |held: &mut Option<Chain>, hit: Hit| {
        let chain = Chain::at(*held, hit);
        let used = chain.weight(hit).div_ceil(hit.window_ms.into()) as u64 + chain.current;
        let Some(left) = hit.limit.checked_sub(used + hit.cost) else {
            return hit.refusal(|| chain.fits_at(hit) - hit.now).remaining(0);
        };
        *held = Some(Chain { current: chain.current + hit.cost, ..chain });
        Reply::from(true).remaining(left)
    };
    keyed(name, |_| None, decide).cost().profile(sliding_counter().anchor(Anchor::FirstHit)).into()
}

fn charging(name: &str) -> Subject {
    let decide = |held: &mut Option<Chain>, hit: Hit| {
        let chain = held.insert(Chain::at(*held, hit));
        chain.current += hit.cost;
        (chain.weight(hit) / u128::from(hit.window_ms)) as u64 + chain.current <= hit.limit
    };
    let profile = sliding_counter().anchor(Anchor::FirstHit).charges(Charges::All);
    keyed(name, |_| None, decide).cost().profile(profile).into()
}

fn ring(name: &str) -> Subject {
    const CELLS: u64 = 10;
    // Each cell has its number since the epoch, and its count.
    let decide = |cells: &mut [(u64, u64); CELLS as usize], hit: Hit| {
        let number = hit.now / (hit.window_ms / CELLS);
        let cell = &mut cells[(number % CELLS) as usize];
        *cell = (number, hit.cost + if cell.0 == number { cell.1 } else { 0 });
        let used: u64 = cells.iter().filter(|(held, _)| number - held < CELLS).map(|(_, count)| count).sum();
        Reply::from(used <= hit.limit).remaining(hit.limit.saturating_sub(used))
    };
    keyed(name, |_| Default::default(), decide)
        .cost()
        .profile(any().charges(Charges::All).window_step_ms(CELLS))
        .into()
}

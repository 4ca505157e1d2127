//! Sliding counters, which weigh the previous window's count by its share that is still in reach.

use ratetwin::Algorithm::SlidingCounter;
use ratetwin::Reply;
use ratetwin::Rule::{HonestWait, NoFalseRefusal, NoOverAdmission};

use super::{broken, end_of_window, sound};
use crate::BuiltIn;
use crate::keyed::{Hit, Keyed, keyed, sliding_counter};

pub(super) const ALL: &[BuiltIn] = &[
    sound("correct:zoo-counter", "the zoo's sliding counter, on the epoch and rounding up")
        .by(|name| COUNTER.store(name).cost().into())
        .known_as(SlidingCounter),
    broken("zoo:counter-no-previous", NoOverAdmission, 4, "it never finds its previous window")
        .by(|name| Parts { carry: |_, _| 0, ..COUNTER }.store(name).into()),
    broken(
        "zoo:counter-stale-previous",
        NoFalseRefusal,
        2,
        "a key's last window is taken for the previous one, however old",
    )
    .by(|name| Parts { carry: |count, _| count, ..COUNTER }.store(name).into()),
    broken("zoo:counter-unweighted", NoFalseRefusal, 3, "the previous window counts in full")
        .by(|name| Parts { weigh: |counts, _| counts.previous, ..COUNTER }.store(name).into()),
    broken(
        "zoo:counter-weight-inverted",
        NoFalseRefusal,
        3,
        "the previous window is weighed by the share that has passed",
    )
    .by(|name| {
        let weigh = |counts: Counts, hit: Hit| share(counts.previous, hit.now % hit.window_ms, hit.window_ms);
        Parts { weigh, ..COUNTER }.store(name).into()
    }),
    broken(
        "zoo:counter-weight-in-percent",
        NoOverAdmission,
        2,
        "the weight is rounded down to a whole percentage",
    )
    .by(|name| {
        let weigh =
            |counts: Counts, hit: Hit| share(counts.previous, left_ms(hit) * 100 / hit.window_ms, 100);
        Parts { weigh, ..COUNTER }.store(name).cost().into()
    }),
    broken(
        "zoo:counter-first-window-twice",
        NoFalseRefusal,
        2,
        "the epoch's first window is its own previous one",
    )
    .by(|name| {
        let weigh = |counts: Counts, hit| {
            let previous = if counts.window == 0 { counts.current } else { counts.previous };
            (COUNTER.weigh)(Counts { previous, ..counts }, hit)
        };
        Parts { weigh, ..COUNTER }.store(name).into()
    }),
    broken(
        "zoo:counter-charges-refused-cost",
        NoFalseRefusal,
        2,
        "a cost that is refused is counted, unless the key was spent",
    )
    .by(|name| {
        let refuse = |used, hit: Hit| if used < hit.limit { hit.cost } else { 0 };
        Parts { refuse, ..COUNTER }.store(name).cost().into()
    }),
    broken(
        "zoo:counter-waits-for-window",
        HonestWait,
        3,
        "the wait ends with the window, whose hits then still weigh",
    )
    .by(|name| {
        Parts { answer: |is_allowed, hit| hit.verdict(is_allowed, || left_ms(hit)), ..COUNTER }
            .store(name)
            .into()
    }),
];

#[derive(Clone, Copy)]
struct Counts {
    /// The current window's number.
    window: u64,
    current: u64,
    previous: u64,
}

#[derive(Clone, Copy)]
struct Parts {
    /// The previous window's count, from that of the key's last window and how many windows ago it was.
    carry: fn(u64, u64) -> u64,
    /// How many of the previous window's hits still count.
    weigh: fn(Counts, Hit) -> u64,
    /// What a refusal is charged, from how much the key had used.
    refuse: fn(u64, Hit) -> u64,
    answer: fn(bool, Hit) -> Reply,
}

const COUNTER: Parts = Parts {
    carry: |count, windows_ago| if windows_ago == 1 { count } else { 0 },
    weigh: |counts, hit| share(counts.previous, left_ms(hit), hit.window_ms),
    refuse: |_, _| 0,
    answer: |is_allowed, _| is_allowed.into(),
};

fn left_ms(hit: Hit) -> u64 {
    end_of_window(hit.now, hit.window_ms) - hit.now
}

/// Rounded up.
fn share(count: u64, part: u64, whole: u64) -> u64 {
    (u128::from(count) * u128::from(part)).div_ceil(whole.into()) as u64
}

impl Parts {
    fn store(self, name: &str) -> Keyed<Counts> {
        let first = |hit: Hit| Counts { window: hit.now / hit.window_ms, current: 0, previous: 0 };
        let decide = move |counts: &mut Counts, hit: Hit| {
            let windows_ago = hit.now / hit.window_ms - counts.window;
            if windows_ago > 0 {
                *counts = Counts { previous: (self.carry)(counts.current, windows_ago), ..first(hit) };
            }
            let used = counts.current + (self.weigh)(*counts, hit);
            let is_allowed = used + hit.cost <= hit.limit;
            counts.current += if is_allowed { hit.cost } else { (self.refuse)(used, hit) };
            (self.answer)(is_allowed, hit)
        };
        keyed(name, first, decide).profile(sliding_counter())
    }
}

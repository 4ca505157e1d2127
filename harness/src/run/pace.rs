//! Noticing a case that would take minutes, as a flood does on a store that scans its keys at each hit.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::Job;
use crate::lock;

const CALLS_BETWEEN_LOOKS: usize = 128;
const LAP: Duration = Duration::from_millis(500);
/// Far below any plain store's rate, even on a loaded machine.
const CRAWL_CALLS_A_SECOND: f64 = 2_000.0;
const CRAWLING_LAPS: u32 = 2;
const WORTH_WAITING_SECONDS: f64 = 3.0;

#[derive(Default)]
pub(super) struct Pace {
    /// How many calls had been made at the last look.
    looked_at: AtomicUsize,
    laps: Mutex<Laps>,
}

#[derive(Default)]
struct Laps {
    /// When the present lap began, and how many calls had been made by then.
    lap: Option<(Instant, usize)>,
    crawling_laps: u32,
}

impl Job<'_> {
    /// Whether to end the case now that it has `made` so many calls. If so, its history says so.
    #[inline]
    pub(crate) fn is_too_slow(&self, made: usize) -> bool {
        made >= self.pace.looked_at.load(Ordering::Relaxed) + CALLS_BETWEEN_LOOKS && self.look(made)
    }

    #[cold]
    fn look(&self, made: usize) -> bool {
        self.pace.looked_at.store(made, Ordering::Relaxed);
        let left = || self.scenario.calls().saturating_sub(made as u64);
        let is_hopeless =
            self.timeouts.may_cut_short && lock(&self.pace.laps).is_hopeless(Instant::now(), made, left);
        self.watch.journal().history.cut_short |= is_hopeless;
        is_hopeless
    }
}

impl Laps {
    fn is_hopeless(&mut self, now: Instant, made: usize, left: impl FnOnce() -> u64) -> bool {
        let (began, made_before) = *self.lap.get_or_insert((now, made));
        if now - began < LAP {
            return false;
        }
        let rate = (made - made_before) as f64 / (now - began).as_secs_f64();
        let crawls = rate < CRAWL_CALLS_A_SECOND && left() as f64 > rate * WORTH_WAITING_SECONDS;
        self.crawling_laps = if crawls { self.crawling_laps + 1 } else { 0 };
        self.lap = Some((now, made));
        self.crawling_laps >= CRAWLING_LAPS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After how many calls a case is given up, when the `nth` takes `micros(nth)`.
    fn given_up_after(calls: usize, micros: impl Fn(usize) -> usize) -> Option<usize> {
        let (mut now, mut pace) = (Instant::now(), Laps::default());
        (1..=calls).find(|&made| {
            now += Duration::from_micros(micros(made) as u64);
            pace.is_hopeless(now, made, || (calls - made) as u64)
        })
    }

    #[test]
    fn only_a_long_crawl_with_far_to_go_is_given_up() {
        assert_eq!(given_up_after(131_100, |_| 200), None);
        assert_eq!(given_up_after(131_100, |nth| if nth == 5 { 4_000_000 } else { 20 }), None);
        assert_eq!(given_up_after(40, |_| 90_000), None);
        assert!(given_up_after(131_100, |nth| nth / 20).is_some_and(|made| made < 15_000));
    }
}

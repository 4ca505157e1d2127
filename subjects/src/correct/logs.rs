//! Sliding logs, which remember each hit for a window.

use std::collections::{HashMap, VecDeque};

use ratetwin::Algorithm::SlidingLog;
use ratetwin::{Call, Charges, Reply, Subject};

use super::correct;
use crate::BuiltIn;
use crate::keyed::{Hit, keyed, sliding_log};

pub(super) const ALL: &[BuiltIn] = &[
    correct(
        "correct:open-log",
        SlidingLog,
        "one queue of every key's hits, which leave when they are a window old",
        open_end,
    ),
    correct(
        "correct:closed-log",
        SlidingLog,
        "a ring of float seconds, in which a hit that is a window old still counts",
        closed_end,
    ),
    correct(
        "correct:charging-log",
        SlidingLog,
        "a log of running totals, which charges refusals too",
        charging,
    ),
    correct(
        "correct:blocking-log",
        SlidingLog,
        "a log with a block, whose waits are rounded up to seconds",
        blocking,
    ),
];

#[derive(Default)]
struct Queue {
    /// When each hit leaves, its key and its cost.
    hits: VecDeque<(u64, String, u64)>,
    totals: HashMap<String, u64>,
}

impl Queue {
    fn total(&mut self, call: Call<'_>) -> u64 {
        while let Some((_, key, cost)) = self.hits.pop_front_if(|(leaves_at, ..)| *leaves_at <= call.now()) {
            let left = self.totals.remove(&key).map(|total| total - cost);
            self.totals.extend(left.filter(|&left| left > 0).map(|left| (key, left)));
        }
        self.totals.get(call.key()).copied().unwrap_or(0)
    }
}

fn open_end(name: &str) -> Subject {
    Subject::new(name, |setup| (Queue::default(), setup.window_ms()))
        .hit(|(queue, window_ms), call| {
            let mut total = queue.total(call);
            let fits = total + call.cost() <= call.limit();
            if fits {
                total += call.cost();
                queue.totals.insert(call.key().into(), total);
                queue.hits.push_back((call.now() + *window_ms, call.key().into(), call.cost()));
            }
            Reply::from(fits).count(total).remaining(call.limit() - total)
        })
        .peek(|(queue, _), call| queue.total(call))
        .forget(|(queue, _), call| {
            if queue.totals.remove(call.key()).is_some() {
                queue.hits.retain(|(_, key, _)| key != call.key());
            }
        })
        .size(|(queue, _)| queue.totals.len())
        .cost()
        .profile(sliding_log())
        .into()
}

fn closed_end(name: &str) -> Subject {
    let decide = |ring: &mut VecDeque<f64>, hit: Hit| {
        let now = hit.now as f64 / 1e3;
        if ring.len() as u64 == hit.limit {
            if ring[0] >= now - hit.window_ms as f64 / 1e3 {
                return false;
            }
            ring.pop_front();
        }
        ring.push_back(now);
        true
    };
    keyed(name, |_| VecDeque::new(), decide).profile(sliding_log().backward(true)).into()
}

fn charging(name: &str) -> Subject {
    // Each entry is a hit's time, and all that the key had been charged before it.
    let decide = |(log, charged): &mut (VecDeque<(u64, u64)>, u64), hit: Hit| {
        log.drain(..log.partition_point(|(at, _)| at + hit.window_ms <= hit.now));
        log.push_back((hit.now, *charged));
        *charged += hit.cost;
        let count = *charged - log[0].1;
        let wait_ms = || {
            let must_leave = log.partition_point(|(_, before)| *charged - before + hit.cost > hit.limit);
            log[must_leave - 1].0 + hit.window_ms - hit.now
        };
        hit.verdict(count <= hit.limit, wait_ms).count(count).remaining(hit.limit.saturating_sub(count))
    };
    keyed(name, |_| Default::default(), decide).cost().profile(sliding_log().charges(Charges::All)).into()
}

fn blocking(name: &str) -> Subject {
    let decide = |(log, blocked_until): &mut (VecDeque<u64>, u64), hit: Hit| {
        if *blocked_until <= hit.now {
            log.drain(..log.partition_point(|at| at + hit.window_ms <= hit.now));
            if (log.len() as u64) < hit.limit {
                log.push_back(hit.now);
                return Reply::from(true).remaining(hit.limit - log.len() as u64);
            }
            log.clear();
            *blocked_until = hit.now + hit.block_ms;
        }
        hit.refusal(|| (*blocked_until - hit.now).next_multiple_of(1_000)).remaining(0)
    };
    keyed(name, |_| Default::default(), decide).block().profile(sliding_log().retry_slack_ms(1_000)).into()
}

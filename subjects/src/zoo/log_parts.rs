//! A sliding log made of parts.

use std::collections::VecDeque;

use ratetwin::Reply;

use crate::keyed::{Hit, Keyed, keyed, sliding_log};

#[derive(Default)]
pub(super) struct Log {
    /// Each charged hit's time and cost, oldest first.
    pub(super) hits: VecDeque<(u64, u64)>,
    pub(super) total: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Parts {
    /// Runs before the verdict.
    pub(super) prune: fn(&mut Log, Hit),
    pub(super) admit: fn(&mut Log, Hit),
    pub(super) refuse: fn(&mut Log, Hit),
    /// Answers from the verdict, and the log that the hit leaves.
    pub(super) answer: fn(bool, &Log, Hit) -> Reply,
}

pub(super) const LOG: Parts = Parts {
    prune: |log, hit| log.keep(hit.window_ms, hit),
    admit: |log, hit| log.push(hit.now, hit.cost),
    refuse: |_, _| {},
    answer: |is_allowed, _, _| is_allowed.into(),
};

impl Log {
    pub(super) fn push(&mut self, at: u64, cost: u64) {
        self.hits.push_back((at, cost));
        self.total += cost;
    }

    pub(super) fn pop(&mut self) {
        self.total -= self.hits.pop_front().map_or(0, |(_, cost)| cost);
    }

    /// Drops the hits that are `life_ms` old or more.
    pub(super) fn keep(&mut self, life_ms: u64, hit: Hit) {
        while self.hits.front().is_some_and(|(at, _)| at + life_ms <= hit.now) {
            self.pop();
        }
    }

    /// How long until enough hits have left for this one to fit.
    pub(super) fn wait_ms(&self, hit: Hit) -> u64 {
        let mut held = self.total;
        let last_to_leave = self.hits.iter().find(|(_, cost)| {
            held -= cost;
            held + hit.cost <= hit.limit
        });
        last_to_leave.map_or(0, |(at, _)| at + hit.window_ms - hit.now)
    }
}

impl Parts {
    /// Whether the hit is allowed.
    pub(super) fn decide(self, log: &mut Log, hit: Hit) -> bool {
        (self.prune)(log, hit);
        let is_allowed = log.total + hit.cost <= hit.limit;
        (if is_allowed { self.admit } else { self.refuse })(log, hit);
        is_allowed
    }

    pub(super) fn store(self, name: &str) -> Keyed<Log> {
        keyed(name, |_| Log::default(), move |log, hit| (self.answer)(self.decide(log, hit), log, hit))
            .profile(sliding_log())
    }
}

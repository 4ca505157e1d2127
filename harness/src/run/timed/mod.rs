//! The runner for a subject whose time may pass by itself: a service, or a store on the real clock.
//!
//! Each key makes its calls in order, with at least the scenario's gaps between them, and keys wait side by side.
//! A call's record runs from its sending to its reply, so a slow machine only widens what the judge allows.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

use ratetwin_limiter::{Clock, SystemClock};

use super::{Burst, Call, Job, Setup, bursts};
use crate::history::Record;
use crate::info::SubjectInfo;
use crate::reply::Outcome;
use crate::twin::Limit;

/// Between two looks at whether the campaign has been stopped.
const LONGEST_NAP: Duration = Duration::from_millis(20);
/// So many keys of a case that waits are always run, however far behind a slow subject has fallen.
const KEYS_ALWAYS_RUN: u32 = 6;

/// A subject and its clock.
pub(crate) trait Timed {
    fn now_ms(&self) -> u64;

    /// Whether the clock stands still, so that a call has an exact time.
    fn is_stopped(&self) -> bool {
        false
    }

    /// Takes the clock towards a later time. It is asked again until it is there.
    async fn approach(&mut self, at_ms: u64);

    /// Makes one call, or all the calls of a burst.
    async fn send(&mut self, calls: &[Call<'_>]) -> Vec<Outcome>;
}

/// How long to sleep on the way from one real time to another.
pub(crate) fn nap(now_ms: u64, at_ms: u64) -> Duration {
    Duration::from_millis(at_ms.saturating_sub(now_ms)).min(LONGEST_NAP)
}

/// A store on the real clock, given the ways to sleep and to call it.
pub(crate) struct OnRealClock<'a, Sleep, Send> {
    pub(crate) setups: &'a [Setup],
    pub(crate) sleep: Sleep,
    pub(crate) send: Send,
}

impl<Sleep: AsyncFn(Duration), Send: AsyncFnMut(&[Call<'_>]) -> Vec<Outcome>> Timed
    for OnRealClock<'_, Sleep, Send>
{
    fn now_ms(&self) -> u64 {
        SystemClock.now_ms()
    }

    async fn approach(&mut self, at_ms: u64) {
        (self.sleep)(nap(self.now_ms(), at_ms)).await;
    }

    async fn send(&mut self, calls: &[Call<'_>]) -> Vec<Outcome> {
        self.setups.iter().for_each(|setup| setup.set_clock(calls[0].now));
        (self.send)(calls).await
    }
}

/// A call, or a burst of calls on one key.
struct Turn {
    /// Its place among all the scenario's turns, and its time from the scenario's start.
    place: usize,
    after_ms: u64,
    calls: Burst,
}

/// Each key's turns.
fn turns(job: &Job<'_>) -> Vec<VecDeque<Turn>> {
    let (scenario, mut places) = (job.scenario, 0..);
    let mut turns = Vec::from_iter((0..job.keys.len()).map(|_| VecDeque::new()));
    let mut add = |at: u64, calls: Burst| {
        let (place, after_ms) = (places.next().unwrap_or(0), at - scenario.start());
        turns[calls[0].1 as usize].push_back(Turn { place, after_ms, calls });
    };
    for group in scenario.groups() {
        let (step, at) = (group.start, scenario.steps[group.start].at);
        if group.len() == 1 {
            job.keys.calls(scenario, step).for_each(|(key, at)| add(at, vec![(step, key)]));
            continue;
        }
        for mut burst in bursts(job, group) {
            burst.sort_by_key(|&(_, key)| key);
            burst.chunk_by(|one, other| one.1 == other.1).for_each(|calls| add(at, calls.into()));
        }
    }
    turns
}

/// Whether the scenario waits out a window in real time.
fn waits(job: &Job<'_>, info: &SubjectInfo) -> bool {
    info.is_in_real_time(job.scenario) && job.scenario.span_ms() >= job.scenario.window_ms / 2
}

/// Where all keys share their windows, calls that wait keep their places in them, so that a failure repeats.
fn start(job: &Job<'_>, info: &SubjectInfo, now_ms: u64) -> u64 {
    let window_ms = job.scenario.window_ms;
    let early_ms = (job.scenario.start() % window_ms + window_ms - now_ms % window_ms) % window_ms;
    now_ms + if waits(job, info) && Limit::has_shared_periods(info) { early_ms } else { 0 }
}

/// Runs a scenario of plain hits. It ends at the first call that has no answer.
pub(crate) async fn in_time(job: &Job<'_>, info: &SubjectInfo, subject: &mut impl Timed) {
    job.watch.journal().opened = true;
    let (mut turns, start_ms, mut ticks) = (turns(job), start(job, info, subject.now_ms()), 0);
    let first =
        |(key, own): (usize, &VecDeque<Turn>)| Reverse((start_ms + own[0].after_ms, own[0].place, key, true));
    let mut due = BinaryHeap::from_iter(turns.iter().enumerate().map(first));
    let (window_ms, longest_wait_ms) = (job.scenario.window_ms, info.rest_ms() + info.profile.retry_slack_ms);
    let may_shed_keys = waits(job, info);
    while let Some(Reverse((due_ms, _, key, is_first))) = due.pop() {
        let is_behind = subject.now_ms() > due_ms + window_ms / 4;
        if is_first && is_behind && may_shed_keys && key as u32 >= KEYS_ALWAYS_RUN {
            continue;
        }
        while subject.now_ms() < due_ms && !job.must_end() {
            job.watch.beat();
            subject.approach(due_ms).await;
        }
        let Some(turn) = turns[key].pop_front().filter(|_| !job.must_end()) else { return };
        let Some(last) = take(job, subject, &turn, start_ms, &mut ticks).await else { return };
        let Some(next) = turns[key].front() else { continue };
        let (step, gap_ms) = (next.calls[0].0, next.after_ms.saturating_sub(turn.after_ms));
        let told = last
            .outcome
            .answer()
            .and_then(|said| said.wait_ms())
            .filter(|_| job.scenario.steps[step].obeys_wait);
        let told_ms =
            told.map_or(0, |ms| (ms as u64).min(longest_wait_ms) + info.profile.clock_slack_in_force());
        let next_ms = match gap_ms.max(told_ms) {
            // The calls of one run follow each other, with no other key's in between.
            0 if step == turn.calls[0].0 && job.scenario.steps[step].flood.is_none() => due_ms,
            0 => subject.now_ms(),
            ms => last.clock().end + ms,
        };
        due.push(Reverse((next_ms.max(start_ms + next.after_ms), next.place, key, false)));
    }
}

/// Makes a turn's calls, and gives the last one's record if all were answered.
async fn take(
    job: &Job<'_>,
    subject: &mut impl Timed,
    turn: &Turn,
    start_ms: u64,
    ticks: &mut u32,
) -> Option<Record> {
    let (now, first, count) = (subject.now_ms(), job.made(), turn.calls.len() as u32);
    let began_ms = now.saturating_sub(start_ms);
    let record = |(tick, &(step, key)): (u32, &(usize, _))| Record {
        step: step as u32,
        key,
        now,
        latest: now,
        began_ms,
        ended_ms: began_ms,
        ticks: tick..tick + count,
        applied: 0..0,
        outcome: Outcome::Hung,
    };
    job.watch.journal().history.records.extend((*ticks..).zip(&turn.calls).map(record));
    *ticks += 2 * count;
    let calls = Vec::from_iter(turn.calls.iter().map(|&(step, key)| job.call(step, key, now)));
    let outcomes = subject.send(&calls).await;
    // A time is rounded down, so the reply may have come up to a millisecond later.
    let took_ms = subject.now_ms().saturating_sub(now) + u64::from(!subject.is_stopped());
    let history = &mut job.watch.journal().history;
    history.is_timed |= took_ms > 0;
    for (record, outcome) in history.records[first..].iter_mut().zip(outcomes) {
        (record.ended_ms, record.outcome) = (began_ms + took_ms, outcome);
    }
    let made = &history.records[first..];
    made.last().filter(|_| made.iter().all(|record| record.outcome.answer().is_some())).cloned()
}

#[cfg(test)]
mod tests;

//! Starting, polling and ending calls.

use std::task::Poll;
use std::time::Duration;

use super::{Scheduler, Waiting};
use crate::history::Record;
use crate::reply::Outcome;
use crate::run::catch_panic;
use crate::run::lane::Lane;
use crate::scenario::KeyId;

/// A call that retries for ever without sleeping would never reach any time-out.
const MAX_REQUESTS_A_CALL: u32 = 5_000;

impl Scheduler<'_> {
    /// Starts a call or a burst. `upcoming` are the keys of the calls that its lane makes next, last first.
    pub(super) fn start(&mut self, calls: &[(usize, KeyId)], upcoming: Vec<KeyId>) {
        self.enqueue(calls, upcoming);
        if self.control.is_none() {
            self.poll_lane(self.lanes.len() - 1);
        }
    }

    /// Leaves the first poll to the scheduler's loop, or calls that never wait would recurse.
    pub(super) fn enqueue(&mut self, calls: &[(usize, KeyId)], upcoming: Vec<KeyId>) {
        let (first, applied) = (self.job.made(), self.applied_count());
        let mut steps: Vec<usize> = calls.iter().map(|&(step, _)| step).collect();
        steps.sort_unstable();
        steps.dedup();
        let open = |&(step, key): &(usize, KeyId)| {
            let tick = self.timeline.tick(1);
            let record =
                Record { applied: applied..applied, ..self.timeline.record(step, key, tick..u32::MAX) };
            let call = self.job.call(step, key, record.now);
            self.job.watch.journal().history.records.push(record);
            call
        };
        let work = self.transport.send(&Vec::from_iter(calls.iter().map(open)));
        let mut lane = Lane::new(steps, first..first + calls.len(), upcoming, work, &self.waker);
        lane.began = self.transport.info().profile.reply_timeout_ms.map(|_| std::time::Instant::now());
        self.lanes.push(lane);
        self.gate.likely_sender = first;
    }

    pub(super) fn poll_lane(&mut self, index: usize) {
        self.job.watch.beat();
        let polled = self.lanes[index].poll();
        self.collect_arrivals(Some(index));
        self.lanes[index].progress.waits += 1;
        let progress = self.lanes[index].progress;
        match polled {
            Poll::Ready(outcomes) => self.end_call(index, outcomes),
            Poll::Pending if progress.reads + progress.writes > MAX_REQUESTS_A_CALL => {
                self.cut_short(index, Outcome::Hung)
            }
            Poll::Pending if self.is_due_to_cancel(index) => self.cut_short(index, Outcome::Cancelled),
            // With no backend the calls themselves take turns, so this one joins the back of the queue.
            Poll::Pending if self.control.is_none() => self.lanes[index..].rotate_left(1),
            Poll::Pending => {}
        }
    }

    pub(super) fn is_due_to_cancel(&self, index: usize) -> bool {
        let lane = &self.lanes[index];
        let step = &self.job.scenario.steps[lane.steps[0]];
        step.cancel_after.is_some_and(|after| lane.progress.admitted >= after)
            || step.cancel_at_wait.is_some_and(|wait| lane.progress.waits >= wait)
    }

    /// Drops a call. In this process, its requests that have not reached the backend are lost with it.
    /// Over a socket they are on their way, and may not even be its own.
    pub(super) fn cut_short(&mut self, index: usize, outcome: Outcome) {
        let owner = self.lanes[index].records.start;
        let is_lost = |waiting: &mut Waiting| waiting.owner == owner && self.transport.is_deterministic();
        let lost: Vec<Waiting> = self.gate.waiting.extract_if(.., is_lost).collect();
        self.end_call(index, vec![outcome]);
        self.has_ready_tasks = true;
        if let Some(control) = self.control {
            lost.iter().for_each(|waiting| control.discard(waiting.id));
        }
    }

    pub(super) fn end_call(&mut self, index: usize, outcomes: Vec<Outcome>) {
        let mut lane = self.lanes.remove(index);
        let (step, records, mut upcoming) =
            (lane.steps[0], lane.records.clone(), std::mem::take(&mut lane.upcoming));
        let timeout = self.transport.info().profile.reply_timeout_ms.map(Duration::from_millis);
        if lane.progress.reads + lane.progress.writes > 0 && lane.began.map(|began| began.elapsed()) > timeout
        {
            self.job.watch.journal().history.timed_out.extend(records.clone());
        }
        let dropped = catch_panic(|| drop(lane));
        let outcomes = dropped.map_or_else(|panic| vec![Outcome::Crashed(panic)], |()| outcomes);
        let (applied, ended_ms) = (self.applied_count(), self.timeline.moment().elapsed_ms);
        let filler = (outcomes.len() < records.len()).then(|| outcomes.last().cloned()).flatten();
        let outcomes = outcomes.into_iter().chain(filler.into_iter().cycle());
        for (record, outcome) in self.job.watch.journal().history.records[records].iter_mut().zip(outcomes) {
            self.over |= matches!(outcome, Outcome::Crashed(_))
                || (outcome == Outcome::Hung && !self.transport.is_deterministic());
            (record.ticks.end, record.applied.end) = (self.timeline.tick(1), applied);
            (record.ended_ms, record.outcome) = (ended_ms, outcome);
        }
        if let Some(key) = upcoming.pop().filter(|_| !self.over && !self.job.must_end()) {
            if self.has_slept {
                self.deferred.push(((step, key), upcoming));
            } else {
                self.enqueue(&[(step, key)], upcoming);
            }
        }
    }

    fn applied_count(&self) -> u32 {
        self.control.map_or(0, |control| control.applied_count() as u32)
    }
}

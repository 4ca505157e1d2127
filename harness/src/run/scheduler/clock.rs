//! Waiting for calls, and keeping the scenario's clock, the backend's and tokio's timers in step.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::Scheduler;
use crate::run::Timers;
use crate::run::lane::Lane;
use crate::scenario::Step;

impl Scheduler<'_> {
    /// Runs every call on until it has returned or waits for the backend.
    pub(super) async fn settle(&mut self) {
        let Some(control) = self.control else {
            // Lets the runtime drive I/O and spawned tasks, and renews its co-operative budget.
            if !self.lanes.is_empty() {
                tokio::task::yield_now().await;
            }
            return;
        };
        loop {
            while let Some(index) = self.lanes.iter().position(Lane::is_woken) {
                self.poll_lane(index);
                if self.lanes.get(index).is_some_and(Lane::is_woken) {
                    tokio::task::yield_now().await;
                }
            }
            let in_flight: usize = self.lanes.iter().map(|lane| lane.records.len()).sum();
            // A request that the server is slow over may be waiting for a lock, which one at the gate will free.
            let at_server = if in_flight > 1 { control.wait_for_server() } else { 0 };
            self.collect_arrivals(None);
            let sent = at_server
                + self.gate.waiting.len()
                + self.gate.due_ms.len()
                + usize::from(self.gate.hold_until.is_some());
            if self.transport.is_deterministic() || sent >= in_flight || in_flight == 1 {
                return;
            }
            let clients = self
                .lanes
                .iter()
                .fold(0_u64, |seen, lane| seen | 1 << self.job.scenario.steps[lane.steps[0]].client);
            if !self
                .wait(self.transport.settle(sent, clients.count_ones() as usize == self.lanes.len()))
                .await
            {
                return;
            }
        }
    }

    /// Waits for a call to wake or a request to arrive, letting virtual time pass as needed.
    pub(super) async fn wait_for_calls(&mut self, give_up: Instant) {
        let elapsed_ms = self.timeline.moment().elapsed_ms;
        let next_due = self.gate.due_ms.iter().min().map(|due_ms| due_ms - elapsed_ms);
        match (next_due, self.gate.hold_until) {
            (_, Some(until)) => {
                if !self.wait(sleep_until(until.min(give_up))).await {
                    self.release_replies();
                }
            }
            (Some(ms), _) if !self.transport.is_deterministic() => self.pass(ms),
            _ => {
                let until =
                    next_due.map_or(give_up, |ms| give_up.min(self.synced + Duration::from_millis(ms)));
                self.wait(sleep_until(until)).await;
            }
        }
    }

    /// False if no call woke and no request arrived before `until` ended.
    async fn wait(&mut self, until: impl Future<Output = ()>) -> bool {
        let event = poll_fn(|context| {
            self.waker.register(context.waker());
            if self.lanes.iter().any(Lane::is_woken) {
                return Poll::Ready(None);
            }
            self.control.map_or(Poll::Pending, |control| control.poll_arrival(context).map(Some))
        });
        let event = async {
            tokio::select! { biased; event = event => Some(event), () = until => None }
        };
        let (event, by_timer) = self.transport.timers().wait(self.job.watch, event).await;
        // Over a socket, the time that a call really takes is no part of the scenario.
        self.has_slept |= by_timer && self.control.is_none();
        if self.transport.is_deterministic() {
            self.catch_up();
        }
        if let Some(Some((id, access))) = event {
            self.note_arrival(id, access, None);
        }
        event.is_some()
    }

    /// Moves the scenario's clock on by as much as tokio's has gone by itself.
    pub(super) fn catch_up(&mut self) {
        self.pass(self.synced.elapsed().as_millis() as u64);
        self.note_synced();
    }

    fn note_synced(&mut self) {
        (self.synced, self.synced_ms) = (Instant::now(), self.timeline.moment().elapsed_ms);
    }

    /// Lets go of the replies that were held until their client had given up.
    pub(super) fn release_replies(&mut self) {
        if self.gate.hold_until.take().is_some() {
            self.timeline.pass_unseen();
            // The time since these calls must be what the clocks show.
            let start = self.gate.group_start;
            self.job.watch.journal().history.records[start..].iter_mut().for_each(|call| call.ended_ms += 1);
            self.pass(0);
        }
    }

    pub(super) fn pass(&mut self, ms: u64) {
        self.timeline.pass(ms);
        let now = self.timeline.moment();
        self.gate.due_ms.retain(|&due_ms| due_ms > now.elapsed_ms);
        (0..).zip(self.setups).for_each(|(client, setup)| setup.set_clock(self.timeline.now(client)));
        if let Some(control) = self.control {
            control.set_time(now);
        }
    }

    /// Moves the clock to a step's time. Requests at the gate stay there meanwhile.
    pub(super) async fn advance_to(&mut self, at: u64, step: &Step) {
        let mut ahead = self.timeline.aim(at);
        if ahead > 0 {
            // A task that a call has spawned must set its timers at that call's time.
            self.transport.timers().poll_ready_tasks().await;
        }
        while ahead > 0 && self.transport.is_deterministic() && !self.lanes.is_empty() {
            self.wait_for_calls(self.synced + Duration::from_millis(ahead)).await;
            self.settle().await;
            ahead = self.timeline.aim(at);
        }
        self.pass(ahead);
        let (timers, behind_ms) =
            (self.transport.timers(), self.timeline.moment().elapsed_ms - self.synced_ms);
        if behind_ms > 0 && timers != Timers::Own {
            timers.jump(Duration::from_millis(behind_ms)).await;
            if step.late_timers {
                timers.run_tasks(step.task_turns).await
            } else {
                timers.settle_tasks().await
            }
            self.has_ready_tasks |= step.late_timers;
            self.note_synced();
        }
    }
}

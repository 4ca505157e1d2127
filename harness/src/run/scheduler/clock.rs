//! Keeping the scenario's clock, the backend's and tokio's timers in step.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use tokio::time::Instant;

use super::{Scheduler, VIRTUAL_TIMEOUT};
use crate::run::lane::Lane;

/// The subject's timers see no more of a jump than this, or one that ticks would fire for years.
const LONGEST_TIMER_JUMP_MS: u64 = 60_000;

impl Scheduler<'_> {
    pub(super) fn give_up_time(&self, lateness_ms: u64) -> Instant {
        // An adapter times its own replies, and knows how to end a process that is stuck.
        let timeout =
            self.job.timeouts.timeout.saturating_mul(if self.stage.adapter.is_some() { 1_000 } else { 1 });
        let virtual_timeout = VIRTUAL_TIMEOUT + Duration::from_millis(lateness_ms);
        Instant::now() + if self.stage.virtual_timers { virtual_timeout } else { timeout }
    }

    /// Waits for a call to wake or a request to arrive, letting virtual time pass as needed.
    pub(super) async fn wait_for_calls(&mut self, give_up: Instant) {
        let elapsed_ms = self.timeline.moment().elapsed_ms;
        let next_due = self.due_ms.iter().min().map(|due_ms| due_ms - elapsed_ms);
        match next_due {
            Some(ms) if !self.stage.virtual_timers => self.pass(ms),
            Some(ms) => drop(self.wait_until(give_up.min(self.synced + Duration::from_millis(ms))).await),
            None => drop(self.wait_until(give_up).await),
        }
    }

    /// False if nothing happened by `deadline`.
    pub(super) async fn wait_until(&mut self, deadline: Instant) -> bool {
        let event = poll_fn(|context| {
            self.waker.register(context.waker());
            if self.lanes.iter().any(Lane::is_woken) {
                return Poll::Ready(None);
            }
            self.stage.control.map_or(Poll::Pending, |control| control.poll_arrival(context).map(Some))
        });
        let event = tokio::time::timeout_at(deadline, event).await;
        self.catch_up_with_timers();
        if let Ok(Some((id, access))) = event {
            self.note_arrival(id, access, None);
        }
        event.is_ok()
    }

    fn catch_up_with_timers(&mut self) {
        if self.stage.virtual_timers {
            let passed = Instant::now() - std::mem::replace(&mut self.synced, Instant::now());
            self.pass(passed.as_millis() as u64);
        }
    }

    pub(super) fn pass(&mut self, ms: u64) {
        self.timeline.pass(ms);
        let now = self.timeline.moment();
        self.due_ms.retain(|&due_ms| due_ms > now.elapsed_ms);
        (0..).zip(self.setups).for_each(|(client, setup)| setup.set_clock(self.timeline.now(client)));
        if let Some(control) = self.stage.control {
            control.set_time(now);
        }
    }

    /// Moves the clock to a step's time. Requests at the gate stay there meanwhile.
    pub(super) async fn advance_to(&mut self, at: u64) {
        let mut ahead = self.timeline.aim(at);
        while ahead > 0 && self.stage.virtual_timers && !self.lanes.is_empty() {
            self.wait_for_calls(self.synced + Duration::from_millis(ahead)).await;
            self.settle().await;
            ahead = self.timeline.aim(at);
        }
        self.pass(ahead);
        if ahead > 0 && self.stage.virtual_timers {
            tokio::time::advance(Duration::from_millis(ahead.min(LONGEST_TIMER_JUMP_MS))).await;
            self.synced = Instant::now();
        }
    }
}

//! Waiting, in real time if need be, until every call has sent what it is going to.

use std::time::Duration;

use tokio::time::Instant;

use super::Scheduler;
use crate::run::lane::Lane;

/// Over a socket, how long calls that have sent nothing yet get before the others go on.
const STRAGGLERS_WITH_OWN_CLIENT: Duration = Duration::from_millis(100);
const STRAGGLERS: Duration = Duration::from_millis(2);
/// An adapter has sent all that it will once its threads are all asleep at so many looks running.
const LOOKS_AT_REST: u32 = 2;
const BETWEEN_LOOKS: Duration = Duration::from_micros(50);
/// How long a client that fails for want of a connection gets to make a new one.
const RECONNECTION: Duration = Duration::from_millis(300);

impl Scheduler<'_> {
    /// Hours of virtual time can pass before a client's real reconnection timer fires.
    pub(super) async fn allow_reconnection(&mut self) {
        if !self.connection_cut || self.over {
            return;
        }
        let pause = match self.stage.pause_after_cut {
            Duration::ZERO if self.failed_unheard() => RECONNECTION,
            Duration::ZERO => return,
            known => known,
        };
        self.connection_cut = false;
        tokio::time::sleep(pause).await;
    }

    /// Whether the group sent nothing, and ended in a failure that its key's length does not explain.
    fn failed_unheard(&self) -> bool {
        let is_fair = |key| !self.stage.profile.is_too_long(self.job.keys.text(key));
        let history = &self.job.watch.journal().history;
        self.senders.len() == self.group_requests
            && history.records.last().is_some_and(|last| last.outcome.answer().is_none() && is_fair(last.key))
    }

    /// Runs every call on until it has returned or waits for the backend.
    pub(super) async fn settle(&mut self) {
        if self.stage.control.is_none() {
            // Lets the runtime drive I/O and spawned tasks, and renews its co-operative budget.
            if !self.lanes.is_empty() {
                tokio::task::yield_now().await;
            }
            return;
        }
        loop {
            while let Some(index) = self.lanes.iter().position(Lane::is_woken) {
                self.poll_lane(index);
                if self.lanes.get(index).is_some_and(Lane::is_woken) {
                    tokio::task::yield_now().await;
                }
            }
            self.collect_arrivals(None);
            let in_flight: usize = self.lanes.iter().map(|lane| lane.records.len()).sum();
            let accounted_for = self.waiting.len() + self.due_ms.len();
            if self.stage.virtual_timers
                || accounted_for >= in_flight
                || self.lanes.len() == 1 && in_flight == 1
                || self.stage.adapter.is_some() && accounted_for == 0
            {
                return;
            }
            if !self.await_straggler().await {
                return;
            }
        }
    }

    /// Over a socket, waits for a call that has no request at the gate. False if none stirs.
    async fn await_straggler(&mut self) -> bool {
        let began = Instant::now();
        let Some(activity) = self.stage.adapter else {
            let timeouts =
                if self.lanes_have_own_clients() { STRAGGLERS_WITH_OWN_CLIENT } else { STRAGGLERS };
            return self.wait_until(began + timeouts).await;
        };
        let (requests, mut looks_at_rest) = (self.senders.len(), 0);
        let stirred = loop {
            // Tokio's timers are too coarse for this, and nothing else runs on an adapter's runtime.
            std::thread::sleep(BETWEEN_LOOKS);
            self.collect_arrivals(None);
            if self.senders.len() > requests || self.lanes.iter().any(Lane::is_woken) {
                break true;
            }
            if looks_at_rest == LOOKS_AT_REST || began.elapsed() > STRAGGLERS_WITH_OWN_CLIENT {
                break false;
            }
            match activity.is_working() {
                Some(is_working) => looks_at_rest = if is_working { 0 } else { looks_at_rest + 1 },
                None => break self.wait_until(began + STRAGGLERS).await,
            }
        };
        activity.note_wait(began.elapsed(), began.elapsed() > STRAGGLERS_WITH_OWN_CLIENT);
        stirred
    }

    fn lanes_have_own_clients(&self) -> bool {
        let clients = self
            .lanes
            .iter()
            .fold(0_u64, |seen, lane| seen | 1 << self.job.scenario.steps[lane.steps[0]].client);
        clients.count_ones() as usize == self.lanes.len()
    }
}

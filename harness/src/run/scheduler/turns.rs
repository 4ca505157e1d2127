//! Requests at the gate: whose they are, which fault they meet, and which goes next.

use std::task::{Context, Poll, Waker};
use std::time::Duration;

use ratetwin_mock::{Access, Fault, RequestId};
use tokio::time::Instant;

use super::{Scheduler, Waiting};
use crate::history::{Taken, Turn};
use crate::reply::Outcome;
use crate::run::LONG_SETTLING;
use crate::scenario::{cuts_connection, delay_ms};

impl Scheduler<'_> {
    pub(super) async fn take_turns_before_next(&mut self, step: usize) {
        let mut position = 0;
        self.settle().await;
        for &choice in &self.job.scenario.steps[step].schedule {
            if self.take_turn(step, position, choice) {
                position += 1;
                self.settle().await;
            }
        }
        self.gate.turns.push(Turn { step, position, width: self.width(), taken: Taken::NextStep });
    }

    /// Takes new requests from the gate. In this process, one that arrives while a lane is polled is
    /// that lane's. Otherwise it could be any call's that is in flight.
    pub(super) fn collect_arrivals(&mut self, polled: Option<usize>) {
        let Some(control) = self.control else { return };
        while let Poll::Ready((id, access)) = control.poll_arrival(&mut Context::from_waker(Waker::noop())) {
            self.note_arrival(id, access, polled.filter(|_| self.transport.is_deterministic()));
        }
    }

    pub(super) fn note_arrival(&mut self, id: RequestId, access: Access, known: Option<usize>) {
        self.gate.senders.resize(id, 0..0);
        let likely = || self.lanes.iter().position(|lane| lane.records.start == self.gate.likely_sender);
        let Some(index) = known.or_else(likely).or((!self.lanes.is_empty()).then_some(0)) else {
            self.gate.senders.push(0..0);
            return self.control.into_iter().for_each(|control| control.admit(id, None));
        };
        let alone = known.is_some() || self.lanes.len() == 1;
        let lane = &mut self.lanes[index];
        self.gate.senders.push(if alone { lane.records.clone() } else { self.gate.group_start..usize::MAX });
        let (reads, writes) = (lane.progress.reads, lane.progress.writes);
        let mut injections = lane.steps.iter().flat_map(|&step| &self.job.scenario.steps[step].faults);
        let fault = injections
            .find(|injection| injection.matches(access, reads, writes))
            .map(|found| found.fault.clone());
        let alike = if access == Access::Read { &mut lane.progress.reads } else { &mut lane.progress.writes };
        let taken = Taken::Request { step: lane.steps[0], access, nth_alike: *alike };
        *alike += 1;
        self.gate.waiting.push(Waiting { id, owner: lane.records.start, fault, taken });
    }

    fn width(&self) -> usize {
        if self.control.is_some() {
            self.gate.waiting.len()
        } else {
            self.lanes.iter().filter(|lane| lane.is_woken()).count()
        }
    }

    /// Lets the chosen request through, or with no backend polls the chosen call. False if none waits.
    pub(super) fn take_turn(&mut self, step: usize, position: usize, choice: u8) -> bool {
        let width = self.width();
        let Some(choice) = usize::from(choice).checked_rem(width) else { return false };
        let Some(control) = self.control else {
            let woken = (0..self.lanes.len()).filter(|&index| self.lanes[index].is_woken()).nth(choice);
            self.gate.turns.push(Turn { step, position, width, taken: Taken::Poll });
            woken.into_iter().for_each(|index| self.poll_lane(index));
            return true;
        };
        let Waiting { id, owner, fault, taken } = self.gate.waiting.remove(choice);
        self.gate.turns.push(Turn { step, position, width, taken });
        let fault = match fault {
            Some(late) if self.transport.info().is_late_reply(&late) => {
                // Well past the client's own timer, even if that fires late.
                let timeout = Duration::from_millis(self.transport.info().reply_timeout_ms().unwrap_or(0));
                self.gate.hold_until = Some(Instant::now() + timeout * 3 / 2 + LONG_SETTLING);
                self.gate.late_replies.push((id, late));
                control.admit(id, Some(&Fault::SlowReply { ms: 1 }));
                // What follows is the same as for a reply that is lost: the client may well hang up.
                Some(Fault::Dropped { applied: true })
            }
            fault => {
                control.admit(id, fault.as_ref());
                fault
            }
        };
        // A request that lands late keeps nobody waiting.
        let delay_ms =
            fault.as_ref().filter(|fault| !matches!(fault, Fault::LandsLate { .. })).map_or(0, delay_ms);
        self.gate.due_ms.extend((delay_ms > 0).then(|| self.timeline.moment().elapsed_ms + delay_ms));
        self.gate.connection_cut |= fault.as_ref().is_some_and(cuts_connection);
        self.gate.likely_sender = owner;
        if let Some(index) = self.lanes.iter().position(|lane| lane.records.start == owner) {
            self.lanes[index].progress.admitted += 1;
            if self.is_due_to_cancel(index) {
                self.cut_short(index, Outcome::Cancelled);
            }
        }
        true
    }
}

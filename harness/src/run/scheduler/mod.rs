//! The runner for calls that wait. The scenario decides which request goes next and what it meets.

mod calls;
mod clock;
mod turns;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::task::AtomicWaker;
use ratetwin_mock::{Control, Fault, RequestId};
use tokio::time::Instant;

use super::lane::Lane;
use super::{Burst, Job, Setup, Timeline, Transport};
use crate::history::{Request, Taken, Turn};
use crate::reply::Outcome;
use crate::scenario::{KeyId, Step};

/// A request at the gate.
struct Waiting {
    id: RequestId,
    /// The first record of the lane that it is put down to.
    owner: usize,
    fault: Option<Fault>,
    taken: Taken,
}

/// The scheduler's side of the gate, at which every backend request stops.
#[derive(Default)]
struct Gate {
    waiting: Vec<Waiting>,
    /// When delayed requests and replies fall due, as elapsed times.
    due_ms: Vec<u64>,
    /// Each request's senders. An end of `usize::MAX` stands for the end of the present group.
    senders: Vec<Range<usize>>,
    /// The present group's first record and first request.
    group_start: usize,
    group_requests: usize,
    /// The call that was last started or answered, and so the likely source of a request.
    likely_sender: usize,
    turns: Vec<Turn>,
    /// Whether a fault has cut a connection that its client has had no pause to make again.
    connection_cut: bool,
    /// The replies that come after their client's real time-out, and how long those now held will wait for it.
    late_replies: Vec<(RequestId, Fault)>,
    hold_until: Option<Instant>,
}

pub(super) struct Scheduler<'a> {
    job: &'a Job<'a>,
    control: Option<&'a dyn Control>,
    setups: &'a [Setup],
    transport: &'a dyn Transport,
    timeline: Timeline<'a>,
    /// Where tokio's paused clock and the timeline stood when they were last in step.
    synced: Instant,
    synced_ms: u64,
    /// A call has waited on a timer, so tokio's clock is ahead. No call starts until the timeline has caught up.
    has_slept: bool,
    deferred: Vec<((usize, KeyId), Vec<KeyId>)>,
    /// A late timer or a dropped call has left the subject's tasks something to do before the next call.
    has_ready_tasks: bool,
    waker: Arc<AtomicWaker>,
    lanes: Vec<Lane<'a>>,
    gate: Gate,
    over: bool,
}

impl<'a> Scheduler<'a> {
    pub(super) fn new(
        job: &'a Job<'a>,
        control: Option<&'a dyn Control>,
        setups: &'a [Setup],
        transport: &'a dyn Transport,
    ) -> Self {
        Self {
            job,
            control,
            setups,
            transport,
            timeline: Timeline::new(job.scenario, job.start_ms),
            synced: Instant::now(),
            synced_ms: 0,
            has_slept: false,
            deferred: Vec::new(),
            has_ready_tasks: false,
            waker: Arc::default(),
            lanes: Vec::new(),
            gate: Gate::default(),
            over: false,
        }
    }

    pub(super) async fn run(mut self) {
        let (scenario, keys) = (self.job.scenario, self.job.keys);
        for group in scenario.groups() {
            if group.len() > 1 {
                match self.transport.bursts(group.clone()) {
                    Some(bursts) => self.in_bursts(group, bursts).await,
                    None => self.overlapping(group).await,
                }
                continue;
            }
            for (key, at) in keys.calls(scenario, group.start) {
                if self.begin_group(&scenario.steps[group.start], at).await {
                    self.start(&[(group.start, key)], Vec::new());
                    self.finish_group(group.start, &scenario.steps[group.start].schedule).await;
                }
            }
        }
        self.close();
    }

    async fn in_bursts(&mut self, group: Range<usize>, bursts: Vec<Burst>) {
        let steps = &self.job.scenario.steps[group.clone()];
        let schedule: Vec<u8> = steps.iter().flat_map(|step| step.schedule.iter().copied()).collect();
        for calls in bursts {
            if self.begin_group(&steps[0], steps[0].at).await {
                self.start(&calls, Vec::new());
                self.finish_group(group.end - 1, &schedule).await;
            }
        }
    }

    async fn overlapping(&mut self, group: Range<usize>) {
        let (scenario, last) = (self.job.scenario, group.end - 1);
        let first = &scenario.steps[group.start];
        if !self.begin_group(first, first.at).await {
            return;
        }
        for step in group {
            self.advance_to(scenario.steps[step].at, &scenario.steps[step]).await;
            let mut keys: Vec<KeyId> = self.job.keys.calls(scenario, step).map(|(key, _)| key).collect();
            keys.reverse();
            if let Some(first) = keys.pop().filter(|_| !self.over) {
                self.start(&[(step, first)], keys);
            }
            if step < last {
                self.take_turns_before_next(step).await;
            }
        }
        self.finish_group(last, &scenario.steps[last].schedule).await;
    }

    async fn begin_group(&mut self, step: &Step, at: u64) -> bool {
        let made = self.job.made();
        self.over = self.over || self.job.must_end();
        if !self.over {
            self.advance_to(at, step).await;
            self.collect_arrivals(None);
            self.control.inspect(|control| control.begin_calls());
            self.gate.group_start = made;
            self.gate.group_requests = self.gate.senders.len();
        }
        !self.over
    }

    /// Runs until every call has returned. Past the end of the schedule, the oldest goes first.
    async fn finish_group(&mut self, step: usize, schedule: &[u8]) {
        let mut position = 0;
        let steps = &self.job.scenario.steps[..=step];
        let first = steps.iter().rposition(|step| !step.overlap).unwrap_or(0);
        let lateness_ms = steps[first..].iter().map(|step| self.transport.info().lateness_ms(step)).sum();
        let timeout = self.transport.timeout(Duration::from_millis(lateness_ms));
        let mut give_up = Instant::now() + timeout;
        let mut calls_seen = self.job.made();
        loop {
            self.settle().await;
            if self.take_turn(step, position, schedule.get(position).copied().unwrap_or(0)) {
                position += 1;
            } else if !self.lanes.is_empty() {
                self.wait_for_calls(give_up).await;
            } else if std::mem::take(&mut self.has_slept) {
                self.catch_up();
                for (call, upcoming) in std::mem::take(&mut self.deferred) {
                    self.enqueue(&[call], upcoming);
                }
            } else {
                break;
            }
            let calls = self.job.made();
            if calls > calls_seen {
                (calls_seen, give_up) = (calls, Instant::now() + timeout);
            }
            if !self.lanes.is_empty() && (Instant::now() >= give_up || self.job.timeouts.is_stopped()) {
                self.deferred.clear();
                while !self.lanes.is_empty() {
                    self.end_call(0, vec![Outcome::Hung]);
                }
            }
        }
        self.release_replies();
        self.gate.due_ms.clear();
        if let Some(control) = self.control.filter(|_| self.transport.info().has_opaque_backend()) {
            control.end_calls();
            self.collect_arrivals(None);
        }
        if std::mem::take(&mut self.has_ready_tasks) {
            self.transport.timers().settle_tasks().await;
        }
        let sent = &mut self.gate.senders[self.gate.group_requests..];
        sent.iter_mut().for_each(|senders| senders.end = senders.end.min(calls_seen));
        if self.gate.connection_cut && !self.over && !self.transport.is_deterministic() {
            let unheard =
                self.job.watch.journal().history.records.last().filter(|_| sent.is_empty()).cloned();
            let Some(pause) = self.transport.pause_after_cut(unheard.as_ref()) else { return };
            self.gate.connection_cut = false;
            self.transport.timers().wait(self.job.watch, tokio::time::sleep(pause)).await;
        }
    }

    /// Lands what is still on its way, and files the backend's log.
    fn close(mut self) {
        let mut requests = Vec::new();
        if let Some(control) = self.control {
            while let Some(due_ms) = control.next_due_ms() {
                self.pass(due_ms.saturating_sub(self.timeline.moment().elapsed_ms));
            }
            let senders = self.gate.senders.into_iter().chain(std::iter::repeat(0..0));
            let log = senders.zip(control.take_log());
            requests.extend(log.map(|(senders, exchange)| Request { senders, exchange }));
            for (id, late) in self.gate.late_replies {
                (requests[id].exchange.fault, requests[id].exchange.answered) = (Some(late), None);
            }
        }
        let history = &mut self.job.watch.journal().history;
        (history.requests, history.turns) = (requests, self.gate.turns);
    }
}

//! The runner for calls that wait. The scenario decides which request goes next and what it meets.

mod calls;
mod clock;
mod settling;
mod turns;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::task::AtomicWaker;
use ratetwin_mock::{Fault, RequestId};
use tokio::time::Instant;

use super::lane::Lane;
use super::stage::Stage;
use super::{AsyncClients, Job, Pace, Timeline};
use crate::Setup;
use crate::adapter::bursts;
use crate::history::{Request, Taken, Turn};
use crate::reply::Outcome;
use crate::scenario::KeyId;

/// On virtual timers waiting is free, so a call has this long, beyond its faults' delays.
pub(super) const VIRTUAL_TIMEOUT: Duration = Duration::from_secs(600);

/// A request at the gate.
struct Waiting {
    id: RequestId,
    /// The first record of the lane that it is put down to.
    owner: usize,
    fault: Option<Fault>,
    taken: Taken,
}

pub(super) struct Scheduler<'a> {
    stage: &'a Stage<'a>,
    job: &'a Job<'a>,
    setups: &'a [Setup],
    clients: &'a dyn AsyncClients,
    timeline: Timeline<'a>,
    waker: Arc<AtomicWaker>,
    lanes: Vec<Lane<'a>>,
    waiting: Vec<Waiting>,
    /// When delayed requests and replies fall due, as elapsed times.
    due_ms: Vec<u64>,
    /// Each request's senders. An end of `usize::MAX` stands for the end of the present group.
    senders: Vec<Range<usize>>,
    /// The present group's first record and first request.
    group_start: usize,
    group_requests: usize,
    /// The call that was last started or answered, and so the likely source of a request.
    stimulated: usize,
    turns: Vec<Turn>,
    /// Where tokio's paused clock stood when the timeline last caught up with it.
    synced: Instant,
    pace: Pace,
    /// Whether a fault has cut a connection that its client has had no pause to make again.
    connection_cut: bool,
    over: bool,
}

impl<'a> Scheduler<'a> {
    pub(super) fn new(stage: &'a Stage<'a>, setups: &'a [Setup], clients: &'a dyn AsyncClients) -> Self {
        let job = stage.job;
        Self {
            stage,
            job,
            setups,
            clients,
            timeline: Timeline::new(job.scenario, job.start_ms),
            waker: Arc::default(),
            lanes: Vec::new(),
            waiting: Vec::new(),
            due_ms: Vec::new(),
            senders: Vec::with_capacity(2 * job.scenario.steps.len()),
            group_start: 0,
            group_requests: 0,
            stimulated: 0,
            turns: Vec::with_capacity(2 * job.scenario.steps.len()),
            synced: Instant::now(),
            pace: Pace::new(),
            connection_cut: false,
            over: false,
        }
    }

    pub(super) async fn run(mut self) {
        let (scenario, keys) = (self.job.scenario, self.job.keys);
        for group in scenario.groups() {
            if group.len() > 1 {
                match self.stage.adapter {
                    Some(_) => self.in_bursts(group).await,
                    None => self.overlapping(group).await,
                }
                continue;
            }
            for (key, at) in keys.calls(scenario, group.start) {
                if self.begin_group(at).await {
                    self.start_call(group.start, key, Vec::new());
                    self.finish_group(group.start, &scenario.steps[group.start].schedule).await;
                }
            }
        }
        self.close();
    }

    async fn in_bursts(&mut self, group: Range<usize>) {
        let steps = &self.job.scenario.steps[group.clone()];
        let schedule: Vec<u8> = steps.iter().flat_map(|step| step.schedule.iter().copied()).collect();
        for calls in bursts(self.job, group.clone()) {
            if self.begin_group(steps[0].at).await {
                match calls[..] {
                    [(step, key)] => self.start_call(step, key, Vec::new()),
                    _ => self.start_burst(&calls),
                }
                self.finish_group(group.end - 1, &schedule).await;
            }
        }
    }

    async fn overlapping(&mut self, group: Range<usize>) {
        let (scenario, last) = (self.job.scenario, group.end - 1);
        if !self.begin_group(scenario.steps[group.start].at).await {
            return;
        }
        for step in group {
            self.advance_to(scenario.steps[step].at).await;
            let mut keys: Vec<KeyId> = self.job.keys.calls(scenario, step).map(|(key, _)| key).collect();
            keys.reverse();
            if let Some(first) = keys.pop().filter(|_| !self.over) {
                self.start_call(step, first, keys);
            }
            if step < last {
                self.take_turns_before_next(step).await;
            }
        }
        self.finish_group(last, &scenario.steps[last].schedule).await;
    }

    async fn begin_group(&mut self, at: u64) -> bool {
        let made = self.job.watch.journal().history.records.len();
        self.over = self.over || self.job.timeouts.is_stopped() || self.pace.gives_up(self.job, made);
        if !self.over {
            self.advance_to(at).await;
            self.collect_arrivals(None);
            self.group_start = made;
            self.group_requests = self.senders.len();
        }
        !self.over
    }

    /// Runs until every call has returned. Past the end of the schedule, the oldest goes first.
    async fn finish_group(&mut self, step: usize, schedule: &[u8]) {
        let mut position = 0;
        let steps = &self.job.scenario.steps[..=step];
        let first = steps.iter().rposition(|step| !step.overlap).unwrap_or(0);
        let lateness: u64 = steps[first..].iter().map(|step| step.lateness_ms()).sum();
        let mut give_up = self.give_up_time(lateness);
        let mut calls_seen = self.job.watch.journal().history.records.len();
        loop {
            self.settle().await;
            if self.take_turn(step, position, schedule.get(position).copied().unwrap_or(0)) {
                position += 1;
            } else if self.lanes.is_empty() {
                break;
            } else {
                self.wait_for_calls(give_up).await;
            }
            let calls = self.job.watch.journal().history.records.len();
            if calls > calls_seen {
                (calls_seen, give_up) = (calls, self.give_up_time(lateness));
            }
            if !self.lanes.is_empty() && (Instant::now() >= give_up || self.job.timeouts.is_stopped()) {
                self.over |= !self.stage.virtual_timers;
                while !self.lanes.is_empty() {
                    self.end_call(0, vec![Outcome::Hung]);
                }
            }
        }
        self.due_ms.clear();
        self.senders[self.group_requests..]
            .iter_mut()
            .for_each(|senders| senders.end = senders.end.min(calls_seen));
        self.allow_reconnection().await;
    }

    /// Lands what is still on its way, and files the backend's log.
    fn close(mut self) {
        let mut requests = Vec::new();
        if let Some(control) = self.stage.control {
            while let Some(due_ms) = control.next_due_ms() {
                self.pass(due_ms.saturating_sub(self.timeline.moment().elapsed_ms));
            }
            let senders = self.senders.into_iter().chain(std::iter::repeat(0..0));
            requests = senders
                .zip(control.take_log())
                .map(|(senders, exchange)| Request { senders, exchange })
                .collect();
        }
        let history = &mut self.job.watch.journal().history;
        (history.requests, history.turns) = (requests, self.turns);
    }
}

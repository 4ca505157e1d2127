//! The runner for calls that wait. The scenario decides which request goes next and what it meets.

use std::future::poll_fn;
use std::ops::Range;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_util::task::AtomicWaker;
use ratetwin_mock::{Access, Fault, RequestId};
use tokio::time::Instant;

use super::lane::{Lane, Work};
use super::stage::Stage;
use super::{AsyncClients, Job, Pace, Timeline, catch_panic};
use crate::Setup;
use crate::adapter::bursts;
use crate::history::{Request, Taken, Turn};
use crate::reply::Outcome;
use crate::scenario::{KeyId, delay_ms};

/// On virtual timers waiting is free, so a call has this long, beyond its faults' delays.
pub(super) const VIRTUAL_TIMEOUT: Duration = Duration::from_secs(600);
/// A call that retries for ever without sleeping would never reach any time-out.
const MAX_REQUESTS_A_CALL: u32 = 5_000;
/// The subject's timers see no more of a jump than this, or one that ticks would fire for years.
const LONGEST_TIMER_JUMP_MS: u64 = 60_000;
/// Over a socket, how long calls that have sent nothing yet get before the others go on.
const STRAGGLERS_WITH_OWN_CLIENT: Duration = Duration::from_millis(100);
const STRAGGLERS: Duration = Duration::from_millis(2);
/// An adapter has sent all that it will once its threads are all asleep at so many looks running.
const LOOKS_AT_REST: u32 = 2;
const BETWEEN_LOOKS: Duration = Duration::from_micros(50);
/// How long a client that fails for want of a connection gets to make a new one.
const RECONNECTION: Duration = Duration::from_millis(300);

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
            senders: Vec::new(),
            group_start: 0,
            group_requests: 0,
            stimulated: 0,
            turns: Vec::new(),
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
        self.over = self.over || self.job.patience.is_stopped() || self.pace.gives_up(self.job, made);
        if !self.over {
            self.advance_to(at).await;
            self.collect_arrivals(None);
            self.group_start = made;
            self.group_requests = self.senders.len();
        }
        !self.over
    }

    async fn take_turns_before_next(&mut self, step: usize) {
        let mut position = 0;
        self.settle().await;
        for &choice in &self.job.scenario.steps[step].schedule {
            if self.take_turn(step, position, choice) {
                position += 1;
                self.settle().await;
            }
        }
        self.turns.push(Turn { step, position, width: self.width(), taken: Taken::NextStep });
    }

    /// Runs until every call has returned. Past the end of the schedule, the oldest goes first.
    async fn finish_group(&mut self, step: usize, schedule: &[u8]) {
        let mut position = 0;
        let lateness: u64 =
            self.job.scenario.steps[..=step].iter().rev().take(64).map(|step| step.lateness_ms()).sum();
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
            if !self.lanes.is_empty() && (Instant::now() >= give_up || self.job.patience.is_stopped()) {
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

    fn give_up_time(&self, lateness_ms: u64) -> Instant {
        // An adapter times its own replies, and knows how to end a process that is stuck.
        let timeout =
            self.job.patience.timeout.saturating_mul(if self.stage.adapter.is_some() { 1_000 } else { 1 });
        let virtual_timeout = VIRTUAL_TIMEOUT + Duration::from_millis(lateness_ms);
        Instant::now() + if self.stage.virtual_timers { virtual_timeout } else { timeout }
    }

    /// Hours of virtual time can pass before a client's real reconnection timer fires.
    async fn allow_reconnection(&mut self) {
        if !self.connection_cut || self.senders.len() > self.group_requests {
            return;
        }
        let failed = self
            .job
            .watch
            .journal()
            .history
            .records
            .last()
            .is_some_and(|last| last.outcome.answer().is_none());
        if failed && !self.over {
            self.connection_cut = false;
            tokio::time::sleep(RECONNECTION).await;
        }
    }

    fn open_record(&mut self, step: usize, key: KeyId, tick: u32) -> (usize, u64) {
        let mut record = self.timeline.record(step, key, tick..u32::MAX);
        let applied = self.applied_count();
        record.applied = applied..applied;
        let now = record.now;
        let records = &mut self.job.watch.journal().history.records;
        records.push(record);
        (records.len() - 1, now)
    }

    fn start_call(&mut self, step: usize, key: KeyId, upcoming: Vec<KeyId>) {
        self.enqueue_call(step, key, upcoming);
        if self.stage.control.is_none() {
            self.poll_lane(self.lanes.len() - 1);
        }
    }

    fn start_burst(&mut self, hits: &[(usize, KeyId)]) {
        let mut steps: Vec<usize> = hits.iter().map(|&(step, _)| step).collect();
        steps.sort_unstable();
        steps.dedup();
        let mut calls = Vec::new();
        for &(step, key) in hits {
            let tick = self.timeline.tick(1);
            calls.push(self.job.call(step, key, self.open_record(step, key, tick).1));
        }
        let records = self.group_start..self.group_start + calls.len();
        self.stimulated = records.start;
        self.lanes.push(Lane::new(steps, records, Work::Burst(self.clients.burst(calls)), &self.waker));
    }

    fn poll_lane(&mut self, index: usize) {
        self.job.watch.beat();
        let polled = self.lanes[index].poll();
        self.collect_arrivals(Some(index));
        let progress = self.lanes[index].progress;
        match polled {
            Poll::Ready(outcomes) => self.end_call(index, outcomes),
            Poll::Pending if progress.reads + progress.writes > MAX_REQUESTS_A_CALL => {
                self.cut_short(index, Outcome::Hung)
            }
            Poll::Pending if self.is_due_to_cancel(index) => self.cut_short(index, Outcome::Cancelled),
            // With no backend the calls themselves take turns, so this one joins the back of the queue.
            Poll::Pending if self.stage.control.is_none() => self.lanes[index..].rotate_left(1),
            Poll::Pending => {}
        }
    }

    fn is_due_to_cancel(&self, index: usize) -> bool {
        let lane = &self.lanes[index];
        self.job.scenario.steps[lane.steps[0]]
            .cancel_after
            .is_some_and(|after| lane.progress.admitted >= after)
    }

    /// Drops a call, and loses those of its requests that have not reached the backend.
    fn cut_short(&mut self, index: usize, outcome: Outcome) {
        let owner = self.lanes[index].records.start;
        let lost: Vec<Waiting> = self.waiting.extract_if(.., |waiting| waiting.owner == owner).collect();
        self.end_call(index, vec![outcome]);
        if let Some(control) = self.stage.control {
            lost.iter().for_each(|waiting| control.discard(waiting.id));
        }
    }

    fn end_call(&mut self, index: usize, outcomes: Vec<Outcome>) {
        let mut lane = self.lanes.remove(index);
        let (step, records, mut upcoming) =
            (lane.steps[0], lane.records.clone(), std::mem::take(&mut lane.upcoming));
        let dropped = catch_panic(|| drop(lane));
        let outcomes = dropped.map_or_else(|panic| vec![Outcome::Crashed(panic)], |()| outcomes);
        let (applied, ended_ms) = (self.applied_count(), self.timeline.moment().elapsed_ms);
        let filler = (outcomes.len() < records.len()).then(|| outcomes.last().cloned()).flatten();
        let outcomes = outcomes.into_iter().chain(filler.into_iter().cycle());
        for (record, outcome) in self.job.watch.journal().history.records[records].iter_mut().zip(outcomes) {
            self.over |= matches!(outcome, Outcome::Crashed(_))
                || (outcome == Outcome::Hung && self.stage.adapter.is_some());
            (record.ticks.end, record.applied.end) = (self.timeline.tick(1), applied);
            (record.ended_ms, record.outcome) = (ended_ms, outcome);
        }
        if let Some(key) = upcoming.pop().filter(|_| !self.over) {
            self.enqueue_call(step, key, upcoming);
        }
    }

    /// Leaves the first poll to the scheduler's loop, or calls that never wait would recurse.
    fn enqueue_call(&mut self, step: usize, key: KeyId, upcoming: Vec<KeyId>) {
        let tick = self.timeline.tick(1);
        let (record, now) = self.open_record(step, key, tick);
        let work = Work::Call(self.clients.call(self.job.call(step, key, now)));
        let mut lane = Lane::new(vec![step], record..record + 1, work, &self.waker);
        lane.upcoming = upcoming;
        self.lanes.push(lane);
        self.stimulated = record;
    }

    fn applied_count(&self) -> u32 {
        self.stage.control.map_or(0, |control| control.applied_count() as u32)
    }

    /// Takes new requests from the gate. In this process, one that arrives while a lane is polled is
    /// that lane's. Otherwise it could be any call's that is in flight.
    fn collect_arrivals(&mut self, polled: Option<usize>) {
        let Some(control) = self.stage.control else { return };
        while let Poll::Ready((id, access)) = control.poll_arrival(&mut Context::from_waker(Waker::noop())) {
            self.note_arrival(id, access, polled.filter(|_| self.stage.virtual_timers));
        }
    }

    fn note_arrival(&mut self, id: RequestId, access: Access, known: Option<usize>) {
        self.senders.resize(id, 0..0);
        let likely = || self.lanes.iter().position(|lane| lane.records.start == self.stimulated);
        let Some(index) = known.or_else(likely).or((!self.lanes.is_empty()).then_some(0)) else {
            self.senders.push(0..0);
            return self.stage.control.into_iter().for_each(|control| control.admit(id, None));
        };
        let alone = known.is_some() || self.lanes.len() == 1;
        let lane = &mut self.lanes[index];
        self.senders.push(if alone { lane.records.clone() } else { self.group_start..usize::MAX });
        let (reads, writes) = (lane.progress.reads, lane.progress.writes);
        let mut injections = lane.steps.iter().flat_map(|&step| &self.job.scenario.steps[step].faults);
        let fault = injections
            .find(|injection| injection.matches(access, reads, writes))
            .map(|found| found.fault.clone());
        let alike = if access == Access::Read { &mut lane.progress.reads } else { &mut lane.progress.writes };
        let taken = Taken::Request { step: lane.steps[0], access, nth_alike: *alike };
        *alike += 1;
        self.waiting.push(Waiting { id, owner: lane.records.start, fault, taken });
    }

    /// Runs every call on until it has returned or waits for the backend.
    async fn settle(&mut self) {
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
        let Some(pulse) = self.stage.adapter else {
            let patience =
                if self.lanes_have_own_clients() { STRAGGLERS_WITH_OWN_CLIENT } else { STRAGGLERS };
            return self.wait_until(began + patience).await;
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
            match pulse.is_working() {
                Some(is_working) => looks_at_rest = if is_working { 0 } else { looks_at_rest + 1 },
                None => break self.wait_until(began + STRAGGLERS).await,
            }
        };
        pulse.note_wait(began.elapsed(), began.elapsed() > STRAGGLERS_WITH_OWN_CLIENT);
        stirred
    }

    fn lanes_have_own_clients(&self) -> bool {
        let clients = self
            .lanes
            .iter()
            .fold(0_u64, |seen, lane| seen | 1 << self.job.scenario.steps[lane.steps[0]].client);
        clients.count_ones() as usize == self.lanes.len()
    }

    fn width(&self) -> usize {
        if self.stage.control.is_some() {
            self.waiting.len()
        } else {
            self.lanes.iter().filter(|lane| lane.is_woken()).count()
        }
    }

    /// Lets the chosen request through, or with no backend polls the chosen call. False if none waits.
    fn take_turn(&mut self, step: usize, position: usize, choice: u8) -> bool {
        let width = self.width();
        let Some(choice) = usize::from(choice).checked_rem(width) else { return false };
        let Some(control) = self.stage.control else {
            let woken = (0..self.lanes.len()).filter(|&index| self.lanes[index].is_woken()).nth(choice);
            self.turns.push(Turn { step, position, width, taken: Taken::Poll });
            woken.into_iter().for_each(|index| self.poll_lane(index));
            return true;
        };
        let Waiting { id, owner, fault, taken } = self.waiting.remove(choice);
        self.turns.push(Turn { step, position, width, taken });
        control.admit(id, fault.as_ref());
        match &fault {
            Some(Fault::LandsLate { .. }) | None => {}
            Some(fault) if delay_ms(fault) > 0 => {
                self.due_ms.push(self.timeline.moment().elapsed_ms + delay_ms(fault))
            }
            Some(_) => {}
        }
        self.connection_cut |=
            !self.stage.virtual_timers && fault.as_ref().is_some_and(crate::judge::cuts_connection);
        self.stimulated = owner;
        if let Some(index) = self.lanes.iter().position(|lane| lane.records.start == owner) {
            self.lanes[index].progress.admitted += 1;
            if self.is_due_to_cancel(index) {
                self.cut_short(index, Outcome::Cancelled);
            }
        }
        true
    }

    /// Waits for a call to wake or a request to arrive, letting virtual time pass as needed.
    async fn wait_for_calls(&mut self, give_up: Instant) {
        let elapsed_ms = self.timeline.moment().elapsed_ms;
        let next_due = self.due_ms.iter().min().map(|due_ms| due_ms - elapsed_ms);
        match next_due {
            Some(ms) if !self.stage.virtual_timers => self.pass(ms),
            Some(ms) => drop(self.wait_until(give_up.min(self.synced + Duration::from_millis(ms))).await),
            None => drop(self.wait_until(give_up).await),
        }
    }

    /// False if nothing happened by `deadline`.
    async fn wait_until(&mut self, deadline: Instant) -> bool {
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

    fn pass(&mut self, ms: u64) {
        self.timeline.pass(ms);
        let now = self.timeline.moment();
        self.due_ms.retain(|&due_ms| due_ms > now.elapsed_ms);
        (0..).zip(self.setups).for_each(|(client, setup)| setup.set_clock(self.timeline.now(client)));
        if let Some(control) = self.stage.control {
            control.set_time(now);
        }
    }

    /// Moves the clock to a step's time. Requests at the gate stay there meanwhile.
    async fn advance_to(&mut self, at: u64) {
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

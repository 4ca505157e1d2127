//! What several rules need to know of a history: each call's windows, requests and excuses.

use std::cell::OnceCell;

use ratetwin_limiter::Window;
use ratetwin_mock::{Access, Exchange, Fault, Outcome as Served};
use ratetwin_reference::Counting;

use super::FIVE_SECONDS;
use super::ledger::Ledger;
use crate::Profile;
use crate::history::{Record, Request, Run};
use crate::info::SubjectInfo;
use crate::reply::Outcome;
use crate::scenario::{Op, loses_reply};

/// One window of a call: a store's only one, or a capped one of a policy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Slot {
    pub(crate) window: Option<Window>,
    pub(crate) length_ms: u64,
    pub(crate) cap: u64,
    pub(crate) counting: Counting,
}

impl Slot {
    /// Which of a key's counters a call at `now` means, on the epoch's grid.
    pub(super) fn place(self, now: u64) -> (u64, u64) {
        (self.length_ms, self.counting.fresh(now).end)
    }

    pub(super) fn name(self) -> &'static str {
        self.window.map_or("its window", Window::name)
    }
}

/// How a flood-aware subject came to refuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Course {
    /// By finding a window at its cap, or by any way that the harness cannot tell from that.
    Ordinary,
    /// By a forced conditional failure on this window.
    Forced(usize),
    /// By reading, after this window's write met a key-range throttle.
    Throttled(usize),
    /// By remembering such a refusal.
    Remembered,
}

pub(crate) struct Evidence<'a> {
    pub(crate) run: &'a Run,
    pub(crate) info: &'a SubjectInfo,
    pub(crate) profile: &'a Profile,
    pub(crate) records: &'a [Record],
    /// Every call's requests, one call after another.
    sent: Vec<(usize, &'a Request)>,
    /// Where each call's requests start in that list, and where the last one's end. Empty if it is.
    sent_from: Vec<u32>,
    ledger: OnceCell<Option<Ledger<'a>>>,
    /// The tick from which keys may be forgotten.
    over_capacity: u32,
}

/// What the backend made of the request, if its caller heard that.
pub(super) fn heard(exchange: &Exchange) -> Option<Served> {
    let lost = exchange.answered.is_none() || exchange.fault.as_ref().is_some_and(loses_reply);
    (!lost && exchange.outcome != Served::NotRun).then_some(exchange.outcome)
}

pub(super) fn is_key_range_throttled(exchange: &Exchange) -> bool {
    exchange.answered.is_some() && exchange.fault.as_ref().is_some_and(Fault::is_key_range_throttle)
}

/// Whether the request met a fault, counting a wait that the schedule imposed as one.
pub(super) fn is_troubled(exchange: &Exchange) -> bool {
    let held_up = exchange.answered.is_none_or(|answered| answered.elapsed_ms > exchange.sent.elapsed_ms);
    exchange.fault.is_some() || exchange.met_malformed || held_up
}

impl<'a> Evidence<'a> {
    pub(crate) fn new(run: &'a Run, info: &'a SubjectInfo) -> Self {
        let records = &run.history.records;
        let requests = run.history.requests.iter();
        let mut sent: Vec<_> = requests
            .flat_map(|request| request.senders.clone().map(move |sender| (sender, request)))
            .collect();
        sent.sort_by_key(|&(sender, _)| sender);
        let mut sent_from = vec![0; if sent.is_empty() { 0 } else { records.len() + 1 }];
        sent.iter().for_each(|&(sender, _)| sent_from[sender + 1] += 1);
        (1..sent_from.len()).for_each(|index| sent_from[index] += sent_from[index - 1]);
        // Keys are numbered in order of first use.
        let over_capacity = info.profile.capacity.and_then(|capacity| {
            records.iter().find(|record| run.step(record).op.takes_key() && u64::from(record.key) >= capacity)
        });
        let over_capacity = over_capacity.map_or(u32::MAX, |record| record.ticks.start);
        Self {
            run,
            info,
            profile: &info.profile,
            records,
            sent,
            sent_from,
            ledger: OnceCell::new(),
            over_capacity,
        }
    }

    #[inline]
    pub(crate) fn slots(&self, record: &Record) -> impl Iterator<Item = Slot> + Clone + use<'a> {
        let (step, scenario, profile) = (self.run.step(record), &self.run.scenario, self.profile);
        let only = (step.op != Op::Check).then(|| Slot {
            window: None,
            length_ms: scenario.window_ms,
            cap: scenario.limit,
            counting: profile.counting(scenario.window_ms),
        });
        only.into_iter().chain(step.caps().enforced().map(|(window, cap)| Slot {
            window: Some(window),
            length_ms: window.length_ms(),
            cap,
            counting: profile.capped_counting(window.length_ms()),
        }))
    }

    #[inline]
    fn sent_by(&self, index: usize) -> impl DoubleEndedIterator<Item = &'a Request> + Clone + '_ {
        let from = |index: usize| self.sent_from.get(index).map_or(0, |&from| from as usize);
        self.sent[from(index)..from(index + 1)].iter().map(|&(_, request)| request)
    }

    /// Every request that the call may have sent.
    pub(crate) fn requests(
        &self,
        index: usize,
    ) -> impl DoubleEndedIterator<Item = &'a Exchange> + Clone + '_ {
        self.sent_by(index).map(|request| &request.exchange)
    }

    pub(super) fn writes(&self, index: usize) -> impl DoubleEndedIterator<Item = &'a Exchange> + Clone + '_ {
        self.requests(index).filter(|exchange| exchange.access == Access::Write)
    }

    pub(super) fn reads(&self, index: usize) -> impl Iterator<Item = &'a Exchange> + Clone + '_ {
        self.requests(index).filter(|exchange| exchange.access == Access::Read)
    }

    /// Whether [`requests`](Self::requests) are known to be exactly the call's.
    pub(super) fn knows_requests(&self, index: usize) -> bool {
        let has_log = self.info.backend.is_some() && !self.run.history.abandoned;
        has_log && self.sent_by(index).all(|request| request.senders.len() == 1)
    }

    /// The calls that began up to this one, latest first.
    pub(super) fn before(&self, index: usize) -> impl Iterator<Item = (usize, &'a Record)> + use<'a> {
        self.records[..index].iter().enumerate().rev()
    }

    /// The other calls that were in flight while this one was.
    pub(crate) fn overlapping(&self, index: usize) -> impl Iterator<Item = usize> + '_ {
        let (record, steps) = (&self.records[index], &self.run.scenario.steps);
        let step = record.step as usize;
        let in_group = steps[step].overlap || steps.get(step + 1).is_some_and(|next| next.overlap);
        let first_step = (0..=step).rev().find(|&step| !steps[step].overlap).unwrap_or(0) as u32;
        let earlier = self.before(index).take_while(move |(_, other)| in_group && other.step >= first_step);
        let later = self.records.iter().enumerate().skip(index + 1);
        (earlier.filter(|(_, other)| other.ticks.end > record.ticks.start))
            .chain(later.take_while(|(_, other)| other.ticks.start < record.ticks.end))
            .map(|(other, _)| other)
    }

    pub(super) fn same_client(&self, one: &Record, other: &Record) -> bool {
        self.run.step(one).client == self.run.step(other).client
    }

    /// Whether the call met a fault, or shared its client with a call that did.
    pub(super) fn met_fault(&self, index: usize) -> bool {
        let record = &self.records[index];
        let troubled = |index: usize| self.requests(index).any(is_troubled);
        troubled(index)
            || (self.run.history.abandoned && self.run.step(record).has_faults())
            || (!self.sent.is_empty()
                && self
                    .overlapping(index)
                    .any(|other| self.same_client(record, &self.records[other]) && troubled(other)))
    }

    pub(super) fn may_forget(&self, record: &Record) -> bool {
        record.ticks.end > self.over_capacity
    }

    /// Whether a clock that stepped back puts the call in a window before the latest one seen.
    pub(super) fn is_earlier(record: &Record, slot: Slot) -> bool {
        record.latest > record.now && slot.counting.has_ended(slot.counting.fresh(record.now), record.latest)
    }

    /// For each key that met a malformed item, the tick from which its counts mean nothing.
    pub(super) fn spoilt_keys(&self) -> Vec<(u32, u32)> {
        let spoilt = self.sent.iter().filter(|(_, request)| request.exchange.met_malformed);
        spoilt.map(|&(sender, _)| (self.records[sender].key, self.records[sender].ticks.start)).collect()
    }

    pub(super) fn ledger(&self) -> Option<&Ledger<'a>> {
        self.ledger.get_or_init(|| Ledger::learn(self)).as_ref()
    }

    /// How many windows the call heard that it had counted in, and its writes after the last of them.
    pub(super) fn last_window_writes(
        &self,
        index: usize,
    ) -> (usize, impl Iterator<Item = &'a Exchange> + Clone + '_) {
        let is_done = |exchange: &&Exchange| heard(exchange) == Some(Served::Done);
        let latest_first = self.writes(index).rev().take_while(move |exchange| !is_done(exchange));
        (self.writes(index).filter(is_done).count(), latest_first)
    }

    /// The window whose write was the call's last and met a key-range throttle, if there is one.
    pub(super) fn throttled_window(&self, index: usize) -> Option<usize> {
        let (counted, mut writes) = self.last_window_writes(index);
        (self.knows_requests(index) && writes.next().is_some_and(is_key_range_throttled)).then_some(counted)
    }

    /// The same if any write to that window did, though a retry then met something else.
    pub(super) fn once_throttled_window(&self, index: usize) -> Option<usize> {
        let (counted, mut writes) = self.last_window_writes(index);
        writes.any(is_key_range_throttled).then_some(counted)
    }

    /// Whether the answer says to try again 5 seconds after some instant of the call.
    pub(super) fn says_five_seconds(record: &Record) -> bool {
        let reset_at = record.outcome.answer().and_then(|answer| answer.reset_at);
        let earliest = record.now + FIVE_SECONDS;
        reset_at.is_none_or(|reset_at| {
            (earliest as f64..=(earliest + record.duration_ms()) as f64).contains(&reset_at.get())
        })
    }

    pub(crate) fn course(&self, index: usize) -> Course {
        let record = &self.records[index];
        let refused = matches!(&record.outcome, Outcome::Answered(answer) if answer.allowed == Some(false));
        if !refused || !self.profile.flood_aware || self.info.backend.is_none() {
            return Course::Ordinary;
        }
        if !self.knows_requests(index) || self.requests(index).next().is_none() {
            return if Self::says_five_seconds(record) { Course::Remembered } else { Course::Ordinary };
        }
        let (counted, mut writes) = self.last_window_writes(index);
        match writes.clone().next() {
            Some(last) if last.fault == Some(Fault::ConditionFails) => Course::Forced(counted),
            Some(last) if heard(last) == Some(Served::ConditionFailed) => Course::Ordinary,
            _ if writes.any(is_key_range_throttled) => Course::Throttled(counted),
            _ => Course::Ordinary,
        }
    }

    /// Which of the call's windows its refusal names. A store has only the one.
    pub(super) fn refusing_window(&self, record: &Record) -> Option<usize> {
        let answer = record.outcome.answer().filter(|answer| answer.allowed == Some(false))?;
        let named = answer.refusal.and_then(|named| named.window);
        self.slots(record).position(|slot| slot.window.is_none() || slot.window == named)
    }
}

//! What several rules need to know of a history: each call's limits, requests and excuses.

use std::cell::OnceCell;

use ratetwin_mock::{Access, Exchange, Outcome as Served};
use ratetwin_reference::model::{Answer, Call, Op, When};

use super::stored_counts::StoredCounts;
use super::{Reason, Ruling};
use crate::history::{Record, Request, Run};
use crate::info::SubjectInfo;
use crate::scenario::loses_reply;
use crate::twin::{Limit, REAL_CLOCK_SLACK_MS};
use crate::{Profile, Starts};

pub(super) const NO_BACKEND: Ruling =
    Ruling::not_for_subject("it runs on no backend that the harness supplies");

/// Keeps a clock's slack within 32 bits.
const LONGEST_CALL_MS: u64 = 86_400_000;

pub(crate) struct Evidence<'a> {
    pub(crate) run: &'a Run,
    pub(crate) info: &'a SubjectInfo,
    pub(crate) profile: &'a Profile,
    pub(crate) records: &'a [Record],
    /// The limit of every call but a check.
    pub(crate) store_limit: Limit,
    /// The tick at which more keys had been touched than the store has room for.
    pub(super) evicts_after: u32,
    pub(super) skew_ms: u64,
    opened_at: u64,
    /// For each call, the latest time that any client had shown by its end. Empty unless their clocks differ.
    latest_stamps: Vec<u64>,
    /// Every call's requests, one call after another, and the backend's clock as each ran.
    sent: Vec<&'a Request>,
    ran_at: Vec<u64>,
    /// Where each call's requests start in those lists, and where the last one's end. Empty if they are.
    sent_from: Vec<u32>,
    stored_counts: OnceCell<Result<StoredCounts<'a>, Reason>>,
}

/// What the backend made of the request, if its caller heard that.
pub(super) fn heard(exchange: &Exchange) -> Option<Served> {
    let lost = exchange.answered.is_none() || exchange.fault.as_ref().is_some_and(loses_reply);
    (!lost && exchange.outcome != Served::NotRun).then_some(exchange.outcome)
}

/// Whether the request met a fault, counting a wait that the schedule imposed as one.
pub(super) fn is_troubled(exchange: &Exchange) -> bool {
    let held_up = exchange.answered.is_none_or(|answered| answered.elapsed_ms > exchange.sent.elapsed_ms);
    exchange.fault.is_some() || exchange.met_malformed || held_up
}

/// How far the real clock may have gone on, where the scenario's stands still.
#[inline]
fn real_ms(profile: &Profile) -> u64 {
    if profile.real_clock { REAL_CLOCK_SLACK_MS } else { 0 }
}

/// A fixed window's twin gives each hit one instant. So where calls take time, its clock's slack grows by the
/// longest of them. A call that takes much of a window is left out, with the rest of its key's.
fn timed_limit(run: &Run, info: &SubjectInfo) -> Limit {
    let mut info = info.in_short_windows().unwrap_or_else(|| info.clone());
    if info.profile.is_fixed_window() {
        let durations =
            run.history.records.iter().filter(|it| !takes_too_long(run, it)).map(Record::duration_ms);
        info.profile.clock_slack_ms =
            Some(info.profile.clock_slack_in_force() + durations.max().unwrap_or(0));
    }
    Limit::of(&info, &run.scenario, None)
}

fn takes_too_long(run: &Run, record: &Record) -> bool {
    record.duration_ms() > (run.scenario.window_ms / 4).min(LONGEST_CALL_MS)
}

impl<'a> Evidence<'a> {
    pub(crate) fn new(run: &'a Run, info: &'a SubjectInfo) -> Self {
        let (records, profile, scenario) = (&run.history.records, &info.profile, &run.scenario);
        let requests = run.history.requests.iter();
        let mut sent: Vec<_> = requests
            .flat_map(|request| request.senders.clone().map(move |sender| (sender, request)))
            .collect();
        sent.sort_by_key(|&(sender, _)| sender);
        let mut sent_from = vec![0; if sent.is_empty() { 0 } else { records.len() + 1 }];
        sent.iter().for_each(|&(sender, _)| sent_from[sender + 1] += 1);
        (1..sent_from.len()).for_each(|index| sent_from[index] += sent_from[index - 1]);
        let ran_at = |&(sender, request): &(usize, &Request)| {
            let applied = request.exchange.applied.filter(|_| !profile.real_clock);
            applied.map_or(records[sender].now, |applied| applied.at.wall_ms)
        };
        // Keys are numbered in order of first use.
        let over_capacity = profile.capacity.and_then(|capacity| {
            records.iter().find(|record| run.step(record).op.takes_key() && u64::from(record.key) >= capacity)
        });
        let skew_ms = scenario.skew_spread_ms();
        let times = records.iter().map(|record| record.now).filter(|_| profile.starts == Some(Starts::Empty));
        let mut evidence = Self {
            run,
            info,
            profile,
            records,
            store_limit: if run.history.is_timed {
                timed_limit(run, info)
            } else {
                Limit::of(info, scenario, None)
            },
            evicts_after: over_capacity.map_or(u32::MAX, |record| record.ticks.start),
            skew_ms,
            opened_at: times.min().unwrap_or(0).saturating_sub(skew_ms + real_ms(profile)),
            latest_stamps: Vec::new(),
            ran_at: sent.iter().map(ran_at).collect(),
            sent: sent.into_iter().map(|(_, request)| request).collect(),
            sent_from,
            stored_counts: OnceCell::new(),
        };
        if skew_ms > 0 {
            evidence.latest_stamps = evidence.find_latest_stamps();
        }
        evidence
    }

    fn find_latest_stamps(&self) -> Vec<u64> {
        let mut latest = 0;
        let so_far = Vec::from_iter(self.records.iter().map(|record| {
            latest = record.clock().end.max(latest);
            latest
        }));
        let latest_by_its_end = |(index, record): (usize, &Record)| {
            let landed = self.requests(index).filter_map(|exchange| exchange.applied);
            let begun = match landed.max_by_key(|applied| applied.order) {
                Some(last) if last.order >= record.applied.end.into() => {
                    self.records.partition_point(|other| u64::from(other.applied.start) <= last.order)
                }
                _ => self.records.partition_point(|other| other.ticks.start <= record.ticks.end),
            };
            so_far[begun.max(index + 1) - 1]
        };
        self.records.iter().enumerate().map(latest_by_its_end).collect()
    }

    #[inline]
    pub(crate) fn limits(&self, record: &Record) -> impl Iterator<Item = Limit> + Clone + use<'a> {
        let own = self.store_limit;
        let limits = Limit::all(self.info, &self.run.scenario, self.run.step(record));
        limits.map(move |limit| if limit.window.is_none() { own } else { limit })
    }

    /// The call as a model takes it.
    #[inline(always)]
    pub(crate) fn call(&self, index: usize, op: Op, answer: Answer) -> Call<'_> {
        let (record, backend) = (&self.records[index], &self.ran_at[self.sent_range(index)]);
        let (now, latest_seen, took_ms) = (record.now, record.latest, record.duration_ms());
        let (took_ms, unseen_ms) = match self.run.history.is_timed {
            false => (took_ms, real_ms(self.profile)),
            true => (if self.profile.is_fixed_window() { 0 } else { took_ms }, 0),
        };
        let latest_elsewhere = self.latest_stamps.get(index).copied().unwrap_or(now + unseen_ms);
        let (skew_ms, opened_at) = (self.skew_ms, self.opened_at);
        let at = When { now, latest_seen, took_ms, skew_ms, backend, latest_elsewhere, opened_at };
        Call { op, cost: self.run.step(record).cost, at, answer }
    }

    /// The wait that a refusal gave, unless a fault, a clock out of step or its cost releases it from that.
    #[inline]
    pub(super) fn wait_ms(&self, index: usize) -> Option<f64> {
        self.records[index].outcome.answer()?.wait_ms().filter(|_| self.is_held_to_wait(index))
    }

    fn is_held_to_wait(&self, index: usize) -> bool {
        self.is_in_order(index) && !self.is_oversized(index) && !self.met_fault(index)
    }

    /// How far off the subject may be in any elapsed time.
    pub(super) fn slack_ms(&self) -> u64 {
        self.store_limit.twin.settings().clock_slack_ms.into()
    }

    /// Whether every clock agrees on the call's time, or on the span that it took, and no earlier call had a later one.
    pub(super) fn is_in_order(&self, index: usize) -> bool {
        self.run.history.is_timed || self.call(index, Op::Hit, Answer::default()).at.stamp().is_exact()
    }

    /// Whether the call took so long that the twin cannot tell which windows it may have counted in.
    pub(super) fn is_too_slow(&self, index: usize) -> bool {
        self.run.history.is_timed
            && self.profile.is_fixed_window()
            && takes_too_long(self.run, &self.records[index])
    }

    /// What the twin is to judge. A service may say that less remains than does, so only its promise binds it.
    #[inline]
    pub(super) fn for_twin(&self, said: &crate::reply::Answer) -> Answer {
        let answer = said.for_twin();
        Answer { remaining: answer.remaining.filter(|_| self.info.service.is_none()), ..answer }
    }

    /// Whether its cost is more than a rested key is sure to be allowed.
    pub(super) fn is_oversized(&self, index: usize) -> bool {
        self.run.step(&self.records[index]).cost > *self.store_limit.twin.settings().largest_cost().start()
    }

    #[inline]
    fn sent_range(&self, index: usize) -> std::ops::Range<usize> {
        self.sent_from.get(index..index + 2).map_or(0..0, |from| from[0] as usize..from[1] as usize)
    }

    /// Every request that the call may have sent.
    pub(crate) fn requests(
        &self,
        index: usize,
    ) -> impl DoubleEndedIterator<Item = &'a Exchange> + Clone + '_ {
        self.sent[self.sent_range(index)].iter().map(|request| &request.exchange)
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
        has_log && self.sent[self.sent_range(index)].iter().all(|request| request.senders.len() == 1)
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

    /// The ruling of a rule that follows a backend's entries over time, on a subject where it cannot.
    pub(super) fn skip_untimed(&self) -> Option<Ruling> {
        let real_clock = Ruling::not_for_subject("its clock cannot be controlled");
        match self.info.backend {
            None => Some(NO_BACKEND),
            Some(_) if self.info.has_opaque_backend() => {
                Some(Ruling::not_for_subject("the TCP proxy cannot see what the server stores"))
            }
            Some(_) => self.profile.real_clock.then_some(real_clock),
        }
    }

    pub(super) fn stored_counts(&self) -> &Result<StoredCounts<'a>, Reason> {
        self.stored_counts.get_or_init(|| StoredCounts::learn(self))
    }

    /// The limit that the call's refusal names, and how many come before it. A store has only the one.
    pub(super) fn refusing_limit(&self, record: &Record) -> Option<(usize, Limit)> {
        let answer = record.outcome.answer().filter(|answer| answer.allowed == Some(false))?;
        let named = answer.refusal.and_then(|named| named.window);
        self.limits(record).enumerate().find(|(_, limit)| limit.window.is_none() || limit.window == named)
    }
}

//! The counts that the backend held, learnt from its log without assuming a layout.
//!
//! They are known only where the log leaves no doubt: each limit of each key has one entry at a time,
//! written in order of length, with one number that rises by the cost of each attempt.

use ahash::AHashMap;
use ratetwin_mock::{Exchange, Expiry};
use ratetwin_reference::model::{Model, When};
use ratetwin_reference::registry::State;

use super::Reason;
use super::evidence::{Evidence, is_troubled};
use crate::PolicyCharges;
use crate::history::{Record, Request};
use crate::scenario::{KeyId, Op};
use crate::twin::Limit;

#[derive(Default)]
pub(super) struct StoredCounts<'a> {
    /// By key, and by the part of its state.
    entries: AHashMap<(KeyId, (usize, u64)), &'a str>,
    /// Each entry's counts, with the order of the request that wrote each. `None` is a spoilt count.
    counts: AHashMap<&'a str, Vec<(u64, Option<u64>)>>,
}

impl<'a> StoredCounts<'a> {
    pub(super) fn learn(evidence: &Evidence<'a>) -> Result<Self, Reason> {
        let (steps, history) = (&evidence.run.scenario.steps, &evidence.run.history);
        let is_shared =
            |request: &Request| request.senders.len() != 1 && !request.exchange.changes.is_empty();
        if !evidence.info.has_plain_windows() {
            Err(Reason::Subject("under its algorithm the stored numbers do not tell what a key may spend"))
        } else if evidence.profile.policy_charges != PolicyCharges::InOrder {
            Err(Reason::Subject("under its `policy_charges` a write does not tell which window it is for"))
        } else if evidence.store_limit.twin.holding(0, &When::default()).is_none() {
            Err(Reason::Subject("under its profile a stored count does not tell which window it is for"))
        } else if evidence.profile.capacity.is_some() {
            Err(Reason::Subject("with a `capacity` it may drop any stored count"))
        } else if steps.iter().any(|step| matches!(step.op, Op::Refund | Op::Forget | Op::Reset)) {
            Err(Reason::Case("stored counts cannot be followed past a refund, a forget or a reset"))
        } else if history.abandoned || history.requests.iter().any(is_shared) {
            Err(Reason::Case("it is not known which call made each write"))
        } else {
            Self::read_log(evidence)
                .ok_or(Reason::Subject("its entries are not one plain counter for each window"))
        }
    }

    fn read_log(evidence: &Evidence<'a>) -> Option<Self> {
        let (mut stored, mut owners) = (Self::default(), AHashMap::new());
        for (index, record) in
            evidence.records.iter().enumerate().filter(|&(index, _)| evidence.knows_requests(index))
        {
            let (mut limits, mut previous) = (evidence.limits(record), None);
            for write in evidence.writes(index) {
                let [entry] = &write.entries[..] else { return None };
                write.changes.iter().all(|change| change.entry == *entry).then_some(())?;
                if previous.replace(entry) != Some(entry) {
                    let counter = (record.key, limits.next()?.part(record.now));
                    let is_consistent = *stored.entries.entry(counter).or_insert(entry) == &**entry
                        && *owners.entry(&**entry).or_insert(counter) == counter;
                    is_consistent.then_some(())?;
                }
            }
            // An allowed call that wrote fewer entries than it has limits keeps several in one.
            let is_allowed = record.outcome.answer().is_some_and(|answer| answer.allowed == Some(true));
            (!is_allowed || limits.next().is_none()).then_some(())?;
        }
        stored.note_counts(evidence, counter_name(evidence)?);
        Some(stored)
    }

    fn note_counts(&mut self, evidence: &Evidence<'a>, name: &str) {
        for exchange in evidence.run.history.requests.iter().map(|request| &request.exchange) {
            let Some(applied) = exchange.applied else { continue };
            for entry in exchange.entries.iter().filter(|_| exchange.met_malformed) {
                self.counts.entry(entry).or_default().push((applied.order, None));
            }
            for change in &exchange.changes {
                // A change to a large entry lists only the numbers that moved.
                let number = change.numbers.iter().find(|number| number.name == name);
                if number.is_some() || change.expiry == Expiry::Removed {
                    let count = number.and_then(|number| number.after).unwrap_or(0.0) as u64;
                    self.counts.entry(&change.entry).or_default().push((applied.order, Some(count)));
                }
            }
        }
        self.counts.values_mut().for_each(|counts| counts.sort_unstable());
    }

    pub(super) fn entry(&self, record: &Record, limit: &Limit) -> Option<&'a str> {
        self.entries.get(&(record.key, limit.part(record.now))).copied()
    }

    /// The count of one of the call's limits before the request with this order ran, and the twin's state
    /// with that count. `None` if the entry was ever spoilt, or the store may have dropped it.
    pub(super) fn held(&self, record: &Record, limit: &Limit, order: u64) -> Option<(u64, State)> {
        let counts =
            self.entry(record, limit).and_then(|entry| self.counts.get(entry)).map_or(&[][..], Vec::as_slice);
        counts.iter().all(|(_, count)| count.is_some()).then_some(())?;
        let count = counts[..counts.partition_point(|&(written, _)| written < order)]
            .last()
            .map_or(Some(0), |last| last.1)?;
        let at = When { now: record.now, latest_seen: record.latest, ..When::default() };
        Some((count, limit.twin.holding(count, &at)?))
    }
}

/// The one number that rises by the cost whenever a call changes its entry. A sorted set's length
/// also starts at 1, but stays there while the score inside it counts.
fn counter_name<'a>(evidence: &Evidence<'a>) -> Option<&'a str> {
    let mut is_counter = AHashMap::<&str, bool>::new();
    let mut always_raised = None::<Vec<&str>>;
    for (index, record) in evidence.records.iter().enumerate() {
        let (cost, is_clean) =
            (evidence.run.step(record).cost as f64, !evidence.requests(index).any(is_troubled));
        let mut raised: Vec<(&str, &str)> = Vec::new();
        let changes = || {
            evidence
                .writes(index)
                .filter(|write| !write.met_malformed)
                .flat_map(|write: &Exchange| &write.changes)
        };
        for change in changes() {
            for number in change.numbers.iter().filter(|number| number.before != number.after) {
                let raised_again = is_clean && raised.contains(&(&change.entry, &number.name));
                raised.push((&change.entry, &number.name));
                let rose_by_cost = number.after == Some(number.before.unwrap_or(0.0) + cost);
                *is_counter.entry(&number.name).or_insert(true) &= rose_by_cost && !raised_again;
            }
        }
        for change in changes() {
            let names = always_raised.get_or_insert_with(|| raised.iter().map(|&(_, name)| name).collect());
            names.retain(|&name| raised.contains(&(&change.entry, name)));
        }
    }
    let mut names = is_counter.into_iter().filter(|&(_, is_counter)| is_counter).map(|(name, _)| name);
    let only = names.next().filter(|_| names.next().is_none());
    let has_changes =
        evidence.run.history.requests.iter().any(|request| !request.exchange.changes.is_empty());
    if has_changes {
        only.filter(|name| always_raised.is_some_and(|names| names.contains(name)))
    } else {
        Some("")
    }
}

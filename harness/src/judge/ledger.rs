//! The counts that the backend held, learnt from its log without assuming a layout.
//!
//! It exists only where the log leaves no doubt: each window of each key has one entry, written in
//! order of length, with one number that rises by the cost of each attempt.

use ahash::AHashMap;
use ratetwin_mock::Exchange;
use ratetwin_reference::Anchor;

use super::action::Place;
use super::evidence::{Evidence, Slot, is_troubled};
use crate::history::Record;
use crate::scenario::{KeyId, Op};

pub(super) struct Ledger<'a> {
    entries: AHashMap<(KeyId, Place), &'a str>,
    /// Each entry's counts, with the order of the request that wrote each. `None` is a spoilt count.
    counts: AHashMap<&'a str, Vec<(u64, Option<u64>)>>,
}

impl<'a> Ledger<'a> {
    pub(super) fn learn(evidence: &Evidence<'a>) -> Option<Self> {
        let (run, profile) = (evidence.run, evidence.profile);
        let only_counts = run
            .scenario
            .steps
            .iter()
            .all(|step| step.op.is_attempt() || matches!(step.op, Op::Peek | Op::Size));
        let all_known = run
            .history
            .requests
            .iter()
            .all(|request| request.senders.len() == 1 || request.exchange.changes.is_empty());
        let on_plain_grid = profile.anchor == Anchor::Epoch && profile.boundary == crate::Boundary::New;
        if !only_counts || !all_known || !on_plain_grid || profile.capacity.is_some() || run.history.abandoned
        {
            return None;
        }
        let room = run.history.requests.len();
        let mut ledger =
            Self { entries: AHashMap::with_capacity(room), counts: AHashMap::with_capacity(room) };
        let mut owners = AHashMap::with_capacity(room);
        for (index, record) in
            evidence.records.iter().enumerate().filter(|&(index, _)| evidence.knows_requests(index))
        {
            let (mut slots, mut previous) = (evidence.slots(record), None);
            for write in evidence.writes(index) {
                let [entry] = &write.entries[..] else { return None };
                write.changes.iter().all(|change| change.entry == *entry).then_some(())?;
                if previous.replace(entry) != Some(entry) {
                    let counter = (record.key, slots.next()?.place(record.now));
                    let is_consistent = *ledger.entries.entry(counter).or_insert(entry) == &**entry
                        && *owners.entry(&**entry).or_insert(counter) == counter;
                    is_consistent.then_some(())?;
                }
            }
            // An allowed call that wrote fewer entries than it has windows keeps several in one.
            let is_allowed = record.outcome.answer().is_some_and(|answer| answer.allowed == Some(true));
            (!is_allowed || slots.next().is_none()).then_some(())?;
        }
        ledger.note_counts(evidence, counter_name(evidence)?);
        Some(ledger)
    }

    fn note_counts(&mut self, evidence: &Evidence<'a>, name: &str) {
        for exchange in evidence.run.history.requests.iter().map(|request| &request.exchange) {
            let Some(applied) = exchange.applied else { continue };
            for entry in exchange.entries.iter().filter(|_| exchange.met_malformed) {
                self.counts.entry(entry).or_default().push((applied.order, None));
            }
            for change in &exchange.changes {
                let count =
                    change.numbers.iter().find(|number| number.name == name).and_then(|number| number.after);
                self.counts
                    .entry(&change.entry)
                    .or_default()
                    .push((applied.order, Some(count.unwrap_or(0.0) as u64)));
            }
        }
        self.counts.values_mut().for_each(|counts| counts.sort_unstable());
    }

    pub(super) fn entry(&self, record: &Record, slot: Slot) -> Option<&'a str> {
        self.entries.get(&(record.key, slot.place(record.now))).copied()
    }

    /// The count of one of the call's windows before the request with this order ran, unless the
    /// entry was ever spoilt or the store may have let go of it.
    pub(super) fn held(&self, record: &Record, slot: Slot, order: u64) -> Option<u64> {
        let counts =
            self.entry(record, slot).and_then(|entry| self.counts.get(entry)).map_or(&[][..], Vec::as_slice);
        if Evidence::is_earlier(record, slot) || counts.iter().any(|(_, count)| count.is_none()) {
            return None;
        }
        counts[..counts.partition_point(|&(written, _)| written < order)]
            .last()
            .map_or(Some(0), |&(_, count)| count)
    }
}

/// The one number that behaves as a counter in every write.
fn counter_name<'a>(evidence: &Evidence<'a>) -> Option<&'a str> {
    let mut is_counter = AHashMap::<&str, bool>::new();
    for (index, record) in evidence.records.iter().enumerate() {
        let (cost, is_clean) =
            (evidence.run.step(record).cost as f64, !evidence.requests(index).any(is_troubled));
        let mut raised: Vec<(&str, &str)> = Vec::new();
        for change in evidence
            .writes(index)
            .filter(|write| !write.met_malformed)
            .flat_map(|write: &Exchange| &write.changes)
        {
            for number in change.numbers.iter().filter(|number| number.before != number.after) {
                let raised_again = is_clean && raised.contains(&(&change.entry, &number.name));
                raised.push((&change.entry, &number.name));
                let rose_by_cost = number.after == Some(number.before.unwrap_or(0.0) + cost);
                *is_counter.entry(&number.name).or_insert(true) &= rose_by_cost && !raised_again;
            }
        }
    }
    let mut names = is_counter.into_iter().filter(|&(_, is_counter)| is_counter).map(|(name, _)| name);
    let has_changes =
        evidence.run.history.requests.iter().any(|request| !request.exchange.changes.is_empty());
    if has_changes { names.next().filter(|_| names.next().is_none()) } else { Some("") }
}

//! Which calls get a row of their own, and how the rest are summed up.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use crate::history::{Record, Run};
use crate::scenario::Keys;
use crate::text::{counted, grouped};

/// The table is filled up to this many calls with those on the wrong call's key, and with others up to fewer.
const MOST_CALLS: usize = 24;
const MOST_WITH_OTHER_KEYS: usize = 14;
/// A run or a flood of no more calls than this is shown whole.
const SHORT_STEP: u64 = 4;
/// The same for a service, whose limit cannot be shrunk and whose every reply may have fields to read.
const SHORT_STEP_OF_REQUESTS: u64 = 12;
/// How many of the calls on the wrong call's key are shown just before it.
const LEAD_UP: usize = 2;

/// Neighbouring calls that share a row.
pub(crate) struct Fold {
    #[cfg_attr(not(feature = "html"), allow(dead_code, reason = "only the page draws it"))]
    pub(crate) calls: Range<usize>,
    pub(crate) text: String,
    pub(crate) joins: bool,
}

/// In order: the wrong call, what led up to it on its key, and the first and last call of each step.
pub(super) fn shown_calls(run: &Run, wrong: usize) -> Vec<usize> {
    let records = &run.history.records;
    let key = records[wrong].key;
    let on_key = (0..wrong).filter(|&index| records[index].key == key);
    let mut shown: BTreeSet<usize> = on_key.clone().rev().take(LEAD_UP).chain(on_key.take(1)).collect();
    shown.insert(wrong);

    let mut ends = vec![None; run.scenario.steps.len()];
    let mut wanted = Vec::new();
    let short_step = if run.history.messages.is_empty() { SHORT_STEP } else { SHORT_STEP_OF_REQUESTS };
    for (index, record) in records.iter().enumerate() {
        ends[record.step as usize].get_or_insert([index; 2])[1] = index;
        wanted.extend((run.step(record).calls() <= short_step).then_some(index));
    }
    wanted.extend(ends.into_iter().flatten().flatten());
    let matters = |index: usize| records[index].ticks.start <= records[wrong].ticks.end;
    wanted
        .sort_by_key(|&index| (Reverse((matters(index), records[index].key == key)), index.abs_diff(wrong)));
    for index in wanted {
        if shown.len() < if records[index].key == key { MOST_CALLS } else { MOST_WITH_OTHER_KEYS } {
            shown.insert(index);
        }
    }

    // A fold of one call would take as much room as the call.
    let is_lone = |&index: &usize| {
        index < records.len()
            && (index == 0 || shown.contains(&(index - 1)))
            && (index + 1 == records.len() || shown.contains(&(index + 1)))
    };
    let lone: Vec<usize> = shown.iter().map(|index| index + 1).chain([0]).filter(is_lone).collect();
    shown.extend(lone);
    shown.into_iter().collect()
}

/// For each call, whether an earlier one was still in flight when it began.
pub(super) fn joins(records: &[Record]) -> Vec<bool> {
    let mut busy_until = 0;
    let join = |record: &Record| {
        let joins = record.ticks.start < busy_until;
        busy_until = record.ticks.end.max(busy_until);
        joins
    };
    records.iter().map(join).collect()
}

impl Fold {
    pub(super) fn new(run: &Run, calls: Range<usize>, joins: &[bool]) -> Option<Self> {
        let records = &run.history.records[calls.clone()];
        let (first, last) = (records.first()?, records.last()?);
        let op = run.step(first).op;
        let noun = if records.iter().all(|record| run.step(record).op == op) { op.name() } else { "call" };
        let mut text = counted(records.len() as u64, &format!("more {noun}"));

        let keys: BTreeSet<_> =
            records.iter().map(|record| record.key).filter(|&key| key != Keys::NONE).collect();
        let key_above = calls.start.checked_sub(1).map(|above| run.history.records[above].key);
        match keys.len() {
            0 => {}
            1 if keys.first().copied() == key_above => text += " on that key",
            count => text += &format!(" on {}", counted(count as u64, "key")),
        }
        if first.now != last.now {
            text += &format!(", from {} to {}", first.now, last.now);
        }
        let refused =
            |record: &&Record| record.outcome.answer().is_some_and(|answer| answer.allowed == Some(false));
        let unanswered = |record: &&Record| record.outcome.answer().is_none();
        for (count, fate) in [
            (records.iter().filter(refused).count(), "refused"),
            (records.iter().filter(unanswered).count(), "with no answer"),
        ] {
            if count > 0 {
                text += &format!(", {} {fate}", grouped(count as u64));
            }
        }
        Some(Self { joins: joins[calls.start], calls, text })
    }
}

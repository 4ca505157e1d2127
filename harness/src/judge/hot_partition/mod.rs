//! Hot partitions: what a `flood_aware` limiter does when DynamoDB throttles the writes to one key.
//!
//! It reads the key's counts in place of writing, refuses if one is at its cap, and remembers that for a
//! while. This file turns such refusals into ordinary steps for the search. The others hold the rules.

pub(super) mod malformed;
pub(super) mod refused;
pub(super) mod remembered;

use std::ops::RangeInclusive;

use ratetwin_mock::{Exchange, Fault, Outcome as Served};
use ratetwin_reference::model::{self, Op};

use super::Ruling;
use super::evidence::{Evidence, heard};
use super::operation::Step;
use crate::history::Record;
use crate::reply::Answer;
use crate::twin::Limit;

/// How long a limiter may remember a count or an unreadable window.
const MEMORY_MS: u64 = 5_000;
/// How long a refusal under a throttle tells its caller to wait.
pub(crate) const RETRY_MS: u64 = 5_000;
const NOT_FLOOD_AWARE: Ruling = Ruling::not_for_subject("it is not `flood_aware` on DynamoDB");

/// How far from [`MEMORY_MS`] a memory may end in a limiter that rounds its times. No slack excuses more
/// than a whole second, or a large one would switch the rules off.
fn rounding_ms(evidence: &Evidence<'_>) -> u64 {
    evidence.profile.reset_slack_ms.min(1_000)
}

/// The longest that the subject may remember anything.
fn longest_memory_ms(evidence: &Evidence<'_>) -> u64 {
    MEMORY_MS + rounding_ms(evidence)
}

/// How a call came to be refused, other than by a write that found its limit full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RefusalCause {
    /// By a forced conditional failure, after so many of its limits had counted it.
    Forced(usize),
    /// By reading, when the write after so many limits met a key-range throttle.
    Throttled(usize),
    /// By remembering an earlier refusal.
    Remembered,
}

#[inline]
fn applies(evidence: &Evidence<'_>) -> bool {
    evidence.profile.flood_aware && evidence.info.backend.is_some()
}

#[inline]
pub(crate) fn cause(evidence: &Evidence<'_>, index: usize) -> Option<RefusalCause> {
    let record = applies(evidence).then(|| &evidence.records[index])?;
    let said = record.outcome.answer().filter(|answer| answer.allowed == Some(false))?;
    if !evidence.knows_requests(index) || evidence.requests(index).next().is_none() {
        return says_to_retry_soon(evidence, record, said).then_some(RefusalCause::Remembered);
    }
    let (counted, mut writes) = last_limit_writes(evidence, index);
    match writes.clone().next()? {
        last if last.fault == Some(Fault::ConditionFails) => Some(RefusalCause::Forced(counted)),
        last if heard(last) == Some(Served::ConditionFailed) => None,
        _ => writes.any(is_key_range_throttled).then_some(RefusalCause::Throttled(counted)),
    }
}

/// The steps of a refusal that has a [`cause`]: a hit on each limit that counted the call, and then a look
/// that finds the refusing one full. `None` if no steps could give this answer.
pub(super) fn steps<'e>(evidence: &'e Evidence<'_>, index: usize, said: &Answer) -> Option<Vec<Step<'e>>> {
    let (record, mut steps) = (&evidence.records[index], evidence.unseen_steps(index));
    let (counted, is_forced) = match cause(evidence, index)? {
        RefusalCause::Forced(counted) => (counted, true),
        RefusalCause::Throttled(counted) => (counted, false),
        RefusalCause::Remembered => (0, false),
    };
    steps.truncate(counted);
    let Some((refusing, limit)) = evidence.refusing_limit(record) else {
        return record.outcome.answer()?.refusal.is_none().then_some(steps);
    };
    let is_right = if is_forced {
        let end = limit.shared_period(record.now).map(|period| period.end);
        refusing == counted && end.is_none_or(|end| resets_within(evidence, said, end..=end))
    } else {
        steps.push(evidence.step(index, &limit, Op::Peek, model::Answer::verdict(false)));
        refusing >= counted && says_to_retry_soon(evidence, record, said)
    };
    (is_right && said.is_consistent(limit.cap, record.clock())).then_some(steps)
}

/// The hit on the throttled limit, where an earlier try at it did reach the table.
pub(super) fn doubtful_step<'e>(evidence: &'e Evidence<'_>, index: usize) -> Option<Step<'e>> {
    let RefusalCause::Throttled(counted) = cause(evidence, index)? else { return None };
    last_limit_writes(evidence, index).1.find(|write| write.applied.is_some())?;
    evidence.unseen_steps(index).get(counted).copied()
}

/// Whether the call had grounds to refuse, where that does not depend on any count.
pub(super) fn had_grounds(evidence: &Evidence<'_>, index: usize) -> Option<bool> {
    match (cause(evidence, index)?, evidence.refusing_limit(&evidence.records[index])) {
        (RefusalCause::Forced(_), _) => Some(true),
        (RefusalCause::Throttled(counted), Some((refusing, _))) if refusing < counted => Some(false),
        _ => None,
    }
}

/// Whether the answer says to try again [`RETRY_MS`] after some instant of the call.
fn says_to_retry_soon(evidence: &Evidence<'_>, record: &Record, said: &Answer) -> bool {
    resets_within(evidence, said, record.clock().start + RETRY_MS..=record.clock().end + RETRY_MS)
}

/// Whether the answer's `reset_at`, if it has one, is within the profile's slack of these times.
fn resets_within(evidence: &Evidence<'_>, said: &Answer, times: RangeInclusive<u64>) -> bool {
    let slack_ms = evidence.profile.reset_slack_ms as f64;
    let near = *times.start() as f64 - slack_ms..=*times.end() as f64 + slack_ms;
    said.reset_at.is_none_or(|at| near.contains(&at.get()))
}

/// How many limits the call heard that it had counted in, and its writes after those, latest first.
fn last_limit_writes<'a>(
    evidence: &Evidence<'a>,
    index: usize,
) -> (usize, impl Iterator<Item = &'a Exchange> + Clone) {
    let is_done = |exchange: &&Exchange| heard(exchange) == Some(Served::Done);
    let latest_first = evidence.writes(index).rev().take_while(move |exchange| !is_done(exchange));
    (evidence.writes(index).filter(is_done).count(), latest_first)
}

fn is_key_range_throttled(exchange: &Exchange) -> bool {
    exchange.answered.is_some() && exchange.fault.as_ref().is_some_and(Fault::is_key_range_throttle)
}

/// The limit whose write was the call's last and met a key-range throttle, and how many come before it.
fn throttled_limit(evidence: &Evidence<'_>, index: usize) -> Option<(usize, Limit)> {
    let (counted, mut writes) = last_limit_writes(evidence, index);
    (writes.next().is_some_and(is_key_range_throttled) && evidence.knows_requests(index)).then_some(())?;
    evidence.limits(&evidence.records[index]).enumerate().nth(counted)
}

/// The limit that the call had reason to remember as unreadable: a write to it met a key-range throttle,
/// whatever a retry then met, and a read was throttled too.
fn unreadable_limit(evidence: &Evidence<'_>, index: usize) -> Option<Limit> {
    evidence.reads(index).find(|read| {
        read.answered.is_some()
            && matches!(read.fault, Some(Fault::Throttle { .. } | Fault::TransactionThrottled { .. }))
    })?;
    let (counted, mut writes) = last_limit_writes(evidence, index);
    evidence.limits(&evidence.records[index]).nth(counted).filter(|_| writes.any(is_key_range_throttled))
}

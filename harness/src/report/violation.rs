//! A violation in words.

use std::collections::BTreeSet;

use ratetwin_limiter::Window;
use ratetwin_reference::model::Bounds;

use super::Failure;
use super::words::{number, said};
use crate::Rule;
use crate::judge::hot_partition::{self, RETRY_MS, RefusalCause};
use crate::judge::{Evidence, Legal, Problem};
use crate::message::{Defect, Ending};
use crate::number::Number;
use crate::reply::Outcome;
use crate::scenario::Op;
use crate::text::{counted, excerpt, span};
use crate::twin::Limit;

impl Failure {
    /// What went wrong, to follow "Call 3".
    pub(super) fn complaint(&self) -> String {
        let record = &self.run.history.records[self.violation.record];
        let step = self.run.step(record);
        let (actual, expected) = (said(step.op, &record.outcome), self.expected());
        let said_of =
            |call: usize| self.run.history.records[call].outcome.answer().copied().unwrap_or_default();
        let wait_of = |call: usize| number(said_of(call).wait_ms().unwrap_or(0.0));
        match &self.violation.problem {
            Problem::Answer { .. }
                if step.op == Op::Hit
                    && self.info.needs_verdict()
                    && said_of(self.violation.record).allowed.is_none() =>
            {
                format!(
                    "answered \"{actual}\", but under its profile every answer to a hit must say `allowed`"
                )
            }
            Problem::Wait(legal) => {
                format!(
                    "was told to wait {} ms, but the twin can allow that hit after {}",
                    wait_of(self.violation.record),
                    waits(legal)
                )
            }
            &Problem::StillRefused { source } => format!(
                "was refused {} after call {}, which had been told to wait {} ms",
                span(record.now - self.run.history.records[source].now),
                source + 1,
                wait_of(source)
            ),
            &Problem::NoneRemained { source } => {
                let left = said_of(source).remaining.map_or(0.0, Number::get);
                format!(
                    "was refused, though call {} had said that {} remained, and fewer were spent since",
                    source + 1,
                    number(left)
                )
            }
            Problem::Answer { .. } if actual == expected => format!(
                "answered \"{actual}\", but its wait does not end then, or no order of the overlapping calls gives that"
            ),
            Problem::Answer { denied, legal } => {
                let why = match (self.rule(), denied.is_some()) {
                    (Rule::AtMostOnce, true) => ": a call that said it had counted nothing has counted",
                    (Rule::AtMostOnce, false) => ": a write whose reply was lost has been counted again",
                    _ => "",
                };
                let spend = legal
                    .bounds
                    .map(|bounds| format!(", with {} to spend", spendable(bounds)))
                    .unwrap_or_default();
                format!("answered \"{actual}\", but the twin allows only \"{expected}\"{spend}{why}")
            }
            &Problem::NewKeys { keys, most } => format!(
                "was allowed as hit {} of a burst on a new key, where the most is {most}. So was that hit on each of \
                 the {} before it, and a window's end cannot have fallen in them all",
                most + 1,
                counted(keys - 1, "new key")
            ),
            Problem::Field(Defect::Malformed { field, expected, .. }) => {
                let value = self.run.history.messages[self.violation.record].field(field);
                format!("got `{field}: {value}`, but that field must be {expected}")
            }
            Problem::Field(Defect::OtherLimit { field, said }) => {
                format!(
                    "was told in `{field}` that the limit is {said}, but it is meant to be {}",
                    self.run.scenario.limit
                )
            }
            Problem::NotRecovered(_) => format!(
                "answered \"{actual}\" 5 s or more after the last fault, but what the backend holds gives \"{expected}\""
            ),
            Problem::Resent { entry, attribute, times } => format!(
                "raised `{}` of {} by {}, because a write whose reply was lost was sent again",
                excerpt(attribute, 40),
                excerpt(entry, 80),
                times * step.cost
            ),
            Problem::Unanswered => {
                let ending =
                    self.run.history.messages.get(self.violation.record).map(|message| message.ending);
                let what = match &record.outcome {
                    Outcome::Failed { message, .. } => format!("failed with \"{}\"", excerpt(message, 300)),
                    Outcome::Crashed(message) => format!("crashed ({})", excerpt(message, 300)),
                    _ if matches!(ending, Some(Ending::Endless(_))) => {
                        "got a reply that did not end in time".into()
                    }
                    _ => "did not return in time".into(),
                };
                if ending.is_some() {
                    return format!("{what}, which is neither an admission nor a refusal");
                }
                format!("{what}, though it met no fault and passed no declared limit")
            }
            Problem::PastDeadline(ms) => {
                format!("took {} ms, past its deadline of {ms} ms", record.duration_ms())
            }
            Problem::Expiry { entry, at, allowed } => {
                let (end, last) = (allowed.start(), allowed.end());
                let fate = match at {
                    None => "with no expiry, so it stays for ever".into(),
                    Some(at) if at < end => {
                        format!("to expire at {at}, {} ms before its window ends", end - at)
                    }
                    Some(at) => format!("to expire at {at}, {} ms later than the profile allows", at - last),
                };
                format!("left the entry {} {fate}", excerpt(entry, 80))
            }
            Problem::Size { said, most } => {
                let size = number(*said);
                format!("reported a size of {size}, but only {most} of its entries can still matter")
            }
            Problem::MalformedUnreported => {
                format!("wrote to an item whose count is malformed, and did not report {expected}")
            }
            Problem::NotRefused { limit, count } => {
                let (name, cap) = (name(limit), limit.cap);
                format!(
                    "met a key-range throttle while {name} held {count} of {cap}, and was not refused by it"
                )
            }
            Problem::RememberedTooLong => {
                "was refused from memory, though the table had told it nothing for over 5 s".into()
            }
            Problem::Forgot { source, limit, was_full } => {
                let (did, found) = if *was_full { ("went to", "at its cap") } else { ("read", "unreadable") };
                format!("{did} the table, though call {} had just found {} {found}", source + 1, name(limit))
            }
        }
    }

    /// What would have been right, in a few words.
    pub(super) fn expected(&self) -> String {
        let (index, evidence) = (self.violation.record, Evidence::new(&self.run, &self.info));
        match &self.violation.problem {
            Problem::Answer { legal, .. } | Problem::NotRecovered(legal) => allows(legal, &evidence, index),
            Problem::Wait(legal) => format!("refused, wait {}", waits(legal)),
            Problem::StillRefused { .. } | Problem::NoneRemained { .. } => "allowed, as it had said".into(),
            Problem::Resent { .. } => {
                format!("counted as {} at most", self.run.step(&evidence.records[index]).cost)
            }
            Problem::NewKeys { .. } => "refused".into(),
            Problem::Field(Defect::Malformed { field, .. }) => format!("a well-formed `{field}`"),
            Problem::Field(Defect::OtherLimit { .. }) => format!("a limit of {}", self.run.scenario.limit),
            Problem::Unanswered => "an answer".into(),
            Problem::PastDeadline(ms) => format!("a return within {ms} ms"),
            Problem::Expiry { allowed, .. } => {
                format!("an expiry from {} to {}", allowed.start(), allowed.end())
            }
            Problem::Size { most, .. } => format!("size {most} at most"),
            Problem::MalformedUnreported => "an error that may have counted".into(),
            Problem::NotRefused { limit, .. } => format!("refused by {} for 5 s", name(limit)),
            Problem::RememberedTooLong => "a request to the table".into(),
            Problem::Forgot { was_full: true, .. } => "a refusal with no request".into(),
            Problem::Forgot { .. } => "the remembered error, with no read".into(),
        }
    }
}

fn name(limit: &Limit) -> &'static str {
    limit.window.map_or("its window", Window::name)
}

/// The legal answers in the terms that the subject answered in, so that the two can be read side by side.
pub(super) fn allows(legal: &Legal, evidence: &Evidence<'_>, index: usize) -> String {
    let (record, cause) = (&evidence.records[index], hot_partition::cause(evidence, index));
    let refusals = legal.answers.iter().filter(|(.., answer)| !answer.allowed);
    let refusals: BTreeSet<_> =
        refusals.map(|&(window, cap, answer)| (window, cap, answer.reset_at)).collect();
    let mut verdicts = Vec::from_iter(legal.may_allow.then(|| "allowed".to_owned()));
    match evidence.run.step(record).op {
        Op::Check if matches!(cause, Some(RefusalCause::Forced(_))) => "refused, as forced".into(),
        Op::Check => {
            let retry_at =
                cause.map(|_| [record.clock().start + RETRY_MS, record.clock().end + RETRY_MS].into());
            verdicts.extend(refusals.into_iter().map(|(window, cap, reset_at)| {
                let until = any_of(&retry_at.clone().unwrap_or(reset_at.into_iter().collect()), true);
                let until = if until.is_empty() { until } else { format!(" until {until}") };
                format!("refused by {}={cap}{until}", window.map_or("", Window::name))
            }));
            verdicts.join(" or ")
        }
        Op::Hit | Op::Peek => {
            verdicts.extend((!refusals.is_empty()).then(|| "refused".into()));
            let shown = record.outcome.answer().copied().unwrap_or_default();
            let amounts = |field| any_of(&legal.values(field), legal.is_range());
            let has = |field| !legal.values(field).is_empty();
            let parts = [
                (shown.allowed.is_some() || evidence.info.needs_verdict()).then(|| verdicts.join(" or ")),
                ((shown.count.is_some() || !shown.shows_count()) && has(|it| it.count))
                    .then(|| format!("count {}", amounts(|it| it.count))),
                shown
                    .remaining
                    .filter(|_| evidence.info.service.is_none())
                    .map(|_| format!("{} left", amounts(|it| Some(it.remaining)))),
                (shown.reset_at.is_some() && has(|it| it.reset_at)).then(|| {
                    format!("reset {}", any_of(&legal.values(|it| it.reset_at), legal.bounds.is_some()))
                }),
                legal.waits.map(|_| format!("wait {}", waits(legal))),
            ];
            parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
        }
        _ => "ok".into(),
    }
}

/// The twin's least and most.
pub(super) fn spendable(Bounds { least, most }: Bounds) -> String {
    any_of(&[least, most].map(|bound| bound.max(0).cast_unsigned()).into(), true)
}

fn waits(legal: &Legal) -> String {
    match legal.waits.unwrap_or_default() {
        (soonest, Some(latest)) => format!("{} ms", any_of(&[soonest, latest].into(), true)),
        (soonest, None) => format!("{soonest} ms or more"),
    }
}

fn any_of(values: &BTreeSet<u64>, is_range: bool) -> String {
    match (values.first(), values.last()) {
        (Some(low), Some(high)) if low < high && (is_range || values.len() > 3) => format!("{low} to {high}"),
        _ => values.iter().map(u64::to_string).collect::<Vec<_>>().join(" or "),
    }
}

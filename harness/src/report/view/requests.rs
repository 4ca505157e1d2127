//! The backend requests under a call, and the faults that they met.

use std::ops::Range;

use ratetwin_mock::{Access, Change, Exchange, Expiry, Fault, Number, Outcome as Served};

use super::keys::Labels;
use crate::Rule;
use crate::history::{Record, Request};
use crate::judge::Evidence;
use crate::reply::Outcome;
use crate::report::{Failure, number};
use crate::text::{counted, excerpt, span};

/// Of a call's many requests, this many are shown at the start and at the end.
const FIRST_REQUESTS: usize = 8;
const LAST_REQUESTS: usize = 3;
const MOST_DETAILS: usize = 3;

/// One request, or a line that stands for several.
#[derive(Default)]
#[cfg_attr(not(feature = "html"), allow(dead_code, reason = "the page draws from more than the words"))]
pub(crate) struct Sent {
    pub(crate) operation: String,
    pub(crate) entries: String,
    /// What came of it.
    pub(crate) effect: String,
    pub(crate) fault: String,
    pub(crate) brief_fault: String,
    /// How many requests had run before it, if it ran.
    pub(crate) order: Option<u64>,
}

/// The requests of each of the calls in `shown`. `has_overlap` says that their order needs telling.
pub(super) fn by_call(
    failure: &Failure,
    shown: &[usize],
    labels: &Labels,
    has_overlap: bool,
) -> Vec<Vec<Sent>> {
    let history = &failure.run.history;
    let mut owned: Vec<Vec<&Request>> = vec![Vec::new(); shown.len()];
    let mut has_late_write = false;
    for request in &history.requests {
        let owner = owner(&history.records, request);
        has_late_write |= landed_late(&history.records[owner], &request.exchange);
        if let Ok(row) = shown.binary_search(&owner) {
            owned[row].push(request);
        }
    }
    let describe = |(&index, requests): (&usize, Vec<&Request>)| {
        let record = &history.records[index];
        let one = |request: &&Request| sent(failure, labels, record, request, has_overlap || has_late_write);
        if requests.len() <= FIRST_REQUESTS + LAST_REQUESTS + 1 {
            return requests.iter().map(one).collect();
        }
        let resume = requests.len() - LAST_REQUESTS;
        let rest =
            Sent { operation: counted((resume - FIRST_REQUESTS) as u64, "more request"), ..Sent::default() };
        requests[..FIRST_REQUESTS]
            .iter()
            .map(one)
            .chain([rest])
            .chain(requests[resume..].iter().map(one))
            .collect()
    };
    shown.iter().zip(owned).map(describe).collect()
}

/// A burst's requests go under its last call, and background work under the call that it followed.
fn owner(records: &[Record], request: &Request) -> usize {
    let Request { senders, exchange } = request;
    let has_begun = |record: &Record| match exchange.applied {
        Some(applied) => u64::from(record.applied.start) <= applied.order,
        None => record.began_ms <= exchange.sent.elapsed_ms,
    };
    let after = if senders.is_empty() { records.partition_point(has_begun) } else { senders.end };
    after.clamp(1, records.len()) - 1
}

fn landed_late(record: &Record, exchange: &Exchange) -> bool {
    exchange.applied.is_some_and(|applied| applied.at.elapsed_ms > record.ended_ms)
}

fn sent(failure: &Failure, labels: &Labels, record: &Record, request: &Request, tells_order: bool) -> Sent {
    let exchange = &request.exchange;
    let mut effect: Vec<String> = match exchange.outcome {
        Served::NotRun => vec!["not run".into()],
        Served::ConditionFailed => vec!["condition failed".into()],
        Served::ScriptMissing => vec!["no such script".into()],
        Served::Forwarded => vec!["forwarded".into()],
        Served::Rejected => vec!["rejected".into()],
        _ if exchange.access == Access::Write && exchange.changes.is_empty() => vec!["no change".into()],
        _ => {
            // In the order in which the line names their entries.
            let mut changes: Vec<&Change> = exchange.changes.iter().collect();
            changes.sort_by_key(|change| {
                exchange.entries.iter().take_while(|&entry| *entry != change.entry).count()
            });
            changes.iter().take(MOST_DETAILS).map(|change| changed(change, failure.rule())).collect()
        }
    };
    effect.extend(exchange.stale.then(|| "stale".into()));
    effect.extend(exchange.met_malformed.then(|| "item malformed".into()));
    if let Some(applied) = exchange.applied {
        let delay_ms = applied.at.elapsed_ms.saturating_sub(record.began_ms);
        let order = tells_order.then(|| format!(" {}", ordinal(applied.order + 1)));
        let time = (delay_ms > 0).then(|| format!(" at {}", record.now + delay_ms));
        let when: String = order.into_iter().chain(time).collect();
        effect.extend((!when.is_empty()).then(|| format!("ran{when}")));
    }
    effect.extend(unsure_sender(&request.senders));
    effect.retain(|part| !part.is_empty());

    let entries = exchange.entries.iter().take(MOST_DETAILS);
    let mut entries: Vec<String> =
        entries.map(|entry| labels.entry(&failure.run, record.key, entry)).collect();
    entries.extend((exchange.entries.len() > MOST_DETAILS).then(|| "…".into()));
    let cause = if exchange.hot_partition { "hot partition: " } else { "" };
    Sent {
        operation: excerpt(&exchange.operation, 30),
        entries: entries.join(", "),
        effect: effect.join(", "),
        fault: exchange.fault.as_ref().map(|fault| format!("{cause}{fault}")).unwrap_or_default(),
        brief_fault: exchange.fault.as_ref().map(brief).unwrap_or_default(),
        order: exchange.applied.map(|applied| applied.order),
    }
}

fn unsure_sender(senders: &Range<usize>) -> Option<String> {
    match senders.len() {
        0 => Some("sent in the background".into()),
        1 => None,
        _ => Some(format!("sent by one of calls {} to {}", senders.start + 1, senders.end)),
    }
}

fn changed(change: &Change, rule: Rule) -> String {
    // The expiry has words of its own, in milliseconds like every other time in the table.
    let is_ttl = |attribute: &Number| {
        matches!((change.expiry, attribute.after), (Expiry::At(at), Some(seconds))
            if attribute.name != "count" && attribute.name != "value" && (at as f64 - seconds * 1e3).abs() <= 1e3)
    };
    let moved = change.numbers.iter().filter(|attribute| attribute.before != attribute.after);
    let mut parts: Vec<String> = (moved.clone().filter(|attribute| !is_ttl(attribute)).take(MOST_DETAILS))
        .map(|attribute| match (excerpt(&attribute.name, 30), attribute.before, attribute.after) {
            (name, Some(before), Some(after)) => format!("{name} {} → {}", number(before), number(after)),
            (name, None, Some(after)) => format!("{name} set to {}", number(after)),
            (name, _, None) => format!("{name} removed"),
        })
        .collect();
    let is_new = change.numbers.iter().all(|attribute| attribute.before.is_none());
    let tells_expiry = is_new || parts.is_empty() || moved.clone().any(is_ttl) || rule == Rule::Expiry;
    match change.expiry {
        Expiry::Removed => return "deleted".into(),
        Expiry::At(at) if tells_expiry => parts.push(format!("expires at {at}")),
        Expiry::Never if tells_expiry => parts.push("no expiry".into()),
        _ => {}
    }
    parts.join(", ")
}

fn ordinal(number: u64) -> String {
    let ending = match (number % 100, number % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    };
    format!("{number}{ending}")
}

/// The kinds of fault that a call met, for its row. Its requests' lines have the details.
pub(super) fn faults_met(evidence: &Evidence<'_>, index: usize) -> String {
    let record = &evidence.records[index];
    // An abandoned run has lost its requests, so what was scripted is all that is known.
    let scripted = evidence.run.step(record).faults.iter().filter(|_| evidence.run.history.abandoned);
    let met = evidence.requests(index).filter_map(|exchange| exchange.fault.as_ref());
    let mut kinds: Vec<String> = Vec::new();
    for kind in met.chain(scripted.map(|injection| &injection.fault)).map(|fault| {
        if evidence.info.is_late_reply(fault) { "reply after its time-out".into() } else { brief(fault) }
    }) {
        if !kinds.contains(&kind) {
            kinds.push(kind);
        }
    }
    let step = evidence.run.step(record);
    let cancelled = match step.cancel_at_wait.filter(|_| step.cancel_after.is_none()) {
        Some(wait) => format!("dropped at wait {wait}"),
        None => "cancelled".into(),
    };
    kinds.extend((record.outcome == Outcome::Cancelled).then_some(cancelled));
    kinds.extend(step.late_timers.then(|| match step.task_turns {
        0 => "late timers".into(),
        turns => format!("tasks at turn {turns}"),
    }));
    kinds.join(", ")
}

fn brief(fault: &Fault) -> String {
    match fault {
        Fault::Dropped { applied: true }
        | Fault::ServerError { applied: true, .. }
        | Fault::Timeout { applied: true, .. } => "reply lost".into(),
        Fault::Dropped { .. } => "dropped".into(),
        Fault::ServerError { status, .. } => format!("error {}", u16::from(*status)),
        Fault::Timeout { .. } => "time-out".into(),
        Fault::LandsLate { .. } => "lands late".into(),
        Fault::SlowRequest { ms } | Fault::SlowReply { ms } => format!("slow by {}", span(*ms)),
        Fault::Throttle { .. } if fault.is_key_range_throttle() => "key-range throttle".into(),
        Fault::Throttle { .. } => "throttle".into(),
        Fault::TransactionThrottled { .. } => "transaction throttled".into(),
        Fault::ConditionFails => "forced refusal".into(),
        Fault::Malformed(_) => "malformed item".into(),
        other => other.to_string(),
    }
}

//! Quiet when remembered: what is remembered spares the table, and only for five seconds.

use ratetwin_mock::{Exchange, Outcome as Served};

use super::evidence::{Course, Evidence, Slot, heard};
use super::flood::{markable_window, unreadable_window};
use super::{FIVE_SECONDS, Violation};
use crate::Rule;
use crate::history::Record;
use crate::reply::Outcome;

/// With more keys than this, six windows each could overflow a memory of 10,000 entries.
const KEYS_THAT_ALWAYS_FIT: usize = 800;

pub(super) fn check(evidence: &Evidence<'_>) -> Option<Violation> {
    // The calls so far from which a subject may have learnt something to remember.
    let mut sources = Vec::new();
    (0..evidence.records.len()).filter(|&index| evidence.knows_requests(index)).find_map(|index| {
        let (complaint, expected) = if evidence.requests(index).next().is_none() {
            outlasted(evidence, index)?
        } else {
            let forgotten = forgot(evidence, index, &sources);
            let refused = evidence.refusing_window(&evidence.records[index]).is_some();
            sources.extend((refused || unreadable_window(evidence, index).is_some()).then_some(index));
            forgotten.filter(|_| evidence.run.keys.len() <= KEYS_THAT_ALWAYS_FIT)?
        };
        Some(Violation::new(Rule::QuietWhenRemembered, index, complaint, expected))
    })
}

/// Those of the `earlier` calls, latest first, that the same client made on the same key, and that ended
/// within `ms` before this one began or later.
fn recent<'a>(
    evidence: &Evidence<'a>,
    index: usize,
    ms: u64,
    earlier: impl DoubleEndedIterator<Item = usize>,
) -> impl Iterator<Item = (usize, &'a Record)> {
    const LONGEST_CALL_MS: u64 = 120_000;
    let record = &evidence.records[index];
    (earlier.rev().map(|other| (other, &evidence.records[other])))
        .take_while(move |(_, other)| other.began_ms + ms + LONGEST_CALL_MS >= record.began_ms)
        .filter(move |(_, other)| {
            other.key == record.key
                && other.ended_ms + ms >= record.began_ms
                && evidence.same_client(record, other)
        })
}

/// A refusal with no request, long after the last word from the table.
fn outlasted(evidence: &Evidence<'_>, index: usize) -> Option<(String, &'static str)> {
    evidence.refusing_window(&evidence.records[index])?;
    let asked = |other: usize| evidence.requests(other).any(|exchange| heard(exchange).is_some());
    let has_source = recent(evidence, index, FIVE_SECONDS, 0..index).any(|(other, _)| asked(other))
        || evidence.overlapping(index).any(asked);
    (!has_source).then(|| {
        (
            "was refused from memory, though the table had told it nothing for over 5 s".into(),
            "a request to the table",
        )
    })
}

/// A request that something remembered should have spared.
fn forgot(evidence: &Evidence<'_>, index: usize, sources: &[usize]) -> Option<(String, &'static str)> {
    let record = &evidence.records[index];
    evidence.run.step(record).op.is_attempt().then_some(())?;
    let is_dropped = |since: usize| {
        evidence.records[since..index].iter().any(|between| !evidence.run.step(between).op.is_attempt())
    };
    recent(evidence, index, FIVE_SECONDS, sources.iter().copied()).find_map(|(source, earlier)| {
        let refused = matches!(earlier.outcome.answer(), Some(answer) if answer.allowed == Some(false));
        let failed = matches!(earlier.outcome, Outcome::Failed { .. });
        let clock_ran_on = record.now.wrapping_sub(earlier.now) == record.began_ms - earlier.began_ms;
        ((refused || failed) && clock_ran_on && earlier.ticks.end < record.ticks.start).then_some(())?;
        let answered_ms = |exchange: &Exchange| exchange.answered.map(|answered| answered.elapsed_ms);
        let learnt_ms = evidence
            .reads(source)
            .filter_map(answered_ms)
            .min()
            .or(evidence.writes(source).filter_map(answered_ms).max())?;
        let is_same = |one: Slot, other: Slot| one.place(earlier.now) == other.place(record.now);

        if refused {
            let full = evidence.slots(earlier).nth(evidence.refusing_window(earlier)?)?;
            let is_ordinary = || {
                let last = evidence.writes(source).next_back();
                evidence.profile.hardened
                    && last.is_some_and(|write| {
                        heard(write) == Some(Served::ConditionFailed) && !write.met_malformed
                    })
            };
            let windows = match evidence.course(source) {
                Course::Throttled(_) => usize::MAX,
                Course::Ordinary if is_ordinary() => 1,
                _ => return None,
            };
            let is_covered =
                evidence.slots(record).take(windows).any(|slot| is_same(full, slot) && slot.cap <= full.cap);
            // To a call with a higher cap the count was not at its cap, so that call's mark may replace it.
            let is_replaced = || {
                let others = recent(evidence, index, FIVE_SECONDS, 0..index)
                    .filter(|(_, other)| other.ticks.end > earlier.ticks.start);
                others
                    .filter_map(|(marker, other)| Some((markable_window(evidence, marker)?, other.now)))
                    .any(|(marked, now)| {
                        marked.place(now) == full.place(earlier.now) && marked.cap > full.cap
                    })
            };
            let complaint = || {
                format!(
                    "went to the table, though call {} had just found {} at its cap",
                    source + 1,
                    full.name()
                )
            };
            return (is_covered
                && record.began_ms < learnt_ms + FIVE_SECONDS
                && !is_dropped(source)
                && !is_replaced())
            .then(|| (complaint(), "a refusal with no request"));
        }

        let (marked, throttled) = (
            unreadable_window(evidence, source)?,
            evidence.slots(record).nth(evidence.throttled_window(index)?)?,
        );
        let read_again = evidence.reads(index).any(|read| read.sent.elapsed_ms < learnt_ms + FIVE_SECONDS);
        // A count that is remembered takes the place of the mark.
        let knows_a_count = || {
            recent(evidence, index, 2 * FIVE_SECONDS, 0..index)
                .any(|(other, _)| matches!(evidence.course(other), Course::Throttled(_)))
        };
        let is_alone = || evidence.overlapping(index).chain(evidence.overlapping(source)).next().is_none();
        let complaint = || {
            format!("read the table, though call {} had just found {} unreadable", source + 1, marked.name())
        };
        (is_same(marked, throttled) && read_again && !knows_a_count() && is_alone() && !is_dropped(source))
            .then(|| (complaint(), "the remembered error, with no read"))
    })
}

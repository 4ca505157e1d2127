//! Telling one fault from another.
//!
//! A shrunk failure has only what its fault needs: say, two hits on a key, one of them on a boundary.
//! Another failure with the same symptom and at least those things may be the same fault again.

use ratetwin_mock::Fault;

use super::{Evidence, Legal, Problem, Violation};
use crate::Rule;
use crate::history::{Record, Run};
use crate::info::SubjectInfo;
use crate::number::Number;
use crate::reply::{Answer, Outcome};
use crate::scenario::{DEFAULT_WINDOW_MS, EARLY_DAYS_MS, FAR_FUTURE_MS, Keys, Op, delay_ms, loses_reply};

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Symptom {
    /// The store has lost track of a key, so nothing that it says later can be trusted.
    Count,
    /// This field was wrong, and the count behind it right.
    ResetAt,
    Remaining,
    Allowed,
    Wait,
    Error,
    Crash,
    Hang,
    NoExpiry,
    EarlyExpiry,
    Other(Rule),
}

impl Symptom {
    pub(crate) fn of(run: &Run, violation: &Violation) -> Self {
        let record = &run.history.records[violation.record];
        match (&violation.problem, &record.outcome) {
            (Problem::Answer { legal, .. }, Outcome::Answered(answer)) => Self::of_answer(legal, answer),
            (Problem::Wait(_) | Problem::StillRefused { .. }, _) => Self::Wait,
            (Problem::NoneRemained { .. }, _) => Self::Remaining,
            (Problem::NotRecovered(_) | Problem::Resent { .. }, _) => Self::Count,
            (Problem::Unanswered, Outcome::Crashed(_)) => Self::Crash,
            (Problem::Unanswered, Outcome::Hung) => Self::Hang,
            (Problem::Unanswered, _) => Self::Error,
            (Problem::Expiry { at: None, .. }, _) => Self::NoExpiry,
            (Problem::Expiry { at: Some(at), allowed, .. }, _) if at < allowed.start() => Self::EarlyExpiry,
            _ => Self::Other(violation.rule),
        }
    }

    fn of_answer(legal: &Legal, said: &Answer) -> Self {
        let is = |number: Option<Number>, value: Option<u64>| {
            number.is_none_or(|number| value.is_some_and(|value| number.is(value)))
        };
        let has_verdict = || legal.answers.iter().any(|(.., answer)| Some(answer.allowed) == said.allowed);
        if legal.bounds.is_some() && said.count.is_none() && said.remaining.is_some() && has_verdict() {
            return Self::Remaining;
        }
        let counted = || {
            legal.answers.iter().filter(|(window, _, answer)| {
                is(said.count, answer.count) && said.refusal.is_none_or(|named| named.window == *window)
            })
        };
        let decided =
            || counted().filter(|(.., answer)| said.allowed.is_none_or(|said| said == answer.allowed));
        let mut right = decided().filter(|(.., answer)| is(said.remaining, Some(answer.remaining)));
        match (right.clone().next(), said.count) {
            (Some(_), _) if !right.any(|(.., answer)| is(said.reset_at, answer.reset_at)) => Self::ResetAt,
            (None, Some(_)) if decided().next().is_some() => Self::Remaining,
            (None, Some(_)) if counted().next().is_some() => Self::Allowed,
            _ => Self::Count,
        }
    }

    /// Takes the field that it names out of every answer, so that the rest can be judged. False if it names none.
    pub(crate) fn strip(self, run: &mut Run) -> bool {
        let strip: fn(&mut Answer) -> bool = match self {
            Self::ResetAt => |answer| {
                answer.refusal.iter_mut().for_each(|named| named.reset_in_ms = None);
                answer.reset_at.take().is_some()
            },
            Self::Remaining => |answer| {
                (answer.count.is_some() || answer.allowed.is_some()) && answer.remaining.take().is_some()
            },
            Self::Wait => |answer| answer.retry_after_ms.take().is_some(),
            Self::Allowed => |answer| answer.count.is_some() && answer.allowed.take().is_some(),
            _ => return false,
        };
        let answers = run.history.records.iter_mut().filter_map(|record| match &mut record.outcome {
            Outcome::Answered(answer) => Some(answer),
            _ => None,
        });
        answers.map(strip).fold(false, |any, stripped| any | stripped)
    }
}

/// A symptom, and how much of each thing that a fault might need there had been by the time that it showed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Signature {
    pub(crate) symptom: Symptom,
    /// Calls on instants that shrinking seeks out, and that a fault may or may not need.
    instants: Vec<bool>,
    features: Vec<bool>,
    amounts: Vec<u64>,
}

impl Signature {
    pub(crate) fn of(run: &Run, info: &SubjectInfo, violation: &Violation) -> Self {
        let evidence = Evidence::new(run, info);
        let last = evidence.overlapping(violation.record).fold(violation.record, usize::max);
        let (all, key) = (Vec::from_iter(0..=last), evidence.records[violation.record].key);
        let bears = |&index: &usize| {
            [key, evidence.records[index].key].contains(&Keys::NONE) || evidence.records[index].key == key
        };
        let own = Vec::from_iter(all.iter().copied().filter(bears));

        let mut signature = Self::bare(Symptom::of(run, violation));
        signature.note_settings(&evidence, &evidence.records[..=last]);
        for calls in [own, all] {
            signature.note_calls(&evidence, &calls);
            signature.note_times(&evidence, &calls);
        }
        signature
    }

    /// One that covers every failure with this symptom.
    pub(crate) fn bare(symptom: Symptom) -> Self {
        Self { symptom, instants: Vec::new(), features: Vec::new(), amounts: Vec::new() }
    }

    /// Whether `other` has all that this fault needs.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.allows_for(other)
            && self.symptom == other.symptom
            && is_within(&self.features, &other.features)
            && is_within(&self.amounts, &other.amounts)
    }

    /// Whether `other` has a call on each special instant that this fault needs.
    pub(crate) fn allows_for(&self, other: &Self) -> bool {
        is_within(&self.instants, &other.instants)
    }

    /// Takes in another failure of the same fault at other times. What that one did without is not needed.
    pub(crate) fn generalise(&mut self, other: &Self) {
        self.instants.iter_mut().zip(&other.instants).for_each(|(own, other)| *own &= other);
    }

    fn note_settings(&mut self, evidence: &Evidence<'_>, records: &[Record]) {
        let (scenario, keys) = (&evidence.run.scenario, &evidence.run.keys);
        // Keys are numbered in order of first use.
        let used =
            records.iter().filter(|record| record.key != Keys::NONE).map(|record| record.key + 1).max();
        let texts = || (0..used.unwrap_or(0)).map(|key| keys.text(key));
        let has = |is_such: fn(char) -> bool| texts().any(|text| text.contains(is_such));
        self.amounts.extend([used.unwrap_or(0).into(), scenario.limit, scenario.bucket_size()]);
        self.amounts
            .push(texts().map(|text| text.len() as u64).max().filter(|&bytes| bytes > 8).unwrap_or(0));
        self.features.extend([
            texts().any(str::is_empty),
            has(|letter| !letter.is_ascii()),
            has(char::is_uppercase),
            has(|mark| mark.is_whitespace() || mark.is_control()),
            has(|mark| mark.is_ascii_punctuation()),
            scenario.window_ms < DEFAULT_WINDOW_MS,
            scenario.window_ms > DEFAULT_WINDOW_MS,
            !scenario.window_ms.is_multiple_of(1_000),
            scenario.skew_spread_ms() > 0,
            scenario.block_ms() < scenario.window_ms,
            scenario.block_ms() > scenario.window_ms,
        ]);
    }

    fn note_calls(&mut self, evidence: &Evidence<'_>, calls: &[usize]) {
        let records = || calls.iter().map(|&index| &evidence.records[index]);
        let steps = || records().map(|record| evidence.run.step(record));
        let faults =
            || calls.iter().flat_map(|&index| evidence.requests(index)).filter_map(|it| it.fault.as_ref());
        let first = steps().next();
        self.amounts.push(steps().filter(|step| step.op.is_attempt()).map(|step| step.cost).sum());
        self.features.extend(
            [Op::Peek, Op::Refund, Op::Forget, Op::Reset].map(|op| steps().any(|step| step.op == op)),
        );
        self.features.extend([
            steps().any(|step| step.cost > 1),
            steps().any(|step| step.overlap),
            steps().any(|step| step.late_timers),
            steps().any(|step| step.caps().enforced().count() > 1),
            steps().any(|step| first.is_some_and(|first| first.client != step.client)),
            steps().any(|step| first.is_some_and(|first| first.policy != step.policy)),
            records().any(|record| record.outcome == Outcome::Cancelled),
            faults().next().is_some(),
            faults().any(loses_reply),
            faults().any(|fault| delay_ms(fault) > 0),
            faults()
                .any(|fault| matches!(fault, Fault::Throttle { .. } | Fault::TransactionThrottled { .. })),
            faults().any(|fault| {
                matches!(fault, Fault::Malformed(_) | Fault::ConditionFails | Fault::FlushScripts)
            }),
        ]);
    }

    fn note_times(&mut self, evidence: &Evidence<'_>, calls: &[usize]) {
        let records = || calls.iter().map(|&index| &evidence.records[index]);
        let mut states = crate::twin::States::default();
        let (mut on_boundary, mut in_last_ms, mut crosses) = (false, false, false);
        for record in records().filter(|record| record.key != Keys::NONE) {
            for limit in evidence.limits(record) {
                let own = states.period(&limit, record.key, record.now);
                let first = records().next().and_then(|first| limit.first_period(first.now));
                let is_edge =
                    |end: u64| own.is_some_and(|own| own.end == end) || end.is_multiple_of(limit.length_ms);
                on_boundary |= is_edge(record.now);
                in_last_ms |= is_edge(record.now + 1);
                crosses |= first.is_some_and(|first| record.now >= first.end);
            }
            states.assume(evidence.run.step(record).op, evidence.limits(record), record.key, record.now);
        }
        let times = || records().map(|record| record.now);
        let (earliest, latest) = (times().min().unwrap_or(0), times().max().unwrap_or(0));
        self.instants.extend([on_boundary, in_last_ms, earliest < EARLY_DAYS_MS]);
        self.features.extend([latest > earliest, crosses, latest >= FAR_FUTURE_MS]);
        self.features.push(records().any(|record| record.latest > record.now));
        self.amounts.push(((latest - earliest) / evidence.store_limit.length_ms).saturating_sub(1));
    }
}

fn is_within<T: PartialOrd>(own: &[T], other: &[T]) -> bool {
    own.iter().zip(other).all(|(own, other)| own <= other)
}

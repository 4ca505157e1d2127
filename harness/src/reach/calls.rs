//! What a run reached in its clocks, keys and calls. A run or a flood counts once, by its first call.

use super::{Event, Reached};
use crate::history::{Record, Run};
use crate::info::SubjectInfo;
use crate::reply::Outcome;
use crate::scenario::{Op, PRESENT_MS, Scenario, Step};
use crate::twin::{Limit, States};

pub(super) const LONG_KEY_BYTES: usize = 256;
const BULK_CALLS: u32 = 30;
const YEAR_MS: u64 = 365 * 86_400_000;

/// A key that a plain step has used, and the last such step.
type Used<'a> = (u32, &'a Step);

pub(super) fn observe(reached: &mut Reached, run: &Run, info: &SubjectInfo) {
    let (scenario, profile) = (&*run.scenario, &info.profile);
    let is_store = info.attempt() == Op::Hit;
    reached.note(Event::ShortWindow, is_store && scenario.window_ms < 1_000);
    reached.note(Event::OddWindow, is_store && scenario.window_ms > 1_000 && scenario.window_ms % 1_000 != 0);
    reached.note(Event::LongWindow, is_store && scenario.window_ms >= YEAR_MS);
    reached
        .note(Event::PastCapacity, profile.capacity.is_some_and(|capacity| run.keys.len() as u64 > capacity));

    reached
        .note(Event::WaitedOut, info.is_in_real_time(scenario) && scenario.span_ms() >= scenario.window_ms);
    reached.note(Event::BucketSize, scenario.bucket_size() != scenario.limit);

    let (mut used, mut previous) = (Vec::<Used<'_>>::with_capacity(8), None::<&Record>);
    let (mut states, is_shared, is_own) =
        (States::default(), Limit::has_shared_periods(info), Limit::has_own_periods(info));
    for record in &run.history.records {
        match &record.outcome {
            Outcome::Answered(answer) => reached.note(Event::Refusal, answer.allowed == Some(false)),
            Outcome::Cancelled => reached.note(Event::Cancelled, true),
            _ => reached.note(Event::Error, true),
        }
        if previous.is_none_or(|previous| previous.step < record.step) {
            let step = run.step(record);
            observe_step(reached, step, scenario.skew_of(step.client));
            let joins_other = |before: &Record| !(step.op.is_attempt() && run.step(before).op.is_attempt());
            reached.note(Event::MixedOverlap, step.overlap && previous.is_some_and(joins_other));
            if step.op.takes_key() {
                observe_key(reached, run, info, record, &mut used);
                let cap = step.smallest_cap();
                let limit = || Limit::of(info, scenario, cap);
                // Windows are counted from the epoch if every key shares them, and otherwise from the key's last.
                let own = || states.period(&limit(), record.key, record.now).map(|period| period.first);
                observe_time(
                    reached,
                    record,
                    previous,
                    cap.map_or(scenario.window_ms, |(window, _)| window.length_ms()),
                    if is_shared { Some(0) } else { own() },
                );
                if step.op == Op::Hit && !profile.is_fixed_window() {
                    observe_pace(
                        reached,
                        scenario,
                        step,
                        previous.map_or(0, |last| record.now.saturating_sub(run.step(last).last_at())),
                    );
                }
                if is_own {
                    states.assume(step.op, [limit()].into_iter(), record.key, record.now);
                }
            }
            previous = Some(record);
        }
    }
}

fn observe_step(reached: &mut Reached, step: &Step, skew_ms: i64) {
    match step.op {
        Op::Peek => reached.note(Event::Peek, true),
        Op::Refund => reached.note(Event::Refund, true),
        Op::Forget => reached.note(Event::Forget, true),
        Op::Reset => reached.note(Event::Reset, true),
        Op::Size => reached.note(Event::Size, true),
        Op::Hit => reached.note(Event::Cost, step.cost > 1),
        Op::Check => {
            reached.note(Event::SeveralWindows, step.caps().enforced().count() > 1);
            reached.note(Event::ZeroCap, step.caps().written().any(|(_, cap)| cap == 0));
        }
    }
    reached.note(Event::LongRun, step.times >= BULK_CALLS);
    reached.note(Event::Flood, step.key_count() >= BULK_CALLS);
    reached.note(Event::Overlap, step.overlap);
    reached.note(Event::LateTimers, step.late_timers);
    reached.note(Event::Clients, step.client > 0);
    reached.note(Event::Skewed, skew_ms != 0);
}

fn observe_pace(reached: &mut Reached, scenario: &Scenario, step: &Step, idle_ms: u64) {
    let token_ms = scenario.window_ms / scenario.limit;
    reached.note(Event::OddRate, !scenario.window_ms.is_multiple_of(scenario.limit));
    reached.note(Event::Polling, step.times > 2 && (1..token_ms).contains(&step.every_ms));
    reached.note(
        Event::RestedBurst,
        u64::from(step.times) > scenario.bucket_size() && idle_ms >= scenario.fill_ms(),
    );
    reached.note(Event::FastAndIdle, token_ms == 0 && idle_ms >= 86_400_000);
}

fn observe_key<'a>(
    reached: &mut Reached,
    run: &'a Run,
    info: &SubjectInfo,
    record: &Record,
    used: &mut Vec<Used<'a>>,
) {
    let step = run.step(record);
    if let Some((_, last)) = used.iter_mut().rev().take(8).find(|(key, _)| *key == record.key) {
        let policies = step.policy.as_ref().zip(std::mem::replace(last, step).policy.as_ref());
        reached.note(Event::KeyReused, true);
        return reached.note(Event::PolicyChange, policies.is_some_and(|(own, last)| own != last));
    }
    let key = run.keys.text(record.key);
    reached.note(Event::EmptyKey, key.is_empty());
    reached.note(Event::NonAsciiKey, !key.is_ascii());
    reached.note(Event::LongKey, key.len() >= LONG_KEY_BYTES);
    reached.note(Event::KeyPastLimit, info.profile.is_too_long(key));
    reached.note(
        Event::RelatedKeys,
        step.flood.is_none()
            && used.iter().rev().take(2).any(|other| are_related(key, run.keys.text(other.0))),
    );
    used.push((record.key, step));
}

/// Alike but for case, or for at least half of the longer one at its two ends.
fn are_related(one: &str, other: &str) -> bool {
    let pairs = || one.bytes().zip(other.bytes());
    let same_start = pairs().take(64).take_while(|(a, b)| a == b).count();
    let same_end = one.bytes().rev().zip(other.bytes().rev()).take(64).take_while(|(a, b)| a == b).count();
    one.eq_ignore_ascii_case(other) || 2 * (same_start + same_end) >= one.len().max(other.len()).min(128)
}

/// Windows are counted from `origin`, if the key has one.
fn observe_time(
    reached: &mut Reached,
    record: &Record,
    previous: Option<&Record>,
    window_ms: u64,
    origin: Option<u64>,
) {
    let now = record.now;
    if previous.is_some_and(|previous| previous.now == now) {
        return reached.note(Event::SameInstant, true);
    }
    reached.note(Event::Epoch, now == 0);
    reached.note(Event::Present, now.abs_diff(PRESENT_MS) < 5 * YEAR_MS);
    reached.note(Event::FarFuture, now > PRESENT_MS + 100 * YEAR_MS);
    let Some(previous) = previous else { return };
    reached.note(Event::SteppedBack, record.latest - now > previous.latest - previous.now);
    let Some((since, origin)) = origin.and_then(|origin| Some((now.checked_sub(origin)?, origin))) else {
        return;
    };
    let (window, offset) = (since / window_ms, since % window_ms);
    reached.note(Event::LastMs, offset == window_ms - 1);
    reached.note(Event::BoundaryInstant, offset == 0 && window > 0);
    reached.note(Event::AfterBoundary, offset == 1 && window > 0);
    let jump = window.saturating_sub(previous.now.saturating_sub(origin) / window_ms);
    reached.note(Event::JumpOne, jump == 1);
    reached.note(Event::JumpTwo, jump == 2);
    reached.note(Event::JumpMany, jump > 2);
}

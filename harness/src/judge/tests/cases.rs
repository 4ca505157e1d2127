//! Histories of one key for the oracle, honest or tampered with, and the same as runs for the judge.

use std::sync::Arc;

use fastrand::Rng;
use ratetwin_limiter::Window;
use ratetwin_reference::{Anchor, Boundary, Charges};

use super::oracle::{Ask, Call, Case, Kind, Said, Store, ways};
use crate::history::{History, Record, Run};
use crate::info::{Driver, SubjectInfo};
use crate::reply::{Answer, Named, Outcome};
use crate::scenario::{Caps, Keys, Op, Scenario, Step};
use crate::{Ability, Profile};

/// What a generated history may hold.
#[derive(Clone, Debug, Default)]
pub(super) struct Shape {
    pub(super) kind: Kind,
    pub(super) calls: usize,
    /// How many calls may be in flight at once. With as many as there are calls, all start first.
    pub(super) lanes: usize,
    /// Each call takes one of these lists of lengths and caps.
    pub(super) policies: Vec<Vec<(u64, u64)>>,
    /// The moves that the clock may make before a call.
    pub(super) moves: &'static [i64],
    /// Whether a move back is another client's clock, and not one clock set back.
    pub(super) is_skewed: bool,
    pub(super) has_other_calls: bool,
    pub(super) has_capacity: bool,
}

/// Plays calls honestly in a random interleaving, losing some replies.
pub(super) fn play(rng: &mut Rng, shape: &Shape) -> Case {
    let mut case = Case { kind: shape.kind, ..Case::default() };
    let (mut store, mut open) = (Store::default(), Vec::<(usize, usize)>::new());
    let (mut now, mut latest, style) = (rng.u64(..3) * 30_000, 0, rng.u8(..6));
    for tick in (0..).step_by(4) {
        if shape.has_capacity && !case.calls.is_empty() && rng.u8(..3) == 0 {
            let place = rng.choice(store.entries.keys()).copied().filter(|_| case.crowded_at.is_some());
            store.entries.retain(|held, _| Some(*held) != place);
            case.crowded_at.get_or_insert(tick - 2);
        }
        let may_start = case.calls.len() < shape.calls && open.len() < shape.lanes;
        if may_start && (open.is_empty() || shape.lanes >= shape.calls || rng.bool()) {
            now = now.saturating_add_signed(rng.choice(shape.moves).copied().unwrap_or(0));
            latest = if shape.is_skewed { now } else { now.max(latest) };
            open.push((case.calls.len(), 0));
            case.calls.push(new_call(rng, shape, (now, latest), tick));
        } else if open.is_empty() {
            break;
        } else {
            let (index, nth) = open.swap_remove(rng.usize(..open.len()));
            case.calls[index].end = tick;
            if take_step(rng, shape.kind, style, &mut store, &mut case.calls[index], nth) {
                open.push((index, nth + 1));
            }
        }
    }
    case
}

fn new_call(rng: &mut Rng, shape: &Shape, (now, latest): (u64, u64), start: u32) -> Call {
    let others: &[Ask] =
        if shape.kind.policy { &[Ask::Forget] } else { &[Ask::Peek, Ask::Refund, Ask::Forget] };
    let ask =
        *rng.choice(others).filter(|_| shape.has_other_calls && rng.u8(..3) == 0).unwrap_or(&Ask::Attempt);
    let mut windows = rng.choice(&shape.policies).unwrap().clone();
    windows.truncate(if ask == Ask::Attempt { usize::MAX } else { 1 });
    let cost = if ask == Ask::Attempt && !shape.kind.policy { rng.u64(1..=2) } else { 1 };
    Call { ask, now, latest, cost, windows, start, end: 0, said: Said::Unknown, reset_at: None }
}

/// Whether the call goes on to another step. `style` chooses what its answers show.
fn take_step(rng: &mut Rng, kind: Kind, style: u8, store: &mut Store, call: &mut Call, nth: usize) -> bool {
    let way = rng.choice(ways(kind, store, call, nth)).unwrap();
    let is_lost = rng.u8(..8) == 0;
    if rng.u8(..12) == 0 || (is_lost && kind.policy && !way.allowed) {
        call.said = if nth == 0 && rng.bool() { Said::NotApplied } else { Said::Unknown };
        return false;
    }
    *store = way.store;
    call.said = match (call.ask, style / 2) {
        _ if is_lost => return false,
        (Ask::Peek, _) => Said::Count(way.counts.0),
        (Ask::Refund | Ask::Forget, _) => Said::Done,
        (_, 0) if !kind.policy => Said::Count(way.counts.1),
        (_, 1) if !kind.policy => Said::Remaining(call.windows[0].1.saturating_sub(way.counts.1)),
        _ if !way.allowed => Said::Refused(Some(nth).filter(|_| kind.policy && style > 1)),
        _ if nth + 1 < call.windows.len() => return true,
        _ => Said::Allowed,
    };
    let shows_end = style % 2 == 1 && call.ask == Ask::Attempt && !(kind.policy && way.allowed);
    call.reset_at = way.end.filter(|_| shows_end);
    false
}

pub(super) fn tamper(rng: &mut Rng, case: &mut Case) {
    let nth = rng.usize(..case.calls.len());
    let (call, by) = (&mut case.calls[nth], if rng.bool() { 1 } else { -1 });
    if let Some(reset_at) = call.reset_at.as_mut().filter(|_| rng.u8(..3) == 0) {
        return *reset_at = reset_at.saturating_add_signed(by * [1, 30_001, 60_000][rng.usize(..3)]);
    }
    call.said = match call.said {
        Said::Count(count) => Said::Count(count.saturating_add_signed(by)),
        Said::Remaining(count) => Said::Remaining(count.saturating_add_signed(by)),
        Said::Unknown | Said::Done => Said::NotApplied,
        _ if call.ask != Ask::Attempt => return,
        Said::Refused(_) if !case.kind.policy || rng.bool() => Said::Allowed,
        _ => Said::Refused(Some(rng.usize(..call.windows.len())).filter(|_| case.kind.policy && rng.bool())),
    };
    call.reset_at.take_if(|_| case.kind.policy && call.said == Said::Allowed);
}

fn window_of(length: u64) -> Window {
    *Window::ALL.iter().find(|window| window.length_ms() == length).unwrap()
}

fn as_step(kind: Kind, call: &Call, key: &str) -> Step {
    let op = match call.ask {
        Ask::Attempt if kind.policy => Op::Check,
        Ask::Attempt => Op::Hit,
        Ask::Peek => Op::Peek,
        Ask::Refund => Op::Refund,
        Ask::Forget => Op::Forget,
    };
    let mut caps = Caps::default();
    call.windows.iter().for_each(|&(length, cap)| caps.set(window_of(length), Some(cap as u32)));
    Step {
        cost: call.cost,
        policy: (op == Op::Check).then_some(caps),
        ..Step::new(op, &key.into(), call.now)
    }
}

fn as_outcome(call: &Call) -> Outcome {
    let number = |number: u64| Some((number as f64).into());
    let nothing = Answer { reset_at: call.reset_at.and_then(number), ..Answer::default() };
    let named =
        |nth: usize| Named { window: Some(window_of(call.windows[nth].0)), limit: None, reset_in_ms: None };
    Outcome::Answered(match call.said {
        Said::Count(count) => Answer { count: number(count), ..nothing },
        Said::Remaining(count) => Answer { remaining: number(count), ..nothing },
        Said::Allowed => Answer { allowed: Some(true), ..nothing },
        Said::Refused(by) => Answer { allowed: Some(false), refusal: by.map(named), ..nothing },
        Said::Done => nothing,
        Said::NotApplied | Said::Unknown => {
            return Outcome::Failed { message: "lost".into(), may_have_applied: call.said == Said::Unknown };
        }
    })
}

pub(super) fn as_run(case: &Case) -> (Run, SubjectInfo) {
    let (kind, mut info) = (case.kind, SubjectInfo::new("test", Driver::Futures));
    info.profile = Profile::new()
        .anchor(if kind.first_hit { Anchor::FirstHit } else { Anchor::Epoch })
        .boundary(if kind.old_boundary { Boundary::Old } else { Boundary::New })
        .charges(if kind.charges_all { Charges::All } else { Charges::Admitted })
        .capacity(1);
    kind.policy.then(|| info.offer(Ability::Policy));

    let first = &case.calls[0];
    let other = case.crowded_at.map(|start| Call {
        ask: Ask::Attempt,
        start,
        end: start + 1,
        said: Said::Unknown,
        ..first.clone()
    });
    let mut calls: Vec<(&Call, u32)> = case.calls.iter().map(|call| (call, 0)).collect();
    calls.extend(other.iter().map(|call| (call, 1)));
    calls.sort_by_key(|(call, _)| call.start);
    let steps = calls.iter().map(|&(call, key)| as_step(kind, call, ["a", "b"][key as usize])).collect();
    let as_record = |(step, (call, key)): (u32, (&Call, u32))| {
        let (now, latest, ticks, outcome) = (call.now, call.latest, call.start..call.end, as_outcome(call));
        Record { step, key, now, latest, began_ms: 0, ended_ms: 0, ticks, applied: 0..0, outcome }
    };
    let scenario = Arc::new(Scenario::new(60_000, first.windows[0].1, steps));
    let history = History { records: (0..).zip(calls).map(as_record).collect(), ..History::default() };
    (Run { keys: Keys::of(&scenario), scenario, history }, info)
}

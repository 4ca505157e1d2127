//! The judge against a brute-force one that shares no code with it, on small generated histories.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use ratetwin_limiter::Window;

use super::operation::Reading;
use super::search::{BUDGET, Finding, Search};
use super::{Evidence, answers, judge};
use crate::history::{History, Record, Run};
use crate::reply::{Answer, Named, Outcome};
use crate::rule::Rules;
use crate::scenario::{Caps, Keys, Op, Scenario, Step};
use crate::traits::{Driver, Traits};
use crate::{Ability, Anchor, Charges, Profile, Rule};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Said {
    Count(u64),
    Allowed,
    /// By the call's window with this number.
    Refused(usize),
    NotApplied,
    Unknown,
}

#[derive(Clone, Debug)]
struct Attempt {
    now: u64,
    cost: u64,
    /// Lengths and caps.
    windows: Vec<(u64, u64)>,
    start: u32,
    end: u32,
    said: Said,
}

#[derive(Clone, Copy, Debug)]
struct Kind {
    policy: bool,
    first_hit: bool,
    charges_all: bool,
}

/// By length and window number: when the window began, and its count.
type Counts = BTreeMap<(u64, u64), (u64, u64)>;

/// Takes one window's step. Gives the count after it and whether it was allowed.
fn step(kind: Kind, counts: &mut Counts, attempt: &Attempt, window: usize) -> (u64, bool) {
    let (length, cap) = attempt.windows[window];
    let number = if kind.first_hit { 0 } else { attempt.now / length };
    let (began, count) = counts.entry((length, number)).or_insert((attempt.now, 0));
    if kind.first_hit && attempt.now >= *began + length {
        (*began, *count) = (attempt.now, 0);
    }
    let allowed = *count + attempt.cost <= cap;
    if allowed || kind.charges_all {
        *count += attempt.cost;
    }
    (*count, allowed)
}

/// Tries every interleaving. `next` holds each attempt's next window, or `None` once it is over.
fn brute_force(kind: Kind, attempts: &[Attempt], next: &[Option<usize>], counts: &Counts) -> bool {
    let is_owed = |index: usize| next[index].is_some() && attempts[index].said != Said::Unknown;
    if !(0..attempts.len()).any(is_owed) {
        return true;
    }
    attempts.iter().enumerate().any(|(index, attempt)| {
        let must_wait =
            (0..attempts.len()).any(|other| is_owed(other) && attempts[other].end < attempt.start);
        let Some(window) = next[index].filter(|_| !must_wait) else { return false };
        let mut counts = counts.clone();
        let (count, allowed) = step(kind, &mut counts, attempt, window);
        let fits = match attempt.said {
            Said::Count(said) => said == count,
            Said::Allowed => allowed,
            Said::Refused(refusing) => allowed == (window < refusing),
            Said::NotApplied | Said::Unknown => true,
        };
        let mut next = next.to_vec();
        next[index] = Some(window + 1).filter(|&window| allowed && window < attempt.windows.len());
        fits && brute_force(kind, attempts, &next, &counts)
    })
}

/// Plays attempts honestly in a random interleaving, losing some replies.
fn play(
    rng: &mut Rng,
    kind: Kind,
    calls: usize,
    lanes: usize,
    windows: &mut dyn FnMut(&mut Rng) -> Vec<(u64, u64)>,
) -> Vec<Attempt> {
    let (mut attempts, mut open) = (Vec::<Attempt>::new(), Vec::<(usize, usize)>::new());
    let (mut counts, mut now, mut tick) = (Counts::new(), 0, 0);
    let shows_counts = !kind.policy && kind.charges_all && rng.bool();
    while attempts.len() < calls || !open.is_empty() {
        tick += 1;
        if attempts.len() < calls && open.len() < lanes && (open.is_empty() || lanes >= calls || rng.bool()) {
            now += if lanes >= calls { 0 } else { [0, 0, 0, 30_000, 60_000][rng.usize(..5)] };
            let cost = if kind.charges_all { rng.u64(1..=2) } else { 1 };
            open.push((attempts.len(), 0));
            attempts.push(Attempt {
                now,
                cost,
                windows: windows(rng),
                start: tick,
                end: 0,
                said: Said::Unknown,
            });
            continue;
        }
        let (index, window) = open.swap_remove(rng.usize(..open.len()));
        let attempt = &mut attempts[index];
        attempt.end = tick;
        if rng.u8(..12) == 0 {
            attempt.said = if window == 0 && rng.bool() { Said::NotApplied } else { Said::Unknown };
            continue;
        }
        attempt.said = match step(kind, &mut counts, attempt, window) {
            _ if rng.u8(..8) == 0 => Said::Unknown,
            (count, _) if shows_counts => Said::Count(count),
            (_, false) => Said::Refused(window),
            _ if window + 1 == attempt.windows.len() => Said::Allowed,
            _ => {
                open.push((index, window + 1));
                continue;
            }
        };
    }
    attempts
}

fn window_of(length: u64) -> Window {
    *Window::ALL.iter().find(|window| window.length_ms() == length).unwrap()
}

fn as_run(kind: Kind, attempts: &[Attempt]) -> (Run, Traits) {
    let mut traits = Traits::new("test", Driver::Futures);
    traits.profile = Profile::new()
        .anchor(if kind.first_hit { Anchor::FirstHit } else { Anchor::Epoch })
        .charges(if kind.charges_all { Charges::All } else { Charges::Admitted });
    kind.policy.then(|| traits.offer(Ability::Policy));
    let as_step = |attempt: &Attempt| {
        let mut caps = Caps::default();
        attempt.windows.iter().for_each(|&(length, cap)| caps.set(window_of(length), Some(cap as u32)));
        let plain = Step::new(if kind.policy { Op::Check } else { Op::Hit }, &"a".into(), attempt.now);
        Step { cost: attempt.cost, policy: kind.policy.then_some(caps), ..plain }
    };
    let as_record = |(step, attempt): (u32, &Attempt)| {
        let failed = |may_have_applied| Outcome::Failed { message: "lost".into(), may_have_applied };
        let outcome = match attempt.said {
            Said::Count(count) => {
                Outcome::Answered(Answer { count: Some((count as f64).into()), ..Answer::default() })
            }
            Said::Allowed => Outcome::Answered(Answer { allowed: Some(true), ..Answer::default() }),
            Said::Refused(window) => {
                let named = Named {
                    window: Some(window_of(attempt.windows[window].0)),
                    limit: None,
                    retry_after_ms: None,
                };
                Outcome::Answered(Answer {
                    allowed: Some(false),
                    refusal: kind.policy.then_some(named),
                    ..Answer::default()
                })
            }
            Said::NotApplied => failed(false),
            Said::Unknown => failed(true),
        };
        let (now, ticks) = (attempt.now, attempt.start..attempt.end);
        Record { step, key: 0, now, latest: now, began_ms: now, ended_ms: now, ticks, applied: 0..0, outcome }
    };
    let scenario =
        Arc::new(Scenario::new(60_000, attempts[0].windows[0].1, attempts.iter().map(as_step).collect()));
    let history = History { records: (0..).zip(attempts).map(as_record).collect(), ..History::default() };
    (Run { keys: Keys::of(&scenario), scenario, history }, traits)
}

/// `None` when the judge is out of budget.
fn is_explained(kind: Kind, attempts: &[Attempt]) -> Option<bool> {
    let (run, traits) = as_run(kind, attempts);
    let judgement = judge(&run, &traits, Rules::default().with(Rule::NoUnprovokedError));
    (!judgement.out_of_budget).then_some(judgement.violations.is_empty())
}

/// The judge turns to this search only on histories that are too large for brute force.
fn is_explained_window_by_window(kind: Kind, attempts: &[Attempt]) -> bool {
    let ((run, traits), mut operations) = (as_run(kind, attempts), Vec::new());
    let evidence = Evidence::new(&run, &traits);
    (0..attempts.len()).for_each(|index| evidence.operations(index, Reading::default(), 0, &mut operations));
    matches!(Search::window_by_window(&operations).unwrap().run(BUDGET, None), Finding::Explained)
}

fn tamper(rng: &mut Rng, attempts: &mut [Attempt]) {
    let attempt = &mut attempts[rng.usize(..attempts.len())];
    attempt.said = match attempt.said {
        Said::Count(count) => Said::Count(if rng.bool() { count + 1 } else { count - 1 }),
        Said::Unknown => Said::NotApplied,
        Said::Refused(_) if rng.bool() => Said::Allowed,
        _ => Said::Refused(rng.usize(..attempt.windows.len())),
    };
}

#[test]
fn the_judge_agrees_with_brute_force() {
    let mut verdicts = [0, 0];
    for seed in 0..30_000 {
        let rng = &mut Rng::with_seed(seed);
        let policy = rng.bool();
        let kind = Kind { policy, first_hit: rng.u8(..3) == 0, charges_all: !policy && rng.bool() };
        let (limit, calls, lanes) = (rng.u64(1..=3), rng.usize(1..=6), rng.usize(1..=3));
        let mut windows = |rng: &mut Rng| {
            let lengths: &[u64] =
                [&[60_000, 600_000][..], &[60_000], &[600_000], &[60_000, 600_000, 3_600_000]]
                    [rng.usize(..4)];
            if policy {
                lengths.iter().map(|&length| (length, rng.u64(1..=3))).collect()
            } else {
                vec![(60_000, limit)]
            }
        };
        let mut attempts = play(rng, kind, calls, lanes, &mut windows);
        let is_honest = rng.u8(..4) == 0;
        (!is_honest).then(|| tamper(rng, &mut attempts));

        let next: Vec<_> =
            attempts.iter().map(|attempt| (attempt.said != Said::NotApplied).then_some(0)).collect();
        let expected = brute_force(kind, &attempts, &next, &Counts::new());
        assert!(expected || !is_honest, "seed {seed}: brute force refutes an honest history");
        assert_eq!(is_explained(kind, &attempts), Some(expected), "seed {seed}: {kind:?} {attempts:#?}");
        assert_eq!(is_explained_window_by_window(kind, &attempts), expected, "seed {seed}: {attempts:#?}");
        verdicts[usize::from(expected)] += 1;
    }
    assert!(verdicts.iter().all(|&count| count > 8_000), "both verdicts must be common: {verdicts:?}");
}

#[test]
fn sixteen_overlapping_calls_with_lost_replies_are_judged_either_way() {
    let mut refuted = 0;
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let kind = Kind { policy: seed % 2 == 0, first_hit: false, charges_all: seed % 2 == 1 };
        let lengths = &Window::ALL[..if kind.policy { rng.usize(1..=6) } else { 1 }];
        let policy: Vec<_> = lengths.iter().map(|window| (window.length_ms(), rng.u64(3..=14))).collect();
        let mut attempts = play(rng, kind, 16, 16, &mut |_| policy.clone());
        assert_eq!(is_explained(kind, &attempts), Some(true), "seed {seed}");

        (0..3).for_each(|_| tamper(rng, &mut attempts));
        let verdict = is_explained(kind, &attempts);
        assert!(verdict.is_some(), "seed {seed} ran out of budget: {attempts:?}");
        refuted += usize::from(verdict == Some(false));
    }
    assert!(refuted > 100, "only {refuted} tampered histories were refuted");
}

#[test]
fn a_search_that_runs_out_says_so_and_blames_nobody() {
    let kind = Kind { policy: false, first_hit: false, charges_all: true };
    let lost = |cost: u64| Attempt {
        now: 0,
        cost: 1 << cost,
        windows: vec![(60_000, 1)],
        start: 0,
        end: 0,
        said: Said::Unknown,
    };
    let mut attempts: Vec<Attempt> =
        (1..=12).map(lost).chain([Attempt { said: Said::Count(2), ..lost(0) }]).collect();
    (0..)
        .step_by(2)
        .zip(&mut attempts)
        .for_each(|(tick, attempt)| (attempt.start, attempt.end) = (tick, tick + 1));
    let (run, traits) = as_run(kind, &attempts);

    let starved = answers::check(&Evidence::new(&run, &traits), Rules::default(), 0);
    assert!(starved.out_of_budget && starved.violations.is_empty(), "{starved:?}");
    assert_eq!(is_explained(kind, &attempts), Some(false), "no even costs and a 1 add up to 2");
}

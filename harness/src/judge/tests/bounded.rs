//! The search against brute force on every algorithm, and on each way of charging a policy.
//!
//! Both ask the same twin about a single step, since its own tests check that against a restatement.

use std::collections::HashSet;
use std::sync::Arc;

use fastrand::Rng;
use ratetwin_reference::model::{self, Answer, Model, Op, When};
use ratetwin_reference::registry::{State, Twin};

use super::cases::{Shape, as_run, play, tamper};
use super::oracle::{Ask, Call, Case, Kind, Said};
use crate::history::Run;
use crate::info::SubjectInfo;
use crate::judge::operation::Reading;
use crate::judge::search::{BUDGET, Conclusion, Search};
use crate::judge::{Evidence, answers};
use crate::rule::Rules;
use crate::{Ability, Algorithm, Anchor, Charges, PolicyCharges, Profile, Reply, Starts};

const MOVES: &[i64] =
    &[0, 0, 0, 0, 1, 2, 19_999, 20_002, 30_000, 30_002, 59_998, 60_000, 60_002, -1, -30_000];

/// Unless a call is over, its next limit and whether one has refused it.
type Next = Option<(usize, bool)>;
type Progress = Vec<Next>;

struct BruteForce<'a> {
    calls: &'a [Call],
    twins: Vec<Twin>,
    charges: PolicyCharges,
    seen: HashSet<(Progress, Vec<State>)>,
}

impl BruteForce<'_> {
    /// Every list of states that can follow one limit's giving this verdict.
    fn after(&self, states: &[State], call: &Call, nth: usize, op: Op, allowed: bool) -> Vec<Vec<State>> {
        let opened_at = self.calls.iter().map(|call| call.now).min().unwrap();
        let at = When { now: call.now, latest_seen: call.latest, opened_at, ..When::default() };
        let hit = model::Call { op, cost: call.cost, at, answer: Answer::verdict(allowed) };
        let (mut first, mut all) = (states[nth].clone(), Vec::new());
        self.twins[nth].step(&mut first, &hit, &mut |other| all.push(other)).then(|| all.push(first));
        all.into_iter().map(|state| [&states[..nth], &[state], &states[nth + 1..]].concat()).collect()
    }

    fn moves(
        &self,
        states: &[State],
        call: &Call,
        (nth, was_refused): (usize, bool),
    ) -> Vec<(Next, Vec<State>)> {
        let (limits, over) = (self.twins.len(), |states| (None, states));
        if call.ask == Ask::Forget {
            return vec![over(self.twins.iter().map(Twin::start).collect())];
        }
        if self.charges == PolicyCharges::AllOrNothing {
            if let Said::Refused(by) = call.said {
                let named = (0..limits).filter(|&nth| by.is_none_or(|by| by == nth));
                return named
                    .flat_map(|nth| self.after(states, call, nth, Op::Peek, false))
                    .map(over)
                    .collect();
            }
            let admit = |all: Vec<Vec<State>>, nth| {
                all.iter().flat_map(|it| self.after(it, call, nth, Op::Hit, true)).collect()
            };
            return (0..limits).fold(vec![states.to_vec()], admit).into_iter().map(over).collect();
        }
        let mut moves = Vec::new();
        for allowed in [true, false] {
            let stops = !allowed && self.charges == PolicyCharges::InOrder;
            let (is_last, is_refused) = (stops || nth + 1 == limits, was_refused || !allowed);
            let fits = match call.said {
                Said::Allowed => allowed,
                Said::Refused(Some(by)) => {
                    if by == nth {
                        !allowed
                    } else {
                        !stops
                    }
                }
                Said::Refused(None) => is_refused || !is_last,
                // A check that a window stops has charged nothing there.
                _ => !stops || limits == 1,
            };
            let next = (!is_last).then_some((nth + 1, is_refused));
            moves.extend(
                self.after(states, call, nth, Op::Hit, allowed)
                    .into_iter()
                    .filter(|_| fits)
                    .map(|it| (next, it)),
            );
        }
        moves
    }

    fn explains(&mut self, next: Progress, states: Vec<State>) -> bool {
        let calls = self.calls;
        let owed =
            (0..calls.len()).filter(|&index| next[index].is_some() && calls[index].said != Said::Unknown);
        let Some(first_end) = owed.map(|index| calls[index].end).min() else { return true };
        let may_go = |&index: &usize| next[index].is_some() && calls[index].start < first_end;
        self.seen.insert((next.clone(), states.clone()))
            && (0..calls.len()).filter(may_go).any(|index| {
                self.moves(&states, &calls[index], next[index].unwrap()).into_iter().any(|(own, states)| {
                    self.explains([&next[..index], &[own], &next[index + 1..]].concat(), states)
                })
            })
    }
}

fn declaring(case: &Case, profile: Profile, bucket_size: u64, block_ms: Option<u64>) -> (Run, SubjectInfo) {
    let (mut run, mut info) = as_run(case);
    info.profile = profile;
    block_ms.inspect(|_| info.offer(Ability::Block));
    let scenario = Arc::make_mut(&mut run.scenario);
    (scenario.bucket_size, scenario.block_ms) = (Some(bucket_size), block_ms);
    (run, info)
}

/// A fixed window's answers, as bare verdicts. Other twins find some of them right and some wrong.
fn verdicts(rng: &mut Rng, policy: bool, lands_late: bool) -> Case {
    let lengths = &[60_000, 600_000, 3_600_000][..if policy { rng.usize(2..=3) } else { 1 }];
    let shape = Shape {
        kind: Kind { policy, charges_all: !policy, ..Kind::default() },
        policies: vec![lengths.iter().map(|&length| (length, rng.u64(1..=3))).collect()],
        calls: rng.usize(2..=6),
        lanes: rng.usize(1..=3),
        moves: MOVES,
        has_other_calls: rng.u8(..4) == 0,
        ..Shape::default()
    };
    let mut case = play(rng, &shape);
    rng.bool().then(|| tamper(rng, &mut case));
    case.calls.retain(|call| matches!(call.ask, Ask::Attempt | Ask::Forget));
    let starts = Vec::from_iter(case.calls.iter().map(|call| (call.start, call.now)));
    for call in &mut case.calls {
        call.said = match call.said {
            Said::Count(count) if count > call.windows[0].1 => Said::Refused(None),
            Said::Remaining(0) if rng.bool() => Said::Refused(None),
            Said::Count(_) | Said::Remaining(_) => Said::Allowed,
            _ if call.ask == Ask::Attempt && rng.u8(..10) == 0 => Said::Unknown,
            said => said,
        };
        // A call sees the clock move on for as long as its request is on its way.
        let end = if lands_late && call.said == Said::Unknown { u32::MAX } else { call.end };
        let seen = starts.iter().filter(|&&(start, _)| start < end).map(|&(_, now)| now);
        (call.latest, call.reset_at) = (seen.fold(call.latest, u64::max), None);
    }
    case
}

#[test]
fn the_judge_agrees_with_brute_force_on_every_design() {
    let designs = [false, true].map(|policy| Profile::new().designs(policy));
    let mut counts = designs.each_ref().map(|designs| vec![[0, 0]; designs.len()]);
    for seed in 0..crate::sweep(8_000, 30_000) {
        let (rng, policy) = (&mut Rng::with_seed(seed), usize::from(seed % 2 == 0));
        let (case, design) = (verdicts(rng, policy == 1, seed % 4 < 2), rng.usize(..designs[policy].len()));
        let Some(first) = case.calls.iter().position(|call| call.ask == Ask::Attempt) else { continue };
        let (profile, block_ms) =
            (designs[policy][design], (policy == 0 && rng.u8(..4) == 0).then_some(30_000));
        let (run, info) = declaring(&case, profile, rng.u64(1..=3), block_ms);
        let evidence = Evidence::new(&run, &info);

        let twins = Vec::from_iter(evidence.limits(&evidence.records[first]).map(|limit| limit.twin));
        let start = twins.iter().map(Twin::start).collect();
        let next =
            case.calls.iter().map(|call| (call.said != Said::NotApplied).then_some((0, false))).collect();
        let charges = profile.policy_charges;
        let expected =
            BruteForce { calls: &case.calls, twins, charges, seen: HashSet::new() }.explains(next, start);

        let judgement = answers::check(&evidence, Rules::default(), BUDGET);
        let context = || format!("seed {seed}: {:?}\n{}{:#?}", info.declared(), run.scenario, case.calls);
        assert!(
            !judgement.out_of_budget && judgement.violations.is_empty() == expected,
            "{expected} {}",
            context()
        );
        counts[policy][design][usize::from(expected)] += 1;

        // The judge widens only when a history is too large for brute force. It takes each lost hit to
        // have landed by the latest time that its call is known to have seen.
        let operations =
            (0..case.calls.len()).flat_map(|index| evidence.operations(index, Reading::default()));
        let operations = Vec::from_iter(operations);
        if let Some(widened) =
            Search::new(&operations, u32::MAX).widened().filter(|_| expected && seed % 4 < 2)
        {
            assert!(matches!(widened.run(BUDGET, None), Conclusion::Explained), "widened {}", context());
        }
    }
    assert!(
        counts.iter().flatten().flatten().all(|&count| count >= crate::sweep(1, 5)),
        "both verdicts must come up: {counts:?}"
    );
}

#[test]
fn thirty_lost_replies_at_different_times_are_judged_either_way() {
    let call = |nth: u32, cost, said| {
        let (now, windows) = (1_000 + u64::from(nth) * 37, vec![(60_000, 40)]);
        let (start, end) = (2 * nth, 2 * nth + 1);
        Call { ask: Ask::Attempt, now, latest: now, cost, windows, start, end, said, reset_at: None }
    };
    let designs = Profile::new().designs(false);
    for profile in
        designs.into_iter().filter(|it| it.starts != Some(Starts::Empty)).step_by(crate::sweep(3, 1))
    {
        for block_ms in [None, Some(600_000)] {
            let is_explained = |endings: &[(u64, Said)]| {
                let lost = (0..30).map(|nth| call(nth, 1, Said::Unknown));
                let calls = lost
                    .chain((30..).zip(endings).map(|(nth, &(cost, said))| call(nth, cost, said)))
                    .collect();
                let (run, info) = declaring(&Case { calls, ..Case::default() }, profile, 40, block_ms);
                let judgement = answers::check(&Evidence::new(&run, &info), Rules::default(), BUDGET);
                (!judgement.out_of_budget).then_some(judgement.violations.is_empty())
            };
            let (allowed, refused, design) = (Said::Allowed, Said::Refused(None), profile.design_in_words());
            assert_eq!(is_explained(&[(15, allowed), (10, refused)]), Some(true), "{design} {block_ms:?}");
            assert_eq!(is_explained(&[(40, allowed)]), Some(true), "{design} {block_ms:?}");
            // These do not widen, so refuting would take every order.
            if block_ms.is_none() && !(profile.is_fixed_window() && profile.anchor == Anchor::FirstHit) {
                assert_eq!(is_explained(&[(5, refused)]), Some(false), "{design}");
                assert_eq!(is_explained(&[(30, allowed); 3]), Some(false), "{design}");
            }
        }
    }
}

/// Whether so many hits at 1 ms, which all overlap and took effect in a shuffled order, are explained with no search.
fn explains_burst(
    profile: Profile,
    (limit, window_ms): (u64, u64),
    hits: u32,
    nth: impl Fn(u64) -> Reply,
) -> bool {
    let mut order = Vec::from_iter(0..hits.into());
    Rng::with_seed(1).shuffle(&mut order);
    let call = |start| {
        let (windows, end, said) = (vec![(60_000, limit)], hits + start, Said::Allowed);
        Call { ask: Ask::Attempt, now: 1, latest: 1, cost: 1, windows, start, end, said, reset_at: None }
    };
    let case = Case { calls: (0..hits).map(call).collect(), ..Case::default() };
    let (mut run, info) = declaring(&case, profile, limit, None);
    Arc::make_mut(&mut run.scenario).window_ms = window_ms;
    run.history.records.iter_mut().zip(order).for_each(|(record, place)| record.outcome = nth(place).0);
    let judgement = answers::check(&Evidence::new(&run, &info), Rules::default(), 0);
    !judgement.out_of_budget && judgement.violations.is_empty()
}

/// Where a token takes less than the slack, `remaining` has wide bounds, and nearly any order is legal at first.
#[test]
fn a_large_burst_is_explained_whatever_order_its_threads_took() {
    for window_ms in [10_u64, 60_000] {
        let reply = |nth: u64| {
            Reply::from(nth < 100)
                .remaining(99_u64.saturating_sub(nth))
                .retry_after_ms(window_ms.div_ceil(100))
        };
        assert!(explains_burst(Profile::new().algorithm(Algorithm::GCRA), (100, window_ms), 120, reply));
    }
}

#[test]
fn charged_refusals_that_differ_only_in_their_waits_are_not_interchangeable() {
    let counter = Profile::new().algorithm(Algorithm::SlidingCounter).charges(Charges::All);
    let reply = |nth: u64| Reply::from(nth == 0).retry_after_ms(120_000 - 60_000 / (nth + 1));
    assert!(explains_burst(counter, (1, 60_000), 30, reply));
}

//! The judge against a brute-force one that shares no code with it, on small generated histories.

mod bounded;
mod cases;
mod oracle;
mod other_model;

use cases::{Shape, as_run, play, tamper};
use fastrand::Rng;
use oracle::{Ask, Call, Case, Kind, Said};
use ratetwin_limiter::Window;

use super::operation::Reading;
use super::search::{BUDGET, Conclusion, Search};
use super::{Evidence, answers, judge};
use crate::rule::Rules;
use crate::{Rule, sweep};

const FORWARD: &[i64] = &[0, 0, 0, 0, 1, 29_999, 30_000, 30_000, 60_000];
const BOTH_WAYS: &[i64] = &[0, 0, 0, 1, -1, 30_000, -30_000, 60_000, -60_000, 120_000];

/// `None` when the judge is out of budget.
fn is_explained(case: &Case) -> Option<bool> {
    let (run, info) = as_run(case);
    let judgement = judge(&run, &info, Rules::default().with(Rule::NoUnprovokedError));
    (!judgement.out_of_budget).then_some(judgement.violations.is_empty())
}

/// Limit by limit, and with nothing landing late. The judge turns to these searches only on histories that are
/// too large for brute force.
fn is_explained_in_fewer_orders(case: &Case) -> (Option<bool>, bool) {
    let (run, info) = as_run(case);
    let evidence = Evidence::new(&run, &info);
    let on_key = (0..evidence.records.len()).filter(|&index| evidence.records[index].key == 0);
    let operations: Vec<_> =
        on_key.flat_map(|index| evidence.operations(index, Reading::default())).collect();
    let prompt: Vec<_> = operations.iter().map(|operation| evidence.prompt(operation)).collect();
    let explains = |search: Search<_>| matches!(search.run(BUDGET, None), Conclusion::Explained);
    let by_limit = Search::new(&operations, evidence.evicts_after).limit_by_limit().map(explains);
    (by_limit, explains(Search::new(&prompt, evidence.evicts_after)))
}

fn any_shape(rng: &mut Rng) -> Shape {
    let policy = rng.u8(..3) == 0;
    let kind =
        Kind { policy, first_hit: rng.bool(), old_boundary: rng.bool(), charges_all: !policy && rng.bool() };
    let lengths: &[&[u64]] = match policy {
        true => &[&[60_000, 600_000], &[60_000], &[600_000], &[60_000, 600_000, 3_600_000]],
        false => &[&[60_000]],
    };
    let with_caps = |lengths: &&[u64]| lengths.iter().map(|&length| (length, rng.u64(1..=3))).collect();
    Shape {
        kind,
        policies: lengths.iter().map(with_caps).collect(),
        calls: rng.usize(1..=6),
        lanes: rng.usize(1..=3),
        moves: if rng.bool() { FORWARD } else { BOTH_WAYS },
        is_skewed: rng.u8(..3) == 0,
        has_other_calls: rng.bool(),
        has_capacity: rng.u8(..3) == 0,
    }
}

#[test]
fn the_judge_agrees_with_brute_force() {
    let (seeds, mut verdicts) = (sweep(15_000, 60_000), [0, 0]);
    for seed in 0..seeds {
        let rng = &mut Rng::with_seed(seed);
        let shape = any_shape(rng);
        let (mut case, is_honest) = (play(rng, &shape), rng.u8(..4) == 0);
        (!is_honest).then(|| tamper(rng, &mut case));

        let expected = oracle::explains(&case);
        assert!(expected || !is_honest, "seed {seed}: brute force refutes an honest history: {case:#?}");
        assert_eq!(is_explained(&case), Some(expected), "seed {seed}: {case:#?}");
        let (by_limit, promptly) = is_explained_in_fewer_orders(&case);
        assert_ne!(by_limit, Some(!expected), "seed {seed}: {case:#?}");
        assert!(expected || !promptly, "seed {seed}: {case:#?}");
        verdicts[usize::from(expected)] += 1;
    }
    assert!(verdicts.iter().all(|&count| count > seeds / 4), "both verdicts must be common: {verdicts:?}");
}

#[test]
fn sixteen_overlapping_calls_with_lost_replies_are_judged_either_way() {
    let (seeds, mut refuted) = (sweep(12, 600), 0);
    for seed in 0..seeds {
        let rng = &mut Rng::with_seed(seed);
        let kind = Kind { policy: seed % 2 == 0, charges_all: seed % 2 == 1, ..Kind::default() };
        let lengths = &Window::ALL[..if kind.policy { rng.usize(1..=6) } else { 1 }];
        let policy = lengths.iter().map(|window| (window.length_ms(), rng.u64(3..=14))).collect();
        // Half of the cases spread their calls over a minute or two.
        let moves: &[i64] = if seed % 4 < 2 { &[] } else { &[0, 1, 1_000, 15_000] };
        let shape = Shape { kind, calls: 16, lanes: 16, policies: vec![policy], moves, ..Shape::default() };
        let mut case = play(rng, &shape);
        assert_eq!(is_explained(&case), Some(true), "seed {seed}");

        (0..3).for_each(|_| tamper(rng, &mut case));
        let verdict = is_explained(&case);
        assert!(verdict.is_some(), "seed {seed} ran out of budget: {case:?}");
        refuted += u64::from(verdict == Some(false));
    }
    assert!(refuted > seeds / 3, "only {refuted} tampered histories were refuted");
}

#[test]
fn a_search_that_runs_out_says_so_and_blames_nobody() {
    let call = |nth: u32, cost, said| {
        let (windows, start, end) = (vec![(60_000, 1)], 2 * nth, 2 * nth + 1);
        Call { ask: Ask::Attempt, now: 0, latest: 0, cost, windows, start, end, said, reset_at: None }
    };
    let lost = (0..12).map(|nth| call(nth, 2 << nth, Said::Unknown));
    let calls = lost.chain([call(12, 1, Said::Count(2))]).collect();
    let case = Case { kind: Kind { charges_all: true, ..Kind::default() }, calls, crowded_at: None };
    let (run, info) = as_run(&case);

    let starved = answers::check(&Evidence::new(&run, &info), Rules::default(), 0);
    assert!(starved.out_of_budget && starved.violations.is_empty(), "{starved:?}");
    assert_eq!(is_explained(&case), Some(false), "no even costs and a 1 add up to 2");
}

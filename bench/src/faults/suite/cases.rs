//! The suite's strategies.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::Union;
use ratetwin::__bare::{Bare, Method, Settings};
use ratetwin::{Ability, Policy, PolicyCharges, Window};

use super::spec::{Design, Spec};

const DAY_MS: u64 = 86_400_000;
const LONGEST_FILL_MS: u64 = 3_650 * DAY_MS;
const YEAR_2025_MS: u64 = 1_735_689_600_000;
const YEAR_2100_MS: u64 = 4_102_444_800_000;

#[derive(Clone, Debug)]
pub(super) struct Case {
    pub(super) settings: Settings,
    /// How far the second client's clock is behind the first's.
    pub(super) behind_ms: u64,
    /// A limiter's usual policy, and one that it is sometimes given.
    pub(super) policies: [Policy; 2],
    pub(super) keys: Vec<String>,
    /// The most calls in a run or a flood.
    pub(super) bulk: u64,
    pub(super) steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub(super) wait: Wait,
    pub(super) action: Action,
    /// Chooses the step's key, its client and its policy.
    pub(super) pick: u32,
}

/// How the clock moves before a step. An `i64` is a millisecond more or less.
#[derive(Clone, Copy, Debug)]
pub(super) enum Wait {
    Ms(u64),
    PartOfWindow(f64),
    Windows(u64, i64),
    /// The time that earns so many tokens.
    Tokens(u64, i64),
    /// To the end of the key's window or block, or to when its oldest hit leaves.
    ToEdge(i64),
    /// For as long as the key's last refusal said.
    AsTold,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Action {
    Hits(Amount),
    Costly(Amount),
    /// So many hits, with this part of a token's time between them.
    Poll(u64, f64),
    /// A hit whose clock has stepped back by this many windows.
    Late(f64),
    /// One hit on each of so many other keys.
    Flood(u64),
    /// So many hits from each of four callers at once.
    Together(u64),
    /// A hit and another call at once.
    Race(Method),
    Call(Method),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Amount {
    Exactly(u64),
    /// The most that a key can spend at once, plus this.
    All(i64),
    Part(f64),
}

/// From 1 to `most`, with each order of magnitude as likely as the next.
fn up_to(most: u64) -> impl Strategy<Value = u64> {
    (0.0..(most as f64).ln()).prop_map(|power| power.exp().round() as u64)
}

fn settings(spec: &Spec, store: &Bare) -> impl Strategy<Value = Settings> + use<> {
    let length = || {
        let round = select(&[1_000, 10_000, 60_000, 900_000, 3_600_000, DAY_MS][..]);
        prop_oneof![round, up_to(60 * DAY_MS)]
    };
    let amount = || prop_oneof![6 => 1..=5_u64, 3 => up_to(1_000), 1 => up_to(1_000_000)];
    let now = prop_oneof![1 => Just(0), 3 => YEAR_2025_MS..YEAR_2025_MS + 365 * DAY_MS, 1 => 0..YEAR_2100_MS];

    let (step, windows, limits) = (spec.window_step_ms, spec.windows_ms.clone(), spec.limits.clone());
    let (times, skew_ms, size_max) = (spec.times.clone(), spec.skew_ms, spec.bucket_size_max);
    let has_size = store.can(Ability::BucketSize) && matches!(spec.design, Design::Bucket(_));
    let clients = if store.can(Ability::Clients) { 2 } else { 1 };
    (length(), amount(), proptest::option::of(amount()), length(), now).prop_map(
        move |(window_ms, limit, size, block_ms, now)| {
            let limit = limit.clamp(*limits.start(), *limits.end());
            let window_ms =
                step * (window_ms / step).clamp(windows.start().div_ceil(step), windows.end() / step);
            let size_max = size_max.min(LONGEST_FILL_MS * limit / window_ms);
            Settings {
                window_ms,
                limit,
                bucket_size: if has_size { size.unwrap_or(limit).min(size_max) } else { limit },
                block_ms,
                clients,
                now: now.clamp(times.start() + skew_ms, *times.end()),
            }
        },
    )
}

/// A few neighbours from a pool of keys that look alike, and up to two of any text.
fn keys() -> impl Strategy<Value = Vec<String>> {
    let short = ["bob", "alice", "Alice", "alice ", "", "user:1", "user:10", "10.0.0.1", "10.0.0.2", "::1"];
    let long = ["a", "b"].map(|end| "x".repeat(1_000) + end);
    let pool = Vec::from_iter(short.map(String::from).into_iter().chain(long));
    let text = vec(any::<char>(), 0..16).prop_map(String::from_iter);
    (0..pool.len(), 1..=3_usize, vec(text, 0..=2)).prop_map(move |(first, count, texts)| {
        pool.iter().cycle().skip(first).take(count).cloned().chain(texts).collect()
    })
}

fn policy() -> impl Strategy<Value = Policy> {
    vec((select(Window::ALL), 1..=6_u64), 1..=3).prop_map(|caps| {
        caps.into_iter().fold(Policy::new(), |policy, (window, cap)| policy.with(window, cap))
    })
}

fn wait() -> impl Strategy<Value = Wait> {
    let nudge = || -1..=1_i64;
    prop_oneof![
        8 => Just(Wait::Ms(0)),
        2 => up_to(1_000).prop_map(Wait::Ms),
        3 => (0.0..1.0).prop_map(Wait::PartOfWindow),
        2 => (up_to(100), nudge()).prop_map(|(count, nudge)| Wait::Windows(count, nudge)),
        2 => (1..=3_u64, nudge()).prop_map(|(count, nudge)| Wait::Tokens(count, nudge)),
        4 => nudge().prop_map(Wait::ToEdge),
        1 => Just(Wait::AsTold),
        1 => (0..400 * DAY_MS).prop_map(Wait::Ms),
    ]
}

fn action(spec: &Spec, store: &Bare) -> impl Strategy<Value = Action> + use<> {
    let amount = || {
        let all = (-1..=1_i64).prop_map(Amount::All);
        prop_oneof![(2..=5_u64).prop_map(Amount::Exactly), all, (0.0..1.0).prop_map(Amount::Part)]
    };
    // Under `each`, checks that overlap may rightly be refused more often than in any one order.
    let races = store.can(Ability::Burst) && spec.design != Design::Policy(PolicyCharges::Each);
    let mut actions = vec![
        (true, 100, Just(Action::Hits(Amount::Exactly(1))).boxed()),
        (true, 25, amount().prop_map(Action::Hits).boxed()),
        (true, 8, (2..30_u64, 0.0..1.5).prop_map(|(count, gap)| Action::Poll(count, gap)).boxed()),
        (true, 1, up_to(20_000).prop_map(Action::Flood).boxed()),
        (store.can(Ability::Cost), 40, amount().prop_map(Action::Costly).boxed()),
        (spec.backward, 15, (0.0..2.5).prop_map(Action::Late).boxed()),
        (races, 10, up_to(100).prop_map(Action::Together).boxed()),
        (store.can(Ability::Reset), 4, Just(Action::Call(Method::Reset)).boxed()),
        (store.can(Ability::Size), 15, Just(Action::Call(Method::Size)).boxed()),
    ];
    for (ability, method) in
        [(Ability::Peek, Method::Peek), (Ability::Refund, Method::Refund), (Ability::Forget, Method::Forget)]
    {
        actions.push((store.can(ability), 15, Just(Action::Call(method)).boxed()));
        actions.push((
            store.can(ability) && store.can(Ability::Overlap),
            4,
            Just(Action::Race(method)).boxed(),
        ));
    }
    let offered = actions.into_iter().filter(|&(is_offered, ..)| is_offered);
    Union::new_weighted(offered.map(|(_, weight, action)| (weight, action)).collect())
}

pub(super) fn cases(spec: &Spec, store: &Bare) -> BoxedStrategy<Case> {
    let step = (wait(), action(spec, store), any::<u32>());
    let steps = vec(step.prop_map(|(wait, action, pick)| Step { wait, action, pick }), 1..40);
    let behind_ms = prop_oneof![Just(0), 0..=spec.skew_ms];
    let policies = match spec.design {
        Design::Policy(_) => [policy(), policy()].boxed(),
        _ => Just([Policy::new(); 2]).boxed(),
    };
    // Most faults need few calls, so most cases are kept quick.
    let bulk = prop_oneof![9 => Just(20), 1 => Just(u64::MAX)];
    (settings(spec, store), behind_ms, policies, keys(), bulk, steps)
        .prop_map(|(settings, behind_ms, policies, keys, bulk, steps)| Case {
            settings,
            behind_ms,
            policies,
            keys,
            bulk,
            steps,
        })
        .boxed()
}

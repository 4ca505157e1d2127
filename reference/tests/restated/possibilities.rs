//! The twins that must remember a choice, against a list of every plain limiter that could have answered so.

use std::collections::BTreeSet;
use std::fmt::Debug;

use fastrand::Rng;
use ratetwin_reference::model::{Answer, Call, Model, Settings};
use ratetwin_reference::registry::{State, Twin};
use ratetwin_reference::{Algorithm, Anchor, Charges};

use crate::{Fraction, gap_ms, pick, settings, whole};

/// One way in which a limiter can take a hit: its verdict, what then remains, and the limiter afterwards.
type Way<L> = (bool, u64, L);

/// Gives every hit each verdict. `is_exact` says that the twin accepts nothing that no limiter would do.
fn compare<L: Ord + Debug>(
    is_exact: bool,
    choose: impl Fn(&mut Rng) -> (Settings, Vec<L>),
    ways: impl Fn(&Settings, &L, u64, u64) -> Vec<Way<L>>,
) {
    let (mut refuted, mut excused) = (0, 0);
    for seed in 0..3_000 {
        let rng = &mut Rng::with_seed(seed);
        let (settings, limiters) = choose(rng);
        let (twin, mut limiters, mut now) =
            (Twin::new(settings), BTreeSet::from_iter(limiters), rng.u64(100..200));
        let (mut states, shows_remaining) = (vec![twin.start()], rng.bool());
        for _ in 0..16 {
            now += gap_ms(rng, &settings);
            let cost = pick(rng, &[1, 1, 1, 2, settings.limit, settings.limit + 1]);
            let all = Vec::from_iter(limiters.iter().flat_map(|limiter| ways(&settings, limiter, now, cost)));
            let after = |answer| {
                let mut next = Vec::<State>::new();
                for mut state in states.iter().cloned() {
                    let hit = Call { cost, answer, ..Call::hit_at(now) };
                    twin.step(&mut state, &hit, &mut |other| next.push(other)).then(|| next.push(state));
                }
                next
            };
            for allowed in [true, false] {
                let (is_possible, is_taken) =
                    (all.iter().any(|way| way.0 == allowed), !after(Answer::verdict(allowed)).is_empty());
                assert!(
                    is_taken == is_possible || (is_taken && !is_exact),
                    "seed {seed}: {settings:?} at {now}, cost {cost}, allowed {allowed}: {limiters:?} {states:?}"
                );
                refuted += u32::from(!is_taken);
                excused += u32::from(is_taken && !is_possible);
            }
            let &(allowed, left, _) = &all[rng.usize(..all.len())];
            states = after(Answer {
                remaining: shows_remaining.then_some(left as f64),
                ..Answer::verdict(allowed)
            });
            assert!(!states.is_empty(), "seed {seed}: {settings:?} at {now}, {left} left: {limiters:?}");
            let is_alike = |way: &Way<L>| way.0 == allowed && (!shows_remaining || way.1 == left);
            limiters = all.into_iter().filter(is_alike).map(|way| way.2).collect();
        }
    }
    assert!(refuted > 30_000 && excused * 100 < refuted, "{refuted} refuted, {excused} excused");
}

fn small(rng: &mut Rng, algorithm: Algorithm, anchor: Anchor) -> Settings {
    let (window_ms, limit) = (pick(rng, &[1, 2, 7, 12, 30]), rng.u64(1..=5));
    Settings { window_ms, limit, anchor, clock_slack_ms: 0, ..settings(rng, algorithm) }
}

fn charge(settings: &Settings, allowed: bool, cost: u64) -> u64 {
    if allowed || settings.charges == Charges::All { cost } else { 0 }
}

#[test]
fn the_per_key_grid() {
    let every_offset = |rng: &mut Rng| {
        let settings = small(rng, Algorithm::FixedWindow, Anchor::PerKey);
        (settings, Vec::from_iter((0..settings.window_ms).map(|offset| (offset, 0, 0))))
    };
    compare(true, every_offset, |settings, &(offset, window, count), now, cost| {
        let number = (now + offset) / settings.window_ms;
        let count = if number == window { count } else { 0 };
        let allowed = count + cost <= settings.limit;
        let count = count + charge(settings, allowed, cost);
        vec![(allowed, settings.limit.saturating_sub(count), (offset, number, count))]
    });
}

/// The twin does not learn from `remaining` which chain a refusal left, so it excuses a few more.
#[test]
fn the_sliding_counter_from_a_first_hit() {
    let new = |rng: &mut Rng| (small(rng, Algorithm::SlidingCounter, Anchor::FirstHit), vec![(0, 0, 0)]);
    compare(false, new, |settings, &held @ (start, current, previous), now, cost| {
        let (start, current, previous) = match (now - start) / settings.window_ms {
            0 => (start, current, previous),
            1 => (start + settings.window_ms, 0, current),
            _ => (now, 0, 0),
        };
        let share =
            (whole(1) - Fraction::new((now - start).into(), settings.window_ms.into())) * whole(previous);
        let mut ways = Vec::new();
        for used in [share.floor(), share.ceil()].map(|share| share.to_integer() as u64 + current) {
            let allowed = used + cost <= settings.limit;
            let charged = charge(settings, allowed, cost);
            let left = settings.limit.saturating_sub(used + charged);
            ways.push((allowed, left, (start, current + charged, previous)));
            ways.extend((charged == 0).then_some((allowed, left, held)));
        }
        ways
    });
}

#[test]
fn a_block_around_a_log() {
    let new = |rng: &mut Rng| {
        let settings = small(rng, Algorithm::SlidingLog, Anchor::Epoch);
        (
            Settings { block_ms: pick(rng, &[1, 5, settings.window_ms, 40]), ..settings },
            vec![(None, Vec::new())],
        )
    };
    compare(true, new, |settings, (barred_at, hits): &(Option<u64>, Vec<u64>), now, cost| {
        let (end, mut ways) = (barred_at.map_or(0, |start| start + settings.block_ms), Vec::new());
        ways.extend((now <= end).then(|| (false, 0, (*barred_at, hits.clone()))));
        let younger = |age_ms| hits.iter().filter(|&&at| now - at < age_ms).count() as u64;
        for used in (younger(settings.window_ms)..=younger(settings.window_ms + 1)).filter(|_| now >= end) {
            let allowed = used + cost <= settings.limit;
            let charged = charge(settings, allowed, cost);
            ways.push(if allowed || cost > settings.limit {
                let hits = [hits.clone(), vec![now; charged as usize]].concat();
                (allowed, settings.limit.saturating_sub(used + charged), (*barred_at, hits))
            } else {
                (false, 0, (Some(now), Vec::new()))
            });
        }
        ways
    });
}

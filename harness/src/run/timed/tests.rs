//! The runner and the judge on a simulated clock, where a machine can be as slow as a test likes.

use std::collections::HashMap;
use std::sync::Arc;

use fastrand::Rng;
use futures_util::FutureExt;

use super::*;
use crate::generate::Generator;
use crate::history::Run;
use crate::info::{Driver, ServiceClock, ServiceInfo};
use crate::judge::judge;
use crate::reply::Answer;
use crate::rule::Rules;
use crate::run::{Timeouts, Watch};
use crate::scenario::{Keys, Scenario};
use crate::{Ability, Algorithm, Anchor, KeyKind, Profile, Refill, Rule};

/// A limiter as how many more hits a key may make now, given the microseconds of its admitted hits so far.
type Left = fn(&Limiter, &[u64], u64) -> u64;

#[derive(Clone, Copy)]
struct Limiter {
    limit: u64,
    window_us: u64,
    /// Where this key's grid lies.
    phase_us: u64,
}

impl Limiter {
    fn since(&self, hits: &[u64], start: u64) -> u64 {
        self.limit.saturating_sub(hits.iter().filter(|&&at| at >= start).count() as u64)
    }

    /// A bucket that holds its limit, and has earned so many millionths of a token by any time.
    fn bucket(&self, hits: &[u64], now: u64, earned: impl Fn(u64) -> u64) -> u64 {
        let (full, mut last) = (self.limit * 1_000_000, hits.first().map_or(now, |&first| first));
        let mut refill =
            |level: u64, at: u64| full.min(level + earned(at) - earned(std::mem::replace(&mut last, at)));
        let level = hits.iter().fold(full, |level, &at| refill(level, at) - 1_000_000);
        refill(level, now) / 1_000_000
    }
}

fn designs() -> [(Profile, Left); 8] {
    let of = |algorithm| Profile::new().algorithm(algorithm);
    [
        (Profile::new(), |it, hits, now| it.since(hits, now - now % it.window_us)),
        (Profile::new().anchor(Anchor::PerKey), |it, hits, now| {
            it.since(hits, now - (now + it.phase_us) % it.window_us)
        }),
        (Profile::new().anchor(Anchor::FirstHit), |it, hits, now| {
            let opens = |start: u64, at: &u64| if *at >= start + it.window_us { *at } else { start };
            it.since(hits, hits.iter().chain([&now]).fold(0, opens))
        }),
        (of(Algorithm::SlidingLog), |it, hits, now| it.since(hits, now - it.window_us + 1)),
        (of(Algorithm::SlidingCounter), |it, hits, now| {
            let start = now - now % it.window_us;
            let previous = hits.iter().filter(|at| (start - it.window_us..start).contains(at)).count() as u64;
            it.since(hits, start).saturating_sub(previous * (start + it.window_us - now) / it.window_us)
        }),
        (of(Algorithm::TokenBucket), |it, hits, now| {
            it.bucket(hits, now, |at| at * it.limit * 1_000 / (it.window_us / 1_000))
        }),
        (of(Algorithm::TokenBucket).refill(Refill::Token), |it, hits, now| {
            it.bucket(hits, now, |at| (at + it.phase_us) * it.limit / it.window_us * 1_000_000)
        }),
        (of(Algorithm::TokenBucket).refill(Refill::Window), |it, hits, now| {
            it.bucket(hits, now, |at| (at + it.phase_us) / it.window_us * it.limit * 1_000_000)
        }),
    ]
}

struct Simulated {
    limiter: Limiter,
    left: Left,
    hits: HashMap<String, (u64, Vec<u64>)>,
    now_us: u64,
    longest_delay_us: u64,
    rng: Rng,
}

impl Simulated {
    /// Most delays are short, and a few are as long as the machine is slow.
    fn dawdle(&mut self) {
        let most_us = if self.rng.u8(..16) == 0 { self.longest_delay_us } else { self.longest_delay_us / 50 };
        self.now_us += self.rng.u64(50..=most_us + 50);
    }

    fn hit(&mut self, key: &str) -> Outcome {
        let (phase_us, hits) =
            self.hits.entry(key.into()).or_insert((self.rng.u64(..self.limiter.window_us), Vec::new()));
        let (limiter, now) = (Limiter { phase_us: *phase_us, ..self.limiter }, self.now_us);
        let is_allowed = (self.left)(&limiter, hits, now) > 0;
        hits.extend(is_allowed.then_some(now));
        let left = |after_ms: u64| (self.left)(&limiter, hits, now + 1_000 * after_ms);
        let wait_ms = (!is_allowed).then(|| (0..).step_by(1_000).find(|&ms| left(ms) > 0)).flatten();
        let [remaining, retry_after_ms] = [Some(left(0)), wait_ms].map(|it| it.map(|it| (it as f64).into()));
        Outcome::Answered(Answer {
            allowed: Some(is_allowed),
            remaining,
            retry_after_ms,
            ..Answer::default()
        })
    }
}

impl Timed for Simulated {
    fn now_ms(&self) -> u64 {
        self.now_us / 1_000
    }

    async fn approach(&mut self, at_ms: u64) {
        self.now_us = 1_000 * at_ms;
        self.dawdle();
    }

    async fn send(&mut self, calls: &[Call<'_>]) -> Vec<Outcome> {
        let mut outcomes = Vec::from_iter(calls.iter().map(|call| {
            self.dawdle();
            self.hit(call.key)
        }));
        self.dawdle();
        self.rng.shuffle(&mut outcomes);
        outcomes
    }
}

/// The first rule that a default campaign finds broken, if a limiter of `limit` is said to allow `told` in 2 s.
fn broken_rule(
    design: Profile,
    left: Left,
    [limit, told]: [u64; 2],
    longest_delay_us: u64,
    seed: u64,
) -> Option<Rule> {
    let mut info = SubjectInfo::new("simulated", Driver::Http);
    info.profile = design.retry_slack_ms(1_000).keys(KeyKind::Plain);
    info.service =
        Some(ServiceInfo { clock: ServiceClock::Real, may_lag: false, is_shared: true, key: String::new() });
    info.largest_case = Some(40);
    [Ability::Burst, Ability::Clients].into_iter().for_each(|ability| info.offer(ability));
    info.pin(&Scenario::new(2_000, told, Vec::new()));
    let (generator, mut rng) = (Generator::new(info.clone(), None), Rng::with_seed(seed));
    (0..info.cases()).find_map(|case| {
        let scenario = Arc::new(generator.case(seed, case));
        assert_eq!((scenario.validate(), scenario.fits(&info)), (Ok(()), Ok(())), "{scenario}");
        let (keys, watch, timeouts) = (Keys::of(&scenario), Watch::default(), Timeouts::default());
        let job = Job {
            scenario: &scenario,
            keys: &keys,
            start_ms: 0,
            watch: &watch,
            timeouts: &timeouts,
            is_patient: false,
        };
        let (limiter, now_us) =
            (Limiter { limit, window_us: 2_000_000, phase_us: 0 }, rng.u64(10_000_000..20_000_000));
        let mut subject =
            Simulated { limiter, left, hits: HashMap::new(), now_us, longest_delay_us, rng: rng.fork() };
        in_time(&job, &info, &mut subject).now_or_never().unwrap();
        let history = std::mem::take(&mut watch.journal().history);
        let judgement = judge(&Run { scenario, keys, history }, &info, Rules::default());
        assert!(!judgement.out_of_budget, "{design:?}, seed {seed}, case {case}");
        judgement.violations.first().map(|violation| violation.rule)
    })
}

#[test]
fn however_slow_the_machine_no_correct_limiter_is_blamed() {
    for seed in 0..crate::sweep(8, 300) {
        let (limit, longest_delay_us) =
            ([1, 3, 5, 20][seed as usize % 4], [0, 30_000, 400_000, 5_000_000, 100_000][seed as usize % 5]);
        for (design, left) in designs() {
            for design in [design.charges(crate::Charges::Admitted), Profile::new().algorithm(Algorithm::Any)]
            {
                assert_eq!(
                    broken_rule(design, left, [limit; 2], longest_delay_us, seed),
                    None,
                    "{design:?}, seed {seed}"
                );
            }
        }
    }
}

#[test]
fn a_limit_that_is_one_off_is_caught_even_as_any_on_a_busy_machine() {
    let any = Profile::new().algorithm(Algorithm::Any);
    for (seed, (_, left)) in (0..crate::sweep(8, 160)).zip(designs().into_iter().cycle()) {
        assert_eq!(broken_rule(any, left, [5, 4], 30_000, seed), Some(Rule::NoOverAdmission), "seed {seed}");
        assert_eq!(broken_rule(any, left, [5, 6], 30_000, seed), Some(Rule::NoFalseRefusal), "seed {seed}");
    }
}

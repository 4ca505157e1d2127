//! The twins whose least and most are a formula over the key's hits.

use fastrand::Rng;
use ratetwin_reference::model::{Answer, Call, Model, Op, Settings, When};
use ratetwin_reference::registry::Twin;
use ratetwin_reference::{Algorithm, Charges, Refill, Starts};

use crate::{Fraction, gap_ms, pick, settings, whole};

#[derive(Clone, Copy, Debug)]
struct Hit {
    /// Its own time, and the latest so far.
    time: (i128, i128),
    cost: i128,
    /// `None` if its reply was lost.
    allowed: Option<bool>,
    /// The least and the most that it met.
    met: (i128, i128),
}

#[derive(Clone, Copy, PartialEq)]
enum Bound {
    Least,
    Most,
}

struct Key {
    settings: Settings,
    hits: Vec<Hit>,
    now: (i128, i128),
}

fn cost(hits: &[Hit]) -> i128 {
    hits.iter().map(|hit| hit.cost).sum()
}

impl Key {
    fn numbers(&self) -> [i128; 4] {
        let Settings { window_ms, limit, bucket_size, clock_slack_ms, .. } = self.settings;
        [window_ms, limit, bucket_size, clock_slack_ms.into()].map(i128::from)
    }

    fn charged(&self, hits: &[Hit], bound: Bound) -> Vec<Hit> {
        let charges_all = self.settings.charges == Charges::All && self.settings.algorithm != Algorithm::Any;
        let is_charged =
            |hit: &Hit| hit.allowed.map_or(bound == Bound::Least, |allowed| allowed || charges_all);
        // A bucket notes the time of a cost that it can never hold.
        let is_noted = |hit: &Hit| {
            self.settings.algorithm == Algorithm::TokenBucket
                && bound == Bound::Least
                && hit.cost > self.largest_cost()
        };
        let charge = |&hit: &Hit| {
            if is_charged(&hit) { Some(hit) } else { is_noted(&hit).then_some(Hit { cost: 0, ..hit }) }
        };
        hits.iter().filter_map(charge).collect()
    }

    /// As short or as long as it can be.
    fn since(&self, time: (i128, i128), bound: Bound) -> i128 {
        let [.., slack] = self.numbers();
        if bound == Bound::Most { self.now.1 - time.0 + slack } else { self.now.0 - time.1 - slack }
    }

    /// The tokens earned since `time`. Each charge since may have been rounded by a microsecond, and so may T.
    fn earned(&self, time: (i128, i128), charges: usize, refill: Refill, bound: Bound) -> Fraction {
        let [window, limit, ..] = self.numbers();
        let microsecond = Fraction::new(if bound == Bound::Most { 1 } else { -1 }, 1_000);
        let token = Fraction::new(window, limit) - microsecond;
        if token <= whole(0) {
            return whole(i64::MAX);
        }
        let mut tokens = (whole(self.since(time, bound)) + microsecond * charges as i128) / token;
        if bound == Bound::Least && self.now.0 < self.now.1 {
            // The way back from the last charge is at the fastest rate.
            let behind =
                self.charged(&self.hits, bound).iter().fold(0, |most, hit| most.max(hit.time.1 - self.now.0));
            let shortest = (token + microsecond * 2).max(Fraction::new(1, 1_000 * limit));
            tokens += whole(behind) / token - whole(behind) / shortest;
        }
        let rounded = |steps: Fraction| if bound == Bound::Most { steps.ceil() } else { steps.floor() };
        match refill {
            Refill::Token => rounded(tokens),
            Refill::Window => rounded(tokens / limit) * limit,
            _ => tokens,
        }
    }

    fn full_bucket(&self, size: i128, refill: Refill, bound: Bound) -> i128 {
        let hits = self.charged(&self.hits, bound);
        let from = |nth: usize| {
            self.earned(hits[nth].time, hits.len() - nth, refill, bound) + size - cost(&hits[nth..])
        };
        (0..hits.len()).map(from).fold(whole(size), Fraction::min).floor().to_integer()
    }

    fn bucket(&self) -> (i128, i128) {
        let ([_, _, size, _], refill) = (self.numbers(), self.settings.refill);
        let [mut least, mut most] = [Bound::Least, Bound::Most].map(|it| self.full_bucket(size, refill, it));
        if self.settings.starts == Starts::Empty {
            let level = |time, later: &[Hit], bound| {
                (self.earned(time, later.len(), refill, bound) - cost(later)).floor().to_integer()
            };
            most = most.min(level((0, 0), &self.charged(&self.hits, Bound::Most), Bound::Most));
            let may_be_new =
                |before: &[Hit], most| most == size || before.iter().all(|hit| hit.allowed.is_none());
            for (nth, hit) in self.hits.iter().enumerate() {
                let later = self.charged(&self.hits[nth + 1..], Bound::Least);
                if may_be_new(&self.hits[..nth], hit.met.1) {
                    least = least.min(level(hit.time, &later, Bound::Least));
                }
            }
            if may_be_new(&self.hits, most) {
                return (least.min(0), most);
            }
        }
        // Time that runs forward takes no window's tokens back.
        if refill == Refill::Window
            && self.now.0 == self.now.1
            && let Some(last) = self.hits.last()
        {
            least = least.max(last.met.0 - if last.allowed == Some(false) { 0 } else { last.cost });
        }
        (least, most)
    }

    fn log(&self, bound: Bound) -> i128 {
        let [window, limit, ..] = self.numbers();
        let mut hits = self.charged(&self.hits, bound);
        hits.retain(|hit| self.since(hit.time, bound) < window + i128::from(bound == Bound::Least));
        limit - cost(&hits)
    }

    fn counter(&self, bound: Bound) -> i128 {
        let [window, limit, _, slack] = self.numbers();
        let number = |time: i128| Fraction::new(time, window).floor().to_integer();
        if bound == Bound::Most && number(self.now.0) < number(self.now.1) {
            return limit;
        }
        let now = if bound == Bound::Most { self.now.1 + slack } else { self.now.0 - slack };
        let (mut current, mut previous) = (0, 0);
        for hit in self.charged(&self.hits, bound) {
            match number(now)
                - number(if bound == Bound::Most { hit.time.0 - slack } else { hit.time.1 + slack })
            {
                ..=0 => current += hit.cost,
                1 => previous += hit.cost,
                _ => {}
            }
        }
        let share = (whole(number(now) + 1) - Fraction::new(now, window)) * previous;
        limit - current - if bound == Bound::Most { share.floor() } else { share.ceil() }.to_integer()
    }

    fn any(&self) -> (i128, i128) {
        let [window, limit, size, slack] = self.numbers();
        let (smaller, larger, microsecond) = (size.min(limit), size.max(limit), Fraction::new(1, 1_000));
        let memory = (whole(window) + microsecond * limit).ceil() * (Fraction::new(larger, limit).ceil() + 1);
        let mut recent = self.hits.clone();
        recent.retain(|hit| whole(self.since(hit.time, Bound::Least)) <= memory);
        // A bucket's last tokens, in a burst within the slack, are a tie.
        let doubt = microsecond + self.now.1 - self.now.0 + slack;
        let tie = (doubt / (Fraction::new(window, limit) + microsecond)).ceil().to_integer().min(larger);
        let is_burst = self.hits.iter().any(|hit| self.since(hit.time, Bound::Least) <= 0);
        let least = smaller - cost(&recent) - if is_burst { tie } else { 0 };
        (least, self.full_bucket(larger, Refill::Window, Bound::Most))
    }

    fn largest_cost(&self) -> i128 {
        let [_, limit, size, _] = self.numbers();
        match self.settings.algorithm {
            Algorithm::TokenBucket => size,
            Algorithm::Any => size.max(limit),
            _ => limit,
        }
    }

    fn over_time(&self) -> (i128, i128) {
        match self.settings.algorithm {
            Algorithm::TokenBucket => self.bucket(),
            Algorithm::SlidingLog => (self.log(Bound::Least), self.log(Bound::Most)),
            Algorithm::SlidingCounter => (self.counter(Bound::Least), self.counter(Bound::Most)),
            _ => self.any(),
        }
    }

    fn may_spend(&self) -> (i128, i128) {
        let (least, most) = self.over_time();
        let mut instant = self.hits.clone();
        instant.retain(|hit| hit.allowed == Some(true) && hit.time == self.now && hit.time.0 == hit.time.1);
        let least = least.max((i64::MIN / 2).into());
        let most = most.min(self.largest_cost() - cost(&instant));
        (least.min(most), most)
    }
}

fn agrees_with_its_restatement(algorithm: Algorithm) {
    // Hits that had to be allowed, that had to be refused, and that could go either way.
    let mut kinds = [0; 3];
    for seed in 0..3_000 {
        let rng = &mut Rng::with_seed(seed);
        let settings = settings(rng, algorithm);
        let (twin, mut key) = (Twin::new(settings), Key { settings, hits: Vec::new(), now: (0, 0) });
        let (mut state, mut latest_seen, is_orderly) = (twin.start(), 0, rng.bool());
        for _ in 0..24 {
            latest_seen += gap_ms(rng, &settings);
            let behind_ms = if is_orderly || rng.u8(..4) > 0 { 0 } else { gap_ms(rng, &settings) };
            let at = When { now: latest_seen.saturating_sub(behind_ms), latest_seen, ..When::default() };
            key.now = (at.now.into(), latest_seen.into());

            let (bounds, (least, most)) = (twin.may_spend(&state, &at), key.may_spend());
            let context = || format!("seed {seed}: {settings:?} at {:?} after {:?}", key.now, key.hits);
            assert!(
                (bounds.least.into(), bounds.most.into()) == (least, most),
                "{bounds:?}, not {least} to {most}; {}",
                context()
            );

            let cost = pick(rng, &[1, 1, 1, 2, least, least + 1, most, most + 1]).max(1);
            let hit = |answer| Call { op: Op::Hit, cost: cost as u64, at, answer };
            for (allowed, is_legal) in [(true, cost <= most), (false, cost > least)] {
                let is_taken = twin.step(&mut state.clone(), &hit(Answer::verdict(allowed)), &mut drop);
                assert!(is_taken == is_legal, "cost {cost}, allowed {allowed}; {}", context());
            }
            kinds[usize::from(cost > least) + usize::from(cost > most)] += 1;

            let is_lost = !is_orderly && rng.u8(..6) == 0;
            let allowed = (!is_lost).then(|| cost <= least || (cost <= most && rng.bool()));
            assert!(match allowed {
                Some(allowed) => twin.step(&mut state, &hit(Answer::verdict(allowed)), &mut drop),
                None => twin.widen(&mut state, &hit(Answer::default())),
            });
            key.hits.push(Hit { time: key.now, cost, allowed, met: key.over_time() });
        }
    }
    assert!(kinds.iter().all(|&hits| hits > 2_000), "each kind of hit must be common: {kinds:?}");
}

#[test]
fn the_token_bucket() {
    agrees_with_its_restatement(Algorithm::TokenBucket);
}

#[test]
fn the_sliding_log() {
    agrees_with_its_restatement(Algorithm::SlidingLog);
}

#[test]
fn the_sliding_counter_on_the_epoch() {
    agrees_with_its_restatement(Algorithm::SlidingCounter);
}

#[test]
fn any() {
    agrees_with_its_restatement(Algorithm::Any);
}

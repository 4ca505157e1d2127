//! Each algorithm's twin beside the fixed window's, on stores that differ only in their arithmetic.

use std::collections::{HashMap, VecDeque};

use ratetwin::{Algorithm, Anchor, Campaign, Checker, Profile, Refill, Scenario, Subject, SubjectReport};

use crate::growth::{judged, ms};
use crate::harness::{a_second, rate};
use crate::measure::{medians, print_head, print_row};

/// Whole cycles of the generator's schedule of large cases.
const CASES: u64 = 4 * 2_048;

#[derive(Clone, Copy)]
struct Hit {
    now: u64,
    window_ms: u64,
    limit: u64,
    block_ms: u64,
}

fn store<State: Default + 'static>(
    profile: Profile,
    blocks: bool,
    allows: fn(&mut State, Hit) -> bool,
) -> Subject {
    let open =
        |setup: &ratetwin::Setup| (HashMap::<String, State>::new(), setup.window_ms(), setup.block_ms());
    let store = Subject::new("store", open).profile(profile).hit(
        move |&mut (ref mut states, window_ms, block_ms), call| {
            let hit = Hit { now: call.now(), window_ms, limit: call.limit(), block_ms };
            allows(states.entry(call.key().into()).or_default(), hit)
        },
    );
    if blocks { store.block() } else { store }.into()
}

fn fixed((end, count): &mut (u64, u64), hit: Hit) -> bool {
    if hit.now >= *end {
        (*end, *count) = ((hit.now + 1).next_multiple_of(hit.window_ms), 0);
    }
    *count += 1;
    *count <= hit.limit
}

fn gcra(due: &mut u128, hit: Hit) -> bool {
    let [now, token, limit] = [hit.now, hit.window_ms, hit.limit].map(u128::from);
    let next = (now * limit).max(*due) + token;
    (next <= (now + token) * limit).then(|| *due = next).is_some()
}

fn log(times: &mut VecDeque<u64>, hit: Hit) -> bool {
    while times.pop_front_if(|at| *at + hit.window_ms <= hit.now).is_some() {}
    ((times.len() as u64) < hit.limit).then(|| times.push_back(hit.now)).is_some()
}

fn counter<const FROM_FIRST_HIT: bool>((end, current, previous): &mut (u64, u64, u64), hit: Hit) -> bool {
    if *end == 0 || hit.now >= *end + hit.window_ms {
        let start = if FROM_FIRST_HIT { hit.now } else { hit.now - hit.now % hit.window_ms };
        (*end, *current, *previous) = (start + hit.window_ms, 0, 0);
    } else if hit.now >= *end {
        (*end, *current, *previous) = (*end + hit.window_ms, 0, *current);
    }
    let share = u128::from(*previous) * u128::from(*end - hit.now) / u128::from(hit.window_ms);
    (*current + (share as u64) < hit.limit).then(|| *current += 1).is_some()
}

fn blocked((until, inner): &mut (u64, u128), hit: Hit) -> bool {
    if hit.now >= *until && !gcra(inner, hit) {
        (*until, *inner) = (hit.now + hit.block_ms, 0);
    }
    hit.now >= *until
}

/// Prints the group's table.
pub fn run(quick: bool) {
    let (rounds, of) = (if quick { 1 } else { 7 }, |algorithm| Profile::new().algorithm(algorithm));
    let (bucket, sliding) = (of(Algorithm::TokenBucket), of(Algorithm::SlidingCounter));
    let twins = [
        ("token bucket", store(bucket, false, gcra)),
        ("bucket, `refill: token`", store(bucket.refill(Refill::Token), false, gcra)),
        ("bucket, `refill: window`", store(bucket.refill(Refill::Window), false, fixed)),
        ("sliding log", store(of(Algorithm::SlidingLog), false, log)),
        ("sliding counter", store(sliding, false, counter::<false>)),
        ("counter, `first-hit`", store(sliding.anchor(Anchor::FirstHit), false, counter::<true>)),
        ("`any`", store(of(Algorithm::Any), false, gcra)),
        ("per-key grid", store(Profile::new().anchor(Anchor::PerKey), false, fixed)),
        ("block around a bucket", store(bucket, true, blocked)),
    ];
    print_head();
    let (campaign, plain) = (Campaign::new().seed(1).cases(CASES), store(Profile::new(), false, fixed));
    for (name, subject) in &twins {
        let calls = |subject| rate(&campaign, subject, SubjectReport::calls);
        let [own, plain] = medians(rounds, [&mut || calls(subject), &mut || calls(&plain)]);
        let beside = format!("fixed window {}", a_second(plain));
        print_row(&format!("checked calls, {name}"), &a_second(own), &beside, own / plain);
    }
    for (name, subject) in twins {
        let checker = Checker::new(subject).expect("the subject opens");
        let [short, long] = [10_000, 100_000].map(run_of);
        let [short, long] =
            medians(rounds, [&mut || judged(&checker, &short), &mut || judged(&checker, &long)]);
        let what = format!("a run of 100,000 hits beside a tenth, {name}");
        print_row(&what, &ms(long), &ms(short), long / short);
    }
}

/// Hits on one key, each at its own time, at about twice the limit's rate.
fn run_of(hits: u32) -> Scenario {
    let step = format!(r#"{{"op": "hit", "key": "a", "at": 0, "times": {hits}, "every_ms": 29}}"#);
    Scenario::from_json(&format!(r#"{{"format": 1, "limit": 1000, "steps": [{step}]}}"#))
        .expect("it is well formed")
}

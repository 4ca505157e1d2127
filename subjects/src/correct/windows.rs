//! Fixed windows with a grid for each key, a block, or another way to charge a policy.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;

use ratetwin::Algorithm::FixedWindow;
use ratetwin::{Anchor, Call, PolicyCharges, Profile, Reply, Subject, Window};

use super::correct;
use crate::BuiltIn;
use crate::keyed::{Hit, keyed};

pub(super) const ALL: &[BuiltIn] = &[
    correct(
        "correct:staggered",
        FixedWindow,
        "windows of whole seconds, shifted by a hash of the key",
        staggered,
    ),
    correct(
        "correct:blocking-window",
        FixedWindow,
        "first-hit windows, which a refusal turns into a block",
        blocking,
    ),
    correct(
        "correct:policy-each",
        FixedWindow,
        "an asynchronous limiter that charges every window with room",
        each,
    ),
    correct(
        "correct:policy-all-or-nothing",
        FixedWindow,
        "a limiter under real threads that charges no window unless all have room",
        all_or_nothing,
    ),
];

const UNPOISONED: &str = "nothing panics under the lock";

fn staggered(name: &str) -> Subject {
    Subject::new(name, |setup| (HashMap::<(String, u64), u64>::new(), setup.window_ms() / 1_000))
        .hit(|(counts, seconds), call| {
            let mut hasher = DefaultHasher::new();
            call.key().hash(&mut hasher);
            let shift = hasher.finish() % *seconds;
            let end = (call.now() / 1_000 + shift + 1).next_multiple_of(*seconds) - shift;
            let count = counts.entry((call.key().into(), end)).or_default();
            *count += call.cost();
            (*count, end * 1_000)
        })
        .cost()
        .profile(Profile::new().anchor(Anchor::PerKey).window_step_ms(1_000))
        .into()
}

fn blocking(name: &str) -> Subject {
    let decide = |(count, end): &mut (u64, u64), hit: Hit| {
        if *end <= hit.now {
            (*count, *end) = (0, hit.now + hit.window_ms);
        }
        *count += 1;
        if *count == hit.limit + 1 {
            *end = hit.now + hit.block_ms;
        }
        let reply = hit.verdict(*count <= hit.limit, || *end - hit.now);
        reply.count(*count).remaining(hit.limit.saturating_sub(*count))
    };
    keyed(name, |_| (0, 0), decide).block().profile(Profile::new().anchor(Anchor::FirstHit)).into()
}

/// Counts by key, kind of window and its end.
type Counts = Mutex<HashMap<(String, Window, u64), u64>>;

fn counter(call: Call<'_>, window: Window) -> (String, Window, u64) {
    (call.key().into(), window, (call.now() + 1).next_multiple_of(window.length_ms()))
}

fn each(name: &str) -> Subject {
    Subject::new_async(name, async |setup| setup.shared(Counts::default))
        .check(async |counts, call| {
            let mut reply = Reply::from(true);
            for (window, cap) in call.policy().caps() {
                tokio::task::yield_now().await;
                let mut counts = counts.lock().expect(UNPOISONED);
                match counts.entry(counter(call, window)).or_default() {
                    count if *count < cap => *count += 1,
                    _ => reply = Reply::new().refused_by(window, cap),
                }
            }
            reply
        })
        .clients()
        .profile(Profile::new().policy_charges(PolicyCharges::Each))
        .into()
}

fn all_or_nothing(name: &str) -> Subject {
    Subject::new(name, |_| Counts::default())
        .check_shared(|counts, call| {
            let mut counts = counts.lock().expect(UNPOISONED);
            let caps = Vec::from_iter(call.policy().caps().map(|(window, cap)| (counter(call, window), cap)));
            let full = caps.iter().filter(|(counter, cap)| counts.get(counter) >= Some(cap));
            if let Some(&((_, window, end), cap)) = full.max_by_key(|((.., end), _)| end) {
                return Reply::new().refused_by(window, cap).reset_at(end).retry_after_ms(end - call.now());
            }
            for (counter, _) in caps {
                *counts.entry(counter).or_default() += 1;
            }
            true.into()
        })
        .profile(Profile::new().policy_charges(PolicyCharges::AllOrNothing))
        .into()
}

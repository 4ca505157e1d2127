//! Limiters that decide over several windows.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use ratetwin::{Anchor, Profile, Reply, Subject, Window};

use crate::BuiltIn;
use crate::Kind::Correct;

pub(super) const ALL: &[BuiltIn] = &[
    BuiltIn::new(
        "correct:policy-verdicts",
        Correct,
        "a limiter under real threads that says only yes or no",
        verdicts,
    ),
    BuiltIn::new(
        "correct:policy-first-hit",
        Correct,
        "an asynchronous limiter that takes first-hit windows in turn",
        first_hit,
    ),
];

const UNPOISONED: &str = "nothing panics under the lock";

fn verdicts(name: &str) -> Subject {
    /// Counts by the end and the kind of their window.
    type Windows = Mutex<BTreeMap<(u64, Window), HashMap<String, u64>>>;
    Subject::new(name, |_| Windows::default())
        .check_shared(|windows, call| {
            let mut windows = windows.lock().expect(UNPOISONED);
            windows.retain(|&(end, _), _| call.now() < end);
            call.policy().caps().all(|(window, cap)| {
                let end = (call.now() + 1).next_multiple_of(window.length_ms());
                let count = windows.entry((end, window)).or_default().entry(call.key().into()).or_default();
                let has_room = *count < cap;
                *count += u64::from(has_room);
                has_room
            })
        })
        .forget(|windows, call| {
            for counts in windows.get_mut().expect(UNPOISONED).values_mut() {
                counts.remove(call.key());
            }
        })
        .reset(|windows| *windows = Windows::default())
        .size(|windows| windows.get_mut().expect(UNPOISONED).values().map(HashMap::len).sum::<usize>())
        .into()
}

fn first_hit(name: &str) -> Subject {
    /// Count and end.
    type Windows = Mutex<HashMap<(String, Window), (u64, u64)>>;
    Subject::new_async(name, async |setup| setup.shared(Windows::default))
        .check(async |windows, call| {
            for (window, cap) in call.policy().caps() {
                tokio::task::yield_now().await;
                let mut windows = windows.lock().expect(UNPOISONED);
                let (count, end) = windows.entry((call.key().into(), window)).or_default();
                if *end <= call.now() {
                    (*count, *end) = (0, call.now() + window.length_ms());
                }
                if *count >= cap {
                    return Reply::new().refused_by(window, cap).reset_at(*end);
                }
                *count += 1;
            }
            Reply::new().allowed(true)
        })
        .clients()
        .profile(Profile::new().anchor(Anchor::FirstHit))
        .into()
}

//! Limiters that decide over several windows.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use futures_util::future::join_all;
use ratetwin::{Anchor, Call, Clock, ManualClock, Profile, Reply, Setup, Subject, Window};
use ratetwin_mock::dynamodb::{Added, Counters, CountersError, Stored};

use crate::BuiltIn;
use crate::Kind::Correct;
use crate::dynamodb::KEY_MAX_BYTES;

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
    BuiltIn::new(
        "correct:dynamodb-unhardened",
        Correct,
        "a flood-aware limiter in whole seconds, with none of the hardening",
        unhardened,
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

fn unhardened(name: &str) -> Subject {
    let open = async |setup: &Setup| Unhardened {
        table: setup.dynamodb_counters(),
        clock: setup.clock(),
        memory: Mutex::default(),
    };
    let profile = Profile::new().flood_aware(true).reset_slack_ms(1_000).key_max_bytes(KEY_MAX_BYTES);
    Subject::new_async(name, open)
        .check(async |limiter, call| limiter.check(call).await)
        .clients()
        .on_dynamodb_counters()
        .profile(profile.late_ms(30_000).skew_ms(10_000))
        .into()
}

const MEMORY_SECONDS: u64 = 5;

/// It reads its clock once a check, in whole seconds, and has no deadline.
struct Unhardened {
    table: Counters,
    clock: ManualClock,
    /// One entry an item, with the second at which it ends. The last to be written wins.
    memory: Mutex<HashMap<(String, String), (Seen, u64)>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Seen {
    Count(u64),
    Unreadable,
}

/// One capped window of one check.
struct Counter {
    window: Window,
    cap: u64,
    item: (String, String),
    /// In seconds.
    end: u64,
}

impl Counter {
    fn refuse(&self, until: u64) -> Reply {
        Reply::new().refused_by(self.window, self.cap).reset_at(until * 1_000)
    }
}

fn is_hot(error: &CountersError) -> bool {
    matches!(error, CountersError::Fault(fault) if fault.is_key_range_throttle())
}

impl Unhardened {
    async fn check(&self, call: Call<'_>) -> Reply {
        let now = self.clock.now_ms() / 1_000;
        let counters = Vec::from_iter(call.policy().caps().map(|(window, cap)| {
            let seconds = window.length_ms() / 1_000;
            let start = now - now % seconds;
            let item = (format!("RL#{}", call.key()), format!("{window}#{start}"));
            Counter { window, cap, item, end: start + seconds }
        }));
        let is_flooded = |counter: &&Counter| matches!(self.recall(counter), Some(Seen::Count(count)) if count >= counter.cap);
        if let Some(flooded) = counters.iter().find(is_flooded) {
            return flooded.refuse(now + MEMORY_SECONDS);
        }
        for (nth, counter) in counters.iter().enumerate() {
            let ((pk, sk), ttl) = (&counter.item, now + 2 * counter.window.length_ms() / 1_000);
            match self.table.add(pk, sk, counter.cap, ttl).await {
                Ok(Added::Yes(_)) => {}
                Ok(Added::No(_)) => return counter.refuse(counter.end),
                Err(error) if is_hot(&error) && self.recall(counter) != Some(Seen::Unreadable) => {
                    let flooded = self.read(&counters[nth..], now + MEMORY_SECONDS).await;
                    return flooded.map_or_else(|| Reply::error(error), |it| it.refuse(now + MEMORY_SECONDS));
                }
                Err(error) => return Reply::error(error),
            }
        }
        true.into()
    }

    /// The first of the counters that is at its cap. What the reads show is remembered `until` that second.
    async fn read<'a>(&self, counters: &'a [Counter], until: u64) -> Option<&'a Counter> {
        let reads = join_all(counters.iter().map(|it| self.table.read(&it.item.0, &it.item.1, true))).await;
        let (mut memory, mut flooded) = (self.memory.lock().expect(UNPOISONED), None);
        for (counter, read) in counters.iter().zip(&reads) {
            if let &Ok(Some(Stored::Count(count))) = read
                && count >= counter.cap
            {
                memory.insert(counter.item.clone(), (Seen::Count(count), until));
                flooded.get_or_insert(counter);
            }
        }
        if flooded.is_none() && reads.iter().any(|read| read.as_ref().is_err_and(is_hot)) {
            memory.insert(counters[0].item.clone(), (Seen::Unreadable, until));
        }
        flooded
    }

    fn recall(&self, counter: &Counter) -> Option<Seen> {
        let &(seen, until) = self.memory.lock().expect(UNPOISONED).get(&counter.item)?;
        (self.clock.now_ms() / 1_000 < until).then_some(seen)
    }
}

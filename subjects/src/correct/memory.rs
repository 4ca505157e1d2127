//! Stores for one thread.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::SystemTime;

use ratetwin::{Anchor, Boundary, Call, Charges, Profile, Reply, Subject};

use crate::BuiltIn;
use crate::Kind::Correct;

pub(super) const ALL: &[BuiltIn] = &[
    BuiltIn::new("correct:timer-queue", Correct, "first-hit windows ended by a queue of timers", timer_queue),
    BuiltIn::new(
        "correct:quota",
        Correct,
        "a quota that is spent all or nothing, and tells what remains",
        quota,
    ),
    BuiltIn::new("correct:small-lru", Correct, "first-hit windows in an LRU cache of 4 keys", small_lru),
    BuiltIn::new(
        "correct:flushed-cache",
        Correct,
        "a cache that is emptied when it passes 1,000 keys",
        flushed_cache,
    ),
    BuiltIn::new(
        "correct:two-generations",
        Correct,
        "first-hit windows in two maps that swap hourly",
        two_generations,
    ),
    BuiltIn::new(
        "correct:whole-seconds",
        Correct,
        "whole seconds, short keys, and only a verdict and a reset",
        whole_seconds,
    ),
    BuiltIn::new("correct:hit-log", Correct, "a log of hits, on a clock that it never lets go back", hit_log),
    BuiltIn::new(
        "correct:system-clock",
        Correct,
        "reads the system's clock, which the harness cannot set",
        system_clock,
    ),
];

#[derive(Default)]
struct TimerQueue {
    /// Count and end.
    windows: HashMap<String, (u64, u64)>,
    timers: BTreeSet<(u64, String)>,
}

impl TimerQueue {
    fn window(&mut self, call: Call<'_>) -> Option<&mut (u64, u64)> {
        while self.timers.first().is_some_and(|(due, _)| *due <= call.now()) {
            self.windows.remove(&self.timers.pop_first()?.1);
        }
        self.windows.get_mut(call.key())
    }
}

fn timer_queue(name: &str) -> Subject {
    Subject::new(name, |setup| (TimerQueue::default(), setup.window_ms()))
        .hit(|(store, window_ms), call| {
            let (count, end) = store.window(call).copied().unwrap_or((0, call.now() + *window_ms));
            store.timers.insert((end, call.key().into()));
            store.windows.insert(call.key().into(), (count + call.cost(), end));
            (count + call.cost(), end)
        })
        .peek(|(store, _), call| store.window(call).map_or(0, |(count, _)| *count))
        .refund(|(store, _), call| {
            store.window(call).into_iter().for_each(|(count, _)| *count = count.saturating_sub(1))
        })
        .forget(|(store, _), call| {
            if let Some((key, (_, end))) = store.windows.remove_entry(call.key()) {
                store.timers.remove(&(end, key));
            }
        })
        .reset(|(store, _)| *store = TimerQueue::default())
        .size(|(store, _)| store.windows.len())
        .cost()
        .profile(Profile::new().anchor(Anchor::FirstHit))
        .into()
}

struct Quota {
    window_ms: u64,
    period: u64,
    left: HashMap<String, u64>,
}

impl Quota {
    fn left(&mut self, call: Call<'_>) -> u64 {
        let period = call.now() / self.window_ms;
        if std::mem::replace(&mut self.period, period) != period {
            self.left = HashMap::new();
        }
        self.left.get(call.key()).copied().unwrap_or(call.limit())
    }
}

fn quota(name: &str) -> Subject {
    Subject::new(name, |setup| Quota { window_ms: setup.window_ms(), period: 0, left: HashMap::new() })
        .hit(|quota, call| {
            let before = quota.left(call);
            let after = before.checked_sub(call.cost());
            quota.left.extend(after.map(|after| (call.key().into(), after)));
            let reset_at = (quota.period + 1) * quota.window_ms;
            Reply::new().allowed(after.is_some()).remaining(after.unwrap_or(before)).reset_at(reset_at)
        })
        .peek(|quota, call| call.limit() - quota.left(call))
        .refund(|quota, call| {
            let left = quota.left(call);
            quota.left.extend((left < call.limit()).then(|| (call.key().into(), left + 1)));
        })
        .size(|quota| quota.left.len())
        .cost()
        .profile(Profile::new().charges(Charges::Admitted).cost_max(65_535))
        .into()
}

fn small_lru(name: &str) -> Subject {
    const CAPACITY: usize = 4;
    /// Takes the key's count and end out of the cache, whose most recent entry is last.
    fn take(cache: &mut VecDeque<(String, u64, u64)>, call: Call<'_>) -> Option<(String, u64, u64)> {
        cache.retain(|(.., end)| call.now() < *end);
        cache.remove(cache.iter().position(|(key, ..)| key == call.key())?)
    }
    Subject::new(name, |setup| (VecDeque::new(), setup.window_ms()))
        .hit(|(cache, window_ms), call| {
            let (key, count, end) =
                take(cache, call).unwrap_or((call.key().into(), 0, call.now() + *window_ms));
            if cache.len() == CAPACITY {
                cache.pop_front();
            }
            cache.push_back((key, count + 1, end));
            Reply::new().remaining(call.limit().saturating_sub(count + 1)).allowed(count < call.limit())
        })
        .peek(|(cache, _), call| {
            let entry = take(cache, call);
            cache.extend(entry.clone());
            entry.map_or(0, |(_, count, _)| count)
        })
        .forget(|(cache, _), call| drop(take(cache, call)))
        .size(|(cache, _)| cache.len())
        .profile(Profile::new().anchor(Anchor::FirstHit).capacity(CAPACITY as u64))
        .into()
}

fn flushed_cache(name: &str) -> Subject {
    const CAPACITY: usize = 1_000;
    Subject::new(name, |setup| (HashMap::<String, BTreeMap<u64, u64>>::new(), setup.window_ms()))
        .hit(|(cache, window_ms), call| {
            if cache.len() == CAPACITY && !cache.contains_key(call.key()) {
                cache.clear();
            }
            let count =
                cache.entry(call.key().into()).or_default().entry(call.now() / *window_ms).or_default();
            *count += call.cost();
            *count <= call.limit()
        })
        .cost()
        .profile(Profile::new().capacity(CAPACITY as u64).backward(true))
        .into()
}

#[derive(Default)]
struct Generations {
    hour: u64,
    /// Count and end, of the keys hit in this hour and in the one before.
    current: HashMap<String, (u64, u64)>,
    previous: HashMap<String, (u64, u64)>,
}

fn two_generations(name: &str) -> Subject {
    const HOUR_MS: u64 = 3_600_000;
    Subject::new(name, |setup| (Generations::default(), setup.window_ms()))
        .hit(|(store, window_ms), call| {
            let hour = call.now() / HOUR_MS;
            for _ in 0..(hour - std::mem::replace(&mut store.hour, hour)).min(2) {
                store.previous = std::mem::take(&mut store.current);
            }
            let held = store.current.remove(call.key()).or_else(|| store.previous.remove(call.key()));
            let (count, end) =
                held.filter(|&(_, end)| call.now() < end).unwrap_or((0, call.now() + *window_ms));
            store.current.insert(call.key().into(), (count + 1, end));
            (count + 1, end)
        })
        .reset(|(store, _)| *store = Generations::default())
        .size(|(store, _)| store.current.len() + store.previous.len())
        .profile(Profile::new().anchor(Anchor::FirstHit).window_max_ms(HOUR_MS).retain_ms(2 * HOUR_MS))
        .into()
}

fn whole_seconds(name: &str) -> Subject {
    const KEY_MAX_BYTES: usize = 250;
    let profile = Profile::new().anchor(Anchor::FirstHit).boundary(Boundary::Old).charges(Charges::Admitted);
    Subject::new(name, |setup| (HashMap::<String, (u64, u64)>::new(), setup.window_ms() / 1_000))
        .hit(|(windows, seconds), call| {
            if call.key().len() > KEY_MAX_BYTES {
                return Reply::error_not_applied("the key is too long");
            }
            let held = windows.get(call.key()).copied().filter(|&(_, end)| call.now() <= end);
            let (used, end) = held.unwrap_or((0, call.now() + *seconds * 1_000));
            let fits = used + call.cost() <= call.limit();
            if fits {
                windows.insert(call.key().into(), (used + call.cost(), end));
            }
            Reply::new().allowed(fits).reset_at(end.next_multiple_of(1_000))
        })
        .cost()
        .profile(
            profile
                .window_min_ms(1_000)
                .window_step_ms(1_000)
                .reset_slack_ms(999)
                .key_max_bytes(KEY_MAX_BYTES as u64),
        )
        .into()
}

fn hit_log(name: &str) -> Subject {
    Subject::new(name, |setup| (HashMap::<String, Vec<u64>>::new(), setup.window_ms(), 0))
        .hit(|(logs, window_ms, latest), call| {
            *latest = call.now().max(*latest);
            let log = logs.entry(call.key().into()).or_default();
            if log.first().is_some_and(|first| first + *window_ms <= *latest) {
                log.clear();
            }
            log.push(*latest);
            (log.len(), log[0] + *window_ms)
        })
        .profile(Profile::new().anchor(Anchor::FirstHit).backward(true))
        .into()
}

fn system_clock(name: &str) -> Subject {
    Subject::new(name, |setup| (HashMap::<(u64, String), u64>::new(), setup.window_ms()))
        .hit(|(counts, window_ms), call| {
            let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64);
            let end = (now / *window_ms + 1) * *window_ms;
            (*counts.entry((end, call.key().into())).and_modify(|count| *count += 1).or_insert(1), end)
        })
        .profile(Profile::new().real_clock(true))
        .into()
}

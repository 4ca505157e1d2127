//! Stores whose calls overlap, on threads or as futures.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, RwLock};

use ratetwin::{Anchor, Boundary, Call, Charges, Profile, Setup, Subject};
use tokio::sync::{mpsc, oneshot};
use tokio::task::yield_now;

use crate::BuiltIn;
use crate::Kind::Correct;

pub(super) const ALL: &[BuiltIn] = &[
    BuiltIn::new(
        "correct:sharded",
        Correct,
        "locked shards under real threads; a window holds its own end",
        sharded,
    ),
    BuiltIn::new(
        "correct:atomics",
        Correct,
        "compare-and-swap under real threads, counting what it admits",
        atomics,
    ),
    BuiltIn::new(
        "correct:async-lock",
        Correct,
        "clients with skewed clocks behind one asynchronous lock",
        async_lock,
    ),
    BuiltIn::new("correct:actor", Correct, "a task that owns first-hit windows and answers messages", actor),
];

const UNPOISONED: &str = "nothing panics under the lock";

fn sharded(name: &str) -> Subject {
    type Shards = [Mutex<HashMap<String, (u64, u64)>>; 8];
    Subject::new(name, |setup| (setup.shared(Shards::default), setup.window_ms()))
        .hit_shared(|(shards, window_ms), call| {
            let end = call.now().next_multiple_of(*window_ms);
            let mut shard = shards[call.key().len() % shards.len()].lock().expect(UNPOISONED);
            let tally = shard.entry(call.key().into()).or_default();
            *tally = (if tally.1 == end { tally.0 + 1 } else { 1 }, end);
            *tally
        })
        .clients()
        .profile(Profile::new().boundary(Boundary::Old))
        .into()
}

fn atomics(name: &str) -> Subject {
    type Cells = RwLock<HashMap<(u64, String), Arc<AtomicU64>>>;
    Subject::new(name, |setup| (Cells::default(), setup.window_ms()))
        .hit_shared(|(cells, window_ms), call| {
            let name = (call.now() / window_ms, call.key().to_owned());
            let known = cells.read().expect(UNPOISONED).get(&name).cloned();
            let cell = known
                .unwrap_or_else(|| Arc::clone(cells.write().expect(UNPOISONED).entry(name).or_default()));
            let spend = |used: u64| Some(used + call.cost()).filter(|&used| used <= call.limit());
            cell.try_update(Ordering::SeqCst, Ordering::SeqCst, spend).is_ok()
        })
        .cost()
        .profile(Profile::new().charges(Charges::Admitted).backward(true))
        .into()
}

fn async_lock(name: &str) -> Subject {
    const SKEW_MS: u64 = 2_000;
    const LATE_MS: u64 = 3_000;
    const GRACE_MS: u64 = SKEW_MS + LATE_MS;
    /// Counts by the end of their window.
    type Windows = tokio::sync::Mutex<BTreeMap<u64, HashMap<String, u64>>>;

    Subject::new_async(name, async |setup| (setup.shared(Windows::default), setup.window_ms()))
        .hit(async |(windows, window_ms), call| {
            yield_now().await;
            let (mut windows, end) = (windows.lock().await, (call.now() / window_ms + 1) * window_ms);
            while windows.first_key_value().is_some_and(|(end, _)| end + GRACE_MS <= call.now()) {
                windows.pop_first();
            }
            let counts = windows.entry(end).or_default();
            let count = counts.get(call.key()).unwrap_or(&0) + call.cost();
            yield_now().await;
            counts.insert(call.key().into(), count);
            (count, end)
        })
        .forget(async |(windows, _), call| {
            for counts in windows.lock().await.values_mut() {
                counts.remove(call.key());
            }
        })
        .reset(async |(windows, _)| windows.lock().await.clear())
        .size(async |(windows, _)| windows.lock().await.values().map(HashMap::len).sum::<usize>())
        .cost()
        .clients()
        .profile(Profile::new().skew_ms(SKEW_MS).late_ms(LATE_MS).retain_ms(GRACE_MS).backward(true))
        .into()
}

/// A key, the time, and where the count and the end go.
type Message = (String, u64, oneshot::Sender<(u64, u64)>);

fn start_actor(window_ms: u64) -> mpsc::Sender<Message> {
    let (address, mut inbox) = mpsc::channel::<Message>(4);
    tokio::spawn(async move {
        let mut windows = HashMap::<String, (u64, u64)>::new();
        while let Some((key, now, reply)) = inbox.recv().await {
            let window = windows.entry(key).or_default();
            *window = if now < window.1 { (window.0 + 1, window.1) } else { (1, now + window_ms) };
            let _ = reply.send(*window);
        }
    });
    address
}

fn actor(name: &str) -> Subject {
    let hit = async |address: &Arc<mpsc::Sender<Message>>, call: Call<'_>| {
        let (reply, answer) = oneshot::channel();
        address.send((call.key().into(), call.now(), reply)).await.map_err(|_| "the actor has stopped")?;
        answer.await.map_err(|_| "the actor did not answer")
    };
    Subject::new_async(name, async |setup: &Setup| setup.shared(|| start_actor(setup.window_ms())))
        .hit(hit)
        .clients()
        .profile(Profile::new().anchor(Anchor::FirstHit))
        .into()
}

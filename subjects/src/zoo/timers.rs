//! Stores that keep time by tokio's clock, and end their windows with its timers.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::time::Duration;

use ratetwin::Rule::Agreement;
use ratetwin::{Anchor, Profile, Subject};
use tokio::task::{spawn_local, yield_now};
use tokio::time::{Instant, sleep};

use super::{broken, sound};
use crate::BuiltIn;

pub(super) const ALL: &[BuiltIn] = &[
    sound("correct:zoo-timers", "first-hit windows on tokio's clock, each removed by a local task")
        .by(|name| store(name, |end| Instant::now() < end)),
    broken("zoo:late-timer", Agreement, 2, "only a timer ends a window, and timers run late")
        .by(|name| store(name, |_| true)),
    sound(
        "correct:zoo-sweeper",
        "a task lists ended windows, yields, and removes those that are still ended",
    )
    .by(|name| swept(name, |end| end <= Instant::now())),
    broken(
        "zoo:sweeper-race",
        Agreement,
        3,
        "a task lists ended windows, yields, and removes one that a hit has renewed",
    )
    .by(|name| swept(name, |_| true)),
];

/// Tokio's timers reach about two years ahead.
const LONGEST_WINDOW_MS: u64 = 365 * 86_400_000;

type Table = RefCell<HashMap<String, (u64, Instant)>>;
type Windows = Rc<Table>;

fn store(name: &str, is_open: fn(Instant) -> bool) -> Subject {
    Subject::new_async(name, async |setup| (Windows::default(), Duration::from_millis(setup.window_ms())))
        .hit(async move |(windows, length), call| {
            let held = windows.borrow().get(call.key()).copied().filter(|&(_, end)| is_open(end));
            let (count, end) = held.unwrap_or((0, Instant::now() + *length));
            windows.borrow_mut().insert(call.key().into(), (count + 1, end));
            if count == 0 {
                spawn_local(remove_after(Rc::clone(windows), call.key().into(), end, *length));
            }
            count + 1
        })
        .size(async |(windows, _)| windows.borrow().len())
        .profile(Profile::new().anchor(Anchor::FirstHit).window_max_ms(LONGEST_WINDOW_MS))
        .into()
}

async fn remove_after(windows: Windows, key: String, end: Instant, length: Duration) {
    sleep(length).await;
    let mut windows = windows.borrow_mut();
    if windows.get(&key).is_some_and(|window| window.1 == end) {
        windows.remove(&key);
    }
}

fn swept(name: &str, may_remove: fn(Instant) -> bool) -> Subject {
    Subject::new_async(name, async move |setup| {
        let (windows, length) = (Windows::default(), Duration::from_millis(setup.window_ms()));
        spawn_local(sweep(Rc::downgrade(&windows), length, may_remove));
        (windows, length)
    })
    .hit(async |(windows, length), call| {
        let (mut windows, now) = (windows.borrow_mut(), Instant::now());
        let (count, end) =
            windows.get(call.key()).copied().filter(|&(_, end)| now < end).unwrap_or((0, now + *length));
        windows.insert(call.key().into(), (count + 1, end));
        count + 1
    })
    .profile(Profile::new().anchor(Anchor::FirstHit).window_max_ms(LONGEST_WINDOW_MS))
    .into()
}

async fn sweep(windows: Weak<Table>, every: Duration, may_remove: fn(Instant) -> bool) {
    loop {
        sleep(every).await;
        let Some(windows) = windows.upgrade() else { return };
        let now = Instant::now();
        let ended: Vec<String> = windows
            .borrow()
            .iter()
            .filter(|(_, window)| window.1 <= now)
            .map(|(key, _)| key.clone())
            .collect();
        yield_now().await;
        for key in ended {
            if windows.borrow().get(&key).is_some_and(|window| may_remove(window.1)) {
                windows.borrow_mut().remove(&key);
            }
        }
    }
}

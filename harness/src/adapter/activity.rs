//! Whether an adapter is still at work, in which case more requests may come.

use std::cell::{Cell, OnceCell};
use std::time::{Duration, Instant};

use crate::run::{LONG_SETTLING, SHORT_SETTLING, is_working, processes};

/// An adapter has sent all that it will once its threads are all asleep at so many looks running.
const LOOKS_AT_REST: u32 = 2;
const BETWEEN_LOOKS: Duration = Duration::from_micros(50);
/// An adapter that has not come to rest so many times running has a thread that never does.
const MOST_RESTLESS_WAITS: u32 = 10;

#[derive(Default)]
pub(super) struct Activity {
    process: u32,
    /// It and its descendants, looked up once a case.
    tree: OnceCell<Vec<u32>>,
    restless_waits: Cell<u32>,
    /// All the time spent waiting for it to come to rest, which does not count towards a call's time-out.
    pub(super) held_up: Cell<Duration>,
}

impl Activity {
    pub(super) fn follow(&mut self, process: u32) {
        (self.process, self.tree) = (process, OnceCell::new());
    }

    /// Ends when the adapter is at rest. It is dropped if a request or a reply comes first.
    pub(super) async fn rest(&self) {
        let (began, held_before, restless) = (Instant::now(), self.held_up.get(), self.restless_waits.get());
        let (can_tell, mut looks_at_rest) = (restless < MOST_RESTLESS_WAITS, 0);
        self.restless_waits.set(if can_tell { 0 } else { restless });
        loop {
            // Tokio's timers are too coarse for this, and nothing else runs on an adapter's runtime.
            std::thread::sleep(BETWEEN_LOOKS);
            self.held_up.set(held_before + began.elapsed());
            tokio::task::yield_now().await;
            if looks_at_rest == LOOKS_AT_REST {
                return;
            }
            looks_at_rest = match can_tell.then(|| self.is_working()).flatten() {
                None if began.elapsed() > SHORT_SETTLING => return,
                _ if began.elapsed() > LONG_SETTLING => return self.restless_waits.set(restless + 1),
                Some(false) => looks_at_rest + 1,
                _ => 0,
            };
        }
    }

    fn is_working(&self) -> Option<bool> {
        is_working(self.tree.get_or_init(|| processes(self.process)))
    }
}

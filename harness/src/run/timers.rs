//! Keeping tokio's clock with the scenario's, for a subject whose futures run here.

use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join;
use tokio::runtime::Handle;
use tokio::task::{spawn, spawn_blocking, spawn_local, yield_now};

use super::Watch;

const TICK: Duration = Duration::from_millis(1);
/// Enough turns for a timer to wake a task, and for that task to wake a few more.
const TURNS_TO_SETTLE: u8 = 4;
/// A task that makes up for every tick that it missed would keep virtual time from passing for years.
const LONGEST_JUMP_FOR_TASKS: Duration = Duration::from_secs(60);

/// Which clock a subject's timers are on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Timers {
    /// Tokio's, paused. The subject acts only when it is polled, so a wait skips to the next timer.
    Virtual,
    /// Tokio's, paused. The subject may be waiting for a socket or a thread, so in a wait it keeps to real time.
    Paced,
    /// The real one, or one that the scheduler does not move.
    Own,
}

impl Timers {
    /// Moves tokio's clock on. What falls due runs at the runtime's next turn.
    pub(super) async fn jump(self, by: Duration) {
        let is_bounded = self == Self::Virtual && Handle::current().metrics().num_alive_tasks() > 0;
        // The first poll moves the clock. A second would only give the runtime a turn.
        tokio::time::advance(if is_bounded { by.min(LONGEST_JUMP_FOR_TASKS) } else { by }).now_or_never();
    }

    /// Gives the subject's own tasks so many turns.
    pub(super) async fn run_tasks(self, turns: u8) {
        for _ in 0..if self == Self::Own { 0 } else { turns } {
            yield_now().await;
        }
    }

    /// Lets the subject's own tasks do what they are ready to, however many they are.
    pub(super) async fn settle_tasks(self) {
        for _ in 0..TURNS_TO_SETTLE {
            join(self.poll_ready_tasks(), self.run_tasks(1)).await;
        }
    }

    /// Tokio polls only 61 tasks in a turn, but in order, so two new ones come after all that are ready.
    pub(super) async fn poll_ready_tasks(self) {
        if self != Self::Own {
            let _ = join(spawn(async {}), spawn_local(async {})).await;
        }
    }

    /// Waits for `future`, and says whether it was a paced timer that ended the wait.
    pub(crate) async fn wait<T>(self, watch: &Watch, future: impl Future<Output = T>) -> (T, bool) {
        if self != Self::Paced {
            return (future.await, false);
        }
        let mut future = pin!(future);
        loop {
            // A paused clock does not skip ahead while a blocking task runs.
            let tick = async { spawn_blocking(|| std::thread::sleep(TICK)).await };
            tokio::select! { biased; output = &mut future => return (output, false), _ = tick => watch.beat() }
            let jump = self.jump(TICK).then(|()| self.settle_tasks());
            tokio::select! { biased; output = &mut future => return (output, true), () = jump => {} }
        }
    }
}

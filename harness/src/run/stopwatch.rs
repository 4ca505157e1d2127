//! How long something would have taken on a quiet machine.
//!
//! Budgets and time-outs go by this, so that load makes a run slower and never changes what it does.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::{processes, threads};

const BETWEEN_LOOKS: Duration = Duration::from_millis(200);

/// How long a thread has run, and how long it has waited for a core.
#[derive(Clone, Copy, Default)]
struct Usage {
    ran: Duration,
    waited: Duration,
}

/// Follows a process and its descendants. Where the system tells nothing of them, it is the wall clock.
pub(crate) struct Stopwatch {
    process: u32,
    looked_at: Instant,
    /// `None` until the first look, which work that is soon over never pays for.
    usage: Option<HashMap<PathBuf, Usage>>,
    elapsed: Duration,
}

impl Stopwatch {
    pub(crate) fn start(process: u32) -> Self {
        Self { process, looked_at: Instant::now(), usage: None, elapsed: Duration::ZERO }
    }

    /// It must be read often, since a thread that ends takes its figures with it.
    pub(crate) fn elapsed(&mut self) -> Duration {
        let lap = self.looked_at.elapsed();
        if lap >= BETWEEN_LOOKS {
            let (usage, before) = (usage(self.process), self.usage.take());
            let spent = |before: HashMap<_, Usage>| {
                let since = usage.iter().map(|(thread, now)| {
                    let then = before.get(thread).copied().unwrap_or_default();
                    Usage {
                        ran: now.ran.saturating_sub(then.ran),
                        waited: now.waited.saturating_sub(then.waited),
                    }
                });
                quiet_time(lap, since)
            };
            self.elapsed += before.map_or(BETWEEN_LOOKS, spent);
            (self.usage, self.looked_at) = (Some(usage), self.looked_at + lap);
        }
        self.elapsed
    }
}

/// Under load this errs low, by as much as half, since work that shares a core is also slower while it runs.
fn quiet_time(lap: Duration, threads: impl Iterator<Item = Usage>) -> Duration {
    let (mut busiest, mut waited) = (Duration::ZERO, Duration::ZERO);
    threads.for_each(|thread| (busiest, waited) = (busiest.max(thread.ran), waited + thread.waited));
    lap.saturating_sub(2 * waited).max(busiest / 2).min(lap)
}

fn usage(process: u32) -> HashMap<PathBuf, Usage> {
    let read = |thread: PathBuf| {
        let text = fs::read_to_string(thread.join("schedstat")).ok()?;
        let mut times = text.split(' ').map(|nanos| nanos.parse().ok().map(Duration::from_nanos));
        Some((thread, Usage { ran: times.next()??, waited: times.next()?? }))
    };
    processes(process).into_iter().flat_map(threads).filter_map(read).collect()
}

#[test]
fn load_never_makes_work_seem_longer_than_on_a_quiet_machine() {
    let ms = Duration::from_millis;
    let of = |lap, ran, waited| quiet_time(ms(lap), [Usage { ran: ms(ran), waited: ms(waited) }].into_iter());
    assert_eq!([of(100, 100, 0), of(100, 0, 0)], [ms(100); 2]);
    // The same 100 ms of work, with a half and a tenth of a core. Slowed by half again, it still counts as less.
    assert_eq!([of(200, 100, 100), of(1_000, 100, 900), of(300, 150, 150)], [ms(50), ms(50), ms(75)]);
    assert_eq!(quiet_time(ms(100), std::iter::empty()), ms(100));
}

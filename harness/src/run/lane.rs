//! Calls in flight. A lane makes one step's calls one after another.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::future::LocalBoxFuture;
use futures_util::task::AtomicWaker;

use super::catch_panic;
use crate::reply::Outcome;
use crate::scenario::KeyId;

/// Notes that a lane can go on, and wakes the scheduler, which decides when it does.
struct Signal {
    woken: AtomicBool,
    scheduler: Arc<AtomicWaker>,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.woken.store(true, Ordering::SeqCst);
        self.scheduler.wake();
    }
}

type Work<'a> = LocalBoxFuture<'a, Vec<Outcome>>;

/// How far one call has got.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    pub(super) reads: u32,
    pub(super) writes: u32,
    pub(super) admitted: u32,
    pub(super) waits: u32,
}

pub(super) struct Lane<'a> {
    /// Its step, or every step of a burst.
    pub(super) steps: Vec<usize>,
    /// The call in flight, or every call of a burst.
    pub(super) records: Range<usize>,
    pub(super) progress: Progress,
    /// The keys of the calls that are still to come, last first.
    pub(super) upcoming: Vec<KeyId>,
    /// When it began in real time, if its client has a real time-out.
    pub(super) began: Option<std::time::Instant>,
    work: Work<'a>,
    signal: Arc<Signal>,
    waker: Waker,
}

impl<'a> Lane<'a> {
    pub(super) fn new(
        steps: Vec<usize>,
        records: Range<usize>,
        upcoming: Vec<KeyId>,
        work: Work<'a>,
        scheduler: &Arc<AtomicWaker>,
    ) -> Self {
        let signal = Arc::new(Signal { woken: AtomicBool::new(true), scheduler: Arc::clone(scheduler) });
        let waker = Waker::from(Arc::clone(&signal));
        Self { steps, records, progress: Progress::default(), upcoming, began: None, work, signal, waker }
    }

    pub(super) fn is_woken(&self) -> bool {
        self.signal.woken.load(Ordering::SeqCst)
    }

    /// Runs the call on to its next wait. Once it is over, gives its outcomes, the last standing for
    /// any that are missing.
    pub(super) fn poll(&mut self) -> Poll<Vec<Outcome>> {
        self.signal.woken.store(false, Ordering::SeqCst);
        let polled = catch_panic(|| self.work.as_mut().poll(&mut Context::from_waker(&self.waker)));
        polled.unwrap_or_else(|panic| Poll::Ready(vec![Outcome::Crashed(panic)]))
    }
}

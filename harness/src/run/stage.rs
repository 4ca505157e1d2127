//! What surrounds one scheduled run: its runtime, its backend, and the time before the first call.

use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use ratetwin_mock::{Control, Moment};
use tokio::runtime::{Builder, Runtime};

use super::scheduler::Scheduler;
use super::{AsyncClients, Job, RunError};
use crate::adapter::Activity;
use crate::info::SubjectInfo;
use crate::{Profile, Setup};

pub(crate) struct Stage<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) control: Option<&'a dyn Control>,
    /// Whether tokio's clock is paused and drives the scenario's. If not, the subject does real I/O.
    pub(super) virtual_timers: bool,
    /// An adapter takes overlapping calls as one burst, and times its own replies.
    pub(super) adapter: Option<&'a Activity>,
    /// How long the subject's client is known to need to reconnect.
    pub(super) pause_after_cut: Duration,
    pub(super) profile: Profile,
}

impl<'a> Stage<'a> {
    pub(super) fn new(job: &'a Job<'a>, control: Option<&'a dyn Control>, info: &SubjectInfo) -> Self {
        if let Some(control) = control {
            control.restart(job.scenario.table, Moment { elapsed_ms: 0, wall_ms: job.start_ms });
        }
        Self {
            job,
            control,
            virtual_timers: info.has_virtual_timers(),
            adapter: None,
            pause_after_cut: Duration::ZERO,
            profile: info.profile,
        }
    }

    pub(crate) fn for_adapter(self, activity: &'a Activity, pause_after_cut: Duration) -> Self {
        Self { adapter: Some(activity), pause_after_cut, ..self }
    }

    pub(crate) fn runtime(&self) -> Result<Runtime, RunError> {
        let mut builder = Builder::new_current_thread();
        if self.virtual_timers {
            // The AWS SDK draws its back-off from this thread's generator.
            fastrand::seed(0);
            builder.enable_time().start_paused(true);
        } else {
            builder.enable_all();
        }
        builder.build().map_err(|error| RunError::Unusable(format!("cannot start a tokio runtime: {error}")))
    }

    /// Runs `future` with every request let straight through.
    pub(crate) async fn admitting<T>(&self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        poll_fn(|context| {
            let poll = future.as_mut().poll(context);
            while let Some((control, std::task::Poll::Ready((request, _)))) =
                self.control.map(|control| (control, control.poll_arrival(context)))
            {
                control.admit(request, None);
            }
            poll
        })
        .await
    }

    /// The same, or `None` if it hangs.
    pub(crate) async fn unscheduled<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        let timeouts =
            if self.virtual_timers { super::scheduler::VIRTUAL_TIMEOUT } else { self.job.timeouts.timeout };
        tokio::time::timeout(timeouts, self.admitting(future)).await.ok()
    }

    /// Runs the scenario's steps. `setups` holds the clocks that the clients read, if they are here.
    pub(crate) async fn play<'b>(&'b self, setups: &'b [Setup], clients: &'b dyn AsyncClients) {
        self.job.watch.journal().opened = true;
        Scheduler::new(self, setups, clients).run().await;
    }
}

//! The gate, kept in step with a server that runs requests in its own time.

use std::sync::Arc;
use std::task::{Context, Poll};

use super::proxy::{Proxy, Shared};
use super::upstream::Debt;
use crate::{Access, Control, Exchange, Fault, Moment, RequestId, Settings};

pub(super) struct Gate {
    pub(super) proxy: Proxy,
    pub(super) shared: Arc<Shared>,
}

impl Gate {
    fn set_gated(&self, is_gated: bool) {
        self.shared.period.send_modify(|period| *period += 1);
        self.shared.backend.with_engine(|engine, _| engine.is_gated = is_gated);
    }

    /// Lets the server finish with all that has been sent, so that little of it is left for what comes next.
    fn settle(&self) {
        self.proxy.catch_up();
        self.shared.upstream.settle();
    }
}

impl Control for Gate {
    fn restart(&self, settings: Settings, now: Moment) {
        self.shared.backend.restart(settings, now);
        self.settle();
        self.shared.upstream.state().failure = None;
    }

    fn poll_arrival(&self, context: &mut Context<'_>) -> Poll<(RequestId, Access)> {
        self.shared.backend.poll_arrival(context)
    }

    fn admit(&self, request: RequestId, fault: Option<&Fault>) {
        self.shared.backend.admit(request, fault);
    }

    fn discard(&self, request: RequestId) {
        self.shared.backend.discard(request);
    }

    fn next_due_ms(&self) -> Option<u64> {
        self.shared.backend.next_due_ms()
    }

    fn set_time(&self, now: Moment) {
        self.shared.backend.set_time(now);
    }

    fn applied_count(&self) -> u64 {
        self.shared.backend.applied_count()
    }

    fn take_log(&self) -> Vec<Exchange> {
        self.shared.backend.take_log()
    }

    fn begin_calls(&self) {
        self.settle();
        self.set_gated(true);
    }

    fn end_calls(&self) {
        self.set_gated(false);
        // No call waits for these, so no time would pass for them, and they would block their connections.
        self.shared.backend.hasten_delays();
    }

    fn wait_for_server(&self) -> usize {
        self.proxy.catch_up();
        self.shared.upstream.wait_for(|debt| debt == Debt::Reply)
    }
}

//! The engine for a server that cannot be seen into. To run a request is only to let it go.

use tokio::sync::mpsc::UnboundedSender;

use crate::engine::{Description, Effect, Engine};
use crate::{Access, Fault, Moment, Outcome, Settings};

/// What a client has begun to send. The bytes stay with its connection, so no log can hold them.
pub(super) struct Request {
    pub(super) bytes: usize,
    /// Tells the connection to forward them. It closes unused if they are lost.
    pub(super) forward: UnboundedSender<()>,
}

#[derive(Default)]
pub(super) struct Forwarder {
    /// Whether calls are in flight. Between them nobody attends the gate, so requests pass it by.
    pub(super) is_gated: bool,
}

impl Engine for Forwarder {
    type Request = Request;
    /// Leave to pass on whatever the server says.
    type Reply = ();

    fn describe(&self, request: &Request) -> Option<Description> {
        self.is_gated.then(|| Description {
            operation: format!("{} byte{}", request.bytes, if request.bytes == 1 { "" } else { "s" }).into(),
            access: Access::Write,
            entries: Vec::new(),
            partition_key: None,
        })
    }

    fn can_meet(&self, _: &Request, fault: &Fault) -> bool {
        use Fault::{Dropped, LandsLate, SlowReply, SlowRequest, Timeout};
        matches!(
            fault,
            Dropped { .. } | Timeout { .. } | LandsLate { .. } | SlowRequest { .. } | SlowReply { .. }
        )
    }

    /// It never waits for the server, which may be waiting for a request that is still at the gate.
    fn execute(&mut self, request: &Request, _: Moment, _: Option<&Fault>) -> Effect<()> {
        let outcome = request.forward.send(()).map_or(Outcome::NotRun, |()| Outcome::Forwarded);
        Effect { reply: (), outcome, changes: Vec::new(), met_malformed: false, stale: false, half_units: 0 }
    }

    fn error_reply(&mut self, _: &Request, _: &Fault) {}

    fn restart(&mut self, _: Settings, _: Moment) {
        self.is_gated = false;
    }
}

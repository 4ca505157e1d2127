//! The seam between the fault layer and what stores the data.

use std::borrow::Cow;
use std::sync::Arc;

use crate::{Access, Change, Fault, Moment, Outcome, Settings};

/// What a request addresses, known before it runs.
pub(crate) struct Description {
    pub(crate) operation: Cow<'static, str>,
    pub(crate) access: Access,
    pub(crate) entries: Vec<Arc<str>>,
    /// The partition key that pays for it, where there are partitions.
    pub(crate) partition_key: Option<Arc<str>>,
}

/// What running a request did.
pub(crate) struct Effect<Reply> {
    pub(crate) reply: Reply,
    pub(crate) outcome: Outcome,
    pub(crate) changes: Vec<Change>,
    pub(crate) met_malformed: bool,
    pub(crate) stale: bool,
    /// Capacity used, in half units: a read that is not consistent costs one of them.
    pub(crate) half_units: u64,
}

/// Stores data and answers requests. It knows nothing of schedules, delays or budgets.
pub(crate) trait Engine: Send + 'static {
    type Request: Send;
    type Reply: Send;

    /// `None` for housekeeping (handshakes, creating a table), which runs at once, unlogged and unfaulted.
    fn describe(&self, request: &Self::Request) -> Option<Description>;

    /// Whether `fault` can happen to this request as things stand.
    fn can_meet(&self, request: &Self::Request, fault: &Fault) -> bool;

    /// Does what time alone brings about by `now`. Called when the clocks move and after a request runs.
    fn advance(&mut self, _now: Moment) {}

    /// Runs the request. `fault` is one of those that act on the data: a forced conditional failure, a
    /// malformed item or flushed scripts.
    fn execute(&mut self, request: &Self::Request, now: Moment, fault: Option<&Fault>)
    -> Effect<Self::Reply>;

    /// The error reply for a throttle, a server error or a missing table.
    fn error_reply(&mut self, request: &Self::Request, fault: &Fault) -> Self::Reply;

    /// Drops all data, and starts again at `now` under `settings`.
    fn restart(&mut self, settings: Settings, now: Moment);
}

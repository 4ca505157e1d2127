//! How calls reach a subject. This is all that the scheduler knows of one, and real time stays behind it.

use std::ops::Range;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use super::{Call, Timers};
use crate::history::Record;
use crate::info::SubjectInfo;
use crate::reply::Outcome;
use crate::scenario::KeyId;

/// Over a socket, how long calls that have sent nothing yet get before the others go on.
pub(crate) const LONG_SETTLING: Duration = Duration::from_millis(100);
/// The same where such a call may be waiting for its turn on a connection, and so may never send.
pub(crate) const SHORT_SETTLING: Duration = Duration::from_millis(2);

/// The step and the key of each call that is sent together.
pub(crate) type Burst = Vec<(usize, KeyId)>;

pub(crate) trait Transport {
    /// Starts one call, or all the calls of a burst, and gives the outcome of each.
    fn send<'a>(&'a self, calls: &[Call<'a>]) -> LocalBoxFuture<'a, Vec<Outcome>>;

    /// How the calls of overlapping steps are sent, if they cannot be started one by one.
    fn bursts(&self, _steps: Range<usize>) -> Option<Vec<Burst>> {
        None
    }

    fn info(&self) -> &SubjectInfo;

    fn timers(&self) -> Timers;

    /// Whether each request's sender is known, and there is never anything to wait for.
    fn is_deterministic(&self) -> bool {
        self.timers() == Timers::Virtual
    }

    /// How long a call may take on tokio's clock, when faults hold it up for `lateness`.
    fn timeout(&self, lateness: Duration) -> Duration;

    /// Ends once the calls in flight have had the time to send what they are going to. `sent` of them
    /// have, and `on_own_clients` says that no two share a client.
    fn settle(&self, sent: usize, on_own_clients: bool) -> LocalBoxFuture<'_, ()>;

    /// How long to let a client reconnect, after a fault has cut it off. `unheard` is the last call,
    /// if it sent nothing. With `None` it is asked again after the next call. A deterministic one is not asked.
    fn pause_after_cut(&self, unheard: Option<&Record>) -> Option<Duration>;
}

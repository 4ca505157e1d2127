//! Learning how long an adapter's client takes to connect again after a fault has cut it off.
//!
//! Some clients reconnect on a real timer and fail every call until then. Hours of virtual time, and
//! whole cases, can pass before it fires, and those failures are no fault of the store's.

use std::time::Duration;

use crate::Profile;
use crate::history::History;
use crate::reply::Outcome;
use crate::run::Job;
use crate::scenario::cuts_connection;

const SHORTEST_PAUSE: Duration = Duration::from_millis(8);
pub(super) const LONGEST_PAUSE: Duration = Duration::from_millis(512);

#[derive(Default)]
pub(super) struct Reconnection {
    /// How long to wait after each cut.
    pub(super) pause: Duration,
    has_seen_cut: bool,
    /// Calls failed after the longest pause too, so they fail for another reason.
    is_no_help: bool,
}

impl Reconnection {
    /// Whether the case just run should be run again with a longer pause, which is then set.
    pub(super) fn wants_rerun(&mut self, job: &Job<'_>, opened: bool, profile: &Profile) -> bool {
        let history = &job.watch.journal().history;
        let mut faults = history.requests.iter().filter_map(|request| request.exchange.fault.as_ref());
        self.has_seen_cut |= faults.any(cuts_connection);
        if !self.has_seen_cut || self.is_no_help || opened && !failed_unheard(history, job, profile) {
            return false;
        }
        self.is_no_help = self.pause >= LONGEST_PAUSE;
        self.pause = if self.is_no_help { Duration::ZERO } else { SHORTEST_PAUSE.max(self.pause * 2) };
        !self.is_no_help
    }
}

/// Whether a call with a key of a fair length failed without sending anything.
fn failed_unheard(history: &History, job: &Job<'_>, profile: &Profile) -> bool {
    history.records.iter().enumerate().any(|(index, record)| {
        matches!(record.outcome, Outcome::Failed { .. })
            && !profile.is_too_long(job.keys.text(record.key))
            && history.requests.iter().all(|request| !request.senders.contains(&index))
    })
}

//! Giving a client the real time that it needs to connect again, after a fault has cut it off.
//!
//! Some clients reconnect on a real timer and fail every call until then. Hours of virtual time, and
//! whole cases, can pass before it fires, and those failures are no fault of the store's.

use std::time::Duration;

use super::Job;
use crate::Profile;
use crate::history::{History, Record};
use crate::reply::Outcome;
use crate::scenario::cuts_connection;

/// For a client whose need has not been learnt, once it has failed for want of a connection.
const USUAL_PAUSE: Duration = Duration::from_millis(300);
const SHORTEST_PAUSE: Duration = Duration::from_millis(8);
const LONGEST_PAUSE: Duration = Duration::from_millis(512);

#[derive(Default)]
pub(crate) struct Reconnection {
    /// How long the client has been found to need after each cut.
    learnt: Option<Duration>,
    has_seen_cut: bool,
    /// Calls failed after the longest pause too, so they fail for another reason.
    is_no_help: bool,
}

impl Reconnection {
    pub(crate) fn pause(
        &self,
        job: &Job<'_>,
        profile: &Profile,
        unheard: Option<&Record>,
    ) -> Option<Duration> {
        let lacked = unheard.filter(|record| !self.is_no_help && lacked_connection(job, profile, record));
        self.learnt.or(lacked.map(|_| USUAL_PAUSE))
    }

    /// For a client that outlives its case: whether to run the case again with a longer pause. If so,
    /// its history is dropped and the client has had time to reconnect.
    pub(crate) fn prepare_rerun(&mut self, job: &Job<'_>, profile: &Profile, opened: bool) -> bool {
        let mut journal = job.watch.journal();
        let History { records, requests, .. } = &journal.history;
        self.has_seen_cut |=
            requests.iter().filter_map(|request| request.exchange.fault.as_ref()).any(cuts_connection);
        let was_cut_off = |(index, record): (usize, &Record)| {
            lacked_connection(job, profile, record)
                && requests.iter().all(|request| !request.senders.contains(&index))
        };
        if !self.has_seen_cut || self.is_no_help || (opened && !records.iter().enumerate().any(was_cut_off)) {
            return false;
        }
        self.learnt = Some(self.learnt.map_or(SHORTEST_PAUSE, |pause| pause * 2))
            .filter(|&pause| pause <= LONGEST_PAUSE);
        self.is_no_help = self.learnt.is_none();
        if !self.is_no_help {
            journal.history = History::default();
            drop(journal);
            std::thread::sleep(LONGEST_PAUSE);
        }
        !self.is_no_help
    }
}

/// Whether a call that sent nothing failed, and neither its key nor a circuit breaker explains that.
fn lacked_connection(job: &Job<'_>, profile: &Profile, record: &Record) -> bool {
    matches!(record.outcome, Outcome::Failed { may_have_applied, .. } if may_have_applied || profile.cooldown_ms == 0)
        && !profile.is_too_long(job.keys.text(record.key))
}

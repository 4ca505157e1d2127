//! What a service says that breaks no rule, and is still likely a mistake.

use crate::history::History;
use crate::info::SubjectInfo;
use crate::scenario::Scenario;

pub(super) const OTHER_POLICIES: &str =
    "its RateLimit fields list no policy for this --limit and --window, so they were not judged";
const LOW_REMAINDER: &str = "its fields say that fewer requests remain than it then allows; the drafts \
    permit that, but clients will slow down early";
const LONG_WAIT: &str = "a key was let back in well before its Retry-After was over, so clients that obey it \
    wait longer than they need";

pub(super) fn add_warnings(history: &mut History, scenario: &Scenario, info: &SubjectInfo) {
    let least = scenario.limit.min(scenario.bucket_size());
    let slack_ms = info.profile.retry_slack_ms + info.profile.clock_slack_in_force() + 1;
    let mut last =
        vec![None; history.records.iter().map(|record| record.key as usize + 1).max().unwrap_or(0)];
    // Past its capacity, a service may forget a key at any time.
    let is_plain =
        !scenario.has_overlap() && info.profile.capacity.is_none_or(|keys| last.len() as u64 <= keys);
    for record in history.records.iter().filter(|_| is_plain) {
        let Some(said) = record.outcome.answer() else { continue };
        let before = last[record.key as usize].replace((record, said));
        let is_allowed = said.allowed == Some(true);
        let is_low = match before {
            None => said.remaining.is_some_and(|left| left.get() + 1.0 < least as f64),
            Some((earlier, told)) => {
                !history.is_timed
                    && earlier.now == record.now
                    && told.remaining.is_some_and(|left| left.is(0))
            }
        };
        let is_early = before.is_some_and(|(earlier, told)| {
            told.wait_ms()
                .is_some_and(|ms| ((record.clock().end + slack_ms).saturating_sub(earlier.now) as f64) < ms)
        });
        let warnings = [(is_low, LOW_REMAINDER), (is_early, LONG_WAIT)];
        history
            .warnings
            .extend(warnings.into_iter().filter(|&(holds, _)| holds && is_allowed).map(|(_, text)| text));
    }
}

//! On a server that is not the harness's own, a failure may come from outside its case.
//!
//! A pool may still hold a connection that an earlier case cut, or the server may be stopping, restarting or
//! stuck. So before such a failure is believed, plain calls must work, and the case must fail again.

use std::sync::Arc;
use std::time::Duration;

use ratetwin_mock::tcp::{Lapses, Tcp};

use super::{Executor, Halt};
use crate::history::{History, Run};
use crate::judge::judge;
use crate::reply::Outcome;
use crate::rule::Rules;
use crate::scenario::{Keys, Scenario, Step};
use crate::{Ability, Rule};

/// As many as ever race, so that they reach every connection of a pool.
const PLAIN_CALLS: usize = 16;
/// Opening a store may find only one dead connection each time.
const PLAIN_CASES: usize = 4;
/// For a server that still listens as it stops or starts.
const TIME_TO_COME_ROUND: Duration = Duration::from_secs(2);
/// More than a busy machine is likely to hold a server up for.
const LONG_STALL: Duration = Duration::from_secs(1);

type Attempt = Result<History, (Outcome, String)>;

impl Executor {
    pub(super) fn history_beyond_doubt(
        &mut self,
        scenario: &Arc<Scenario>,
        keys: &Keys,
    ) -> Result<Attempt, Halt> {
        let Some(before) = self.tcp()?.map(Tcp::lapses) else { return self.history(scenario, keys) };
        if let Ok(history) = self.history(scenario, keys)? {
            let run = Run { scenario: Arc::clone(scenario), keys: keys.clone(), history };
            // A server that has hung up may have lost its data too.
            let has_hung_up = self.lapses()?.hang_ups > before.hang_ups;
            let violations = judge(&run, self.session()?.info(), Rules::default()).violations;
            if !violations.iter().any(|violation| has_hung_up || violation.rule == Rule::NoUnprovokedError) {
                return Ok(Ok(run.history));
            }
        }
        if self.server_trouble()?.is_some() {
            std::thread::sleep(TIME_TO_COME_ROUND);
            if let Some(trouble) = self.server_trouble()? {
                return Err(Halt::Unusable(trouble));
            }
        }
        self.history(scenario, keys)
    }

    /// Makes plain calls until they work. If they never do, says what the server had to do with that.
    fn server_trouble(&mut self) -> Result<Option<String>, Halt> {
        let (scenario, before) = (Arc::new(self.plain_calls()?), self.lapses()?);
        let (keys, mut failure) = (Keys::of(&scenario), None);
        for _ in 0..PLAIN_CASES {
            failure = match self.history(&scenario, &keys)? {
                Ok(history) => {
                    history.records.into_iter().map(|it| it.outcome).rfind(|it| it.answer().is_none())
                }
                Err((outcome, _)) => Some(outcome),
            };
            if !matches!(failure, Some(Outcome::Failed { .. })) {
                break;
            }
        }
        let (Some(failure), after) = (failure, self.lapses()?) else { return Ok(None) };
        // An adapter that is ended takes its own server with it, so only an error tells of a hang-up.
        let said = if let Outcome::Failed { message, .. } = &failure { Some(message) } else { None };
        if let Some(Err(error)) = self.tcp()?.filter(|_| said.is_some()).map(Tcp::probe) {
            return Err(Halt::Unusable(error.to_string()));
        }
        let long_stall = LONG_STALL.min(self.timeouts.timeout / 2);
        let trouble = match said {
            Some(said) if after.hang_ups - before.hang_ups >= PLAIN_CASES as u64 => {
                format!("closes its connections; the store said \"{}\"", crate::text::excerpt(said, 300))
            }
            _ if after.stalled - before.stalled >= long_stall && !matches!(failure, Outcome::Crashed(_)) => {
                "leaves requests unanswered; it is stuck, or waits for a lock that is never freed".into()
            }
            _ => return Ok(None),
        };
        Ok(Some(format!("even with no fault, the server {trouble}")))
    }

    fn plain_calls(&mut self) -> Result<Scenario, Halt> {
        let info = self.session()?.info();
        let mut scenario = info.ordinary_scenario();
        let call = Step { times: 1, ..scenario.steps[0].clone() };
        scenario.steps = vec![call.clone(); PLAIN_CALLS];
        if info.can(Ability::Burst) {
            scenario.steps.extend(vec![Step { overlap: true, ..call }; PLAIN_CALLS - 1]);
        }
        Ok(scenario)
    }

    fn tcp(&mut self) -> Result<Option<&Tcp>, Halt> {
        Ok(self.session()?.supplied().tcp())
    }

    fn lapses(&mut self) -> Result<Lapses, Halt> {
        Ok(self.tcp()?.map(Tcp::lapses).unwrap_or_default())
    }
}

//! One scenario on a service: its times on the service's clock, and its keys as new callers.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::advice;
use super::caller::{Caller, Exchange, Patience};
use super::proof::Doubt;
use super::session::State;
use super::target::{Identity, Key};
use crate::info::ServiceClock;
use crate::message::Ending;
use crate::reply::Outcome;
use crate::run::{Call, Job, Timed, in_time, nap};

/// Shrinking shortens the time-out, and a service that waits on its clock must still be seen to stall.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(400);

pub(super) struct Case<'a> {
    caller: &'a mut Caller,
    state: &'a mut State,
    job: &'a Job<'a>,
    first: Identity,
    /// The service's time less the history's. It is a whole number of windows, so each call keeps its place in one.
    shift_ms: i64,
    problem: Option<String>,
}

impl<'a> Case<'a> {
    /// With `is_new`, the service is known to hold no count.
    pub(super) async fn run(
        caller: &'a mut Caller,
        state: &'a mut State,
        job: &'a Job<'a>,
        is_new: bool,
    ) -> Result<(), String> {
        let (info, first) = (state.info.clone(), state.new_callers(job.keys.len()));
        let mut case = Self { caller, state, job, first, shift_ms: 0, problem: None };
        if info.has_clock(ServiceClock::Real) {
            if case.state.shared.target.key == Key::None && !is_new {
                case.wait_for_a_rest().await?;
            }
            let now_ms = case.now_ms();
            case.shift_ms = (now_ms - now_ms % job.scenario.window_ms).cast_signed();
        } else {
            case.move_to_start().await;
        }
        in_time(job, &info, &mut case).await;
        case.problem.map_or(Ok(()), Err)
    }

    /// Past a rest, so that even a service with no keys begins each case as new.
    async fn move_to_start(&mut self) {
        let (scenario, info, clock) = (self.job.scenario, &self.state.info, &mut self.caller.server.clock);
        if info.has_clock(ServiceClock::Stopped) {
            clock.stop_after(1_000);
        }
        // Of whole seconds too, for a service that counts in them.
        let period_ms =
            (1..=1_000).map(|windows| windows * scenario.window_ms).find(|ms| ms % 1_000 == 0).unwrap_or(1);
        let start_ms =
            (clock.now_ms() + info.rest_ms()).next_multiple_of(period_ms) + scenario.start() % period_ms;
        self.shift_ms = start_ms.cast_signed() - scenario.start().cast_signed();
        self.approach(scenario.start()).await;
    }

    async fn wait_for_a_rest(&mut self) -> Result<(), String> {
        let (info, job) = (&self.state.info, self.job);
        if info.rest_ms() > info.longest_wait_ms {
            return Err(format!(
                "with --key none, each case must first wait {} s in real time for the service's one count to end;\n\
                 give the service a shorter window",
                info.rest_ms() / 1_000
            ));
        }
        let until_ms = self.now_ms() + info.rest_ms();
        while self.now_ms() < until_ms && !job.must_end() {
            self.approach(until_ms).await;
        }
        Ok(())
    }

    fn note(&mut self, exchange: Exchange) -> Outcome {
        let (state, history) = (&mut *self.state, &mut self.job.watch.journal().history);
        // In real time nothing tells a long hold from a hang, until the service has been seen to refuse.
        let key = history.records.last().map(|last| last.key);
        let was_admitted =
            || history.records.iter().any(|it| Some(it.key) == key && it.outcome.answer().is_some());
        let may_hold = !state.has_refused
            && state.doubt != Some(Doubt::Unproved)
            && state.info.has_clock(ServiceClock::Real);
        if exchange.outcome == Outcome::Hung
            && exchange.message.ending == Ending::Nothing
            && may_hold
            && was_admitted()
        {
            let timeout = self.job.timeouts.timeout;
            self.problem = Some(format!(
                "the service admitted a key, and then did not answer it within {timeout:?}: it hangs, or \
                 holds a request \
                 until its turn.\nOnly a limiter that refuses can be checked; in nginx, add `nodelay`"
            ));
        }
        state.has_refused |= exchange.allowed() == Some(false);
        *state.has_only_redirected.get_or_insert(true) &=
            matches!(exchange.message.ending, Ending::Status(300..400));
        history.warnings.extend(exchange.has_only_other_policies.then_some(advice::OTHER_POLICIES));
        history.messages.push(exchange.message);
        exchange.outcome
    }
}

impl Timed for Case<'_> {
    fn now_ms(&self) -> u64 {
        self.caller.server.clock.now_ms().saturating_add_signed(-self.shift_ms)
    }

    fn is_stopped(&self) -> bool {
        self.caller.server.clock.is_stopped()
    }

    async fn approach(&mut self, at_ms: u64) {
        let (info, to_ms) = (&self.state.info, at_ms.saturating_add_signed(self.shift_ms));
        let now_ms = self.caller.server.clock.now_ms();
        if info.has_clock(ServiceClock::Real) {
            sleep(nap(now_ms, to_ms)).await;
        } else if self.job.is_patient {
            self.caller.walk_to(to_ms, info).await;
        } else {
            self.caller.jump_to(to_ms).await;
        }
    }

    async fn send(&mut self, calls: &[Call<'_>]) -> Vec<Outcome> {
        let key = self.job.watch.journal().history.records.last().map_or(0, |last| last.key);
        let who = Identity {
            number: self.first.number.wrapping_add(key),
            name: self.first.name.clone() + calls[0].key,
        };
        let (shared, timeouts) = (Arc::clone(&self.state.shared), self.job.timeouts);
        let patience = Patience { timeouts, timeout: timeouts.timeout.max(SHORTEST_TIMEOUT), jump_ms: None };
        match self.caller.call(&shared.target, (&who, calls[0].step.client), calls.len(), patience).await {
            Ok((exchanges, _)) => exchanges.into_iter().map(|exchange| self.note(exchange)).collect(),
            Err(problem) => {
                self.problem = Some(problem);
                Vec::new()
            }
        }
    }
}

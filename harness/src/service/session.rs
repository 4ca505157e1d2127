//! Running scenarios on a service, one after another on its one clock, each with keys of its own.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ratetwin_mock::clock::ProcessClock;
use tokio::time::sleep;

use super::caller::{Caller, Exchange, Patience};
use super::proof::{self, Doubt};
use super::server::{Server, random};
use super::target::{Identity, Key, Target};
use super::{Launch, advice};
use crate::info::{Amend, Driver, ServiceClock, ServiceInfo, SubjectInfo};
use crate::message::Ending;
use crate::reply::Outcome;
use crate::run::{Call, Job, OwnRuntime, RunError, Session, Supplied, Timed, Timeouts, in_time, nap};
use crate::{Ability, Algorithm, Error, KeyKind, Profile, lock};

/// A service is started afresh before its clock gets to dates that it was never meant to see.
const LONGEST_LIFE_MS: u64 = 5 * 365 * 86_400_000;
/// Many servers read a coarse clock, which ticks every 10 ms at worst.
const REAL_CLOCK_SLACK_MS: u64 = 10;

/// What all the sessions on one service have in common.
pub(super) struct Shared {
    name: String,
    target: Target,
    launch: Launch,
    /// What the first to start it found of its clock.
    proved: Mutex<Option<Result<ServiceClock, Doubt>>>,
}

impl Shared {
    pub(super) fn new(name: String, target: Target, launch: Launch) -> Self {
        Self { name, target, launch, proved: Mutex::default() }
    }

    /// Also says whether the user wants the real clock.
    fn info(&self, amend: &Amend) -> Result<(SubjectInfo, bool), String> {
        let (mut info, settings) = (SubjectInfo::new(&self.name, Driver::Http), &self.target.settings);
        info.profile = Profile::new().algorithm(Algorithm::Any).retry_slack_ms(1_000).keys(KeyKind::Plain);
        let offered = [
            (settings.bucket_size.is_some(), Ability::BucketSize),
            (settings.block_ms.is_some(), Ability::Block),
        ];
        let offered = offered.into_iter().filter_map(|(is_given, ability)| is_given.then_some(ability));
        offered.chain([Ability::Burst, Ability::Clients]).for_each(|ability| info.offer(ability));
        amend(&mut info)?;
        let profile = &mut info.profile;
        if info.backend.is_some() || profile.backward || profile.skew_ms > 0 || profile.late_ms > 0 {
            return Err(
                "a service has one clock that only goes forward, and no backend of ratetwin's; leave \
                        `backend`, `backward`, `skew_ms` and `late_ms` out of its profile"
                    .into(),
            );
        }
        if self.target.key == Key::None {
            profile.keys = KeyKind::One;
        }
        let wants_real_clock = std::mem::take(&mut profile.real_clock);
        info.pin(settings);
        info.validate().map(|()| (info, wants_real_clock))
    }
}

struct ServiceSession {
    // Connections go before their runtime.
    state: State,
    runtime: OwnRuntime,
    supplied: Supplied,
}

struct State {
    shared: Arc<Shared>,
    info: SubjectInfo,
    doubt: Option<Doubt>,
    caller: Option<Caller>,
    is_used: bool,
    /// The number of the next caller. It starts anywhere, since a running service remembers earlier runs.
    next_number: u32,
    has_refused: bool,
    /// `None` until there has been a reply.
    has_only_redirected: Option<bool>,
}

pub(super) fn connect(
    shared: &Arc<Shared>,
    timeouts: &Timeouts,
    amend: &Amend,
) -> Result<Box<dyn Session>, Error> {
    let (info, wants_real_clock) = shared.info(amend).map_err(Error::new)?;
    let mut state = State {
        shared: Arc::clone(shared),
        info,
        doubt: None,
        caller: None,
        is_used: false,
        next_number: random() as u32 >> 1,
        has_refused: false,
        has_only_redirected: None,
    };
    let runtime = OwnRuntime::new()?;
    runtime.block_apart(async || state.choose_clock(wants_real_clock, timeouts).await).map_err(Error::new)?;
    Ok(Box::new(ServiceSession { state, runtime, supplied: Supplied::default() }))
}

impl State {
    async fn start(&self, sets_clock: bool, timeouts: &Timeouts) -> Result<Caller, String> {
        Server::start(&self.shared.target, &self.shared.launch, sets_clock, timeouts).await.map(Caller::new)
    }

    /// So many new callers: the first one's number, and what all their names start with.
    fn new_callers(&mut self, count: usize) -> Identity {
        let number = self.next_number;
        self.next_number = number.wrapping_add(count as u32);
        Identity { number, name: format!("k{:07x}", crate::mix(number.into()) >> 36) }
    }

    async fn choose_clock(&mut self, wants_real_clock: bool, timeouts: &Timeouts) -> Result<(), String> {
        let shared = Arc::clone(&self.shared);
        let known = *lock(&shared.proved);
        let chosen = match (
            &shared.launch,
            known.or(ProcessClock::unavailable().map(|why| Err(Doubt::Unavailable(why)))),
        ) {
            (Launch::InProcess(_), _) if wants_real_clock => {
                return Err("a service in this process has no `real_clock`".into());
            }
            (Launch::InProcess(_), _) => Ok(ServiceClock::Stopped),
            (Launch::AlreadyRunning, _) => Ok(ServiceClock::Real),
            (Launch::Command(_), _) if wants_real_clock => Ok(ServiceClock::Real),
            (Launch::Command(_), Some(known)) => known,
            (Launch::Command(_), None) => {
                let (mut caller, who) = (self.start(true, timeouts).await?, self.new_callers(1));
                let proved = proof::prove(&mut caller, &shared.target, &self.info, who, timeouts).await?;
                (self.caller, self.is_used) = (proved.is_ok().then_some(caller), true);
                *lock(&shared.proved).get_or_insert(proved)
            }
        };
        let (clock, info) = (chosen.unwrap_or(ServiceClock::Real), &mut self.info);
        let (is_real, is_started) =
            (clock == ServiceClock::Real, matches!(shared.launch, Launch::Command(_)));
        self.doubt = chosen.err();
        self.has_refused = is_started && !is_real;
        info.warnings.extend(self.doubt.map(Doubt::warning));
        let (is_shared, key) = (is_real || shared.target.port.is_some(), shared.target.key.name());
        info.service = Some(ServiceInfo { clock, may_lag: is_started && !is_real, is_shared, key });
        if is_real {
            info.profile.clock_slack_ms.get_or_insert(REAL_CLOCK_SLACK_MS);
        }
        if self.caller.is_none() {
            (self.caller, self.is_used) = (Some(self.start(!is_real, timeouts).await?), false);
        }
        Ok(())
    }

    async fn run(&mut self, job: &Job<'_>) -> Result<(), String> {
        let (is_real, has_one_key) =
            (self.info.has_clock(ServiceClock::Real), self.shared.target.key == Key::None);
        // One that refuses nothing has no count to outlive it, which spares the wait for a rest.
        let restarts = has_one_key && self.doubt == Some(Doubt::Unproved);
        self.caller.take_if(|caller| {
            (restarts && self.is_used) || caller.server.clock.elapsed_ms() > LONGEST_LIFE_MS
        });
        let mut caller = match self.caller.take() {
            Some(caller) => caller,
            None => self.start(!is_real, job.timeouts).await?,
        };
        self.is_used = true;
        caller.server.begin_case();
        let first = self.new_callers(job.keys.len());
        let mut case = Case { caller: &mut caller, state: self, job, first, shift_ms: 0, problem: None };
        if !is_real {
            case.move_to_start().await;
        } else {
            if has_one_key && !restarts {
                case.wait_for_a_rest().await?;
            }
            let now_ms = case.now_ms();
            case.shift_ms = (now_ms - now_ms % job.scenario.window_ms).cast_signed();
        }
        let info = case.state.info.clone();
        in_time(job, &info, &mut case).await;
        let problem = case.problem;
        caller.hang_up();
        // Lets the runtime close that connection.
        tokio::task::yield_now().await;

        let history = &mut job.watch.journal().history;
        history.log = caller.server.log(&self.shared.target);
        advice::add_warnings(history, job.scenario, &info);
        let is_stuck = history
            .records
            .iter()
            .any(|record| matches!(record.outcome, Outcome::Hung | Outcome::Crashed(_)));
        self.caller = (!is_stuck).then_some(caller);
        problem.map_or(Ok(()), Err)
    }
}

/// One scenario on its way.
struct Case<'a> {
    caller: &'a mut Caller,
    state: &'a mut State,
    job: &'a Job<'a>,
    first: Identity,
    /// The service's time less the history's. It is a whole number of windows, so each call keeps its place in one.
    shift_ms: i64,
    problem: Option<String>,
}

impl Case<'_> {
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
                "the service admitted a key, and then did not answer it within {timeout:?}: it hangs, or holds a request \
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
        let patience =
            Patience { timeouts, timeout: timeouts.timeout.max(Duration::from_millis(400)), jump_ms: None };
        match self.caller.call(&shared.target, (&who, calls[0].step.client), calls.len(), patience).await {
            Ok((exchanges, _)) => exchanges.into_iter().map(|exchange| self.note(exchange)).collect(),
            Err(problem) => {
                self.problem = Some(problem);
                Vec::new()
            }
        }
    }
}

impl Session for ServiceSession {
    fn info(&self) -> &SubjectInfo {
        &self.state.info
    }

    fn run(&mut self, job: &Job<'_>) -> Result<(), RunError> {
        self.runtime.block_on(self.state.run(job)).map_err(RunError::Unusable)
    }

    fn restart(&mut self) {
        let state = &mut self.state;
        state.caller.take_if(|_| state.is_used && !matches!(state.shared.launch, Launch::AlreadyRunning));
    }

    fn supplied(&self) -> &Supplied {
        &self.supplied
    }

    fn may_use_disk(&self) -> bool {
        false
    }

    fn audit(&mut self) -> Result<(), String> {
        if self.state.has_only_redirected == Some(true) && !self.state.has_refused {
            return Err("every reply was a redirect and none a refusal, so the requests may never have reached the limiter.\n\
                        Redirects are not followed: give the URL that they lead to, or the headers that it needs"
                .into());
        }
        Ok(())
    }
}

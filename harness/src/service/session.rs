//! Running scenarios on a service, one after another on its one clock, each with keys of its own.

use std::sync::{Arc, Mutex};

use ratetwin_mock::clock::ProcessClock;

use super::caller::Caller;
use super::case::Case;
use super::proof::{self, Doubt};
use super::server::{Server, random};
use super::target::{Identity, Key, Target};
use super::{Launch, advice};
use crate::info::{Amend, Driver, ServiceClock, ServiceInfo, SubjectInfo};
use crate::reply::Outcome;
use crate::run::{Job, OwnRuntime, RunError, Session, Supplied, Timeouts};
use crate::{Ability, Algorithm, Error, KeyKind, Profile, lock};

/// A service is started afresh before its clock gets to dates that it was never meant to see.
const LONGEST_LIFE_MS: u64 = 5 * 365 * 86_400_000;
/// Many servers read a coarse clock, which ticks every 10 ms at worst.
const REAL_CLOCK_SLACK_MS: u64 = 10;

/// What all the sessions on one service have in common.
pub(super) struct Shared {
    name: String,
    pub(super) target: Target,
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

pub(super) struct State {
    pub(super) shared: Arc<Shared>,
    pub(super) info: SubjectInfo,
    pub(super) doubt: Option<Doubt>,
    caller: Option<Caller>,
    is_used: bool,
    /// The number of the next caller. It starts anywhere, since a running service remembers earlier runs.
    next_number: u32,
    pub(super) has_refused: bool,
    /// `None` until there has been a reply.
    pub(super) has_only_redirected: Option<bool>,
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
    pub(super) fn new_callers(&mut self, count: usize) -> Identity {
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
        let result = Case::run(&mut caller, self, job, restarts).await;
        caller.hang_up();
        // Lets the runtime close that connection.
        tokio::task::yield_now().await;

        let history = &mut job.watch.journal().history;
        history.log = caller.server.log(&self.shared.target);
        advice::add_warnings(history, job.scenario, &self.info);
        let is_stuck = history
            .records
            .iter()
            .any(|record| matches!(record.outcome, Outcome::Hung | Outcome::Crashed(_)));
        self.caller = (!is_stuck).then_some(caller);
        result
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
            return Err("every reply was a redirect and none a refusal, so the requests may never have \
                reached the limiter.\n\
                        Redirects are not followed: give the URL that they lead to, or the headers that it needs"
                .into());
        }
        Ok(())
    }
}

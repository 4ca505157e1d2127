//! Proving that a started service's limiter goes by ratetwin's clock.
//!
//! It is not enough that the process has loaded the library, or that its `Date` moves: the limiter may read the
//! processor's counter, or leave its windows to a Redis of its own. So a key is taken to its limit, and must be let
//! back in when the clock moves, and not before.

use std::time::Duration;

use tokio::time::sleep;

use super::caller::{Caller, Exchange, Manner, Patience};
use super::target::{Identity, Target};
use crate::info::{ServiceClock, SubjectInfo};
use crate::message::Ending;
use crate::reply::Outcome;
use crate::run::Timeouts;

/// Real time could end a window between two calls once, but not each time.
const ROUNDS: usize = 3;
/// A window in the wrong unit is a thousand times too long, and still shows that the clock took hold.
const LONGEST_JUMP_WINDOWS: u64 = 4_000;
const LONGEST_JUMP_MS: u64 = 4 * 365 * 86_400_000;
/// A service that needs its clock to run for so many calls in a row, and not for a first one, is pacing them.
const STALLS_OF_A_HOLD: u32 = 3;

const HOLDS: &str = "the service holds a request until its turn in place of refusing it, so it cannot \
    answer on a clock that stands still.\nOnly a limiter that refuses can be checked; in nginx, add `nodelay`";

/// Why a service must be checked in real time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Doubt {
    Unavailable(&'static str),
    NotLoaded,
    /// It refused nothing, or went wrong on the way.
    Unproved,
    StillRefused,
    AllowedMeanwhile,
}

impl Doubt {
    pub(super) fn warning(self) -> String {
        let others = "a static binary, the processor's counter or a server of its own such as Redis";
        let why = match self {
            Self::Unproved => {
                return "ratetwin's clock could not be proved, since the service was not seen to refuse a key \
                    and then let it back in; it is checked in real time"
                    .into();
            }
            Self::Unavailable(why) => why.into(),
            Self::NotLoaded => {
                "the command loaded no library from LD_PRELOAD, as a static binary does not".into()
            }
            Self::StillRefused => format!(
                "a refused key stayed refused however far the clock moved. Either its window never ends, or \
                 it keeps time through {others}"
            ),
            Self::AllowedMeanwhile => format!(
                "a refused key was let back in while the clock stood still. It may keep time through {others}"
            ),
        };
        format!("ratetwin's clock did not take hold, so the service is checked in real time: {why}")
    }
}

struct Proof<'a> {
    caller: &'a mut Caller,
    target: &'a Target,
    who: Identity,
    patience: Patience<'a>,
    needs_time: bool,
}

/// An error is why the service cannot be checked on any clock.
pub(super) async fn prove(
    caller: &mut Caller,
    target: &Target,
    info: &SubjectInfo,
    who: Identity,
    timeouts: &Timeouts,
) -> Result<Result<ServiceClock, Doubt>, String> {
    if !caller.server.clock.of_process().is_some_and(|clock| clock.is_loaded()) {
        return Ok(Err(Doubt::NotLoaded));
    }
    let patience = Patience { timeouts, timeout: timeouts.timeout, jump_ms: None };
    let mut proof = Proof { caller, target, who, patience, needs_time: false };
    proof.run(info).await.map_err(|cause| proof.caller.server.with_log(cause, target))
}

/// It may refuse with a status that the user has not named, which the cases will show.
fn verdict(exchange: &Exchange) -> Option<bool> {
    exchange.allowed().or(matches!(exchange.message.ending, Ending::Status(403 | 429 | 503)).then_some(false))
}

impl Proof<'_> {
    async fn hit(&mut self) -> Result<(Exchange, Manner), String> {
        let (mut exchanges, manner) = self.caller.call(self.target, (&self.who, 0), 1, self.patience).await?;
        if self.patience.timeouts.is_stopped() {
            return Err("it was interrupted".into());
        }
        Ok((exchanges.remove(0), manner))
    }

    async fn rest(&mut self, info: &SubjectInfo, ms: u64) {
        let at_ms = self.caller.server.clock.now_ms() + ms;
        self.caller.walk_to(at_ms, info).await;
    }

    async fn run(&mut self, info: &SubjectInfo) -> Result<Result<ServiceClock, Doubt>, String> {
        // A server may listen before it is ready, so the first request goes while its clock still runs.
        let (first, _) = self.hit().await?;
        if first.outcome == Outcome::Hung {
            let what = if first.message.ending == Ending::Nothing {
                "did not answer"
            } else {
                "never ended its reply to"
            };
            return Err(format!("the service {what} its first request within {:?}", self.patience.timeout));
        } else if first.allowed().is_none() {
            return Ok(Err(Doubt::Unproved));
        }
        self.caller.server.clock.stop_after(1_000);
        self.rest(info, info.rest_ms()).await;
        let began = std::time::Instant::now();
        self.needs_time = self.hit().await?.1 == Manner::Stalled;
        let timeout = (self.patience.timeout / 4).max(4 * began.elapsed());
        self.patience = Patience { timeout, jump_ms: Some(info.rest_ms()), ..self.patience };

        let settings = &self.target.settings;
        let longest_ms = (LONGEST_JUMP_WINDOWS * settings.window_ms).min(LONGEST_JUMP_MS);
        let is_quick = settings.window_ms / settings.limit < 1_000;
        for round in 0..ROUNDS {
            match (self.exhaust().await?, round) {
                (true, _) => {}
                (false, 0) => return Ok(Err(Doubt::Unproved)),
                (false, _) => break,
            }
            if is_quick && self.caller.server.clock.is_stopped() {
                sleep(Duration::from_millis(20)).await;
                if self.hit().await?.0.allowed() == Some(true) && self.caller.server.clock.is_stopped() {
                    return Ok(Err(Doubt::AllowedMeanwhile));
                }
            }
            let mut verdict = self.verdict_after(info, info.rest_ms()).await?;
            if verdict == Some(false) {
                verdict = self.verdict_after(info, longest_ms).await?;
            }
            if verdict != Some(true) {
                return Ok(Err(if verdict.is_some() { Doubt::StillRefused } else { Doubt::Unproved }));
            }
        }
        Ok(Ok(if self.needs_time { ServiceClock::Running } else { ServiceClock::Stopped }))
    }

    async fn verdict_after(&mut self, info: &SubjectInfo, ms: u64) -> Result<Option<bool>, String> {
        self.rest(info, ms).await;
        Ok(verdict(&self.hit().await?.0))
    }

    /// Hits the key until it is refused. False if it never is, well past its limit.
    async fn exhaust(&mut self) -> Result<bool, String> {
        let (most, mut stalls) = (self.target.settings.limit.max(self.target.settings.bucket_size()), 0);
        for _ in 0..3 * most + if self.needs_time { 3 } else { 200 } {
            if !self.needs_time && !self.caller.server.clock.is_stopped() {
                self.caller.server.clock.stop_after(2);
            }
            let (exchange, manner) = self.hit().await?;
            stalls = if manner == Manner::Prompt { 0 } else { stalls + 1 };
            match verdict(&exchange) {
                Some(true) if manner == Manner::Held || stalls == STALLS_OF_A_HOLD => {
                    return Err(HOLDS.into());
                }
                Some(true) => {}
                other => return Ok(other.is_some()),
            }
        }
        Ok(false)
    }
}

//! What a campaign reached, so that a pass says what it covered and what it did not.

mod backend;
mod calls;

use ratetwin_mock::{Exception, Reason};

use crate::history::Run;
use crate::info::{Backend, Driver, SubjectInfo};
use crate::{Ability, Anchor};

macro_rules! events {
    ($($event:ident $label:literal $expected:expr,)*) => {
        #[derive(Clone, Copy)]
        enum Event { $($event,)* }

        /// Each event's label, and whether a campaign on such a subject should reach it.
        const EVENTS: &[(&str, fn(&SubjectInfo) -> bool)] = &[$(($label, $expected),)*];
    };
}

fn always(_: &SubjectInfo) -> bool {
    true
}

fn moves(info: &SubjectInfo) -> bool {
    !info.profile.real_clock
}

fn has_policy(info: &SubjectInfo) -> bool {
    info.can(Ability::Policy)
}

fn has_backend(info: &SubjectInfo) -> bool {
    info.backend.is_some()
}

fn on_dynamodb(info: &SubjectInfo) -> bool {
    info.backend == Some(Backend::DynamoDb)
}

fn throttled(info: &SubjectInfo) -> bool {
    on_dynamodb(info) && (info.has_virtual_timers() || info.profile.flood_aware)
}

fn floods(info: &SubjectInfo) -> bool {
    on_dynamodb(info) && info.profile.flood_aware
}

/// For what is worth counting but depends on how the subject is built.
fn perhaps(_: &SubjectInfo) -> bool {
    false
}

events! {
    SameInstant "same instant" always,
    LastMs "last ms of a window" moves,
    BoundaryInstant "boundary instant" moves,
    AfterBoundary "ms after a boundary" moves,
    JumpOne "jump of one window" moves,
    JumpTwo "jump of two windows" moves,
    JumpMany "jump of many windows" moves,
    Epoch "the epoch" moves,
    Present "the present day" moves,
    FarFuture "the far future" moves,
    SteppedBack "clock stepped back" |info| info.profile.backward && moves(info),
    Skewed "skewed clock" |info| info.profile.skew_ms > 0 && moves(info),
    ShortWindow "window under a second" |info| !has_policy(info) && info.profile.nearest_window(1) < Some(1_000),
    OddWindow "odd window" |info| !has_policy(info) && !info.profile.window_step_ms.is_multiple_of(1_000),
    LongWindow "window of a year or more" |info| !has_policy(info) && info.profile.window_max_ms.is_none(),
    SeveralWindows "several windows" has_policy,
    PolicyChange "policy change" has_policy,
    ZeroCap "zero cap" has_policy,
    KeyReused "key reused" always,
    RelatedKeys "related keys" always,
    EmptyKey "empty key" always,
    NonAsciiKey "non-ASCII key" always,
    LongKey "long key" |info| info.profile.key_max_bytes.is_none_or(|most| most >= calls::LONG_KEY_BYTES as u64),
    KeyPastLimit "key past the declared limit" |info| info.profile.key_max_bytes.is_some_and(|most| most < 60_000),
    PastCapacity "capacity passed" |info| info.profile.capacity.is_some(),
    LongRun "long run on one key" always,
    Flood "flood of keys" always,
    Refusal "refusal" perhaps,
    Error "error" perhaps,
    Peek "peek" |info| info.can(Ability::Peek),
    Refund "refund" |info| info.can(Ability::Refund),
    Forget "forget" |info| info.can(Ability::Forget),
    Reset "reset" |info| info.can(Ability::Reset),
    Size "size" |info| info.can(Ability::Size),
    Cost "cost" |info| info.can(Ability::Cost),
    Overlap "overlapping calls" |info| info.can(Ability::Burst),
    Clients "several clients" |info| info.can(Ability::Clients),
    Requests "backend request" has_backend,
    CapReached "conditional failure: cap reached" |info| on_dynamodb(info) && has_policy(info),
    Rival "conditional failure: rival writer" |info| on_dynamodb(info) && has_policy(info) && info.can(Ability::Burst),
    Forced "conditional failure: forced" |info| on_dynamodb(info) && info.takes_forced_failures(),
    WriteThrottle "throttle: on a write" throttled,
    ReadThrottle "throttle: on a read" floods,
    KeyRangeThrottle "throttle: key range" throttled,
    OtherThrottle "throttle: not key range" throttled,
    NoReason "throttle: no reason" throttled,
    SeveralReasons "throttle: several reasons" throttled,
    HotPartition "throttle: hot partition" throttled,
    FloodRefusal "refusal under a throttle" floods,
    Remembered "refusal from memory" floods,
    ServerError "server error" has_backend,
    Timeout "time-out" has_backend,
    Dropped "dropped connection" has_backend,
    LostReply "write applied, reply lost" has_backend,
    LateWrite "write landed after its caller gave up" has_backend,
    Cancelled "cancelled call" |info| has_backend(info) && info.driver == Driver::Futures,
    LongOutage "outage longer than a window" |info| has_backend(info) && moves(info),
    LateAcrossBoundary "latency across a boundary" |info| has_backend(info) && info.late_ms() > 0 && info.profile.anchor == Anchor::Epoch,
    MissingTable "missing table" on_dynamodb,
    Malformed "malformed item" on_dynamodb,
    StaleRead "stale read" perhaps,
    ScriptsFlushed "scripts flushed" perhaps,
    NoTtl "entry in a table with no TTL attribute" perhaps,
}

const REASONS: usize = 16;
const EXCEPTIONS: usize = 3;

/// How often each kind of situation came up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reached {
    /// The events, then throttles by exception, then by reason.
    counts: [u64; EVENTS.len() + EXCEPTIONS + REASONS],
}

impl Default for Reached {
    fn default() -> Self {
        Self { counts: [0; _] }
    }
}

impl Reached {
    fn labels() -> impl Iterator<Item = String> {
        let exceptions = Exception::ALL.iter().map(|exception| format!("throttle: {}", exception.name()));
        let reasons = Reason::all().map(|reason| format!("throttle reason: {reason}"));
        EVENTS.iter().map(|(label, _)| (*label).to_owned()).chain(exceptions).chain(reasons)
    }

    /// Each situation that came up, with how often.
    pub fn counts(&self) -> impl Iterator<Item = (String, u64)> {
        Self::labels().zip(self.counts).filter(|&(_, count)| count > 0)
    }

    /// How often the situation with this label came up.
    pub fn count(&self, label: &str) -> u64 {
        self.counts().find(|(reached, _)| reached == label).map_or(0, |(_, count)| count)
    }

    /// The situations that a campaign on this subject should have reached and did not.
    pub(crate) fn missed(&self, info: &SubjectInfo) -> Vec<&'static str> {
        EVENTS
            .iter()
            .zip(self.counts)
            .filter(|((_, expected), count)| *count == 0 && expected(info))
            .map(|((label, _), _)| *label)
            .collect()
    }

    pub(crate) fn saw_no_ttl(&self) -> bool {
        self.counts[Event::NoTtl as usize] > 0
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
    }

    pub(crate) fn observe(&mut self, run: &Run, info: &SubjectInfo) {
        calls::observe(self, run, info);
        if !run.history.requests.is_empty() {
            backend::observe(self, run, info);
        }
    }

    #[inline]
    fn note(&mut self, event: Event, happened: bool) {
        self.counts[event as usize] += u64::from(happened);
    }

    fn note_throttle(&mut self, exception: Exception, reasons: &[Reason]) {
        let exception = Exception::ALL.iter().position(|&known| known == exception);
        let reasons = reasons
            .iter()
            .filter_map(|reason| Some(EXCEPTIONS + Reason::all().position(|known| known == *reason)?));
        exception.into_iter().chain(reasons).for_each(|index| self.counts[EVENTS.len() + index] += 1);
    }
}

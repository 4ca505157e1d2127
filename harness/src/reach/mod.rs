//! What a campaign reached, so that a pass says what it covered and what it did not.

mod backend;
mod calls;
mod extent;

pub(crate) use extent::Extent;
use ratetwin_mock::{Exception, Reason};

use crate::history::Run;
use crate::info::{Backend, Driver, SubjectInfo};
use crate::scenario::{END_OF_TIME_MS, MAX_AMOUNT, PRESENT_MS};
use crate::twin::Limit;
use crate::{Ability, KeyKind};

macro_rules! events {
    ($($event:ident $label:literal $expected:expr,)*) => {
        #[derive(Clone, Copy)]
        enum Event { $($event,)* }

        const EVENTS: &[(&str, Expected)] = &[$(($label, $expected),)*];
    };
}

/// Whether a campaign on such a subject should reach an event.
type Expected = fn(&SubjectInfo) -> bool;

const ALWAYS: Expected = |_| true;
/// For what is worth counting but depends on how the subject is built.
const PERHAPS: Expected = |_| false;
const MOVES: Expected = SubjectInfo::takes_dates;
const IS_STORE: Expected = |info| info.service.is_none();
const HAS_PERIODS: Expected =
    |info| MOVES(info) && (Limit::has_shared_periods(info) || Limit::has_own_periods(info));
const ANY_KEYS: Expected = |info| info.profile.keys == KeyKind::Any;
/// A subject that is pinned to a few settings need not meet these.
const ANY_RATE: Expected = |info| {
    let is_free = info.limits() == (1..=MAX_AMOUNT) && info.profile.nearest_window(1_000) == Some(1_000);
    !info.profile.is_fixed_window() && !HAS_POLICY(info) && MOVES(info) && is_free
};
const HAS_POLICY: Expected = |info| info.can(Ability::Policy);
const HAS_BACKEND: Expected = |info| info.backend.is_some();
const ON_DYNAMODB: Expected = |info| info.backend == Some(Backend::DynamoDb);
const THROTTLED: Expected =
    |info| ON_DYNAMODB(info) && (info.has_virtual_timers() || info.profile.flood_aware);
const FLOOD_AWARE: Expected = |info| ON_DYNAMODB(info) && info.profile.flood_aware;

fn takes_time(info: &SubjectInfo, at: u64) -> bool {
    MOVES(info) && (info.profile.time_min_ms..=info.profile.time_max_ms).contains(&at)
}

events! {
    SameInstant "same instant" ALWAYS,
    LastMs "last ms of a window" HAS_PERIODS,
    BoundaryInstant "boundary instant" HAS_PERIODS,
    AfterBoundary "ms after a boundary" HAS_PERIODS,
    JumpOne "jump of one window" HAS_PERIODS,
    JumpTwo "jump of two windows" HAS_PERIODS,
    JumpMany "jump of many windows" HAS_PERIODS,
    Epoch "the epoch" |info| takes_time(info, 0),
    Present "the present day" |info| takes_time(info, PRESENT_MS),
    FarFuture "the far future" |info| takes_time(info, END_OF_TIME_MS),
    WaitedOut "window waited out in real time" PERHAPS,
    SteppedBack "clock stepped back" |info| info.profile.backward && MOVES(info),
    Skewed "skewed clock" |info| info.profile.skew_ms > 0 && MOVES(info),
    ShortWindow "window under a second" |info| IS_STORE(info) && !HAS_POLICY(info) && info.profile.nearest_window(1) < Some(1_000),
    OddWindow "odd window" |info| IS_STORE(info) && !HAS_POLICY(info) && !info.profile.window_step_ms.is_multiple_of(1_000),
    LongWindow "window of a year or more" |info| !HAS_POLICY(info) && info.profile.window_max_ms.or(info.profile.fill_max_ms).is_none(),
    OddRate "rate that does not divide" ANY_RATE,
    Polling "polling faster than the rate" ANY_RATE,
    RestedBurst "full burst after a rest" ANY_RATE,
    FastAndIdle "high rate with a long idle" |info| ANY_RATE(info) && info.profile.span_max_ms > 86_400_000,
    BucketSize "bucket size unlike the limit" |info| IS_STORE(info) && info.can(Ability::BucketSize) && info.profile.bucket_size_max > 1,
    SeveralWindows "several windows" HAS_POLICY,
    PolicyChange "policy change" |info| HAS_POLICY(info) && info.profile.is_fixed_window(),
    ZeroCap "zero cap" HAS_POLICY,
    KeyReused "key reused" ALWAYS,
    RelatedKeys "related keys" ANY_KEYS,
    EmptyKey "empty key" ANY_KEYS,
    NonAsciiKey "non-ASCII key" ANY_KEYS,
    LongKey "long key" |info| ANY_KEYS(info) && info.profile.key_max_bytes.is_none_or(|most| most >= calls::LONG_KEY_BYTES as u64),
    KeyPastLimit "key past the declared limit" |info| ANY_KEYS(info) && info.profile.key_max_bytes.is_some_and(|most| most < 60_000),
    PastCapacity "capacity passed" |info| info.profile.capacity.is_some(),
    LongRun "long run on one key" IS_STORE,
    Flood "flood of keys" |info| info.profile.keys != KeyKind::One,
    Refusal "refusal" PERHAPS,
    Error "error" PERHAPS,
    Peek "peek" |info| info.can(Ability::Peek),
    Refund "refund" |info| info.can(Ability::Refund),
    Forget "forget" |info| info.can(Ability::Forget),
    Reset "reset" |info| info.can(Ability::Reset),
    Size "size" |info| info.can(Ability::Size),
    Cost "cost" |info| info.can(Ability::Cost),
    Overlap "overlapping calls" |info| info.can(Ability::Burst),
    MixedOverlap "overlapping peek, refund or forget" |info| info.can(Ability::Overlap),
    LateTimers "timers run late" |info| info.has_late_timers() && MOVES(info),
    Clients "several clients" |info| info.can(Ability::Clients),
    Requests "backend request" HAS_BACKEND,
    CapReached "conditional failure: cap reached" |info| ON_DYNAMODB(info) && HAS_POLICY(info),
    Rival "conditional failure: rival writer" |info| ON_DYNAMODB(info) && HAS_POLICY(info) && info.can(Ability::Burst),
    Forced "conditional failure: forced" |info| ON_DYNAMODB(info) && info.takes_forced_failures(),
    WriteThrottle "throttle: on a write" THROTTLED,
    ReadThrottle "throttle: on a read" FLOOD_AWARE,
    KeyRangeThrottle "throttle: key range" THROTTLED,
    OtherThrottle "throttle: not key range" THROTTLED,
    NoReason "throttle: no reason" THROTTLED,
    SeveralReasons "throttle: several reasons" THROTTLED,
    HotPartition "throttle: hot partition" THROTTLED,
    TransactionThrottled "throttle: transaction cancelled" PERHAPS,
    ThrottledRefusal "refusal under a throttle" FLOOD_AWARE,
    Remembered "refusal from memory" FLOOD_AWARE,
    ServerError "server error" |info| HAS_BACKEND(info) && !info.has_opaque_backend(),
    Timeout "time-out" HAS_BACKEND,
    Dropped "dropped connection" HAS_BACKEND,
    LostReply "write applied, reply lost" HAS_BACKEND,
    LateReply "reply after its caller gave up" |info| info.reply_timeout_ms().is_some(),
    LateWrite "write landed after its caller gave up" HAS_BACKEND,
    Cancelled "cancelled call" |info| HAS_BACKEND(info) && info.driver == Driver::Futures,
    LongOutage "outage longer than a window" |info| HAS_BACKEND(info) && MOVES(info),
    LateAcrossBoundary "latency across a boundary" |info| HAS_BACKEND(info) && info.late_ms() > 0 && Limit::has_shared_periods(info),
    MissingTable "missing table" ON_DYNAMODB,
    Malformed "malformed item" ON_DYNAMODB,
    StaleRead "stale read" PERHAPS,
    ScriptsFlushed "scripts flushed" PERHAPS,
    NoTtl "entry in a table with no TTL attribute" PERHAPS,
}

const REASONS: usize = 16;
const EXCEPTIONS: usize = 3;

/// How often each kind of situation came up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reached {
    /// The events, then throttles by exception, then by reason.
    counts: [u64; EVENTS.len() + EXCEPTIONS + REASONS],
    pub(crate) extent: Extent,
}

impl Default for Reached {
    fn default() -> Self {
        Self { counts: [0; _], extent: Extent::default() }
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

    pub(crate) fn has_waited(&self) -> bool {
        self.counts[Event::WaitedOut as usize] > 0
    }

    pub(crate) fn has_refusals(&self) -> bool {
        self.counts[Event::Refusal as usize] > 0
    }

    pub(crate) fn has_requests(&self) -> bool {
        self.counts[Event::Requests as usize] > 0
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
        self.extent.add(&other.extent);
    }

    pub(crate) fn observe(&mut self, run: &Run, info: &SubjectInfo) {
        calls::observe(self, run, info);
        self.extent.observe(run);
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

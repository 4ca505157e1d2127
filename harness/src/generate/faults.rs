//! Faults for a step's requests, and how the table behaves without them.

use ratetwin_mock::{
    Access, Exception, Fault, Malformation, Partitions, Reason, Settings, Shortage, Status, ThrottleCode,
};

use super::dice::Dice;
use super::time::LONGEST_LAG_MS;
use crate::info::{Backend, Driver, SubjectInfo};
use crate::scenario::{Injection, Step};

/// The families of fault, of which each case uses some.
pub(super) const FAMILIES: usize = 8;
pub(super) const KEY_RANGE_THROTTLES: u8 = 0b1110_0000;
/// Enough for TLS, a login and a transaction, where nothing tells which of them is the write.
pub(super) const MOST_ROUND_TRIPS: u32 = 12;

/// How much time a fault may take, and how far off the next boundary is.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub(super) late_ms: u64,
    pub(super) to_boundary_ms: u64,
}

pub(super) fn table(dice: &mut Dice<'_>, info: &SubjectInfo) -> Settings {
    let mut table = Settings::default();
    if info.backend == Some(Backend::DynamoDb) {
        table.stale_ms = dice.chance(170).then(|| dice.pick(&[10_000, 0, 1_000, 600_000]));
        table.delete_after_ms = dice.chance(150).then(|| dice.pick(&[0, 1_000, 3_600_000, 172_800_000]));
        let is_crowded = dice.chance(40) && takes_lasting_throttles(info);
        table.partitions = is_crowded
            .then(|| Partitions::new(dice.pick(&[1, 2]), dice.pick(&[2, 4, 1, 10]), dice.pick(&[30, 3, 1])));
    }
    table
}

/// An SDK on real timers backs off from throttles for real seconds.
fn takes_lasting_throttles(info: &SubjectInfo) -> bool {
    info.has_virtual_timers() || info.profile.flood_aware
}

fn throttle(dice: &mut Dice<'_>, access: Access, on_key_range: bool) -> Fault {
    let exception = dice.pick(Exception::ALL);
    let count = if on_key_range { dice.pick(&[1, 1, 1, 2, 3]) } else { dice.pick(&[1, 0, 1, 2]) };
    let place = dice.below(count.max(1));
    let reason = |nth: usize| {
        let roll = usize::from(dice.byte());
        let shortage =
            if on_key_range && nth == place { Shortage::KeyRange } else { Shortage::ALL[1 + roll % 3] };
        if roll >= 128 { Reason::index(access, shortage) } else { Reason::table(access, shortage) }
    };
    Fault::Throttle { exception, reasons: (0..count).map(reason).collect() }
}

pub(super) fn delay(dice: &mut Dice<'_>, room: Room) -> u64 {
    let wanted = match dice.below(4) {
        0 => dice.pick(&[1, 100, 1_500, 2_000, 2_001, 4_000, 6_000]),
        1 | 2 if room.to_boundary_ms < room.late_ms => room.to_boundary_ms + dice.pick(&[1, 0, 2, 1_001]),
        3 => room.late_ms,
        _ => dice.any_magnitude(room.late_ms),
    };
    wanted.min(room.late_ms).min(LONGEST_LAG_MS)
}

/// Redis never reports a failure for a command that it ran, and a proxy that knows no protocol can report none.
fn has_server_error(info: &SubjectInfo, applied: bool) -> bool {
    info.backend == Some(Backend::DynamoDb) || !(applied || info.has_opaque_backend())
}

fn break_off(dice: &mut Dice<'_>, info: &SubjectInfo, room: Room, applied: bool) -> Fault {
    match dice.below(4) {
        0 | 1 if has_server_error(info, applied) => {
            Fault::ServerError { status: dice.pick(&[Status::Internal, Status::Unavailable]), applied }
        }
        2 => Fault::Timeout { ms: delay(dice, room), applied },
        _ => Fault::Dropped { applied },
    }
}

/// One of each kind of fault that the backend knows, but for spoilt items and the throttles that SDKs retry.
pub(super) fn one_of_each(info: &SubjectInfo, ms: u64) -> impl Iterator<Item = Fault> {
    let breaks = [true, false].into_iter().flat_map(move |applied| {
        let status = if applied { Status::Internal } else { Status::Unavailable };
        let server_error = has_server_error(info, applied).then_some(Fault::ServerError { status, applied });
        server_error.into_iter().chain([Fault::Dropped { applied }, Fault::Timeout { ms, applied }])
    });
    let own = match info.backend {
        Some(Backend::DynamoDb) => Some(Fault::MissingTable),
        Some(Backend::Tcp) => None,
        _ => Some(Fault::FlushScripts),
    };
    let slow = [Fault::LandsLate { ms }, Fault::SlowRequest { ms }, slow_reply(info, ms)];
    let on_dynamodb = info.backend == Some(Backend::DynamoDb);
    let cancellations = (ThrottleCode::ALL.iter().zip(0..).filter(move |_| on_dynamodb))
        .map(|(&code, item)| Fault::TransactionThrottled { code, item });
    breaks.chain(own).chain(late_reply(info)).chain(slow).chain(cancellations)
}

/// A reply that comes before the client gives up.
fn slow_reply(info: &SubjectInfo, ms: u64) -> Fault {
    Fault::SlowReply { ms: ms.min(info.reply_timeout_ms().unwrap_or(ms)) }
}

/// One that comes after. Each costs real time, so there are few.
fn late_reply(info: &SubjectInfo) -> Option<Fault> {
    info.reply_timeout_ms().map(|ms| Fault::SlowReply { ms: ms + 1 })
}

/// A fault for each of several calls running.
pub(super) fn outage(dice: &mut Dice<'_>, info: &SubjectInfo) -> Injection {
    let server_error =
        Fault::ServerError { status: dice.pick(&[Status::Unavailable, Status::Internal]), applied: false };
    let fault = match (info.backend, dice.below(4)) {
        (Some(Backend::Redis), _) => server_error,
        (Some(Backend::Tcp), _) => Fault::Dropped { applied: false },
        // Nobody retries a missing table, and retries on real timers would take real seconds.
        (_, 3) => Fault::MissingTable,
        _ if !info.has_virtual_timers() => Fault::MissingTable,
        (_, 2) => Fault::Dropped { applied: false },
        _ => server_error,
    };
    // Where handshakes meet faults too, a pool that could never reconnect would back off for real minutes.
    Injection { on: None, skip: 0, count: info.has_opaque_backend().then_some(1), fault }
}

/// Adds a fault of this family to the step. Together its faults take no more time than there is room for.
pub(super) fn afflict(dice: &mut Dice<'_>, family: usize, step: &mut Step, info: &SubjectInfo, room: Room) {
    let windows = step.caps().enforced().count();
    let skip = match windows {
        _ if info.has_opaque_backend() && dice.chance(80) => dice.below(MOST_ROUND_TRIPS as usize) as u32,
        2.. => dice.below(windows) as u32,
        _ => dice.pick(&[0, 0, 0, 1, 1, 2]),
    };
    let on = dice.pick(&[Some(Access::Write), Some(Access::Write), None, None]);
    let on_dynamodb = info.backend == Some(Backend::DynamoDb);
    let fault = match family {
        0 => break_off(dice, info, room, true),
        // Only a transaction meets it, so it takes the place of few other faults.
        1 if on_dynamodb && dice.chance(32) => Fault::TransactionThrottled {
            code: dice.pick(ThrottleCode::ALL),
            item: dice.pick(&[0, 1, 2, 99]),
        },
        1 => break_off(dice, info, room, false),
        2 => match (dice.below(3), delay(dice, room)) {
            (0, ms) => Fault::SlowRequest { ms },
            (1, ms) => Fault::LandsLate { ms },
            (_, ms) if dice.chance(128) => {
                late_reply(info).filter(|_| dice.chance(64)).unwrap_or_else(|| slow_reply(info, ms))
            }
            (_, ms) => Fault::SlowRequest { ms },
        },
        3 if info.driver == Driver::Futures && dice.chance(128) => {
            return step.cancel_after = Some(skip + dice.pick(&[1, 1, 1, 0]));
        }
        _ if !on_dynamodb => match family % 3 {
            1 if !info.has_opaque_backend() => Fault::FlushScripts,
            2 => break_off(dice, info, room, false),
            _ => break_off(dice, info, room, true),
        },
        3 if dice.chance(200) => {
            Fault::Malformed(dice.pick(&[Malformation::Text, Malformation::Negative, Malformation::Fraction]))
        }
        3 => Fault::MissingTable,
        4 if info.takes_forced_failures() && dice.chance(128) => Fault::ConditionFails,
        _ if takes_lasting_throttles(info) => {
            return throttle_step(dice, family > 4, skip, step, info, room);
        }
        _ if dice.chance(24) => throttle(dice, Access::Write, family > 4),
        _ => break_off(dice, info, room, family % 2 == 1),
    };
    let repeats =
        crate::scenario::delay_ms(&fault) == 0 && !matches!(fault, Fault::Throttle { .. }) && dice.chance(40);
    step.faults.push(Injection { on, skip, count: Some(if repeats { 2 } else { 1 }), fault });
}

/// Throttles the step's writes, and now and then spoils the reads that may follow.
fn throttle_step(
    dice: &mut Dice<'_>,
    on_key_range: bool,
    skip: u32,
    step: &mut Step,
    info: &SubjectInfo,
    room: Room,
) {
    let skip = if dice.chance(128) { skip } else { 0 };
    let count = dice.chance(40).then_some(1);
    step.faults.push(Injection {
        on: Some(Access::Write),
        skip,
        count,
        fault: throttle(dice, Access::Write, on_key_range),
    });
    let (skip, count) = dice.pick(&[(0, None), (0, None), (0, Some(1)), (1, Some(1))]);
    let (count, fault) = match dice.below(12) {
        0..=5 => return,
        6 | 7 => (count, throttle(dice, Access::Read, false)),
        8 | 9 => (count, throttle(dice, Access::Read, true)),
        10 => (Some(1), break_off(dice, info, room, false)),
        _ => (Some(1), slow_reply(info, delay(dice, room))),
    };
    step.faults.push(Injection { on: Some(Access::Read), skip, count, fault });
}

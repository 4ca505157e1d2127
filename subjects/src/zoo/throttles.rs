//! DynamoDB limiters that each get one of the production limiter's duties wrong.

use ratetwin::Rule::{
    Agreement, AtMostOnce, Deadline, FloodRefused, NoFalseRefusal, NoOverAdmission, QuietWhenRemembered,
};
use ratetwin::{Setup, Subject};

use super::throttle_limiter::{Flaw, Imitation};
use super::{broken, sound};
use crate::{BuiltIn, dynamodb};

pub(super) const ALL: &[BuiltIn] = &[
    sound("correct:zoo-dynamodb-limiter", "the zoo's DynamoDB limiter with nothing planted")
        .by(|name| limiter(name, Flaw::None)),
    // Which throttles lead to reads, and which windows are read.
    broken("zoo:dynamodb-any-throttle", Agreement, 2, "any throttle is taken for a key-range one")
        .by(|name| limiter(name, Flaw::AnyThrottle)),
    broken("zoo:dynamodb-first-reason", FloodRefused, 2, "only a throttle's first reason is looked at")
        .by(|name| limiter(name, Flaw::FirstReason)),
    broken("zoo:dynamodb-stale-reads", FloodRefused, 2, "the reads after a throttle are not consistent")
        .by(|name| limiter(name, Flaw::StaleReads)),
    broken("zoo:dynamodb-reads-one-window", FloodRefused, 2, "only the throttled window is read")
        .by(|name| limiter(name, Flaw::ReadsOne)),
    broken(
        "zoo:dynamodb-reads-earlier-windows",
        NoFalseRefusal,
        1,
        "windows that admitted the attempt are read too",
    )
    .by(|name| limiter(name, Flaw::ReadsEarlier)),
    // Telling the flood from its neighbour.
    broken(
        "zoo:dynamodb-flood-over-cap",
        FloodRefused,
        2,
        "a count exactly at its cap is not taken for the flood",
    )
    .by(|name| limiter(name, Flaw::OnlyOverCap)),
    broken("zoo:dynamodb-names-largest", FloodRefused, 2, "the flood is refused by its largest full window")
        .by(|name| limiter(name, Flaw::NamesLargest)),
    broken("zoo:dynamodb-flood-waits-long", Agreement, 2, "the flood is told to wait for the window's end")
        .by(|name| limiter(name, Flaw::WaitsForEnd)),
    broken("zoo:dynamodb-neighbour-refused", NoFalseRefusal, 1, "a flood's neighbour is refused")
        .by(|name| limiter(name, Flaw::RefusesNeighbour)),
    broken("zoo:dynamodb-unreadable-allowed", NoOverAdmission, 2, "a key that could not be read is allowed")
        .by(|name| limiter(name, Flaw::AllowsUnreadable)),
    // Remembering the flood.
    broken("zoo:dynamodb-flood-forgotten", QuietWhenRemembered, 3, "a flood's count is not remembered")
        .by(|name| limiter(name, Flaw::ForgetsFlood)),
    broken(
        "zoo:dynamodb-memory-never-expires",
        QuietWhenRemembered,
        3,
        "a flood's count is remembered for good",
    )
    .by(|name| limiter(name, Flaw::FloodNeverExpires)),
    broken(
        "zoo:dynamodb-memory-ignores-policy",
        NoFalseRefusal,
        3,
        "a flood is still refused after its cap is raised",
    )
    .by(|name| limiter(name, Flaw::FloodIgnoresCap)),
    broken(
        "zoo:dynamodb-memory-ignores-start",
        NoFalseRefusal,
        3,
        "a flood's count is held against the next window",
    )
    .by(|name| limiter(name, Flaw::FloodIgnoresStart)),
    broken(
        "zoo:dynamodb-memory-ignores-key",
        NoFalseRefusal,
        3,
        "a flood's count is held against other keys",
    )
    .by(|name| limiter(name, Flaw::FloodIgnoresKey)),
    // Remembering that a window cannot be read.
    broken(
        "zoo:dynamodb-unreadable-forgotten",
        QuietWhenRemembered,
        2,
        "an unreadable window is read again at once",
    )
    .by(|name| limiter(name, Flaw::ForgetsMark)),
    broken("zoo:dynamodb-unreadable-for-good", FloodRefused, 3, "an unreadable window is never read again")
        .by(|name| limiter(name, Flaw::MarkNeverExpires)),
    broken(
        "zoo:dynamodb-mark-replaces-count",
        QuietWhenRemembered,
        4,
        "the unreadable mark replaces a flood's count",
    )
    .by(|name| limiter(name, Flaw::MarkReplacesFlood)),
    broken(
        "zoo:dynamodb-mark-needs-reason",
        QuietWhenRemembered,
        2,
        "a read that is throttled with no reason leaves no mark",
    )
    .by(|name| limiter(name, Flaw::MarkNeedsReason)),
    // Counting at most once, in time.
    broken(
        "zoo:dynamodb-sdk-retries",
        AtMostOnce,
        1,
        "the SDK's retries are on, and resend a write whose reply was lost",
    )
    .by(sdk_retries),
    broken(
        "zoo:dynamodb-denies-earlier-windows",
        NoFalseRefusal,
        2,
        "an error says nothing counted, after a window has",
    )
    .by(|name| limiter(name, Flaw::DeniesCounting)),
    broken("zoo:dynamodb-no-deadline", Deadline, 1, "a write has no deadline")
        .by(|name| limiter(name, Flaw::NoDeadline)),
    broken("zoo:dynamodb-reads-no-deadline", Deadline, 1, "the reads after a throttle have no deadline")
        .by(|name| limiter(name, Flaw::NoReadDeadline)),
    broken(
        "zoo:dynamodb-step-back-stretches",
        QuietWhenRemembered,
        4,
        "a clock that steps back stretches the memory",
    )
    .by(|name| limiter(name, Flaw::WallClockOnly)),
    broken(
        "zoo:dynamodb-memory-from-start",
        QuietWhenRemembered,
        3,
        "a slow read uses up part of the memory's 5 seconds",
    )
    .by(|name| limiter(name, Flaw::FloodFromStart)),
    // Ordinary refusals, and counts that are not counts.
    broken("zoo:dynamodb-refusal-forgotten", QuietWhenRemembered, 3, "every ordinary refusal costs a write")
        .by(|name| limiter(name, Flaw::ForgetsFull)),
    broken("zoo:dynamodb-refusal-any-window", Agreement, 3, "a remembered refusal skips the smaller windows")
        .by(|name| limiter(name, Flaw::FullAnyWindow)),
    broken(
        "zoo:dynamodb-refusal-ignores-policy",
        NoFalseRefusal,
        3,
        "a remembered refusal outlasts a raised cap",
    )
    .by(|name| limiter(name, Flaw::FullIgnoresCap)),
    broken(
        "zoo:dynamodb-forced-failure-kept",
        NoFalseRefusal,
        2,
        "a failed condition is remembered whatever its count",
    )
    .by(|name| limiter(name, Flaw::AssumesFull)),
    broken(
        "zoo:dynamodb-malformed-trusted",
        Agreement,
        2,
        "a write that succeeds is trusted, whatever count it returns",
    )
    .by(|name| limiter(name, Flaw::TrustsCount)),
];

fn limiter(name: &str, flaw: Flaw) -> Subject {
    dynamodb::limiter_subject(name, move |setup| Imitation::new(setup, flaw)).on_dynamodb_counters().into()
}

fn sdk_retries(name: &str) -> Subject {
    let open =
        |setup: &Setup| dynamodb::on_sdk(setup).sdk_retries(true).build().expect("the settings are valid");
    dynamodb::limiter_subject(name, open).on_dynamodb().into()
}

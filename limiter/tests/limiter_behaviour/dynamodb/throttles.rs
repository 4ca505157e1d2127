//! Behaviours 1 to 6: telling a flood from its neighbours.

use std::error::Error;

use ratetwin_limiter::Window::{Per10Min, PerDay, PerHour, PerMin, PerWeek};
use ratetwin_limiter::dynamodb::Count::Value;
use ratetwin_limiter::dynamodb::Failure;
use ratetwin_limiter::{ErrorKind, Window};
use tokio::time::Instant;

use super::rig::{ALLOWED, Act, HOT, Rig, START, THROTTLE, THROTTLED};

const MINUTE: &[(Window, u64)] = &[(PerMin, 5)];
const THREE: &[(Window, u64)] = &[(PerMin, 5), (PerHour, 7), (PerDay, 9)];

/// A limiter that has just found `a` flooding these windows, on a table that has since cooled.
async fn after_a_flood(caps: &[(Window, u64)]) -> Rig {
    let rig = Rig::new();
    caps.iter().for_each(|&(window, cap)| rig.store("a", window, Value(cap)));
    rig.table.always("add", HOT);
    assert_eq!(rig.check("a", caps).await, rig.flood(caps[0].0, caps[0].1));
    rig.table.heal();
    rig.table.requests();
    rig
}

#[tokio::test(start_paused = true)]
async fn behaviour_1_reads_the_throttled_window_and_later_capped_ones_in_parallel() {
    let rig = Rig::new();
    rig.table.always("add perHour", HOT);
    rig.table.always("read", Act::Slow(100));
    let started = Instant::now();
    let answer = rig.check("a", &[(PerMin, 1), (PerHour, 7), (PerWeek, 9)]).await;
    assert_eq!(answer, Err((ErrorKind::Throttled, true)), "the minute was counted");
    assert_eq!(rig.table.requests(), "add perMin, add perHour, add perHour, read perHour, read perWeek");
    assert_eq!(started.elapsed().as_millis(), 25 + 100);
}

#[tokio::test(start_paused = true)]
async fn behaviour_1_reads_nothing_after_any_other_throttle() {
    let rig = Rig::new();
    rig.store("a", PerMin, Value(5));
    rig.table.always("add", THROTTLED);
    assert_eq!(rig.check("a", MINUTE).await, THROTTLE);
    assert_eq!(rig.table.requests(), "add perMin, add perMin");
}

#[tokio::test(start_paused = true)]
async fn behaviour_1_reads_if_either_try_met_a_hot_partition() {
    for tries in [[HOT, THROTTLED], [THROTTLED, HOT]] {
        let rig = Rig::new();
        rig.store("a", PerMin, Value(5));
        tries.into_iter().for_each(|act| rig.table.once("add", act));
        assert_eq!(rig.check("a", MINUTE).await, rig.flood(PerMin, 5));
    }
}

#[tokio::test(start_paused = true)]
async fn behaviour_2_refuses_with_the_smallest_window_at_or_over_its_cap_and_remembers_each() {
    let rig = Rig::new();
    for (window, count) in [(PerMin, 4), (PerHour, 7), (PerDay, 10)] {
        rig.store("a", window, Value(count));
    }
    rig.table.always("add", HOT);
    assert_eq!(rig.check("a", THREE).await, rig.flood(PerHour, 7));
    rig.table.requests();
    assert_eq!(rig.check("a", &[(PerDay, 10)]).await, rig.flood(PerDay, 10));
    assert_eq!(rig.table.requests(), "");
}

#[tokio::test(start_paused = true)]
async fn behaviour_2_needs_only_one_read_to_come_back() {
    for other_read in [THROTTLED, Act::Fail(Failure::Uncertain), Act::Slow(60_000)] {
        let rig = Rig::new();
        rig.store("a", PerDay, Value(9));
        rig.table.always("add", HOT);
        rig.table.once("read perMin", other_read);
        assert_eq!(rig.check("a", THREE).await, rig.flood(PerDay, 9));

        rig.table.requests();
        assert_eq!(rig.check("a", MINUTE).await, THROTTLE);
        assert!(rig.table.requests().ends_with("read perMin"), "a refusal marks nothing unreadable");
    }
}

#[tokio::test(start_paused = true)]
async fn behaviour_3_refuses_from_memory_for_just_under_five_seconds() {
    let rig = after_a_flood(&THREE[1..]).await;
    rig.wait(4_999).await;
    assert_eq!(rig.check("a", THREE).await, rig.flood(PerHour, 7));
    assert_eq!(rig.table.requests(), "");
    rig.wait(1).await;
    assert_eq!(rig.check("a", THREE).await, rig.full(PerHour, 7));
    assert_eq!(rig.table.requests(), "add perMin, add perHour");
}

#[tokio::test(start_paused = true)]
async fn behaviour_3_goes_by_the_current_policy() {
    let rig = after_a_flood(MINUTE).await;
    assert_eq!(rig.check("a", &[(PerMin, 2)]).await, rig.flood(PerMin, 2));
    assert_eq!(rig.check("a", &[(PerMin, 6)]).await, ALLOWED);
    assert_eq!(rig.check("a", &[(PerHour, 1)]).await, ALLOWED);
    assert_eq!(rig.check("a", &[]).await, ALLOWED);
}

#[tokio::test(start_paused = true)]
async fn behaviour_4_gives_a_neighbour_the_writes_throttle_and_remembers_nothing() {
    for read in [Act::Slow(0), Act::Fail(Failure::Uncertain), Act::Slow(60_000)] {
        let rig = Rig::new();
        rig.store("a", PerMin, Value(4));
        rig.table.always("add", HOT);
        rig.table.always("read", read);
        for _ in 0..2 {
            let error = rig.try_check("a", MINUTE).await.unwrap_err();
            assert_eq!((error.kind(), error.may_have_counted()), (ErrorKind::Throttled, false));
            assert_eq!(error.source().unwrap().to_string(), "add KeyRangeThrottle");
            assert_eq!(rig.table.requests(), "add perMin, add perMin, read perMin");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn behaviour_5_skips_the_reads_of_an_unreadable_window_for_five_seconds() {
    for read in [HOT, THROTTLED] {
        let rig = Rig::new();
        rig.table.always("add perHour", HOT);
        rig.table.once("read perDay", read);
        assert_eq!(rig.check("a", THREE).await, Err((ErrorKind::Throttled, true)));
        rig.table.requests();

        rig.wait(4_000).await;
        assert_eq!(rig.check("a", &THREE[1..]).await, THROTTLE, "this call counted no minute");
        assert_eq!(rig.table.requests(), "add perHour, add perHour");

        rig.wait(1_000).await;
        assert_eq!(rig.check("a", &THREE[1..]).await, THROTTLE);
        assert_eq!(rig.table.requests(), "add perHour, add perHour, read perHour, read perDay");
    }
}

#[tokio::test(start_paused = true)]
async fn behaviour_5_stops_no_write_and_marks_no_other_window() {
    let rig = Rig::new();
    rig.table.always("", HOT);
    assert_eq!(rig.check("a", THREE).await, THROTTLE);
    rig.table.heal();
    assert_eq!(rig.check("a", THREE).await, ALLOWED);
    rig.table.always("add perHour", HOT);
    assert_eq!(rig.check("a", &[(PerHour, 1)]).await, rig.flood(PerHour, 1));
}

#[tokio::test(start_paused = true)]
async fn behaviour_5_never_replaces_a_count_at_its_cap() {
    let rig = after_a_flood(MINUTE).await;
    rig.table.always("", HOT);
    assert_eq!(rig.check("a", &[(PerMin, 6)]).await, THROTTLE);
    assert_eq!(rig.check("a", MINUTE).await, rig.flood(PerMin, 5));
}

#[tokio::test(start_paused = true)]
async fn behaviour_6_an_entry_says_nothing_of_another_key_window_or_start() {
    let rig = Rig::new();
    // The minute and the ten minutes end together here.
    rig.clock.set(599_999);
    rig.store("a", PerMin, Value(5));
    rig.table.once("add", HOT);
    rig.table.once("add", HOT);
    assert_eq!(rig.check("a", MINUTE).await, rig.flood(PerMin, 5));
    assert_eq!(rig.check("b", MINUTE).await, ALLOWED);
    assert_eq!(rig.check("a", &[(Per10Min, 5)]).await, ALLOWED);
    rig.wait(1).await;
    assert_eq!(rig.check("a", MINUTE).await, ALLOWED);
}

#[tokio::test(start_paused = true)]
async fn behaviour_6_a_newer_count_takes_the_place_of_the_older_and_outlives_it() {
    let rig = after_a_flood(MINUTE).await;
    rig.wait(3_000).await;
    rig.store("a", PerMin, Value(8));
    rig.table.always("add", HOT);
    assert_eq!(rig.check("a", &[(PerMin, 8)]).await, rig.flood(PerMin, 8));
    rig.table.requests();
    rig.wait(3_000).await;
    assert_eq!(rig.check("a", &[(PerMin, 8)]).await, rig.flood(PerMin, 8));
    assert_eq!(rig.table.requests(), "");
}

#[tokio::test(start_paused = true)]
async fn behaviour_6_holds_ten_thousand_entries_and_gives_up_the_oldest_ordinary_ones_first() {
    // Too short a deadline for a retry, so that no time passes.
    let rig = Rig::with(|builder| builder.deadline(std::time::Duration::from_millis(10)));
    let meet = async |key: &str, cap: u64, hot: bool| {
        rig.store(key, PerMin, Value(cap));
        if hot {
            rig.table.once("add", HOT);
        }
        assert!(!rig.check(key, &[(PerMin, cap)]).await.unwrap().is_allowed());
        rig.table.heal();
    };
    // A miss here must leave no entry behind.
    let is_remembered = async |key: &str| {
        rig.table.once("add", Act::Fail(Failure::Rejected));
        let answered = rig.check(key, MINUTE).await.is_ok();
        rig.table.heal();
        answered
    };
    for key in 0..9_998 {
        meet(&key.to_string(), 5, true).await;
    }
    rig.clock.set(START + 1);
    meet("older", 5, false).await;
    meet("newer", 5, false).await;
    meet("newer", 6, false).await;
    assert!(is_remembered("0").await && is_remembered("older").await, "a newer count is no new entry");

    meet("x", 5, true).await;
    assert!(!is_remembered("older").await && is_remembered("newer").await);
    meet("y", 5, true).await;
    meet("latest", 5, false).await;
    assert!(!is_remembered("newer").await && !is_remembered("latest").await && is_remembered("0").await);
    meet("z", 5, true).await;
    assert!(!is_remembered("0").await && is_remembered("1").await && is_remembered("z").await);
}

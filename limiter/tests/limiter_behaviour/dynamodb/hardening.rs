//! Behaviours 7 to 10.

use std::time::Duration;

use ratetwin_limiter::ErrorKind::{Backend, DeadlineExceeded, Malformed, Throttled};
use ratetwin_limiter::Window;
use ratetwin_limiter::Window::{PerHour, PerMin};
use ratetwin_limiter::dynamodb::Count::{self, Absent, Value};
use ratetwin_limiter::dynamodb::{Added, Failure};
use tokio::time::{Instant, advance, sleep};

use super::rig::{ALLOWED, Act, HOT, Rig, START, THROTTLE, THROTTLED};

const MINUTE: &[(Window, u64)] = &[(PerMin, 5)];
const TWO: &[(Window, u64)] = &[(PerMin, 5), (PerHour, 7)];

#[tokio::test(start_paused = true)]
async fn behaviour_7_resends_only_a_throttled_write_and_says_what_may_have_counted() {
    for (failure, maybe) in
        [(Failure::Uncertain, true), (Failure::Rejected, false), (Failure::MissingTable, false)]
    {
        let rig = Rig::new();
        rig.table.once("add perMin", Act::Fail(failure));
        assert_eq!(rig.check("a", TWO).await, Err((Backend, maybe)));
        assert_eq!(rig.table.requests(), "add perMin");

        rig.table.once("add perHour", Act::Fail(failure));
        assert_eq!(rig.check("a", TWO).await, Err((Backend, true)), "the minute was counted");
    }
    for throttle in [HOT, THROTTLED] {
        let rig = Rig::new();
        rig.table.once("add", throttle);
        assert_eq!(rig.check("a", TWO).await, ALLOWED);
        assert_eq!(rig.table.requests(), "add perMin, add perMin, add perHour");

        rig.table.once("add", throttle);
        rig.table.once("add", Act::Fail(Failure::Uncertain));
        assert_eq!(rig.check("a", TWO).await, Err((Backend, true)));
    }
}

#[tokio::test(start_paused = true)]
async fn behaviour_7_with_the_sdks_retries_adds_none_and_is_sure_of_nothing() {
    let rig = Rig::with(|builder| builder.sdk_retries(true));
    rig.table.always("add", THROTTLED);
    assert_eq!(rig.check("a", MINUTE).await, Err((Throttled, true)));
    assert_eq!(rig.table.requests(), "add perMin");
}

#[tokio::test(start_paused = true)]
async fn behaviour_8_one_deadline_of_two_seconds_covers_the_whole_check() {
    let rig = Rig::new();
    rig.table.always("add", Act::Slow(1_500));
    let started = Instant::now();
    assert_eq!(rig.check("a", TWO).await, Err((DeadlineExceeded, true)));
    assert_eq!(started.elapsed(), Duration::from_secs(2));

    let rig = Rig::with(|builder| builder.deadline(Duration::from_millis(300)));
    rig.table.always("add", Act::Slow(301));
    assert_eq!(rig.check("a", MINUTE).await, Err((DeadlineExceeded, true)), "the write may still land");
}

#[tokio::test(start_paused = true)]
async fn behaviour_8_sends_nothing_once_the_deadline_has_passed() {
    let rig = Rig::new();
    rig.table.once("add", Act::Slow(2_000));
    assert_eq!(rig.check("a", TWO).await, Err((DeadlineExceeded, true)));
    assert_eq!(rig.table.requests(), "add perMin");
}

#[tokio::test(start_paused = true)]
async fn behaviour_8_keeps_half_the_deadline_for_the_reads() {
    for (spent, retry) in [(975, "add perHour, "), (976, "")] {
        let rig = Rig::new();
        rig.table.always("add perMin", Act::Slow(spent));
        rig.table.always("add perHour", HOT);
        assert_eq!(rig.check("a", TWO).await, Err((Throttled, true)));
        assert_eq!(rig.table.requests(), format!("add perMin, add perHour, {retry}read perHour"));
    }
}

#[tokio::test(start_paused = true)]
async fn behaviour_8_the_five_seconds_run_from_when_the_reads_return() {
    let rig = Rig::new();
    rig.store("a", PerMin, Value(5));
    rig.table.always("add", HOT);
    rig.table.always("read", Act::Slow(1_500));
    let meanwhile = async {
        sleep(Duration::from_millis(1_000)).await;
        rig.clock.set(START + 1_525);
    };
    let (answer, ()) = tokio::join!(rig.check("a", MINUTE), meanwhile);
    assert_eq!(answer.unwrap().refusal().unwrap().reset_at(), START + 6_525);
    rig.table.requests();
    rig.wait(4_999).await;
    assert_eq!(rig.check("a", MINUTE).await, rig.flood(PerMin, 5));
    assert_eq!(rig.table.requests(), "");
}

#[tokio::test(start_paused = true)]
async fn behaviour_8_either_clock_ends_an_entry_and_so_does_a_step_back() {
    for hot in [true, false] {
        for (wall, monotonic_ms) in [(START, 5_000), (START + 5_000, 0), (START - 1, 0)] {
            let rig = Rig::new();
            // An older entry that the step back leaves alive.
            rig.clock.set(START - 2);
            for key in ["b", "a"] {
                rig.store(key, PerMin, Value(5));
                if hot {
                    rig.table.always("add", HOT);
                }
                assert!(!rig.check(key, MINUTE).await.unwrap().is_allowed());
                rig.clock.set(START);
            }
            rig.table.heal();
            rig.table.requests();

            rig.clock.set(wall);
            advance(Duration::from_millis(monotonic_ms)).await;
            assert_eq!(rig.check("other", &[]).await, ALLOWED);
            rig.clock.set(START);
            assert_eq!(rig.check("a", MINUTE).await, rig.full(PerMin, 5));
            assert_eq!(rig.table.requests(), "add perMin", "the entry came back to life");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn behaviour_9_answers_repeated_refusals_from_memory_as_the_table_would() {
    let rig = Rig::new();
    rig.store("a", PerMin, Value(5));
    for (wait, requests) in [(0, "add perMin"), (1, ""), (4_998, ""), (1, "add perMin")] {
        rig.wait(wait).await;
        assert_eq!(rig.check("a", TWO).await, rig.full(PerMin, 5));
        assert_eq!(rig.table.requests(), requests);
    }
    assert_eq!(rig.check("a", &[(PerMin, 3)]).await, rig.full(PerMin, 3));
    assert_eq!(rig.table.requests(), "");
    assert_eq!(rig.check("a", &[(PerMin, 6)]).await, ALLOWED);
}

#[tokio::test(start_paused = true)]
async fn behaviour_9_answers_only_for_the_policys_smallest_window() {
    let rig = Rig::new();
    rig.store("a", PerHour, Value(7));
    for _ in 0..2 {
        assert_eq!(rig.check("a", TWO).await, rig.full(PerHour, 7));
        assert_eq!(rig.table.requests(), "add perMin, add perHour");
    }
    assert_eq!(rig.check("a", &TWO[1..]).await, rig.full(PerHour, 7));
    assert_eq!(rig.table.requests(), "");
}

#[tokio::test(start_paused = true)]
async fn behaviour_9_a_forced_failure_below_the_cap_refuses_and_answers_for_nothing_later() {
    for count in [Absent, Value(4)] {
        let rig = Rig::new();
        rig.table.once("add", Act::Answer(Added::ConditionFailed(count)));
        assert_eq!(rig.check("a", MINUTE).await, rig.full(PerMin, 5));
        assert_eq!(rig.check("a", &[(PerMin, 1)]).await, ALLOWED);
    }
}

#[tokio::test(start_paused = true)]
async fn behaviour_10_a_write_that_returns_no_sound_count_is_an_error() {
    let counted = [Count::Malformed, Value(0), Absent].map(Added::Counted);
    for added in counted.into_iter().chain([Added::ConditionFailed(Count::Malformed)]) {
        let rig = Rig::new();
        rig.table.once("add", Act::Answer(added));
        let error = rig.try_check("a", TWO).await.unwrap_err();
        assert_eq!((error.kind(), error.may_have_counted()), (Malformed, true));
        assert!(error.to_string().contains("`count`"), "{error}");
        assert_eq!(rig.table.requests(), "add perMin");
    }
}

#[tokio::test(start_paused = true)]
async fn behaviour_10_a_malformed_read_is_an_error_unless_another_shows_a_flood() {
    let rig = Rig::new();
    rig.table.always("add", HOT);
    assert_eq!(rig.check("a", TWO).await, THROTTLE);
    rig.store("a", PerMin, Count::Malformed);
    assert_eq!(rig.check("a", TWO).await, Err((Malformed, true)));
    rig.store("a", PerHour, Value(7));
    assert_eq!(rig.check("a", TWO).await, rig.flood(PerHour, 7));
}

#[test]
fn behaviour_10_a_count_is_a_non_negative_integer_however_it_is_written() {
    let huge = "9".repeat(38);
    let sound =
        [("0", 0), ("-0.0", 0), ("7", 7), ("7.00", 7), ("1E+2", 100), ("+12.50e1", 125), ("1200e-2", 12)];
    for (text, count) in sound.into_iter().chain([(&*huge, u64::MAX), ("1e125", u64::MAX)]) {
        assert_eq!(Count::from_number(text), Value(count), "{text}");
    }
    for text in ["-1", "-2.0", "0.5", "15e-1", "9007199254740993.000001", "", ".", "1e", "many", "1.2.0"] {
        assert_eq!(Count::from_number(text), Count::Malformed, "{text}");
    }
}

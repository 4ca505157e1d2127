//! `ratetwin-reference`.

use std::fmt::Debug;
use std::hash::{BuildHasherDefault, DefaultHasher, Hash, Hasher, RandomState};
use std::time::Duration;

use ratetwin_limiter::{Decision, ErrorKind, Limiter, ManualClock, Policy, Refusal, Store, Tally, Window};
use ratetwin_reference::{Anchor, Boundary, Charges, Counter, Counting, ProfileTwin, TwinLimiter, TwinStore};

use super::implement;

implement!([Copy + Debug + Eq + Hash + Send + Sync]: Anchor, Boundary, Charges, Counter, Counting);
implement!([Ord]: Counter);
implement!([Debug + Send + Sync]: ProfileTwin<String>, TwinStore, TwinLimiter<ManualClock>);

const MAX: u64 = u64::MAX;
const PLACEMENTS: [(Anchor, Boundary); 4] = [
    (Anchor::Epoch, Boundary::New),
    (Anchor::Epoch, Boundary::Old),
    (Anchor::FirstHit, Boundary::New),
    (Anchor::FirstHit, Boundary::Old),
];

fn counter(end: u64, count: u64) -> Counter {
    Counter { end, count }
}

fn tens((anchor, boundary): (Anchor, Boundary), charges: Charges) -> Counting {
    Counting::new(10, anchor, boundary, charges)
}

fn twins() -> [ProfileTwin<&'static str>; 4] {
    PLACEMENTS.map(|placement| ProfileTwin::new(tens(placement, Charges::All)))
}

#[test]
fn the_defaults_are_the_contract() {
    assert_eq!(<(Anchor, Boundary, Charges)>::default(), (Anchor::Epoch, Boundary::New, Charges::All));
}

#[test]
fn a_counter_is_two_public_fields_ordered_by_end() {
    let mut held = Counter { end: 10, count: 2 };
    held.count += 1;
    let Counter { end, count } = held;
    assert_eq!((end, count), (10_u64, 3_u64));
    assert!(counter(10, 9) < counter(20, 1) && counter(10, 1) < counter(10, 2));
}

#[test]
fn a_fresh_counter_ends_where_its_anchor_and_boundary_say() {
    let ends = [
        [10, 10, 10, 20, 20, MAX, MAX],
        [0, 10, 10, 10, 20, MAX - 5, MAX],
        [10, 11, 19, 20, 21, MAX, MAX],
        [10, 11, 19, 20, 21, MAX, MAX],
    ];
    for (placement, ends) in PLACEMENTS.into_iter().zip(ends) {
        let fresh = [0, 1, 9, 10, 11, MAX - 5, MAX].map(|now| tens(placement, Charges::All).fresh(now));
        assert_eq!(fresh, ends.map(|end| counter(end, 0)), "{placement:?}");
    }
}

#[test]
fn a_window_of_no_length_lasts_a_millisecond() {
    let of = |window_ms| Counting::new(window_ms, Anchor::Epoch, Boundary::New, Charges::All);
    assert_eq!(of(0).fresh(7), counter(8, 0));
    assert_eq!(of(0), of(1));
    assert_ne!(of(1), of(2));
}

#[test]
fn the_boundary_decides_when_a_window_has_ended() {
    for placement in PLACEMENTS {
        let ended = [0, 19, 20, 21].map(|now| tens(placement, Charges::All).has_ended(counter(20, 1), now));
        assert_eq!(ended, [false, false, placement.1 == Boundary::New, true], "{placement:?}");
    }
}

#[test]
fn hits_and_refunds_follow_the_charges_and_saturate() {
    for placement in PLACEMENTS {
        let (all, admitted) = (tens(placement, Charges::All), tens(placement, Charges::Admitted));
        // The count before, the cost and the limit; whether it is allowed; the count after under each.
        for (before, cost, limit, allowed, after_all, after_admitted) in [
            (0, 1, 1, true, 1, 1),
            (1, 2, 3, true, 3, 3),
            (1, 3, 3, false, 4, 1),
            (0, 1, 0, false, 1, 0),
            (3, 0, 3, true, 3, 3),
            (4, 0, 3, false, 4, 4),
            (MAX - 1, 5, MAX, true, MAX, MAX),
            (2, MAX, 9, false, MAX, 2),
        ] {
            assert_eq!(all.hit(counter(7, before), cost, limit), (counter(7, after_all), allowed));
            assert_eq!(admitted.hit(counter(7, before), cost, limit), (counter(7, after_admitted), allowed));
        }
        for counting in [all, admitted] {
            assert_eq!(
                [2, 0].map(|count| counting.refund(counter(7, count))),
                [counter(7, 1), counter(7, 0)]
            );
        }
    }
}

#[test]
fn the_twin_counts_under_every_profile_and_on_a_clock_that_steps_back() {
    let times = [5, 9, 9, 10, 11, 15, 16, 9, 40, 15];
    let expected = [
        ([1, 2, 3, 1, 2, 3, 4, 4, 1, 5], [10, 10, 10, 20, 20, 20, 20, 10, 50, 20]),
        ([1, 2, 3, 4, 1, 2, 3, 5, 1, 4], [10, 10, 10, 10, 20, 20, 20, 10, 40, 20]),
        ([1, 2, 3, 4, 5, 1, 2, 3, 1, 2], [15, 15, 15, 15, 15, 25, 25, 25, 50, 50]),
        ([1, 2, 3, 4, 5, 6, 1, 2, 1, 2], [15, 15, 15, 15, 15, 15, 26, 26, 50, 50]),
    ];
    for (placement, (counts, ends)) in PLACEMENTS.into_iter().zip(expected) {
        for (charges, most) in [(Charges::All, MAX), (Charges::Admitted, 2)] {
            let mut twin = ProfileTwin::new(tens(placement, charges));
            for ((now, count), end) in times.into_iter().zip(counts).zip(ends) {
                let answer = (counter(end, u64::min(count, most)), count <= 2);
                assert_eq!(twin.hit("a", now, 1, 2), answer, "{placement:?} {charges:?} at {now}");
                assert_eq!(twin.peek("a", now), answer.0);
            }
        }
    }
}

#[test]
fn a_refused_first_hit_still_starts_its_window() {
    let mut twin = ProfileTwin::new(tens((Anchor::FirstHit, Boundary::New), Charges::Admitted));
    assert_eq!(twin.hit((), 3, 5, 2), (counter(13, 0), false));
    assert_eq!(twin.hit((), 8, 2, 2), (counter(13, 2), true));
}

#[test]
fn the_twin_saturates_in_count_and_in_time() {
    for (mut twin, (_, boundary)) in twins().into_iter().zip(PLACEMENTS) {
        assert_eq!(twin.hit("a", MAX - 1, MAX, MAX), (counter(MAX, MAX), true));
        assert_eq!(twin.hit("a", MAX - 1, 1, 5), (counter(MAX, MAX), false));
        let at_the_end = if boundary == Boundary::New { 1 } else { MAX };
        assert_eq!(twin.hit("a", MAX, 1, MAX).0, counter(MAX, at_the_end));
    }
}

#[test]
fn a_peek_or_a_refund_starts_and_moves_no_window() {
    for (mut twin, end) in twins().into_iter().zip([10, 10, 15, 15]) {
        assert_eq!(twin.peek("a", 1).count, 0);
        twin.refund("a", 2);
        assert_eq!(twin.hit("a", 5, 3, 9).0, counter(end, 3));

        assert_eq!(twin.peek("a", 33), counter(if end == 10 { 40 } else { 43 }, 0));
        twin.refund("a", 33);
        twin.refund("b", 6);
        assert_eq!(twin.peek("a", 6), counter(end, 3));

        for left in [2, 1, 0, 0] {
            twin.refund("a", 7);
            assert_eq!(twin.peek("a", 8), counter(end, left));
        }
    }
}

#[test]
fn a_refund_reaches_an_earlier_window_only_on_the_grid() {
    for (mut twin, counts) in twins().into_iter().zip([[1, 5], [1, 5], [4, 4], [4, 4]]) {
        twin.hit("a", 5, 2, 9);
        twin.hit("a", 25, 5, 9);
        twin.refund("a", 5);
        assert_eq!([5, 25].map(|now| twin.peek("a", now).count), counts);
    }
}

#[test]
fn forget_drops_every_window_of_one_key_and_reset_of_all() {
    for mut twin in twins() {
        for (key, now) in [("a", 5), ("a", 25), ("b", 25)] {
            twin.hit(key, now, 1, 9);
        }
        twin.forget(&"a");
        assert_eq!([("a", 5), ("a", 25), ("b", 25)].map(|(key, now)| twin.peek(key, now).count), [0, 0, 1]);
        twin.reset();
        assert_eq!(twin.hit("b", 26, 1, 9).0.count, 1);
    }
}

#[test]
fn a_key_needs_only_hash_and_eq_and_any_hasher_serves() {
    #[derive(PartialEq, Eq, Hash)]
    struct Key(u8);

    #[derive(Default)]
    struct Colliding;

    impl Hasher for Colliding {
        fn finish(&self) -> u64 {
            0
        }

        fn write(&mut self, _: &[u8]) {}
    }

    let counting = tens(PLACEMENTS[0], Charges::All);
    let mut twin = ProfileTwin::with_capacity_and_hasher(counting, 1, BuildHasherDefault::<Colliding>::new());
    assert_eq!([1, 2, 1, 3].map(|key| twin.hit(Key(key), 0, 1, 9).0.count), [1, 1, 2, 1]);
    twin.refund(Key(1), 0);
    twin.forget(&Key(2));
    assert_eq!([1, 2, 3].map(|key| twin.peek(Key(key), 0).count), [1, 0, 1]);

    let _: ProfileTwin<Key, RandomState> = ProfileTwin::<Key>::new(counting);
    let _: ProfileTwin<u8, BuildHasherDefault<DefaultHasher>> =
        ProfileTwin::with_capacity_and_hasher(counting, 0_usize, BuildHasherDefault::new());
}

#[test]
fn the_twin_store_never_evicts() {
    assert_eq!(TwinStore::new(0).unwrap_err().kind(), ErrorKind::InvalidConfig);
    let twin: &dyn Store = &TwinStore::new(10).unwrap();
    let tallies = [("a", 9), ("a", 10), ("A", 10), ("a", 0)].map(|(key, now)| twin.hit(key, now).unwrap());
    assert_eq!(tallies, [Tally::new(1, 10), Tally::new(1, 20), Tally::new(1, 20), Tally::new(2, 10)]);

    let error = twin.hit("a", MAX).unwrap_err();
    assert_eq!((error.kind(), error.may_have_counted()), (ErrorKind::TimeOutOfRange, false));
    assert_eq!(twin.size().unwrap(), 3);
    twin.reset().unwrap();
    assert_eq!(twin.size().unwrap(), 0);
    twin.close().unwrap();
}

#[test]
fn the_twin_limiter_raises_windows_from_the_smallest_up() {
    let clock = ManualClock::new(0);
    let twin: &dyn Limiter = &TwinLimiter::new(clock.clone());
    let policy = Policy::new().with(Window::PerMin, 1).with(Window::PerHour, 2);
    let refused = |window, cap, end, wait_ms| {
        Decision::Refused(Refusal::new(window, cap, end, Duration::from_millis(wait_ms)))
    };
    for (now, decision) in [
        (500, Decision::Allowed),
        (600, refused(Window::PerMin, 1, 60_000, 59_400)),
        (60_000, Decision::Allowed),
        (120_000, refused(Window::PerHour, 2, 3_600_000, 3_480_000)),
        (120_000, refused(Window::PerMin, 1, 180_000, 60_000)),
        (59_999, refused(Window::PerMin, 1, 60_000, 1)),
    ] {
        clock.set(now);
        assert_eq!(twin.check("a", &policy).unwrap(), decision, "at {now}");
    }
    assert_eq!(twin.check("b", &policy).unwrap(), Decision::Allowed);
    assert_eq!(twin.check("a", &Policy::new()).unwrap(), Decision::Allowed);
    clock.set(MAX);
    assert_eq!(twin.check("a", &policy).unwrap_err().kind(), ErrorKind::TimeOutOfRange);
}

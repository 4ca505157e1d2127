//! Each case is a few calls in windows of 10 ms with a limit of 2, whose verdict can be worked out by reading.

use super::*;
use crate::model::Answer;
use crate::registry::{State, Twin};
use crate::{Algorithm, Refill, Starts};

const GRID: Settings = Settings {
    algorithm: Algorithm::FixedWindow,
    window_ms: 10,
    limit: 2,
    bucket_size: 2,
    block_ms: 0,
    refill: Refill::Continuous,
    starts: Starts::Full,
    clock_slack_ms: 0,
    retry_slack_ms: 0,
    anchor: Anchor::Epoch,
    boundary: Boundary::New,
    charges: Charges::All,
    reset_slack_ms: 0,
};
const GRID_OLD: Settings = Settings { boundary: Boundary::Old, ..GRID };
const GRID_ADMITTED: Settings = Settings { charges: Charges::Admitted, ..GRID };
const FIRST_HIT: Settings = Settings { anchor: Anchor::FirstHit, ..GRID };
const FIRST_HIT_OLD: Settings = Settings { boundary: Boundary::Old, ..FIRST_HIT };
const FIRST_HIT_ADMITTED: Settings = Settings { charges: Charges::Admitted, ..FIRST_HIT };

fn twin(settings: Settings) -> Twin {
    Twin::new(settings)
}

fn hit(now: u64) -> Call<'static> {
    Call::hit_at(now)
}

fn peek(now: u64) -> Call<'static> {
    Call { op: Op::Peek, ..hit(now) }
}

fn refund(now: u64) -> Call<'static> {
    Call { op: Op::Refund, ..hit(now) }
}

impl Call<'_> {
    fn costing(self, cost: u64) -> Self {
        Self { cost, ..self }
    }

    /// The clock has stepped back from this time.
    fn after(self, latest_seen: u64) -> Self {
        Self { at: When { latest_seen, ..self.at }, ..self }
    }

    fn saying(self, answer: Answer) -> Self {
        Self { answer, ..self }
    }

    fn counting(self, count: u64) -> Self {
        self.saying(Answer { count: Some(count as f64), ..self.answer })
    }

    fn leaving(self, remaining: u64) -> Self {
        self.saying(Answer { remaining: Some(remaining as f64), ..self.answer })
    }

    fn until(self, reset_at: u64) -> Self {
        self.saying(Answer { reset_at: Some(reset_at as f64), ..self.answer })
    }
}

/// Every state that the calls can leave.
fn states(settings: Settings, calls: &[Call]) -> Vec<State> {
    let twin = twin(settings);
    calls.iter().fold(vec![twin.start()], |states, call| {
        let mut next = Vec::new();
        for before in states {
            let mut state = before.clone();
            let is_legal = twin.step(&mut state, call, &mut |other| next.push(other));
            assert!(is_legal || state == before, "an illegal answer changed the state");
            next.extend(is_legal.then_some(state));
        }
        next
    })
}

/// The numbers up to 60 with which `last` is legal after the calls.
fn legal<'a>(settings: Settings, calls: &[Call<'a>], last: impl Fn(u64) -> Call<'a>) -> Vec<u64> {
    (0..=60).filter(|&number| !states(settings, &[calls, &[last(number)]].concat()).is_empty()).collect()
}

fn counts(settings: Settings, calls: &[Call], last: Call) -> Vec<u64> {
    legal(settings, calls, |count| last.counting(count))
}

fn verdicts(settings: Settings, calls: &[Call], last: Call) -> [bool; 2] {
    [true, false].map(|allowed| {
        !states(settings, &[calls, &[last.saying(Answer::verdict(allowed))]].concat()).is_empty()
    })
}

#[test]
fn a_window_ends_where_its_anchor_and_boundary_say() {
    for (settings, last_instant) in [(GRID, 9), (GRID_OLD, 10), (FIRST_HIT, 14), (FIRST_HIT_OLD, 15)] {
        assert_eq!(counts(settings, &[hit(5)], hit(last_instant)), [2], "{settings:?}");
        assert_eq!(counts(settings, &[hit(5)], hit(last_instant + 1)), [1], "{settings:?}");
    }
    assert_eq!(legal(GRID, &[], |end| hit(25).until(end)), [30]);
    assert_eq!(legal(FIRST_HIT, &[hit(23)], |end| hit(25).until(end)), [33]);
}

#[test]
fn a_hit_is_allowed_up_to_the_limit_and_says_what_remains() {
    assert_eq!(verdicts(GRID, &[hit(0)], hit(0)), [true, false]);
    assert_eq!(verdicts(GRID, &[hit(0)], hit(0).costing(2)), [false, true]);
    assert_eq!(counts(FIRST_HIT, &[hit(0), hit(1).costing(2)], hit(2)), [4]);
    assert_eq!(legal(GRID, &[], |left| hit(0).leaving(left)), [1]);
    assert_eq!(legal(GRID, &[hit(0).costing(5)], |left| hit(0).leaving(left)), [0]);
}

#[test]
fn a_refused_hit_is_counted_or_not_and_may_be_reported_either_way() {
    let calls = [hit(0), hit(0).costing(3)];
    assert_eq!([GRID, GRID_ADMITTED].map(|settings| counts(settings, &calls, peek(0))), [[4], [1]]);
    assert_eq!(counts(GRID_ADMITTED, &calls[..1], calls[1]), [1, 4]);
    assert_eq!(legal(GRID_ADMITTED, &calls[..1], |left| calls[1].counting(4).leaving(left)), [0, 1]);
    assert_eq!(legal(GRID_ADMITTED, &calls[..1], |left| calls[1].leaving(left)), [1]);
}

#[test]
fn a_refused_first_hit_may_or_may_not_open_a_window() {
    let refused = hit(0).costing(3);
    assert_eq!(legal(FIRST_HIT_ADMITTED, &[refused], |end| hit(4).until(end)), [10, 14]);
    assert_eq!(legal(FIRST_HIT_ADMITTED, &[hit(0), refund(0), refused], |end| hit(4).until(end)), [10]);
    assert_eq!(legal(FIRST_HIT, &[refused], |end| hit(4).until(end)), [10]);
    assert_eq!(counts(GRID_ADMITTED, &[hit(10), refused], peek(10)), [1]);
}

#[test]
fn a_peek_and_a_refund_open_no_window_and_move_none() {
    assert_eq!(legal(FIRST_HIT, &[peek(0), refund(1)], |end| hit(4).until(end)), [14]);
    assert_eq!(legal(FIRST_HIT, &[hit(0), refund(1), refund(2)], |end| hit(4).counting(1).until(end)), [10]);
    assert_eq!(counts(GRID, &[hit(0).costing(3), refund(1), peek(2)], peek(3)), [2]);
    assert_eq!(verdicts(GRID, &[hit(0)], peek(0).costing(2)), [false, true]);
    // Equal counts must be equal states, or the search would tell them apart.
    assert_eq!(states(GRID, &[hit(0), refund(0)]), states(GRID, &[]));
    assert_eq!(states(GRID_ADMITTED, &[hit(0).costing(3)]), states(GRID, &[]));
}

#[test]
fn at_an_old_boundary_only_a_key_with_no_hits_may_start_the_next_window() {
    assert_eq!(legal(GRID_OLD, &[], |end| hit(10).until(end)), [10, 20]);
    assert_eq!(legal(GRID_OLD, &[hit(9)], |end| hit(10).until(end)), [10]);
    assert_eq!(legal(GRID_OLD, &[hit(9)], |end| hit(10).after(30).until(end)), [10, 20]);
    assert_eq!(counts(GRID_OLD, &[hit(10)], hit(11)), [1, 2]);
}

#[test]
fn a_window_that_was_over_may_hold_any_lower_count() {
    let (calls, back) = ([hit(0).costing(5), hit(10)], hit(1).after(10));
    assert_eq!(counts(GRID, &calls, back), [1, 2, 3, 4, 5, 6]);
    assert_eq!(counts(GRID, &calls, back.costing(2)), [2, 3, 4, 5, 6, 7]);
    assert_eq!(verdicts(GRID, &calls, back), [true, true]);
    assert_eq!(legal(Settings { limit: 9, ..GRID }, &calls, |left| back.leaving(left)), [3, 4, 5, 6, 7, 8]);
    // A low count lowers no later one, and nor does a refund.
    assert_eq!(counts(GRID, &[calls[0], back.counting(1), refund(1).after(10)], back).last(), Some(&7));
    assert_eq!(counts(GRID, &calls[..1], peek(1).after(9)), [5]);
}

#[test]
fn a_first_hit_store_may_go_by_any_clock_that_it_can_see() {
    let on_backend = Call { at: When { backend: &[10], ..hit(9).at }, ..hit(9) };
    assert_eq!(counts(FIRST_HIT, &[hit(0)], on_backend), [1, 2]);
    assert_eq!(counts(GRID, &[hit(0)], on_backend), [2]);
    // Another client's clock is behind, and none has stepped back.
    assert_eq!(counts(FIRST_HIT, &[hit(20).costing(2)], hit(5)), [3]);
    assert_eq!(counts(FIRST_HIT, &[hit(20).costing(2)], hit(20).after(25)), [3]);
    // The window was over, so the store may start one at the earlier time.
    assert_eq!(counts(FIRST_HIT, &[hit(20), hit(21).after(40).counting(1).until(31)], hit(30)), [1, 2]);
    assert_eq!(counts(FIRST_HIT, &[hit(20), hit(21).after(40).counting(1)], hit(25).until(31)), [2]);
}

#[test]
fn before_its_window_a_first_hit_key_may_count_anything_up_to_all_that_it_asked_for() {
    let calls = [hit(0).costing(3), peek(0), hit(20)];
    assert_eq!(counts(FIRST_HIT, &calls, hit(19).after(20).until(55)), [1, 2, 3, 4, 5]);
    assert_eq!(counts(FIRST_HIT, &[&calls[..], &[hit(19).after(20).counting(5)]].concat(), hit(20)), [2]);
}

#[test]
fn reset_at_may_be_off_by_the_slack_and_for_a_first_hit_by_the_clocks() {
    let slow =
        |end| Call { at: When { took_ms: 2, skew_ms: 3, ..hit(24).after(28).at }, ..hit(24).until(end) };
    assert_eq!(legal(Settings { reset_slack_ms: 1, ..GRID }, &[], slow), [29, 30, 31]);
    assert_eq!(legal(Settings { reset_slack_ms: 1, ..FIRST_HIT }, &[hit(22)], slow), Vec::from_iter(22..=42));
}

#[test]
fn the_expected_answers_are_the_ends_of_the_legal_ones() {
    let expected = |calls: &[Call], call| twin(GRID).expected(&states(GRID, calls)[0], &call);
    let answer = |allowed, count, remaining, is_bound| Expected {
        allowed,
        count: Some(count),
        remaining,
        reset_at: Some(10),
        is_bound,
    };
    assert_eq!(expected(&[hit(0)], hit(0)), [answer(true, 2, 0, false)]);
    assert_eq!(expected(&[hit(0)], peek(0)), [answer(true, 1, 1, false)]);
    assert_eq!(
        expected(&[hit(0).costing(2)], hit(0).after(10)),
        [answer(true, 1, 1, true), answer(false, 3, 0, true)]
    );
}

#[test]
fn a_period_is_the_window_s_instants() {
    let period = |settings, calls: &[Call]| {
        twin(settings)
            .period(&states(settings, calls)[0], 25)
            .map(|Period { first, last, end }| [first, last, end])
    };
    assert_eq!([period(GRID, &[]), period(GRID_OLD, &[])], [Some([20, 29, 30]), Some([21, 30, 30])]);
    assert_eq!([period(FIRST_HIT, &[]), period(FIRST_HIT, &[hit(3)])], [None, Some([3, 12, 13])]);
    assert_eq!(period(FIRST_HIT_OLD, &[hit(3)]), Some([3, 13, 13]));
}

#[test]
fn a_key_rests_once_the_last_window_that_its_hit_may_be_in_is_over() {
    let slow = Call { at: When { took_ms: 6, ..hit(25).at }, ..hit(25) };
    assert_eq!(
        [hit(25), slow, hit(25).after(30)].map(|hit| twin(GRID).rests_at(&hit)),
        [30..=30, 30..=40, 30..=u64::MAX]
    );
    assert_eq!([hit(29), hit(30)].map(|hit| twin(GRID_OLD).rests_at(&hit)), [30..=31, 30..=41]);
    assert_eq!([hit(25), slow.until(33)].map(|hit| twin(FIRST_HIT).rests_at(&hit)), [0..=35, 27..=41]);
    assert_eq!(twin(FIRST_HIT_OLD).rests_at(&hit(25)), 0..=36);
}

#[test]
fn a_stored_count_tells_the_state_only_where_the_time_tells_the_window() {
    assert_eq!(twin(GRID).holding(2, &hit(25).at), states(GRID, &[hit(21), hit(29)]).pop());
    for (settings, call) in [(GRID_OLD, hit(25)), (FIRST_HIT, hit(25)), (GRID, hit(25).after(30))] {
        assert_eq!(twin(settings).holding(2, &call.at), None);
    }
}

#[test]
fn evicting_the_parts_that_a_call_sees_drops_those_and_no_others() {
    let evicted = |settings, calls: &[Call], now| {
        let (mut state, parts) = (states(settings, calls).remove(0), twin(settings).parts(&hit(now).at));
        twin(settings).evict(&mut state, |part| parts.contains(&part));
        calls
            .iter()
            .map(|call| twin(settings).expected(&state, &peek(call.at.now))[0].count.unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(evicted(GRID, &[hit(5), hit(15), hit(25)], 10), [1, 0, 1]);
    assert_eq!(evicted(GRID_OLD, &[hit(5), hit(15), hit(25)], 10), [0, 0, 1]);
    assert_eq!(evicted(FIRST_HIT, &[hit(5)], 50), [0]);
}

#[test]
fn the_search_is_spared_only_what_makes_no_difference() {
    let same = |settings, one: Call, other: Call| twin(settings).same_time(&one.at, &other.at);
    assert!(same(GRID, hit(1), hit(9)) && same(FIRST_HIT, hit(1), hit(1)));
    assert!(!same(GRID, hit(9), hit(10)) && !same(GRID, hit(1), hit(1).after(10)));
    assert!(!same(GRID_OLD, hit(9), hit(10)) && !same(FIRST_HIT, hit(1), hit(2)));

    let is_free = |settings, call: Call| twin(settings).changes_nothing(&call);
    let refused = hit(0).saying(Answer::verdict(false));
    assert!(is_free(GRID, peek(0)) && is_free(GRID_ADMITTED, refused));
    assert!(
        !is_free(GRID, refused) && !is_free(FIRST_HIT_ADMITTED, refused) && !is_free(GRID_ADMITTED, hit(0))
    );
    assert!(!twin(GRID).widen(&mut twin(GRID).start(), &hit(0)));
}

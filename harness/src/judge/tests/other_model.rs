//! The search on a model with no window, which shows that it knows of none.

use std::ops::RangeInclusive;

use ratetwin_reference::model::{Answer, Bounds, Call, Expected, Model, Period, When};

use crate::judge::operation::{Kind, Operation, Step};
use crate::judge::search::{BUDGET, Conclusion, Search};

/// Allows a hit if fewer than 40 were allowed in the 100 ms before it.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Log {
    widens: bool,
}

impl Model for Log {
    /// The time of each hit, and whether it certainly counted.
    type State = Vec<(u64, bool)>;

    fn start(&self) -> Self::State {
        Vec::new()
    }

    fn step(&self, log: &mut Self::State, call: &Call, _: &mut impl FnMut(Self::State)) -> bool {
        let recent = || log.iter().filter(|(at, _)| at + 100 > call.at.now);
        if call.answer.allowed == Some(false) {
            return recent().count() >= 40;
        }
        let has_room = recent().filter(|(_, is_certain)| *is_certain).count() < 40;
        log.extend(has_room.then_some((call.at.now, true)));
        has_room
    }

    fn widen(&self, log: &mut Self::State, call: &Call) -> bool {
        log.extend(self.widens.then_some((call.at.now, false)));
        self.widens
    }

    fn expected(&self, _: &Self::State, _: &Call) -> Vec<Expected> {
        unreachable!("only reports ask")
    }

    fn may_spend(&self, _: &Self::State, _: &When) -> Bounds {
        unreachable!("only waits, the generator and reports ask")
    }

    fn period(&self, _: &Self::State, _: u64) -> Option<Period> {
        unreachable!("only the generator and reports ask")
    }

    fn rests_at(&self, _: &Call) -> RangeInclusive<u64> {
        unreachable!("only the rules on storage ask")
    }
}

/// Judges so many hits whose replies were lost, a millisecond apart, and then a refusal at `refused_at`.
fn search(model: Log, lost: u32, refused_at: u64) -> Conclusion<Vec<(u64, bool)>> {
    let refusal = Call { answer: Answer::verdict(false), ..Call::hit_at(refused_at) };
    let calls = (0..lost).map(|now| Call::hit_at(now.into())).chain([refusal]);
    let operation = |(nth, call): (u32, Call<'static>)| {
        let steps = vec![Step { kind: Kind::Plain, is_joined: false, limit: 0, model, call }];
        Operation {
            record: nth as usize,
            start: 2 * nth,
            end: call.answer.allowed.map(|_| 2 * nth + 1),
            steps,
        }
    };
    let operations: Vec<_> = (0..).zip(calls).map(operation).collect();
    let search = || Search::new(&operations, u32::MAX);
    search().widened().unwrap_or_else(search).run(BUDGET / 100, None)
}

#[test]
fn lost_replies_do_not_multiply_the_states_of_a_model_that_widens() {
    assert!(matches!(search(Log { widens: true }, 40, 99), Conclusion::Explained));
    assert!(matches!(search(Log { widens: true }, 40, 100), Conclusion::Stuck(40, _)));
    assert!(matches!(search(Log { widens: false }, 40, 99), Conclusion::Explained));
    assert!(matches!(search(Log { widens: false }, 40, 100), Conclusion::OutOfBudget));
}

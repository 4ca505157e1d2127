//! Every algorithm, behind one type that the harness can hold whichever a subject declares.

use std::ops::RangeInclusive;

use smallvec::SmallVec;

use crate::model::{Bounds, Call, Expected, Model, Op, Period, Settings, When};
use crate::{Algorithm, Anchor};

macro_rules! algorithms {
    ($($name:ident in $file:ident for $settings:pat,)*) => {
        /// The model of any algorithm.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Twin { $($name(crate::$file::$name),)* }

        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub enum State { $($name(<crate::$file::$name as Model>::State),)* }

        impl Twin {
            #[inline]
            pub fn new(settings: Settings) -> Self {
                match settings { $($settings => Self::$name(crate::$file::$name(settings)),)* }
            }

            #[inline]
            pub fn settings(&self) -> &Settings {
                match self { $(Self::$name(model) => &model.0,)* }
            }
        }

        /// Runs `$body` with the algorithm's own model, the maker of its [`State`], and its own state.
        macro_rules! dispatch {
            ($twin:expr, |$model:ident, $wrap:pat_param| $body:expr) => {
                match $twin { $(Twin::$name($model) => { let $wrap = State::$name; $body })* }
            };
            ($twin:expr, $state:ident, |$model:ident, $wrap:pat_param| $body:expr) => {
                match ($twin, $state) {
                    $((Twin::$name($model), State::$name($state)) => { let $wrap = State::$name; $body })*
                    _ => unreachable!("a state stays with the algorithm that started it"),
                }
            };
        }
    };
}

algorithms! {
    Block in block for Settings { block_ms: 1.., .. },
    PerKeyGrid in per_key_grid for Settings { algorithm: Algorithm::FixedWindow, anchor: Anchor::PerKey, .. },
    FixedWindow in fixed_window for Settings { algorithm: Algorithm::FixedWindow, .. },
    TokenBucket in token_bucket for Settings { algorithm: Algorithm::TokenBucket, .. },
    SlidingLog in sliding_log for Settings { algorithm: Algorithm::SlidingLog, .. },
    SlidingCounter in sliding_counter for Settings { algorithm: Algorithm::SlidingCounter, .. },
    Any in any for Settings { algorithm: Algorithm::Any, .. },
    Own in own for Settings { algorithm: Algorithm::Own(_), .. },
}

impl Model for Twin {
    type State = State;

    #[inline]
    fn start(&self) -> State {
        dispatch!(self, |model, wrap| wrap(model.start()))
    }

    #[inline(always)]
    fn step(&self, state: &mut State, call: &Call, fork: &mut impl FnMut(State)) -> bool {
        if let Op::Wait(ms) = call.op {
            return crate::wait::is_honest(self, state, call, ms);
        }
        dispatch!(self, state, |model, wrap| model.step(state, call, &mut |other| fork(wrap(other))))
    }

    fn expected(&self, state: &State, call: &Call) -> Vec<Expected> {
        dispatch!(self, state, |model, _| model.expected(state, call))
    }

    #[inline]
    fn may_spend(&self, state: &State, at: &When) -> Bounds {
        dispatch!(self, state, |model, _| model.may_spend(state, at))
    }

    #[inline]
    fn period(&self, state: &State, now: u64) -> Option<Period> {
        dispatch!(self, state, |model, _| model.period(state, now))
    }

    #[inline]
    fn rests_at(&self, hit: &Call) -> RangeInclusive<u64> {
        dispatch!(self, |model, _| model.rests_at(hit))
    }

    fn holding(&self, count: u64, at: &When) -> Option<State> {
        dispatch!(self, |model, wrap| model.holding(count, at).map(wrap))
    }

    #[inline]
    fn parts(&self, at: &When) -> SmallVec<[u64; 2]> {
        dispatch!(self, |model, _| model.parts(at))
    }

    fn evict(&self, state: &mut State, is_chosen: impl Fn(u64) -> bool) {
        dispatch!(self, state, |model, _| model.evict(state, is_chosen))
    }

    fn widen(&self, state: &mut State, call: &Call) -> bool {
        dispatch!(self, state, |model, _| model.widen(state, call))
    }

    fn same_time(&self, one: &When, other: &When) -> bool {
        dispatch!(self, |model, _| model.same_time(one, other))
    }

    /// Between bounds many orders are legal for a while, and the true one is that of falling `remaining`.
    fn likely_place(&self, Call { at, answer, .. }: &Call) -> (u64, i64, bool) {
        let is_refused = answer.allowed == Some(false);
        let spent = answer.count.or(answer.remaining.map(|left| -left));
        let spent = spent.map_or(if is_refused { i64::MAX } else { 0 }, |spent| spent as i64);
        if matches!(self, Self::FixedWindow(_)) { Default::default() } else { (at.now, spent, is_refused) }
    }

    fn changes_nothing(&self, call: &Call) -> bool {
        matches!(call.op, Op::Wait(_)) || dispatch!(self, |model, _| model.changes_nothing(call))
    }
}

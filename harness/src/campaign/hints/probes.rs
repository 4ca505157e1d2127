//! Small scenarios that each look at one point of a store's design.

use ratetwin_limiter::Window;
use ratetwin_mock::{Fault, Status};

use crate::info::SubjectInfo;
use crate::scenario::{Caps, DEFAULT_WINDOW_MS, Flood, Injection, Op, PRESENT_MS, Scenario, Step};
use crate::{Ability, Anchor};

/// The round lengths of time that people choose.
const WAITS_MS: [u64; 14] =
    [100, 250, 500, 1_000, 2_000, 3_000, 5_000, 10_000, 15_000, 20_000, 30_000, 60_000, 120_000, 300_000];
const FAILURES_IN_A_ROW: u32 = 60;
/// More than the one key that goes on being hit can have entries.
pub(super) const ENDED_KEYS: u32 = 32;

pub(super) struct Probes {
    /// These fail unless the setting is declared.
    pub(super) showing: Vec<Scenario>,
    /// These would fail if the store only seemed to have the design.
    pub(super) controls: Vec<Scenario>,
}

/// Makes scenarios with one window length, whose times count from a boundary in the present day.
#[derive(Clone, Copy)]
pub(super) struct Bench<'a> {
    info: &'a SubjectInfo,
    pub(super) window_ms: u64,
    origin: u64,
}

impl<'a> Bench<'a> {
    pub(super) fn new(info: &'a SubjectInfo) -> Self {
        let window_ms = info.profile.nearest_window(DEFAULT_WINDOW_MS).filter(|_| info.attempt() == Op::Hit);
        Self::with_window(info, window_ms.unwrap_or(DEFAULT_WINDOW_MS))
    }

    pub(super) fn with_window(info: &'a SubjectInfo, window_ms: u64) -> Self {
        Self { info, window_ms, origin: PRESENT_MS.next_multiple_of(window_ms) }
    }

    pub(super) fn attempt(self, key: &str, at: u64) -> Step {
        let mut step = Step::new(self.info.attempt(), &key.into(), self.origin + at);
        step.policy = (step.op == Op::Check).then(Caps::default);
        step.policy.iter_mut().for_each(|caps| caps.set(Window::PerMin, Some(1)));
        step
    }

    /// With a limit of 1, even a verdict tells a first hit from a second.
    pub(super) fn of(self, steps: impl IntoIterator<Item = Step>) -> Scenario {
        let mut scenario = Scenario::new(self.window_ms, 1, steps.into_iter().collect());
        self.info.conform(&mut scenario);
        scenario
    }

    pub(super) fn hits(self, times: &[u64]) -> Scenario {
        self.of(times.iter().map(|&at| self.attempt("a", at)))
    }

    fn flood(self, keys: u64, at: u64) -> Step {
        Step { flood: Some(Flood { keys: keys as u32, from: 0, scatter: false }), ..self.attempt("k", at) }
    }

    /// The last instant of each of two windows, and the first of the next.
    fn edges(self) -> Scenario {
        self.hits(&[
            1,
            self.window_ms - 1,
            self.window_ms + 1,
            2 * self.window_ms - 1,
            2 * self.window_ms + 2,
        ])
    }
}

pub(super) fn anchor(info: &SubjectInfo) -> Probes {
    let bench = Bench::new(info);
    let eighths =
        |times: &[u64]| bench.hits(&Vec::from_iter(times.iter().map(|time| time * bench.window_ms / 8)));
    Probes {
        showing: vec![eighths(&[4, 10]), eighths(&[7, 14]), eighths(&[4, 15, 22])],
        controls: vec![eighths(&[2, 6, 12]), eighths(&[4, 13, 44])],
    }
}

pub(super) fn boundary(info: &SubjectInfo) -> Probes {
    let bench = Bench::new(info);
    let opened = bench.window_ms / 2;
    let end = bench.window_ms + if info.profile.anchor == Anchor::FirstHit { opened } else { 0 };
    Probes {
        showing: vec![bench.hits(&[opened, end])],
        controls: vec![bench.hits(&[opened, end - 1]), bench.hits(&[opened, end + 1])],
    }
}

pub(super) fn charges(info: &SubjectInfo) -> Probes {
    let bench = Bench::new(info);
    let hit = |cost| Step { cost, ..bench.attempt("a", 1) };
    let other = |op: Op| op.ability().filter(|&it| info.can(it)).map(|_| Step { op, ..hit(1) });
    let costly = info.can(Ability::Cost).then(|| hit(2));
    let steps = [
        Some(hit(1)),
        costly,
        Some(Step { times: 4, ..hit(1) }),
        other(Op::Peek),
        other(Op::Refund),
        Some(hit(1)),
    ];
    let with_limit = |limit| Scenario { limit, ..bench.of(steps.iter().flatten().cloned()) };
    Probes { showing: vec![with_limit(2), with_limit(3)], controls: vec![with_limit(100)] }
}

pub(super) fn rounded_reset(info: &SubjectInfo, found: &Scenario) -> Probes {
    let bench = Bench::new(info);
    let controls =
        [1, 499, 501, bench.window_ms / 2 + 250].map(|at| bench.hits(&[at, at + bench.window_ms / 4]));
    Probes { showing: vec![found.clone()], controls: controls.into() }
}

/// A store whose windows go wrong at the lengths that are `wrong`, and not at those that are `right`.
pub(super) fn window_lengths(info: &SubjectInfo, wrong: &[u64], right: &[u64]) -> Probes {
    let edges = |lengths: &[u64]| lengths.iter().map(|&ms| Bench::with_window(info, ms).edges()).collect();
    Probes { showing: edges(wrong), controls: edges(right) }
}

pub(super) fn key_length(info: &SubjectInfo, most: u64) -> Probes {
    let bench = Bench::new(info);
    let twice = |bytes: u64| bench.of([Step { times: 2, ..bench.attempt(&"x".repeat(bytes as usize), 1) }]);
    Probes { showing: vec![twice(most + 1), twice(2 * most)], controls: vec![twice(most)] }
}

/// A store that is full forgets at any time in a window, and one that is not forgets nothing.
pub(super) fn capacity(info: &SubjectInfo, keys: u64) -> Probes {
    let bench = Bench::new(info);
    let twice = |keys, at| bench.of([Step { times: 2, ..bench.flood(keys, at) }]);
    let (early, middle, last) = (1, bench.window_ms / 2, bench.window_ms - 1);
    Probes {
        showing: vec![twice(2 * keys + 2, early), twice(2 * keys + 2, middle)],
        controls: vec![twice(keys - 1, middle), twice(keys - 1, last)],
    }
}

pub(super) fn step_back(info: &SubjectInfo, found: &Scenario) -> Probes {
    let mut forward = found.clone();
    forward.steps.sort_by_key(|step| step.at);
    Probes { showing: vec![found.clone()], controls: vec![forward, Bench::new(info).edges()] }
}

/// Many failures at one instant, then a call after each of the usual waits.
pub(super) fn outage(info: &SubjectInfo, found: &Scenario) -> Scenario {
    let bench = Bench::new(info);
    let met = found.steps.iter().flat_map(|step| &step.faults).map(|injection| &injection.fault);
    let fault = met.clone().find(|fault| **fault == Fault::MissingTable).cloned();
    let fault = fault.unwrap_or(Fault::ServerError { status: Status::Unavailable, applied: false });
    let faults = vec![Injection { on: None, skip: 0, count: None, fault }];
    let failing = Step { times: FAILURES_IN_A_ROW, faults, ..bench.attempt("a", 0) };
    bench.of([failing].into_iter().chain(WAITS_MS.map(|at| bench.attempt("b", at))))
}

/// Keys whose window ends, then another key's hit and a `size` after each of the usual waits.
pub(super) fn retention(info: &SubjectInfo) -> Scenario {
    let bench = Bench::new(info);
    let looks = WAITS_MS.into_iter().map(|wait| bench.attempt("a", bench.window_ms + wait));
    let looks = looks.flat_map(|hit| [hit.clone(), Step::new(Op::Size, &"".into(), hit.at)]);
    bench.of([bench.flood(ENDED_KEYS.into(), 0)].into_iter().chain(looks))
}

//! A small world, searched exhaustively: two clients, three calls, two windows, every interleaving
//! and every placement of up to two faults.
//!
//! What can happen next depends on the subject, so the tree is found by running it. Each run shows
//! its turns, and each turn after those already decided gives a child for every other thing that
//! could have gone next, and for every fault that its request could have met.

use std::sync::Arc;

use ratetwin_limiter::Window;
use ratetwin_mock::{Access, Exception, Fault};

use super::source::Try;
use crate::Ability;
use crate::history::{Taken, Turn};
use crate::info::{Backend, SubjectInfo};
use crate::scenario::{Caps, DEFAULT_WINDOW_MS, Injection, Scenario, Step};

const MOST_FAULTS: usize = 2;
/// Each root's children are dealt among this many parts, so that threads can share a root.
const PARTS_A_ROOT: u64 = 8;

pub(super) struct World {
    info: SubjectInfo,
    roots: Vec<Scenario>,
}

/// A turn is decided in two halves: what goes next, then what it meets. This counts the halves decided.
type Decided = usize;

impl World {
    pub(super) fn new(info: &SubjectInfo) -> Self {
        let has_policy = info.can(Ability::Policy);
        let window_ms = info
            .profile
            .nearest_window(DEFAULT_WINDOW_MS)
            .filter(|_| !has_policy)
            .unwrap_or(DEFAULT_WINDOW_MS);
        // Under these caps each window refuses one of the three calls.
        let mut caps = Caps::default();
        caps.set(Window::PerMin, Some(2));
        caps.set(Window::PerHour, Some(1));
        let call = |client: u8, at: u64, overlap: bool| Step {
            client,
            overlap,
            policy: has_policy.then_some(caps),
            ..Step::new(info.attempt(), &"a".into(), at)
        };

        let (last_ms, mut roots) = (window_ms - 1, Vec::new());
        let clients: &[[u8; 3]] =
            if info.can(Ability::Clients) { &[[0, 0, 1], [0, 1, 0], [0, 1, 1]] } else { &[[0; 3]] };
        for &[first, second, third] in clients {
            // The calls overlap or wait for each other, and the last one to wait may cross the boundary.
            for (second_overlaps, third_overlaps) in
                [(false, false), (true, false), (false, true), (true, true)]
            {
                for third_at in [last_ms, window_ms].into_iter().take(if third_overlaps { 1 } else { 2 }) {
                    let steps = vec![
                        call(first, last_ms, false),
                        call(second, last_ms, second_overlaps),
                        call(third, third_at, third_overlaps),
                    ];
                    let mut root = Scenario::new(window_ms, if has_policy { 1 } else { 2 }, steps);
                    info.conform(&mut root);
                    root.table.stale_ms = (info.backend == Some(Backend::DynamoDb)).then_some(10_000);
                    roots.extend(root.fits(info).is_ok().then_some(root));
                }
            }
        }
        Self { info: info.clone(), roots }
    }

    pub(super) fn parts(&self) -> u64 {
        self.roots.len() as u64 * PARTS_A_ROOT
    }

    pub(super) fn explore(&self, part: u64, attempt: &mut Try<'_>) {
        let root = Arc::new(self.roots[(part / PARTS_A_ROOT) as usize].clone());
        let Some(turns) = attempt(Arc::clone(&root)) else { return };
        let mut stack = Vec::new();
        self.add_children(&root, &turns, 0, &mut stack);
        let mut shares = (0..PARTS_A_ROOT).cycle();
        stack.retain(|_| shares.next() == Some(part % PARTS_A_ROOT));
        while let Some((scenario, decided)) = stack.pop() {
            let scenario = Arc::new(scenario);
            let Some(turns) = attempt(Arc::clone(&scenario)) else { return };
            self.add_children(&scenario, &turns, decided, &mut stack);
        }
    }

    /// Whether a run was only to find a part's share of a root, which another part counts.
    pub(super) fn is_repeat(part: u64, runs_before: u64) -> bool {
        runs_before == 0 && !part.is_multiple_of(PARTS_A_ROOT)
    }

    fn add_children(
        &self,
        parent: &Scenario,
        turns: &[Turn],
        decided: Decided,
        stack: &mut Vec<(Scenario, Decided)>,
    ) {
        let faults: usize = parent
            .steps
            .iter()
            .map(|step| step.faults.len() + usize::from(step.cancel_after.is_some()))
            .sum();
        for (index, turn) in turns.iter().enumerate().skip(decided / 2) {
            let first_other = if turn.taken == Taken::NextStep { 0 } else { 1 };
            for choice in (first_other..turn.width).filter(|_| 2 * index >= decided) {
                let mut child = parent.clone();
                child.steps[turn.step].schedule.resize(turn.position, 0);
                child.steps[turn.step].schedule.push(choice as u8);
                stack.push((child, 2 * index + 1));
            }
            let Taken::Request { step, access, nth_alike } = turn.taken else { continue };
            let is_spoken_for = |injection: &Injection| {
                injection.on == Some(access) && injection.matches(access, nth_alike, nth_alike)
            };
            if faults == MOST_FAULTS || parent.steps[step].faults.iter().any(is_spoken_for) {
                continue;
            }
            for injection in self.faults(access, nth_alike) {
                let mut child = parent.clone();
                child.steps[step].faults.push(injection);
                stack.push((child, 2 * index + 2));
            }
        }
    }

    /// One fault for each way in which a request can end for its caller and for the data.
    fn faults(&self, access: Access, skip: u32) -> Vec<Injection> {
        let once = |fault| Injection::once(Some(access), skip, fault);
        let mut faults = vec![once(Fault::Dropped { applied: false })];
        let is_throttled = self.info.backend == Some(Backend::DynamoDb) && self.info.has_virtual_timers();
        if access == Access::Read {
            faults
                .extend(is_throttled.then(|| {
                    once(Fault::Throttle { exception: Exception::Throttling, reasons: Vec::new() })
                }));
            return faults;
        }
        faults.extend([once(Fault::Dropped { applied: true }), once(Fault::LandsLate { ms: 0 })]);
        faults.extend(
            is_throttled.then(|| Injection { count: None, ..once(Fault::key_range_throttle(access)) }),
        );
        faults
            .extend((is_throttled && self.info.takes_forced_failures()).then(|| once(Fault::ConditionFails)));
        faults
    }
}

//! The search for an order of one key's steps, and an outcome of each uncertain one, that explains it.
//!
//! It walks the starts and ends of calls in time, and takes steps only when a call is about to end.
//! Each point of the walk holds the counters and how far the calls in flight have got, so the points
//! at one position are the set of states that are still possible there.

use std::cmp::Reverse;

use ahash::{AHashMap, AHashSet};

use super::action::{Action, Counters, Deed, Place};
use super::operation::Operation;

/// How many points one search may visit, beyond a few for each step.
pub(super) const BUDGET: usize = 400_000;
const POINTS_A_STEP: usize = 16;
/// How many unlike operations are compared with a new one to find its like.
const KINDS_COMPARED: usize = 32;

/// Operations in flight that are alike and have got equally far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Open {
    pub(super) operation: u32,
    pub(super) progress: u8,
    copies: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Point {
    position: u32,
    /// Going window by window, the length below which no more steps are taken until a call starts.
    floor_ms: u64,
    pub(super) open: Vec<Open>,
    pub(super) counters: Counters,
}

pub(super) enum Finding {
    Explained,
    /// No order gets past the end of this operation. These points got that far.
    Stuck(usize, Vec<Point>),
    OutOfBudget,
}

pub(super) struct Search<'a> {
    operations: &'a [Operation],
    /// Each start and end in time: its tick, its operation, and whether it is the end.
    events: Vec<(u32, u32, bool)>,
    /// For each operation, the first that has the same steps and is as certain.
    kinds: Vec<u32>,
    /// The last position at which a place is looked at.
    last_use: AHashMap<Place, u32>,
    /// Going window by window, the tick of the next start from each position.
    next_starts: Option<Vec<u32>>,
}

impl<'a> Search<'a> {
    pub(super) fn new(operations: &'a [Operation]) -> Self {
        let mut events = Vec::with_capacity(2 * operations.len());
        let (mut kinds, mut firsts) = (Vec::with_capacity(operations.len()), Vec::<u32>::new());
        for (index, operation) in (0..).zip(operations) {
            events.push((operation.start, index, false));
            events.extend(operation.end.map(|end| (end, index, true)));
            let like = firsts.iter().rev().take(KINDS_COMPARED).copied().find(|&first| {
                let first = &operations[first as usize];
                first.end.is_some() == operation.end.is_some() && first.actions == operation.actions
            });
            firsts.extend(like.is_none().then_some(index));
            kinds.push(like.unwrap_or(index));
        }
        events.sort_unstable();
        let mut last_use = AHashMap::new();
        for (position, &(_, index, _)) in (0..).zip(&events) {
            let places = operations[index as usize].actions.iter().flat_map(|action| action.places());
            last_use.extend(places.map(|place| (place, position)));
        }
        Self { operations, events, kinds, last_use, next_starts: None }
    }

    /// The same search, trying only orders in which the steps between two starts go from the shortest
    /// window to the longest. Sorting them so changes no call's order and no counter's, so nothing is
    /// lost, but the call that it blames may not be the first to go wrong.
    pub(super) fn window_by_window(operations: &'a [Operation]) -> Option<Self> {
        // Forgetting touches every counter, so it cannot be sorted.
        if operations
            .iter()
            .flat_map(|operation| &operation.actions)
            .any(|action| action.deed == Deed::Forget)
        {
            return None;
        }
        let (search, mut next) = (Self::new(operations), u32::MAX);
        let backwards = search.events.iter().rev().map(|&(tick, _, is_end)| {
            next = if is_end { next } else { tick };
            next
        });
        let mut next_starts: Vec<u32> = backwards.collect();
        next_starts.reverse();
        Some(Self { next_starts: Some(next_starts), ..search })
    }

    fn actions_left(&self, open: &Open) -> &'a [Action] {
        &self.operations[open.operation as usize].actions[usize::from(open.progress)..]
    }

    fn next_start(&self, point: &Point) -> Option<u32> {
        self.next_starts.as_ref()?.get(point.position as usize).copied()
    }

    /// Going window by window, the calls that must end before another starts.
    fn due<'p>(&self, point: &'p Point) -> impl Iterator<Item = &'p Open> + use<'a, 'p> {
        let (operations, next_start) = (self.operations, self.next_start(point).unwrap_or(0));
        let is_due =
            move |open: &&Open| operations[open.operation as usize].end.is_some_and(|end| end < next_start);
        point.open.iter().filter(is_due)
    }

    /// How much of the history the point explains.
    fn depth(&self, point: &Point) -> (u32, Reverse<usize>) {
        let owed = self.due(point).map(|open| self.actions_left(open).len()).sum();
        (self.next_start(point).unwrap_or(point.position), Reverse(owed))
    }

    /// The operation whose step nothing explains, from the deepest points.
    fn stuck(&self, mut points: Vec<Point>) -> Finding {
        let first = &points[0];
        let owing = self.due(first).min_by_key(|open| self.actions_left(open)[0].length_ms);
        let culprit = owing.map_or(self.events[first.position as usize].1, |open| open.operation);
        points.retain(|point| point.open.iter().any(|open| open.operation == culprit));
        Finding::Stuck(culprit as usize, points)
    }

    /// Searches depth first. With `visit` it goes on past the first explanation, and shows it every point.
    pub(super) fn run(&self, budget: usize, mut visit: Option<&mut dyn FnMut(&Point)>) -> Finding {
        let mut budget = budget
            + POINTS_A_STEP * self.operations.iter().map(|operation| operation.actions.len()).sum::<usize>();
        let (mut stack, mut seen) = (vec![self.advanced(Point::default())], AHashSet::new());
        let (mut furthest, mut deepest, mut explained) = (Vec::<Point>::new(), None, false);
        while let Some(point) = stack.pop() {
            let Some(&(_, ending, _)) = self.events.get(point.position as usize) else {
                explained = true;
                if visit.is_none() {
                    break;
                }
                continue;
            };
            let Some(left) = budget.checked_sub(1) else { return Finding::OutOfBudget };
            budget = left;
            if let Some(visit) = &mut visit {
                visit(&point);
            }

            let had_alternatives = !stack.is_empty();
            let mut next = self.successors(&point, ending);
            // Until the walk first forks, no point can be reached twice.
            if had_alternatives || next.len() > 1 || !seen.is_empty() {
                next.retain(|point| seen.insert(point.clone()));
            }
            stack.extend(next.into_iter().rev());
            let depth = Some(self.depth(&point));
            if depth > deepest {
                (deepest, furthest) = (depth, Vec::new());
            }
            furthest.extend((depth == deepest).then_some(point));
        }
        if explained { Finding::Explained } else { self.stuck(furthest) }
    }

    /// The points that one more step leads to, likeliest first.
    fn successors(&self, point: &Point, ending: u32) -> Vec<Point> {
        let mut order: Vec<Open> = point.open.clone();
        order.sort_by_key(|open| {
            (open.operation != ending, self.operations[open.operation as usize].end.unwrap_or(u32::MAX))
        });
        let ceiling_ms = self.due(point).map(|open| self.actions_left(open)[0].length_ms).min();
        let is_due = |open: &Open| self.due(point).any(|due| due == open);
        let mut next = Vec::new();
        for (rank, &open) in order.iter().enumerate() {
            // Of calls that are alike, the one that ends first may as well go first.
            let kind = |open: &Open| (self.kinds[open.operation as usize], open.progress);
            let (operation, action) =
                (&self.operations[open.operation as usize], &self.actions_left(&open)[0]);
            // Of due calls it is enough that this step is alike, since all take it before any goes on.
            let is_like = |other: &Open| {
                kind(other) == kind(&open)
                    || (is_due(&open)
                        && is_due(other)
                        && !action.may_end_call()
                        && self.actions_left(other)[0] == *action)
            };
            if order[..rank].iter().any(is_like) {
                continue;
            }
            let is_in_order =
                ceiling_ms.is_none_or(|ceiling_ms| (point.floor_ms..=ceiling_ms).contains(&action.length_ms));
            let mut free_step = None;
            action.take(&point.counters, |counters, ends_early| {
                let is_free = operation.end.is_some() && action.only_looks() && counters == point.counters;
                let mut stepped = self.stepped(point, open, counters, ends_early);
                if is_free {
                    free_step = Some(self.advanced(stepped));
                } else if is_in_order {
                    stepped.floor_ms = ceiling_ms.map_or(0, |_| action.length_ms);
                    next.push(self.advanced(stepped));
                }
            });
            if let Some(stepped) = free_step {
                return vec![stepped];
            }
        }
        next
    }

    fn stepped(&self, point: &Point, open: Open, counters: Counters, ends_early: bool) -> Point {
        let mut next = Point { open: point.open.clone(), counters, ..*point };
        next.open.retain_mut(|other| {
            other.copies -= u32::from(*other == open);
            other.copies > 0
        });
        if !ends_early
            && usize::from(open.progress) + 1 < self.operations[open.operation as usize].actions.len()
        {
            next.add(open.operation, open.progress + 1);
        }
        next
    }

    /// Moves on to the next end of a call that has steps left, and drops what can no longer matter.
    fn advanced(&self, mut point: Point) -> Point {
        let start = point.position;
        while let Some(&(_, index, is_end)) = self.events.get(point.position as usize) {
            if is_end && point.open.iter().any(|open| open.operation == index) {
                break;
            }
            if !is_end {
                point.floor_ms = 0;
                let is_certain = self.operations[index as usize].end.is_some();
                point.add(if is_certain { index } else { self.kinds[index as usize] }, 0);
            }
            point.position += 1;
        }
        if self.next_start(&point) == Some(u32::MAX) {
            let floor_ms = point.floor_ms;
            point.open.retain(|open| self.actions_left(open)[0].length_ms >= floor_ms);
            point.counters.retain(|(length_ms, _)| length_ms >= floor_ms);
        }
        if point.position > start {
            let is_live = |place: Place| self.last_use[&place] >= point.position;
            let actions_left = |open: &Open| self.actions_left(open);
            let matters = |open: &Open| {
                actions_left(open)
                    .iter()
                    .any(|action| action.deed == Deed::Forget || action.places().any(is_live))
            };
            point.open.retain(matters);
            let is_awaited = |place| {
                point.open.iter().flat_map(actions_left).any(|action| action.places().any(|own| own == place))
            };
            point.counters.retain(|place| is_live(place) || is_awaited(place));
        }
        point
    }
}

impl Point {
    fn add(&mut self, operation: u32, progress: u8) {
        match self.open.binary_search_by_key(&(operation, progress), |open| (open.operation, open.progress)) {
            Ok(index) => self.open[index].copies += 1,
            Err(index) => self.open.insert(index, Open { operation, progress, copies: 1 }),
        }
    }
}

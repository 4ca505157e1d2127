//! The search for an order of one key's steps, and an outcome of each uncertain one, that explains it.
//!
//! It walks the starts and ends of calls in time, and takes steps only when a call is about to end.
//! Each point of the walk holds the counters and how far the calls in flight have got, so the points
//! at one position are the set of states that are still possible there.

use ahash::{AHashMap, AHashSet};

use super::action::{Counters, Place};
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
        Self { operations, events, kinds, last_use }
    }

    /// Searches depth first. With `visit` it goes on past the first explanation, and shows it every point.
    pub(super) fn run(&self, budget: usize, mut visit: Option<&mut dyn FnMut(&Point)>) -> Finding {
        let mut budget = budget
            + POINTS_A_STEP * self.operations.iter().map(|operation| operation.actions.len()).sum::<usize>();
        let (mut stack, mut seen) = (vec![self.advanced(Point::default())], AHashSet::new());
        let (mut furthest, mut explained) = (Vec::<Point>::new(), false);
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
            if furthest.first().is_some_and(|far| far.position < point.position) {
                furthest.clear();
            }
            if furthest.first().is_none_or(|far| far.position == point.position) {
                furthest.push(point);
            }
        }
        match furthest.first() {
            Some(point) if !explained => {
                Finding::Stuck(self.events[point.position as usize].1 as usize, furthest)
            }
            _ => Finding::Explained,
        }
    }

    /// The points that one more step leads to, likeliest first.
    fn successors(&self, point: &Point, ending: u32) -> Vec<Point> {
        let mut order: Vec<Open> = point.open.clone();
        order.sort_by_key(|open| {
            (open.operation != ending, self.operations[open.operation as usize].end.unwrap_or(u32::MAX))
        });
        let mut next = Vec::new();
        for (rank, &open) in order.iter().enumerate() {
            // Of calls that are alike, the one that ends first may as well go first.
            let kind = |open: &Open| (self.kinds[open.operation as usize], open.progress);
            if order[..rank].iter().any(|earlier| kind(earlier) == kind(&open)) {
                continue;
            }
            let operation = &self.operations[open.operation as usize];
            let action = &operation.actions[usize::from(open.progress)];
            let mut free_step = None;
            action.take(&point.counters, |counters, ends_early| {
                let is_free = operation.end.is_some() && action.only_looks() && counters == point.counters;
                let stepped = self.advanced(self.stepped(point, open, counters, ends_early));
                if is_free { free_step = Some(stepped) } else { next.push(stepped) }
            });
            if let Some(stepped) = free_step {
                return vec![stepped];
            }
        }
        next
    }

    fn stepped(&self, point: &Point, open: Open, counters: Counters, ends_early: bool) -> Point {
        let mut next = Point { position: point.position, open: point.open.clone(), counters };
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
                let is_certain = self.operations[index as usize].end.is_some();
                point.add(if is_certain { index } else { self.kinds[index as usize] }, 0);
            }
            point.position += 1;
        }
        if point.position > start {
            let is_live = |place: Place| self.last_use[&place] >= point.position;
            let actions_left =
                |open: &Open| &self.operations[open.operation as usize].actions[usize::from(open.progress)..];
            let matters = |open: &Open| {
                actions_left(open)
                    .iter()
                    .any(|action| action.deed == super::action::Deed::Forget || action.places().any(is_live))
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

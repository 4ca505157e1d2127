//! The search for an order of one key's steps, and an outcome of each uncertain one, that explains it.
//!
//! It walks the starts and ends of calls in time, and takes steps only when a call is about to end.
//! Each point of the walk holds the twin's states and how far the calls in flight have got, so the points
//! at one position are the set of states that are still possible there. What a step does is up to the model.

use std::cmp::Reverse;

use ahash::{AHashMap, AHashSet};
use ratetwin_reference::model::Model;

use super::operation::{Kind, Operation, Step};

/// How many points one search may visit, beyond a few for each step.
pub(super) const BUDGET: usize = 400_000;
const POINTS_A_STEP: usize = 16;
/// How many unlike operations are compared with a new one to find its like.
const CLASSES_COMPARED: usize = 32;

/// Operations in flight that are alike and have got equally far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Open {
    pub(super) operation: u32,
    pub(super) progress: u8,
    /// One of its steps has given the refusal that it must show somewhere.
    was_refused: bool,
    copies: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Point<State> {
    position: u32,
    /// Going limit by limit, the limit below which no more steps are taken until a call starts.
    floor: usize,
    pub(super) open: Vec<Open>,
    /// By limit.
    pub(super) states: Vec<State>,
}

pub(super) enum Conclusion<State> {
    Explained,
    /// No order gets past the end of this operation. These points got that far.
    Stuck(usize, Vec<Point<State>>),
    OutOfBudget,
}

/// Is shown each point that a search comes to.
pub(super) type Visitor<'a, State> = &'a mut dyn FnMut(&Point<State>);

pub(super) struct Search<'a, M> {
    operations: &'a [Operation<'a, M>],
    /// By limit, a model that can start and evict its state.
    models: Vec<M>,
    /// The tick after which the store may evict.
    evicts_after: u32,
    /// Whether any step makes the key as new.
    forgets: bool,
    /// Whether uncertain hits widen the states' bounds, in place of being tried each way.
    widens: bool,
    /// Each start and end in time: its tick, its operation, and whether it is the end.
    events: Vec<(u32, u32, bool)>,
    /// For each operation, the first that has the same steps and is as certain.
    classes: Vec<u32>,
    /// The last position at which each part of each limit's state is looked at.
    last_use: AHashMap<(usize, u64), u32>,
    /// Going limit by limit, the tick of the next start from each position.
    next_starts: Option<Vec<u32>>,
}

impl<'a, M: Model> Search<'a, M> {
    pub(super) fn new(operations: &'a [Operation<'a, M>], evicts_after: u32) -> Self {
        let (mut events, mut models) = (Vec::with_capacity(2 * operations.len()), Vec::new());
        let (mut classes, mut firsts) = (Vec::with_capacity(operations.len()), Vec::<u32>::new());
        for (index, operation) in (0..).zip(operations) {
            events.push((operation.start, index, false));
            events.extend(operation.end.map(|end| (end, index, true)));
            let like = firsts.iter().rev().take(CLASSES_COMPARED).copied().find(|&first| {
                let first = &operations[first as usize];
                first.end.is_some() == operation.end.is_some() && first.steps == operation.steps
            });
            firsts.extend(like.is_none().then_some(index));
            classes.push(like.unwrap_or(index));
        }
        events.sort_unstable();
        let mut last_use = AHashMap::new();
        for (position, &(_, index, _)) in (0..).zip(&events) {
            for step in &operations[index as usize].steps {
                last_use.extend(step.parts().map(|part| (part, position)));
                models.resize(models.len().max(step.limit + 1), step.model);
                models[step.limit] = step.model;
            }
        }
        let forgets = operations.iter().any(|operation| operation.steps[0].kind == Kind::Forget);
        Self {
            operations,
            models,
            evicts_after,
            forgets,
            widens: false,
            events,
            classes,
            last_use,
            next_starts: None,
        }
    }

    /// The same search with no choice to make about uncertain hits, if the model can widen for them. It explains
    /// every history that can really happen, and a few that cannot.
    pub(super) fn widened(self) -> Option<Self> {
        let can_widen = |step: &Step<M>| {
            step.kind == Kind::Plain && step.model.widen(&mut step.model.start(), &step.call)
        };
        let mut uncertain = self.operations.iter().filter(|operation| operation.end.is_none());
        uncertain.any(|operation| can_widen(&operation.steps[0])).then_some(Self { widens: true, ..self })
    }

    fn widen(&self, operation: &Operation<M>, states: &mut [M::State]) -> bool {
        let widen = |step: &Step<M>| {
            step.kind == Kind::Plain && step.model.widen(&mut states[step.limit], &step.call)
        };
        self.widens && operation.end.is_none() && operation.steps.iter().all(widen)
    }

    /// The states of a key that is made as new at this position. An uncertain hit may yet land after that.
    fn restart(&self, position: u32) -> Vec<M::State> {
        let mut states = self.start();
        for &(_, index, _) in self.events[..position as usize].iter().take_while(|_| self.widens) {
            self.widen(&self.operations[index as usize], &mut states);
        }
        states
    }

    /// The same search in fewer orders. When several checks overlap, all their minutes go before any hour,
    /// and so on, until another call starts. Sorting steps so changes no call's order and no limit's, so
    /// nothing is lost, but the call that it blames may not be the first to go wrong.
    pub(super) fn limit_by_limit(self) -> Option<Self> {
        let mut steps = self.operations.iter().flat_map(|operation| &operation.steps);
        steps.all(|step| !step.is_joined && !step.is_wait()).then_some(())?;
        let mut next_starts = vec![u32::MAX; self.events.len() + 1];
        for (position, &(tick, _, is_end)) in self.events.iter().enumerate().rev() {
            next_starts[position] = if is_end { next_starts[position + 1] } else { tick };
            // Nothing can be sorted past a step that touches every limit, or past the start of evictions.
            let next_end =
                self.events.get(position + 1).filter(|next| is_end && next.2).map_or(0, |next| next.0);
            (!self.forgets && !(tick..next_end).contains(&self.evicts_after)).then_some(())?;
        }
        Some(Self { next_starts: Some(next_starts), ..self })
    }

    fn start(&self) -> Vec<M::State> {
        self.models.iter().map(M::start).collect()
    }

    fn steps_left(&self, open: &Open) -> &'a [Step<'a, M>] {
        &self.operations[open.operation as usize].steps[usize::from(open.progress)..]
    }

    fn next_start(&self, point: &Point<M::State>) -> Option<u32> {
        Some(self.next_starts.as_ref()?[point.position as usize])
    }

    /// Going limit by limit, the calls that must end before another starts.
    fn due<'p>(&self, point: &'p Point<M::State>) -> impl Iterator<Item = &'p Open> + use<'a, 'p, M> {
        let (operations, next_start) = (self.operations, self.next_start(point).unwrap_or(0));
        let is_due =
            move |open: &&Open| operations[open.operation as usize].end.is_some_and(|end| end < next_start);
        point.open.iter().filter(is_due)
    }

    /// Searches depth first. With `visit` it goes on past the first explanation.
    pub(super) fn run(&self, budget: usize, mut visit: Option<Visitor<M::State>>) -> Conclusion<M::State> {
        let steps: usize = self.operations.iter().map(|operation| operation.steps.len()).sum();
        let mut budget = budget + POINTS_A_STEP * steps;
        let start = Point { position: 0, floor: 0, open: Vec::new(), states: self.start() };
        let (mut stack, mut seen) = (vec![self.advanced(start)], AHashSet::new());
        let (mut furthest, mut deepest, mut explained) = (Vec::new(), None, false);
        while let Some(mut point) = stack.pop() {
            let Some(&(tick, ending, _)) = self.events.get(point.position as usize) else {
                explained = true;
                if visit.is_none() {
                    break;
                }
                continue;
            };
            let Some(left) = budget.checked_sub(1) else { return Conclusion::OutOfBudget };
            budget = left;
            visit.iter_mut().for_each(|visit| visit(&point));

            let may_evict = tick > self.evicts_after;
            let in_place = if may_evict { None } else { self.step_in_place(&mut point) };
            let mut next = in_place.unwrap_or_else(|| {
                let owed: usize = self.due(&point).map(|open| self.steps_left(open).len()).sum();
                let depth = Some((self.next_start(&point).unwrap_or(point.position), Reverse(owed)));
                if depth > deepest {
                    (deepest, furthest) = (depth, Vec::new());
                }
                let next = self.successors(&point, ending, may_evict);
                furthest.extend((depth == deepest).then_some(point));
                next
            });
            // Until the walk first forks, no point can be reached twice.
            if next.len() > 1 || !seen.is_empty() {
                next.retain(|point| seen.insert(point.clone()));
            }
            stack.extend(next.into_iter().rev());
        }
        let Some(first) = furthest.first().filter(|_| !explained) else { return Conclusion::Explained };
        let owing = self.due(first).min_by_key(|open| self.steps_left(open)[0].limit);
        let culprit = owing.map_or(self.events[first.position as usize].1, |open| open.operation);
        furthest.retain(|point| point.open.iter().any(|open| open.operation == culprit));
        Conclusion::Stuck(culprit as usize, furthest)
    }

    /// Takes the last change of the only call in flight, if it is legal, without copying a state that may be large.
    fn step_in_place(&self, point: &mut Point<M::State>) -> Option<Vec<Point<M::State>>> {
        let [open] = point.open[..] else { return None };
        let step = self.steps_left(&open).first().filter(|step| step.kind == Kind::Plain)?;
        let (mut forks, rest) = (Vec::new(), &self.steps_left(&open)[1..]);
        let is_last = rest.iter().all(Step::is_wait);
        let state = &mut point.states[step.limit];
        (is_last && step.model.step(state, &step.call, &mut |other| forks.push(other))).then_some(())?;
        let open = Vec::from_iter(rest.first().map(|_| Open { progress: open.progress + 1, ..open }));
        let first = Point { open, states: std::mem::take(&mut point.states), ..*point };
        let forks: Vec<_> = forks.into_iter().map(|state| first.with(step.limit, state)).collect();
        Some([first].into_iter().chain(forks).map(|point| self.advanced(point)).collect())
    }

    /// The points that one more step or one eviction leads to, likeliest first.
    fn successors(&self, point: &Point<M::State>, ending: u32, may_evict: bool) -> Vec<Point<M::State>> {
        let mut order: Vec<Open> = point.open.clone();
        order.sort_by_cached_key(|open| {
            let (end, steps) = (self.operations[open.operation as usize].end, self.steps_left(open));
            // Where refusals are charged, each has a longer wait than the one before.
            let wait_ms = steps.last().and_then(Step::wait_ms).map(|ms| ms as u64);
            let place = end.map(|_| (steps[0].model.likely_place(&steps[0].call), wait_ms));
            (end.is_none(), place, open.operation != ending, end)
        });
        let ceiling = self.due(point).map(|open| self.steps_left(open)[0].limit).min();
        let is_due = |open: &Open| self.due(point).any(|due| due == open);
        let mut next = Vec::new();
        for (rank, &open) in order.iter().enumerate() {
            // Of calls that are alike, the one that ends first may as well go first.
            let class =
                |open: &Open| (self.classes[open.operation as usize], open.progress, open.was_refused);
            let step = &self.steps_left(&open)[0];
            // Of due calls it is enough that this step is alike, since all take it before any goes on.
            let is_like = |other: &Open| {
                class(other) == class(&open)
                    || (is_due(&open)
                        && is_due(other)
                        && !matches!(step.kind, Kind::MayAdmit | Kind::MayRefuse | Kind::MayStop)
                        && self.steps_left(other)[0] == *step)
            };
            if order[..rank].iter().any(is_like) {
                continue;
            }
            let stepped = self.take(point, open);
            // A step that must happen and changes nothing loses no order by happening now.
            let is_free = step.kind == Kind::Plain && step.model.changes_nothing(&step.call);
            if is_free && self.operations[open.operation as usize].end.is_some() && !stepped.is_empty() {
                return stepped.into_iter().map(|point| self.advanced(point)).collect();
            }
            if ceiling.is_none_or(|ceiling| (point.floor..=ceiling).contains(&step.limit)) {
                let floor = ceiling.map_or(0, |_| step.limit);
                next.extend(stepped.into_iter().map(|point| self.advanced(Point { floor, ..point })));
            }
        }
        let steps_left = order.iter().filter(|_| may_evict).flat_map(|open| self.steps_left(open));
        for (limit, part) in steps_left.flat_map(Step::parts) {
            let state = if self.widens {
                self.restart(point.position).swap_remove(limit)
            } else {
                let mut state = point.states[limit].clone();
                self.models[limit].evict(&mut state, |other| other == part);
                state
            };
            next.extend((state != point.states[limit]).then(|| point.with(limit, state)));
        }
        next
    }

    /// Each point that the next step of one of these operations leads to.
    fn take(&self, point: &Point<M::State>, open: Open) -> Vec<Point<M::State>> {
        let (step, mut ended) = (&self.steps_left(&open)[0], point.clone());
        ended.open.retain_mut(|other| {
            other.copies -= u32::from(*other == open);
            other.copies > 0
        });
        let (is_last, next) =
            (self.steps_left(&open).len() == 1, Open { progress: open.progress + 1, copies: 1, ..open });
        let on_to = |next: Open| {
            let mut going_on = ended.clone();
            (!is_last).then(|| going_on.add(next));
            going_on
        };
        let going_on = on_to(next);
        let after = |point: &Point<M::State>, call| {
            let (mut state, mut forks) = (point.states[step.limit].clone(), Vec::new());
            let first = step.model.step(&mut state, &call, &mut |other| forks.push(other)).then_some(state);
            Vec::from_iter(first.into_iter().chain(forks).map(|state| point.with(step.limit, state)))
        };
        let through = |points: Vec<Point<M::State>>| match step.is_joined {
            true => points.iter().flat_map(|point| self.take(point, next)).collect(),
            false => points,
        };
        match step.kind {
            Kind::Plain => through(after(&going_on, step.call)),
            Kind::MayRefuse if open.was_refused => after(&going_on, step.unanswered()),
            Kind::MayRefuse => {
                let others = if is_last { Vec::new() } else { after(&going_on, step.unanswered()) };
                [after(&on_to(Open { was_refused: true, ..next }), step.call), others].concat()
            }
            Kind::MayAdmit => [after(&going_on, step.admitted()), after(&ended, step.call)].concat(),
            Kind::MayStop => [through(after(&going_on, step.call)), vec![ended]].concat(),
            Kind::Forget => vec![Point { states: self.restart(point.position), ..ended }],
            Kind::Impossible => Vec::new(),
        }
    }

    /// Moves on to the next end of a call that has steps left, and drops what can no longer matter.
    fn advanced(&self, mut point: Point<M::State>) -> Point<M::State> {
        let start = point.position;
        while let Some(&(_, index, is_end)) = self.events.get(point.position as usize) {
            if is_end && point.open.iter().any(|open| open.operation == index) {
                break;
            }
            if !is_end {
                let operation = &self.operations[index as usize];
                if !self.widen(operation, &mut point.states) {
                    let operation = operation.end.map_or(self.classes[index as usize], |_| index);
                    point.add(Open { operation, progress: 0, was_refused: false, copies: 1 });
                }
                point.floor = 0;
            }
            point.position += 1;
        }
        let Point { position, floor, open, states } = &mut point;
        if self.next_starts.as_ref().is_some_and(|starts| starts[*position as usize] == u32::MAX) {
            open.retain(|open| self.steps_left(open)[0].limit >= *floor);
            (0..*floor).for_each(|limit| states[limit] = self.models[limit].start());
        }
        if *position > start {
            let is_live = |part| self.last_use.get(&part).is_some_and(|last| last >= position);
            let matters = |step: &Step<M>| step.kind == Kind::Forget || step.parts().any(is_live);
            open.retain(|open| self.steps_left(open).iter().any(matters));
            let awaited = || open.iter().flat_map(|open| self.steps_left(open)).flat_map(Step::parts);
            let is_dead = |part| !is_live(part) && awaited().all(|own| own != part);
            for (limit, state) in states.iter_mut().enumerate() {
                self.models[limit].evict(state, |part| is_dead((limit, part)));
            }
        }
        point
    }
}

impl<State: Clone> Point<State> {
    fn with(&self, limit: usize, state: State) -> Self {
        let mut point = self.clone();
        point.states[limit] = state;
        point
    }

    fn add(&mut self, one: Open) {
        match self.open.binary_search_by_key(&one, |open| Open { copies: 1, ..*open }) {
            Ok(index) => self.open[index].copies += 1,
            Err(index) => self.open.insert(index, one),
        }
    }
}

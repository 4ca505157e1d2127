//! A brute-force judge of one key, written from `docs/rules.md`. It shares no code with the twin or the search.

use std::collections::{BTreeMap, HashSet};

/// What the subject declares.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Kind {
    pub(super) policy: bool,
    pub(super) first_hit: bool,
    pub(super) old_boundary: bool,
    pub(super) charges_all: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ask {
    Attempt,
    Peek,
    Refund,
    Forget,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Said {
    Count(u64),
    Remaining(u64),
    Allowed,
    /// By the call's window with this number, or by one that it does not name.
    Refused(Option<usize>),
    Done,
    NotApplied,
    Unknown,
}

#[derive(Clone, Debug)]
pub(super) struct Call {
    pub(super) ask: Ask,
    pub(super) now: u64,
    /// The latest time that its clock had shown.
    pub(super) latest: u64,
    pub(super) cost: u64,
    /// Lengths and caps.
    pub(super) windows: Vec<(u64, u64)>,
    pub(super) start: u32,
    pub(super) end: u32,
    pub(super) said: Said,
    pub(super) reset_at: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Case {
    pub(super) kind: Kind,
    pub(super) calls: Vec<Call>,
    /// The tick at which another key took the store past its capacity.
    pub(super) crowded_at: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Store {
    /// By length and window number: when the window ends, and its count.
    pub(super) entries: BTreeMap<(u64, u64), (u64, u64)>,
    /// By length: the cost of every attempt so far.
    asked: BTreeMap<u64, u64>,
}

/// One way in which a step can go.
#[derive(Clone, Debug)]
pub(super) struct Way {
    pub(super) store: Store,
    pub(super) allowed: bool,
    /// The count before the step and after it.
    pub(super) counts: (u64, u64),
    /// `None` where the window's end is anyone's guess.
    pub(super) end: Option<u64>,
}

/// Every way in which the call's step on its `nth` window can go.
pub(super) fn ways(kind: Kind, store: &Store, call: &Call, nth: usize) -> Vec<Way> {
    if call.ask == Ask::Forget {
        return vec![Way { store: Store::default(), allowed: true, counts: (0, 0), end: None }];
    }
    let (length, cap) = call.windows[nth];
    let is_over = |end: u64, at: u64| at > end || (at == end && !kind.old_boundary);
    let stepped_back = call.latest > call.now;

    // Where the count is kept, if anywhere; the window's end; the count; and whether any lower one will do.
    let mut finds: Vec<(Option<u64>, u64, u64, bool)> = Vec::new();
    if kind.first_hit {
        for at in [call.now, call.latest] {
            let live = store.entries.get(&(length, 0)).copied().filter(|&(end, _)| !is_over(end, at));
            let (end, count) = live.unwrap_or((at + length, 0));
            finds.push((Some(0), end, count, false));
            if stepped_back && is_over(end, call.latest) {
                finds.push((Some(0), at + length, 0, false));
            }
            if stepped_back && (is_over(end, call.latest) || at + length < end) {
                finds.push((None, end, store.asked.get(&length).copied().unwrap_or(0), true));
            }
        }
    } else {
        let count = |number| store.entries.get(&(length, number)).map_or(0, |&(_, count)| count);
        let on_boundary = kind.old_boundary && call.now.is_multiple_of(length);
        let number = call.now / length + u64::from(!on_boundary);
        let is_dropped = stepped_back && is_over(number * length, call.latest);
        finds.push((Some(number), number * length, count(number), is_dropped));
        if on_boundary && (count(number) == 0 || is_dropped) {
            finds.push((Some(number + 1), (number + 1) * length, count(number + 1), is_dropped));
        }
    }

    let mut ways = Vec::new();
    for (number, end, most, any_lower) in finds {
        for count in if any_lower { 0 } else { most }..=most {
            let allowed = count + call.cost <= cap;
            let charge =
                if call.ask == Ask::Attempt && (allowed || kind.charges_all) { call.cost } else { 0 };
            let mut way = Way {
                store: store.clone(),
                allowed,
                counts: (count, count + charge),
                end: number.map(|_| end),
            };
            if call.ask == Ask::Attempt && kind.first_hit {
                *way.store.asked.entry(length).or_default() += call.cost;
            }
            if let Some(place) = number.map(|number| (length, number)) {
                let is_held = store.entries.get(&place) == Some(&(end, most));
                if call.ask == Ask::Attempt && most + charge == 0 && !is_held {
                    let mut unopened = way.clone();
                    unopened.store.entries.remove(&place);
                    ways.push(unopened);
                }
                if call.ask == Ask::Attempt {
                    way.store.entries.insert(place, (end, most + charge));
                } else if call.ask == Ask::Refund && is_held && !any_lower {
                    way.store.entries.insert(place, (end, most.saturating_sub(1)));
                }
            }
            ways.push(way);
        }
    }
    ways
}

/// Whether the call's answer fits this way of taking its `nth` step.
fn fits(kind: Kind, call: &Call, nth: usize, way: &Way) -> bool {
    let ((before, after), cap) = (way.counts, call.windows[nth].1);
    // A refused hit that was not counted may be reported as if it had been.
    let counts = [after, if call.ask == Ask::Attempt { before + call.cost } else { after }];
    let is_last = nth + 1 == call.windows.len();
    let slack = if kind.first_hit { call.latest - call.now } else { 0 };
    let ends_right = call.reset_at.zip(way.end).is_none_or(|(said, end)| said.abs_diff(end) <= slack);
    let answer_fits = match call.said {
        Said::Count(said) => counts.contains(&said),
        Said::Remaining(said) => said == cap.saturating_sub(after),
        Said::Allowed => way.allowed,
        Said::Refused(Some(by)) => way.allowed == (nth < by),
        Said::Refused(None) => !(way.allowed && is_last),
        // A check that a window refuses has charged nothing there.
        Said::Unknown => way.allowed || !kind.policy || call.ask != Ask::Attempt,
        Said::Done | Said::NotApplied => true,
    };
    answer_fits && (ends_right || (kind.policy && way.allowed))
}

/// Whether any interleaving of the steps, with any evictions, explains every answer.
pub(super) fn explains(case: &Case) -> bool {
    let next = case.calls.iter().map(|call| (call.said != Said::NotApplied).then_some(0)).collect();
    explore(case, next, Store::default(), &mut HashSet::new())
}

/// Each call's next window, or `None` once it is over.
type Progress = Vec<Option<usize>>;

fn explore(case: &Case, next: Progress, store: Store, seen: &mut HashSet<(Progress, Store)>) -> bool {
    let calls = &case.calls;
    let owed = (0..calls.len()).filter(|&index| next[index].is_some() && calls[index].said != Said::Unknown);
    let Some(first_end) = owed.map(|index| calls[index].end).min() else { return true };
    if !seen.insert((next.clone(), store.clone())) {
        return false;
    }
    let mut moves = Vec::new();
    for (index, call) in calls.iter().enumerate().filter(|(_, call)| call.start < first_end) {
        let Some(nth) = next[index] else { continue };
        for way in
            ways(case.kind, &store, call, nth).into_iter().filter(|way| fits(case.kind, call, nth, way))
        {
            let mut next = next.clone();
            next[index] = Some(nth + 1).filter(|&nth| way.allowed && nth < call.windows.len());
            moves.push((next, way.store));
        }
    }
    for place in store.entries.keys().filter(|_| case.crowded_at.is_some_and(|tick| tick < first_end)) {
        let mut store = store.clone();
        store.entries.remove(place);
        moves.push((next.clone(), store));
    }
    moves.into_iter().any(|(next, store)| explore(case, next, store, seen))
}

//! Where in its window each call falls.

use std::collections::HashMap;

use ratetwin_limiter::Window;
use ratetwin_reference::Counter;

use crate::history::Record;
use crate::judge::{Evidence, Slot};
use crate::reply::Outcome;
use crate::scenario::Op;
use crate::text::{grouped, span};
use crate::{Anchor, Boundary};

#[derive(Default)]
pub(crate) struct Place {
    /// Such as "window 2, last ms".
    pub(crate) text: String,
    /// The boundary nearest to the call that the clock has crossed since the call shown before it.
    #[cfg_attr(not(feature = "html"), allow(dead_code, reason = "only the page draws it"))]
    pub(crate) crossed: Option<u64>,
}

pub(super) fn of_calls(evidence: &Evidence<'_>, shown: &[usize]) -> Vec<Place> {
    let mut places = match evidence.profile.anchor {
        Anchor::Epoch => on_the_grid(evidence, shown),
        _ => from_first_hits(evidence, shown),
    };
    let behind = |record: &Record| record.latest - record.now;
    for (place, &index) in places.iter_mut().zip(shown) {
        if index > 0 && behind(&evidence.records[index]) > behind(&evidence.records[index - 1]) {
            place.text += if place.text.is_empty() { "clock set back" } else { ", clock set back" };
        }
    }
    places
}

fn on_the_grid(evidence: &Evidence<'_>, shown: &[usize]) -> Vec<Place> {
    let earliest = evidence.records.iter().map(|record| record.now).min().unwrap_or(0);
    let mut previous = None;
    let place = |&index: &usize| {
        let record = &evidence.records[index];
        // A limiter's `size` and `reset` have no policy, and so no window.
        if evidence.info.attempt() == Op::Check && evidence.run.step(record).op != Op::Check {
            return Place::default();
        }
        let end = |slot: Slot, now: u64| slot.counting.fresh(now).end;
        let left = |slot: Slot| ms_left(evidence, end(slot, record.now), record.now);
        let is_edge = |&slot: &Slot| record.now > 0 && (left(slot) == 1 || left(slot) == slot.length_ms);
        let slots = evidence.slots(record);
        let Some(slot) = slots.clone().filter(is_edge).last().or(slots.clone().next()) else {
            return Place::default();
        };
        let own_end = end(slot, record.now);
        let crossed = previous.replace(record.now).filter(|&before| end(slot, before) != own_end);
        let number = (own_end - end(slot, earliest)) / slot.length_ms + 1;
        let window = format!("{} {}", noun(slot.window), grouped(number));
        Place {
            text: match slot.length_ms {
                1 => window,
                length_ms => format!("{window}, {}", position(left(slot), length_ms)),
            },
            crossed: crossed.map(|before| {
                if before < record.now { own_end.saturating_sub(slot.length_ms) } else { own_end }
            }),
        }
    };
    shown.iter().map(place).collect()
}

/// Follows each key's shortest window as if every call that may have counted did.
fn from_first_hits(evidence: &Evidence<'_>, shown: &[usize]) -> Vec<Place> {
    let (mut open, mut places) = (HashMap::<_, Counter>::new(), Vec::new());
    for (index, record) in evidence.records.iter().enumerate() {
        let (op, mut place) = (evidence.run.step(record).op, Place::default());
        match (op, evidence.slots(record).next()) {
            (Op::Reset, _) => open.clear(),
            (Op::Forget, _) => open.retain(|&(key, _), _| key != record.key),
            (Op::Size, _) | (_, None) => {}
            (_, Some(slot)) => {
                let held = open.get(&(record.key, slot.length_ms)).copied();
                let has_ended = held.is_none_or(|held| slot.counting.has_ended(held, record.now));
                let may_count = !matches!(record.outcome, Outcome::Failed { may_have_applied: false, .. });
                if has_ended && may_count && op.is_attempt() {
                    open.insert((record.key, slot.length_ms), slot.counting.fresh(record.now));
                }
                if shown.binary_search(&index).is_ok() {
                    place.crossed = held.filter(|_| has_ended).map(|held| held.end);
                    place.text = in_own_window(evidence, record, slot, held.map(|held| held.end));
                }
            }
        }
        places.extend(shown.binary_search(&index).is_ok().then_some(place));
    }
    places
}

fn in_own_window(evidence: &Evidence<'_>, record: &Record, slot: Slot, end: Option<u64>) -> String {
    let (noun, now) = (noun(slot.window), record.now);
    match end.map(|end| (end, ms_left(evidence, end, now))) {
        None if evidence.run.step(record).op.is_attempt() => format!("opens its {noun}"),
        None => String::new(),
        Some((end, 0)) if end == now => format!("as its {noun} ends"),
        Some((end, 0)) => format!("{} after its {noun}", span(now - end)),
        Some((end, _)) if now + slot.length_ms < end => format!("before its {noun}"),
        Some((end, left)) => {
            format!("its {noun}, {}", position(left, left + now + slot.length_ms - end))
        }
    }
}

/// How many instants of the window are left, this one included.
fn ms_left(evidence: &Evidence<'_>, end: u64, now: u64) -> u64 {
    (end + u64::from(evidence.profile.boundary == Boundary::Old)).saturating_sub(now)
}

fn position(left_ms: u64, length_ms: u64) -> String {
    match length_ms - left_ms {
        0 => "first ms".into(),
        _ if left_ms == 1 => "last ms".into(),
        gone_ms if gone_ms <= left_ms => format!("{} in", span(gone_ms)),
        _ => format!("{} left", span(left_ms)),
    }
}

fn noun(window: Option<Window>) -> &'static str {
    match window {
        Some(Window::PerMin) => "minute",
        Some(Window::Per10Min) => "10-minute",
        Some(Window::PerHour) => "hour",
        Some(Window::PerDay) => "day",
        Some(Window::PerWeek) => "week",
        Some(Window::PerMonth) => "month",
        _ => "window",
    }
}

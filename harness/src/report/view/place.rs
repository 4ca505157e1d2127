//! Where in its window each call falls.

use ratetwin_limiter::Window;
use ratetwin_reference::model::Period;

use crate::history::Record;
use crate::judge::Evidence;
use crate::reply::Outcome;
use crate::scenario::Op;
use crate::text::{grouped, span};
use crate::twin::{Limit, States};

#[derive(Default)]
pub(crate) struct Place {
    /// Such as "window 2, last ms".
    pub(crate) text: String,
    /// The boundary nearest to the call that the clock has crossed since the call shown before it.
    #[cfg_attr(not(feature = "html"), allow(dead_code, reason = "only the page draws it"))]
    pub(crate) crossed: Option<u64>,
}

/// Follows each key's windows as if every call that may have counted did.
pub(super) fn of_calls(evidence: &Evidence<'_>, shown: &[usize]) -> Vec<Place> {
    let (records, mut states, mut places) = (evidence.records, States::default(), Vec::new());
    let (earliest, mut previous) = (records.iter().map(|record| record.now).min().unwrap_or(0), None);
    let has_windows = Limit::has_own_periods(evidence.info);
    let behind = |index: usize| records[index].latest - records[index].now;
    for (index, record) in records.iter().enumerate() {
        let op = evidence.run.step(record).op;
        // A limiter's `size` and `reset` have no policy, and so no window.
        let limits =
            evidence.limits(record).filter(|_| op == Op::Check || evidence.info.attempt() == Op::Hit);
        if shown.binary_search(&index).is_ok() {
            let shared = limits.clone().filter_map(|limit| Some((limit, limit.shared_period(record.now)?)));
            let is_edge = |(_, period): &(Limit, Period)| {
                record.now > 0 && [period.first, period.last].contains(&record.now)
            };
            let mut place = match (
                shared.clone().filter(is_edge).last().or(shared.clone().next()),
                limits.clone().next(),
            ) {
                (Some((limit, period)), _) => {
                    in_shared_window(&limit, period, record.now, earliest, previous.replace(record.now))
                }
                (_, Some(_)) if !has_windows => {
                    let gap = previous.replace(record.now).and_then(|before| record.now.checked_sub(before));
                    let text = gap.filter(|&ms| ms > 0).map(|ms| format!("{} later", span(ms)));
                    Place { text: text.unwrap_or_default(), crossed: None }
                }
                (_, Some(limit)) if op.takes_key() && op != Op::Forget => {
                    in_own_window(&limit, states.period(&limit, record.key, record.now), record, op)
                }
                _ => Place::default(),
            };
            if index > 0 && behind(index) > behind(index - 1) {
                place.text += if place.text.is_empty() { "clock set back" } else { ", clock set back" };
            }
            places.push(place);
        }
        if let Op::Forget | Op::Reset = op {
            states.forget(&evidence.store_limit.twin, record.key);
        } else if has_windows && !matches!(record.outcome, Outcome::Failed { may_have_applied: false, .. }) {
            states.assume(op, limits, record.key, record.now);
        }
    }
    places
}

/// Windows are numbered from the one that holds `earliest`. `previous` is the time of the row above.
fn in_shared_window(limit: &Limit, period: Period, now: u64, earliest: u64, previous: Option<u64>) -> Place {
    let number = (period.end - limit.shared_period(earliest).unwrap_or(period).end) / limit.length_ms + 1;
    let position = (limit.length_ms > 1).then(|| format!(", {}", position(period, now)));
    let crossed = previous.filter(|before| !(period.first..=period.last).contains(before));
    Place {
        text: format!("{} {}{}", noun(limit.window), grouped(number), position.unwrap_or_default()),
        crossed: crossed
            .map(|before| period.end.saturating_sub(if before < now { limit.length_ms } else { 0 })),
    }
}

fn in_own_window(limit: &Limit, period: Option<Period>, &Record { now, .. }: &Record, op: Op) -> Place {
    let (noun, crossed) =
        (noun(limit.window), period.filter(|period| now > period.last).map(|period| period.end));
    let text = match (period, crossed) {
        (_, Some(end)) if end == now => format!("as its {noun} ends"),
        (_, Some(end)) => format!("{} after its {noun}", span(now - end)),
        (Some(period), _) if now < period.first => format!("before its {noun}"),
        (Some(period), _) => format!("its {noun}, {}", position(period, now)),
        (None, _) if op.is_attempt() => format!("opens its {noun}"),
        (None, _) => String::new(),
    };
    Place { text, crossed }
}

fn position(period: Period, now: u64) -> String {
    match (now - period.first, period.last + 1 - now) {
        (_, 1) => "last ms".into(),
        (0, _) => "first ms".into(),
        (gone_ms, left_ms) if gone_ms <= left_ms => format!("{} in", span(gone_ms)),
        (_, left_ms) => format!("{} left", span(left_ms)),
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

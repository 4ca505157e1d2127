//! The chart of a bucket's level: what the failing key may spend as time passes, up to the wrong call.
//!
//! Time runs evenly between two calls. A longer gap is drawn wider, but not in proportion.

use std::fmt::Write;

use ratetwin_reference::model::{self, Bounds, Model};

use crate::Algorithm;
use crate::judge::{Evidence, Problem};
use crate::report::Failure;
use crate::report::view::FailureView;
use crate::scenario::{Keys, Op};
use crate::text::{grouped, span};
use crate::twin::States;

const LEFT: u32 = 84;
const ROOM: u32 = 960;
const TOP: u32 = 22;
const HEIGHT: u32 = 130;
/// A gap in which no time passes is this many times narrower than the longest.
const WIDEST: f64 = 6.0;
/// A narrower gap has no room for its length.
const LABEL_WIDTH: u32 = 64;

pub(super) struct Level {
    pub(super) title: &'static str,
    /// The points of two lines, and of the band between them.
    pub(super) least: String,
    pub(super) most: String,
    pub(super) band: String,
    pub(super) ticks: Vec<(u32, String)>,
    pub(super) gaps: Vec<(u32, String)>,
    pub(super) hits: Vec<Hit>,
}

pub(super) struct Hit {
    pub(super) x: u32,
    pub(super) number: usize,
    pub(super) class: &'static str,
}

/// The stretch of time that ends at one call, or after the last.
struct Gap {
    call: Option<usize>,
    from: u64,
    ms: u64,
    width: u32,
}

impl Level {
    /// `None` where the twin has one right answer, or a key has several limits.
    pub(super) fn new(failure: &Failure, view: &FailureView) -> Option<Self> {
        let (evidence, wrong) = (Evidence::new(&failure.run, &failure.info), failure.violation.record);
        let (records, twin, key) = (evidence.records, evidence.store_limit.twin, evidence.records[wrong].key);
        let op = |index: usize| failure.run.step(&records[index]).op;
        (!failure.info.has_plain_windows() && op(wrong) == Op::Hit).then_some(())?;
        let calls = view.calls().map(|call| call.index);
        let gaps = gaps(failure, &evidence, calls.filter(|&it| it <= wrong && records[it].key == key));

        let (mut states, mut followed) = (States::default(), 0);
        let (mut x, mut samples) = (LEFT, Vec::new());
        for gap in &gaps {
            for pixel in 0..=gap.width {
                let now = gap.from + (u128::from(gap.ms) * u128::from(pixel) / u128::from(gap.width)) as u64;
                // Calls that the table folds away are taken in as their times come.
                while followed < gap.call.unwrap_or(wrong)
                    && (records[followed].now <= now || pixel == gap.width)
                {
                    let (record, said) = (&records[followed], records[followed].outcome.answer());
                    let hit = evidence.call(
                        followed,
                        model::Op::Hit,
                        said.map(|it| it.for_twin()).unwrap_or_default(),
                    );
                    match op(followed) {
                        _ if record.key != key && record.key != Keys::NONE => {}
                        Op::Forget | Op::Reset => states.forget(&twin, Keys::NONE),
                        Op::Hit if said.is_some() => states.follow(0, &twin, 0, &hit),
                        Op::Hit => _ = twin.widen(states.of(0, &twin, 0), &hit),
                        _ => {}
                    }
                    followed += 1;
                }
                let at = evidence.call(gap.call.unwrap_or(wrong), model::Op::Hit, Default::default()).at;
                let at = if pixel == gap.width && gap.call.is_some() { at } else { at.moved_to(now) };
                samples.push((x + pixel, twin.may_spend(states.of(0, &twin, 0), &at)));
            }
            x += gap.width;
        }

        let highest = samples.iter().map(|(_, bounds)| bounds.most).max()?.max(1);
        let y = |level: i64| TOP + HEIGHT - (level.max(0) as f64 / highest as f64 * f64::from(HEIGHT)) as u32;
        let line =
            |bound: fn(&Bounds) -> i64| corners(samples.iter().map(|(x, bounds)| (*x, y(bound(bounds)))));
        let (least, most) = (line(|bounds| bounds.least), line(|bounds| bounds.most));
        let mut level = Self {
            title: if failure.info.profile.algorithm == Algorithm::TokenBucket {
                "tokens"
            } else {
                "may spend"
            },
            band: points(most.iter().chain(least.iter().rev())),
            least: points(&least),
            most: points(&most),
            ticks: Vec::from_iter(
                (0..=highest)
                    .step_by(if highest <= 6 { 1 } else { highest as usize })
                    .map(|tick| (y(tick), grouped(tick.cast_unsigned()))),
            ),
            gaps: Vec::new(),
            hits: Vec::new(),
        };
        let mut x = LEFT;
        for gap in &gaps {
            level
                .gaps
                .extend((gap.ms > 0 && gap.width >= LABEL_WIDTH).then(|| (x + gap.width / 2, span(gap.ms))));
            x += gap.width;
            let class = |index: usize| match records[index].outcome.answer().and_then(|said| said.allowed) {
                _ if index == wrong => "wrong",
                Some(true) => "allowed",
                _ => "refused",
            };
            level.hits.extend(gap.call.map(|index| Hit { x, number: index + 1, class: class(index) }));
        }
        Some(level)
    }
}

/// The last one shows how the key would have gone on without the wrong call.
fn gaps(failure: &Failure, evidence: &Evidence<'_>, calls: impl Iterator<Item = usize>) -> Vec<Gap> {
    let (mut gaps, mut last, limit) = (Vec::new(), None, &evidence.store_limit);
    for index in calls {
        let now = evidence.records[index].now;
        let from = last.unwrap_or(now);
        gaps.push(Gap { call: Some(index), from, ms: now.saturating_sub(from), width: 0 });
        last = Some(now.max(from));
    }
    let wait_ms = if let Problem::Wait(legal) = &failure.violation.problem { legal.waits } else { None };
    let ms = wait_ms.map_or(limit.length_ms.div_ceil(limit.cap), |(soonest, _)| soonest + soonest / 4 + 1);
    gaps.push(Gap { call: None, from: last.unwrap_or(0), ms, width: 0 });

    let longest = gaps.iter().map(|gap| gap.ms.min(limit.rest_ms())).max().unwrap_or(0).max(1);
    let weight = |gap: &Gap| 1.0 + (WIDEST - 1.0) * (gap.ms.min(longest) as f64 / longest as f64).sqrt();
    let total: f64 = gaps.iter().map(weight).sum();
    gaps.iter_mut().for_each(|gap| gap.width = ((weight(gap) / total * f64::from(ROOM)) as u32).max(1));
    gaps
}

/// The same line without the points in the middle of its level stretches.
fn corners(line: impl Iterator<Item = (u32, u32)>) -> Vec<(u32, u32)> {
    let line = Vec::from_iter(line);
    let mut corners =
        Vec::from_iter(line.chunk_by(|one, next| one.1 == next.1).flat_map(|it| [it[0], it[it.len() - 1]]));
    corners.dedup();
    corners
}

fn points<'a>(line: impl IntoIterator<Item = &'a (u32, u32)>) -> String {
    let mut text = String::new();
    line.into_iter().for_each(|(x, y)| _ = write!(text, "{x},{y} "));
    text.trim_end().into()
}

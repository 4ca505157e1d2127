//! The chart under a timeline: what the subject said of each call, against what the twin allows.

use super::timeline::Timeline;
use crate::judge::Legal;
use crate::number::Number;
use crate::reply::Answer;
use crate::report::view::{Call, FailureView};
use crate::report::{Failure, number};
use crate::scenario::Op;

const MARGIN: u32 = 22;
const LEVEL_HEIGHT: u32 = 28;
const MOST_HEIGHT: u32 = 170;

pub(super) struct Answers {
    pub(super) title: &'static str,
    pub(super) height: u32,
    pub(super) levels: Vec<u32>,
    pub(super) points: Vec<Point>,
}

pub(super) struct Point {
    pub(super) x: u32,
    /// The top and the bottom of each stretch of values that the twin allows.
    pub(super) allowed: Vec<(u32, u32)>,
    pub(super) said: Option<u32>,
    pub(super) labels: Vec<(u32, String)>,
    pub(super) is_wrong: bool,
}

/// The part of an answer that is charted.
#[derive(Clone, Copy, PartialEq)]
enum Measure {
    Count,
    Remaining,
    Verdict,
}

/// One call in terms of a measure.
struct Reading {
    allowed: Vec<(f64, f64)>,
    said: Option<f64>,
}

impl Measure {
    fn of(self, answer: &Answer) -> Option<f64> {
        match self {
            Self::Count => answer.count.map(Number::get),
            Self::Remaining => answer.remaining.map(Number::get),
            Self::Verdict => answer.allowed.map(|allowed| f64::from(u8::from(allowed))),
        }
    }

    /// Its legal values, as stretches from the lowest to the highest of each.
    fn allowed(self, legal: &Legal) -> Vec<(f64, f64)> {
        let values = match self {
            Self::Count => legal.values(|answer| answer.count),
            Self::Remaining => legal.values(|answer| Some(answer.remaining)),
            Self::Verdict => {
                (0..=1).filter(|&it| if it == 1 { legal.may_allow } else { !legal.full.is_empty() }).collect()
            }
        };
        let values = Vec::from_iter(values.into_iter().map(|value| value as f64));
        let joins = |low: &f64, high: &f64| self != Self::Verdict && (legal.is_range() || low + 1.0 == *high);
        values.chunk_by(joins).map(|stretch| (stretch[0], stretch[stretch.len() - 1])).collect()
    }

    fn label(self, value: f64) -> String {
        match self {
            Self::Verdict if value > 0.0 => "allowed".into(),
            Self::Verdict => "refused".into(),
            _ => number(value),
        }
    }

    fn read(self, failure: &Failure, call: &Call) -> Reading {
        let record = &failure.run.history.records[call.index];
        let legal = call.legal.as_ref().filter(|_| is_charted(failure, call));
        Reading {
            allowed: legal.map(|legal| self.allowed(legal)).unwrap_or_default(),
            said: legal.and(record.outcome.answer()).and_then(|answer| self.of(answer)),
        }
    }
}

fn is_charted(failure: &Failure, call: &Call) -> bool {
    matches!(failure.run.step(&failure.run.history.records[call.index]).op, Op::Hit | Op::Check | Op::Peek)
}

impl Reading {
    fn is_wrong(&self) -> bool {
        self.said.is_some_and(|said| !self.allowed.iter().any(|&(low, high)| (low..=high).contains(&said)))
    }

    fn values(&self) -> Vec<f64> {
        in_order(self.allowed.iter().flat_map(|&(low, high)| [low, high]).chain(self.said))
    }
}

fn in_order(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values.dedup_by(|one, other| one.total_cmp(other).is_eq());
    values
}

impl Answers {
    /// `None` if the subject gave no answer that can be charted.
    pub(super) fn new(failure: &Failure, view: &FailureView, timeline: &Timeline) -> Option<Self> {
        let read =
            |measure: Measure| view.calls().map(|call| measure.read(failure, call)).collect::<Vec<_>>();
        let charts =
            [Measure::Count, Measure::Remaining, Measure::Verdict].map(|measure| (measure, read(measure)));
        // The first measure that shows the mistake, or else the first that the subject gives.
        let (measure, readings) =
            (charts.iter().find(|(_, readings)| readings.iter().any(Reading::is_wrong))).or_else(|| {
                charts.iter().find(|(_, readings)| readings.iter().any(|reading| reading.said.is_some()))
            })?;

        // Values are spaced by rank, so that 65,535 and 65,536 stand apart even beside a 1.
        let levels = in_order(readings.iter().flat_map(Reading::values));
        let gaps = levels.len() as u32 - 1;
        let spacing = LEVEL_HEIGHT.min(MOST_HEIGHT / gaps.max(1));
        let y = |value: f64| {
            let rank = levels.partition_point(|level| level.total_cmp(&value).is_lt()) as u32;
            timeline.height + MARGIN + (gaps - rank) * spacing
        };
        let point = |(reading, x): (&Reading, u32)| Point {
            x,
            allowed: reading.allowed.iter().map(|&(low, high)| (y(high), y(low))).collect(),
            said: reading.said.map(y),
            labels: reading.values().into_iter().map(|value| (y(value), measure.label(value))).collect(),
            is_wrong: reading.is_wrong(),
        };
        Some(Self {
            title: match measure {
                Measure::Count => "count",
                Measure::Remaining => "remaining",
                Measure::Verdict => "verdict",
            },
            height: 2 * MARGIN + gaps * spacing,
            levels: levels.iter().map(|&level| y(level)).collect(),
            points: readings.iter().zip(timeline.bars.iter().map(|bar| bar.middle())).map(point).collect(),
        })
    }
}

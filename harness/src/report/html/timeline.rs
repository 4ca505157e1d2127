//! Laying out a failure's timeline.
//!
//! Left to right is the order of events, not a scale: one scenario may hold both a millisecond and a
//! year, and most calls take no time at all.

use std::collections::BTreeMap;

use crate::report::Failure;
use crate::report::view::{Call, FailureView, Row, Sent};

/// The page's room for the drawing. A shorter one is stretched to it, and a longer one is scaled down a
/// little and then scrolls.
const ROOM: u32 = 1_020;
const SMALLEST_PERCENT: u32 = 76;
const AXIS_HEIGHT: u32 = 58;
const TRACK_HEIGHT: u32 = 50;
const BACKEND_HEIGHT: u32 = 70;
/// The advance of the drawing's monospaced text, rounded up.
const CHAR_WIDTH: u32 = 8;
const STEP: u32 = 16;
const LABEL_CHARS: usize = 36;

#[derive(Default)]
pub(super) struct Timeline {
    pub(super) width: u32,
    pub(super) height: u32,
    /// The scale at which it is shown.
    pub(super) percent: u32,
    pub(super) lanes: Vec<Lane>,
    pub(super) bars: Vec<Bar>,
    pub(super) times: Vec<Mark>,
    pub(super) boundaries: Vec<Mark>,
    pub(super) folds: Vec<Mark>,
    pub(super) requests: Vec<Request>,
    /// The middle of the backend's lane.
    pub(super) backend_y: u32,
}

pub(super) struct Lane {
    pub(super) name: String,
    pub(super) y: u32,
    pub(super) height: u32,
}

#[derive(Default)]
pub(super) struct Bar {
    pub(super) number: usize,
    pub(super) start: u32,
    pub(super) end: u32,
    pub(super) y: u32,
    pub(super) class: &'static str,
    pub(super) name: String,
    pub(super) said: String,
    pub(super) description: String,
    client: u8,
}

pub(super) struct Mark {
    pub(super) x: u32,
    pub(super) text: String,
    pub(super) detail: String,
}

pub(super) struct Request {
    /// Which bar sent it.
    pub(super) bar: usize,
    pub(super) x: u32,
    pub(super) has_run: bool,
    pub(super) operation: String,
    pub(super) fault: String,
    pub(super) description: String,
}

enum Event<'a> {
    Start(usize, &'a Call),
    Request(usize, &'a Sent),
    End(usize),
    Fold(usize),
}

impl Timeline {
    pub(super) fn new(failure: &Failure, view: &FailureView) -> Self {
        let mut timeline =
            Self { bars: view.calls().map(|call| Bar::new(failure, call)).collect(), ..Self::default() };
        timeline.place_across(events(failure, view));
        timeline.stretch();
        timeline.place_in_lanes();
        timeline
    }

    fn place_across(&mut self, events: Vec<Event<'_>>) {
        let (mut x, mut axis_end) = (STEP, 0);
        for event in events {
            match event {
                Event::Start(bar, call) => {
                    if let Some(boundary) = call.place.crossed {
                        let text = format!("boundary {boundary}");
                        let last_label =
                            self.boundaries.last().map_or(0, |last| last.x + width_of(&last.text));
                        x = x.max(axis_end).max(last_label);
                        self.boundaries.push(Mark { x, text, detail: String::new() });
                        x += STEP;
                    }
                    let (text, detail) = (call.time.to_string(), call.place.text.clone());
                    if self.times.last().is_none_or(|last| last.text != text) {
                        x = x.max(axis_end);
                        axis_end = x + width_of(&text).max(width_of(&detail));
                        self.times.push(Mark { x, text, detail });
                    }
                    self.bars[bar].start = x;
                    x += STEP;
                }
                Event::Request(bar, sent) => {
                    let room = width_of(&sent.operation).max(width_of(&sent.brief_fault));
                    self.requests.push(Request::new(bar, x + room / 2, sent));
                    x += room;
                }
                Event::End(bar) => {
                    let bar = &mut self.bars[bar];
                    bar.end = x.max(bar.start + width_of(&bar.name).max(width_of(&bar.said)));
                    x = bar.end + STEP;
                }
                Event::Fold(calls) => {
                    let text = format!("{} more", crate::text::grouped(calls as u64));
                    let room = width_of(&text);
                    self.folds.push(Mark { x: x + room / 2, text, detail: String::new() });
                    x += room + STEP;
                }
            }
        }
        let last_label = self.boundaries.last().map_or(0, |last| last.x + width_of(&last.text));
        self.width = x.max(axis_end).max(last_label);
    }

    fn stretch(&mut self) {
        let (natural, wanted) = (self.width, self.width.max(ROOM));
        let marks = self.times.iter_mut().chain(&mut self.boundaries).chain(&mut self.folds);
        (marks.map(|mark| &mut mark.x))
            .chain(self.bars.iter_mut().flat_map(|bar| [&mut bar.start, &mut bar.end]))
            .chain(self.requests.iter_mut().map(|request| &mut request.x))
            .for_each(|x| *x = *x * wanted / natural);
        self.width = wanted;
        self.percent = (100 * ROOM / wanted).max(SMALLEST_PERCENT);
    }

    /// A client's lane has as many tracks as it has calls in flight at once.
    fn place_in_lanes(&mut self) {
        let mut clients = BTreeMap::<u8, Vec<&mut Bar>>::new();
        self.bars.iter_mut().for_each(|bar| clients.entry(bar.client).or_default().push(bar));
        let mut y = AXIS_HEIGHT;
        for (client, bars) in clients {
            let mut track_ends: Vec<u32> = Vec::new();
            for bar in bars {
                let track = track_ends.iter().position(|&end| end < bar.start).unwrap_or(track_ends.len());
                track_ends.resize(track_ends.len().max(track + 1), 0);
                (track_ends[track], bar.y) = (bar.end, y + 8 + track as u32 * TRACK_HEIGHT);
            }
            let height = track_ends.len() as u32 * TRACK_HEIGHT + 8;
            self.lanes.push(Lane { name: format!("client {client}"), y, height });
            y += height;
        }
        if !self.requests.is_empty() {
            self.lanes.push(Lane { name: "backend".into(), y, height: BACKEND_HEIGHT });
            self.backend_y = y + 18;
            y += BACKEND_HEIGHT;
        }
        self.height = y;
    }
}

/// Calls know how many requests had run at their start and end, which puts all three in one order.
fn events<'a>(failure: &Failure, view: &'a FailureView) -> Vec<Event<'a>> {
    let records = &failure.run.history.records;
    let start = |index: usize| (2 * u64::from(records[index].applied.start), records[index].ticks.start);
    let (mut events, mut bar) = (Vec::new(), 0);
    for row in &view.rows {
        let call = match row {
            Row::Call(call) => call,
            Row::Fold(fold) => {
                events.push((start(fold.calls.start), Event::Fold(fold.calls.len())));
                continue;
            }
        };
        let record = &records[call.index];
        let mut when = start(call.index);
        let end = when.max((2 * u64::from(record.applied.end), record.ticks.end));
        events.push((when, Event::Start(bar, call)));
        for sent in &call.requests {
            // One that never ran has no order of its own, and follows its call's previous event.
            when = sent.order.map_or(when.min(end), |order| (2 * order + 1, 0));
            events.push((when, Event::Request(bar, sent)));
        }
        events.push((end, Event::End(bar)));
        bar += 1;
    }
    events.sort_by_key(|&(when, _)| when);
    events.into_iter().map(|(_, event)| event).collect()
}

impl Bar {
    fn new(failure: &Failure, call: &Call) -> Self {
        let (record, number) = (&failure.run.history.records[call.index], call.index + 1);
        let class = match record.outcome.answer() {
            _ if call.is_wrong => "wrong",
            None => "unanswered",
            Some(_) => "answered",
        };
        let verdict = if call.is_wrong { ", the first wrong call" } else { "" };
        Self {
            number,
            class,
            name: format!("{}{number} {}", if call.is_wrong { "✗ " } else { "" }, call.name),
            said: crate::text::excerpt(&call.said, LABEL_CHARS),
            description: format!("Call {number}{verdict}: {} at {} gave {}", call.name, call.time, call.said),
            client: failure.run.step(record).client,
            ..Self::default()
        }
    }

    pub(super) fn middle(&self) -> u32 {
        self.start.midpoint(self.end)
    }
}

impl Request {
    fn new(bar: usize, x: u32, sent: &Sent) -> Self {
        let parts = [&sent.operation, &sent.entries, &sent.effect, &sent.fault];
        let parts: Vec<&str> =
            parts.into_iter().map(String::as_str).filter(|part| !part.is_empty()).collect();
        Self {
            bar,
            x,
            has_run: sent.order.is_some(),
            operation: sent.operation.clone(),
            fault: sent.brief_fault.clone(),
            description: parts.join("; "),
        }
    }
}

/// The room that a label needs, with some to spare.
fn width_of(text: &str) -> u32 {
    unicode_width::UnicodeWidthStr::width(text) as u32 * CHAR_WIDTH + STEP
}

//! A failure's calls as aligned columns.

use std::cmp::Reverse;

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::wrap::{fill, widest_phrase, wrap};
use super::{BAD, FAINT, FAULT, GOOD, Page, WIDTH};
use crate::report::view::{Call, FailureView, Row, Sent};

const GAP: &str = "  ";
/// What goes before a line that belongs to the call above it.
const INDENT: &str = "    ";
const LEAD: [&str; 2] = ["↳ ", "  "];
/// No column is squeezed below this, so a table that has all of them may pass the page's width.
const NARROWEST: usize = 12;

struct Column {
    title: &'static str,
    text: fn(&Call) -> String,
    style: fn(&Call) -> Style,
}

const COLUMNS: &[Column] = &[
    Column { title: "time", text: |call| call.time.to_string(), style: |_| Style::new() },
    Column { title: "", text: |call| call.place.text.clone(), style: |_| FAINT },
    Column { title: "client", text: |call| call.client.clone(), style: |_| Style::new() },
    Column {
        title: "call",
        text: |call| format!("{} {}", call.name, call.arguments).trim_end().into(),
        style: |call| if call.is_wrong { Style::new().bold() } else { Style::new() },
    },
    Column { title: "fault", text: |call| call.fault.clone(), style: |_| FAULT },
    Column { title: "twin allows", text: |call| call.allows.clone(), style: |call| if_misspoke(call, GOOD) },
    Column { title: "subject said", text: |call| call.said.clone(), style: |call| if_misspoke(call, BAD) },
];

fn if_misspoke(call: &Call, style: Style) -> Style {
    if call.is_wrong && call.wanted.is_none() { style } else { Style::new() }
}

pub(super) struct Table<'a> {
    view: &'a FailureView,
    /// Those that say something, each with its width.
    columns: Vec<(&'static Column, usize)>,
    number_width: usize,
    has_brackets: bool,
}

impl<'a> Table<'a> {
    pub(super) fn new(view: &'a FailureView) -> Self {
        let widest = |column: &Column, measure: fn(&str) -> usize| {
            view.calls().map(|call| measure(&(column.text)(call))).max().unwrap_or(0)
        };
        let columns = COLUMNS.iter().map(|column| (column, widest(column, str::width)));
        let mut table = Self {
            view,
            columns: (columns.filter(|&(_, width)| width > 0))
                .map(|(column, width)| (column, width.max(column.title.len())))
                .collect(),
            number_width: view.calls().last().map_or(1, |call| (call.index + 1).to_string().len()),
            has_brackets: view.rows.iter().any(Row::joins),
        };
        // A time or a key that was broken across lines could be misread.
        let floor = |column: &Column| match column.title {
            "time" | "call" => widest(column, widest_phrase).max(NARROWEST),
            _ => widest(column, widest_phrase).clamp(NARROWEST, 2 * NARROWEST),
        };
        let floors: Vec<usize> = table.columns.iter().map(|(column, _)| floor(column)).collect();
        let natural = table.columns.iter().map(|(_, width)| GAP.len() + width).sum::<usize>();
        for _ in WIDTH..table.margin() + natural {
            let squeezable = (0..floors.len()).filter(|&nth| table.columns[nth].1 > floors[nth]);
            let harm = |&nth: &usize| (table.height_if_squeezed(nth), Reverse(table.columns[nth].1));
            let Some(nth) = squeezable.min_by_key(harm) else { break };
            table.columns[nth].1 -= 1;
        }
        table
    }

    /// How many lines the calls would take if this column were one narrower.
    fn height_if_squeezed(&self, squeezed: usize) -> usize {
        let height = |call: &Call| {
            let widths = self.columns.iter().enumerate();
            let lines = widths.map(|(nth, (column, width))| {
                wrap(&(column.text)(call), width - usize::from(nth == squeezed)).len()
            });
            lines.max().unwrap_or(0)
        };
        self.view.calls().map(height).sum()
    }

    /// The width of the mark, the number and the bracket.
    fn margin(&self) -> usize {
        2 + self.number_width + if self.has_brackets { 2 } else { 0 }
    }

    pub(super) fn write(&self, page: &mut Page) {
        self.start_line(page, false, "#", ' ');
        for (column, width) in &self.columns {
            page.plain(GAP).padded(FAINT, column.title, *width);
        }
        page.end_line();

        let rows = &self.view.rows;
        for (nth, row) in rows.iter().enumerate() {
            let goes_on = rows.get(nth + 1).is_some_and(Row::joins);
            let bracket = match (row.joins(), goes_on) {
                (false, false) => ' ',
                (false, true) => '┌',
                (true, true) => '├',
                (true, false) => '└',
            };
            let below = if goes_on { '│' } else { ' ' };
            match row {
                Row::Call(call) => self.write_call(page, call, bracket, below),
                Row::Fold(fold) => {
                    self.start_line(page, false, "⋮", bracket);
                    page.plain(GAP).styled(FAINT, &fold.text).end_line();
                }
            }
        }
    }

    fn start_line(&self, page: &mut Page, is_wrong: bool, number: &str, bracket: char) {
        let (mark, style) = if is_wrong { ('✗', BAD) } else { (' ', FAINT) };
        page.styled(style, &format!("{mark} {number:>0$}", self.number_width));
        if self.has_brackets {
            page.plain(&format!(" {bracket}"));
        }
    }

    fn write_call(&self, page: &mut Page, call: &Call, bracket: char, below: char) {
        let cells: Vec<_> =
            self.columns.iter().map(|(column, width)| wrap(&(column.text)(call), *width)).collect();
        for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
            match line {
                0 => self.start_line(page, call.is_wrong, &(call.index + 1).to_string(), bracket),
                _ => self.start_line(page, false, "", below),
            }
            for ((column, width), cell) in self.columns.iter().zip(&cells) {
                page.plain(GAP).padded(
                    (column.style)(call),
                    cell.get(line).map_or("", String::as_str),
                    *width,
                );
            }
            page.end_line();
        }
        call.requests.iter().for_each(|sent| self.write_request(page, sent, below));
        let room = WIDTH - self.margin() - INDENT.len() - LEAD[1].len();
        for (nth, line) in fill(call.http.iter().map(String::as_str), room).iter().enumerate() {
            self.start_line(page, false, "", below);
            page.plain(INDENT).styled(FAINT, &format!("{}{line}", LEAD[nth.min(1)])).end_line();
        }
        for (style, label, text) in [(FAULT, "message: ", &call.message), (BAD, "expected: ", &call.wanted)] {
            let room = WIDTH - self.margin() - INDENT.len() - label.len();
            for (nth, line) in text.iter().flat_map(|text| wrap(text, room)).enumerate() {
                self.start_line(page, false, "", below);
                page.plain(INDENT).padded(style, if nth == 0 { label } else { "" }, label.len());
                page.plain(&line).end_line();
            }
        }
    }

    fn write_request(&self, page: &mut Page, sent: &Sent, bracket: char) {
        let room = WIDTH - self.margin() - INDENT.len() - LEAD[1].len();
        let colon = if sent.effect.is_empty() { "" } else { ":" };
        let request = format!("{} {}", sent.operation, sent.entries).trim_end().to_owned() + colon;
        let parts =
            [request.as_str()].into_iter().chain(sent.effect.split_inclusive(", ").map(str::trim_end));
        let mut lines: Vec<_> = fill(parts, room).into_iter().map(|line| (line, String::new())).collect();
        match lines.last_mut() {
            _ if sent.fault.is_empty() => {}
            Some((line, fault)) if line.width() + sent.fault.width() + 3 <= room => {
                *fault = format!(" [{}]", sent.fault);
            }
            _ => lines.extend(
                wrap(&format!("[{}]", sent.fault), room).into_iter().map(|line| (String::new(), line)),
            ),
        }
        for (nth, (line, fault)) in lines.iter().enumerate() {
            self.start_line(page, false, "", bracket);
            page.plain(INDENT)
                .styled(FAINT, &format!("{}{line}", LEAD[nth.min(1)]))
                .styled(FAULT, fault)
                .end_line();
        }
    }
}

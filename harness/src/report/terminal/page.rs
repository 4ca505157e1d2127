//! Lines of text, with or without colour.

use std::fmt::Write;

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

pub(super) struct Page {
    text: String,
    has_colour: bool,
}

impl Page {
    /// What `write` puts on an empty page.
    pub(super) fn render(has_colour: bool, write: impl FnOnce(&mut Self)) -> String {
        let mut page = Self { text: String::new(), has_colour };
        write(&mut page);
        page.text
    }

    pub(super) fn plain(&mut self, text: &str) -> &mut Self {
        self.text.push_str(text);
        self
    }

    pub(super) fn styled(&mut self, style: Style, text: &str) -> &mut Self {
        let style = if self.has_colour && !text.trim().is_empty() { style } else { Style::new() };
        let _ = write!(self.text, "{style}{text}{style:#}");
        self
    }

    pub(super) fn padded(&mut self, style: Style, text: &str, width: usize) -> &mut Self {
        self.styled(style, text).plain(&" ".repeat(width.saturating_sub(text.width())))
    }

    pub(super) fn end_line(&mut self) {
        self.text.truncate(self.text.trim_end_matches(' ').len());
        self.text.push('\n');
    }

    /// `label` in a column of `width`, and `lines` one under another beside it.
    pub(super) fn hanging(&mut self, style: Style, label: &str, width: usize, lines: &[String]) {
        for (nth, line) in lines.iter().enumerate() {
            self.padded(style, if nth == 0 { label } else { "" }, width).plain(line).end_line();
        }
    }
}

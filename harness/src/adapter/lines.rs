//! An adapter's standard output, as lines.

use std::io::BufRead;

use serde::de::IgnoredAny;

const MAX_LINE_BYTES: usize = 16 << 20;

/// Why no line came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Silence {
    Ended,
    TimedOut,
    LineTooLong,
}

pub(super) fn line_too_long() -> String {
    format!("the adapter wrote a line over {} MiB; end each reply with a newline", MAX_LINE_BYTES >> 20)
}

/// Output that has been read and not yet taken.
#[derive(Default)]
pub(super) struct Lines {
    bytes: Vec<u8>,
    taken: usize,
    /// The part of the next line that came in earlier reads.
    line: Vec<u8>,
    pub(super) has_ended: bool,
}

impl Lines {
    /// Where to read more. What has not been taken is dropped.
    pub(super) fn room(&mut self) -> &mut Vec<u8> {
        self.bytes.clear();
        self.taken = 0;
        &mut self.bytes
    }

    /// The next line, or `None` until more has been read.
    pub(super) fn take(&mut self) -> Option<Result<Vec<u8>, Silence>> {
        self.taken += (&self.bytes[self.taken..]).read_until(b'\n', &mut self.line).unwrap_or(0);
        let is_whole = self.line.pop_if(|last| *last == b'\n').is_some();
        if !is_whole && !self.has_ended && self.line.len() <= MAX_LINE_BYTES + "\r".len() {
            return None;
        }
        let mut line = std::mem::take(&mut self.line);
        line.pop_if(|last| *last == b'\r');
        if line.len() > MAX_LINE_BYTES {
            return Some(Err(Silence::LineTooLong));
        }
        // Half a reply is the mark of a crash, and no breach of the protocol.
        let is_line = is_whole || serde_json::from_slice::<IgnoredAny>(&line).is_ok();
        Some(if is_line { Ok(line) } else { Err(Silence::Ended) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_may_have_16_mib_and_no_more() {
        for ending in ["\n", "\r\n"] {
            let length_of = |bytes: usize| {
                let mut lines = Lines::default();
                let mut reads = [vec![b'a'; bytes]].into_iter().chain(ending.bytes().map(|byte| vec![byte]));
                let line = reads.find_map(|read| {
                    *lines.room() = read;
                    lines.take()
                });
                line.unwrap().map(|line| line.len())
            };
            assert_eq!(length_of(MAX_LINE_BYTES), Ok(MAX_LINE_BYTES));
            assert_eq!(length_of(MAX_LINE_BYTES + 1), Err(Silence::LineTooLong));
        }
    }
}

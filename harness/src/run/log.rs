//! The end of what a child process has logged.

use std::collections::VecDeque;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crate::lock;

const KEPT_BYTES: usize = 4_096;
const KEPT_LINES: usize = 15;
const CATCHING_UP: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Tail {
    bytes: VecDeque<u8>,
    /// How much has ever been read.
    total: u64,
}

pub(crate) struct Log {
    pipe: Arc<PipeReader>,
    tail: Arc<Mutex<Tail>>,
    /// Where the present case's part begins.
    mark: u64,
}

impl Log {
    /// The log, and the pipe to give the process. A thread keeps it empty, so that it never blocks.
    pub(crate) fn start() -> io::Result<(Self, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        let log = Self { pipe: Arc::new(reader), tail: Arc::default(), mark: 0 };
        let (pipe, tail) = (Arc::clone(&log.pipe), Arc::clone(&log.tail));
        thread::spawn(move || keep_tail(&pipe, &tail));
        Ok((log, writer))
    }

    pub(crate) fn begin_case(&mut self) {
        self.mark = lock(&self.tail).total;
    }

    /// The last lines of the present case, or if it wrote none, of what came before.
    pub(crate) fn text(&self) -> String {
        let read = lock(&self.tail).total;
        let (written, began) = (read + unread_bytes(&self.pipe), Instant::now());
        while lock(&self.tail).total < written && began.elapsed() < CATCHING_UP {
            thread::yield_now();
        }
        let tail = &mut *lock(&self.tail);
        let bytes = tail.bytes.make_contiguous();
        let of_case = usize::try_from(tail.total - self.mark).ok().filter(|&length| length > 0);
        let text =
            String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(of_case.unwrap_or(KEPT_BYTES))..]);
        // Half a line could hold half a secret, which nothing would recognise.
        let is_cut = of_case.unwrap_or(tail.total as usize) > KEPT_BYTES && text.trim_end().contains('\n');
        let lines: Vec<&str> = text.lines().skip(is_cut.into()).collect();
        lines[lines.len().saturating_sub(KEPT_LINES)..].join("\n")
    }

    /// Whether every process that could write more has gone, and all has been read.
    pub(crate) fn is_complete(&self) -> bool {
        Arc::strong_count(&self.pipe) == 1
    }
}

#[cfg(unix)]
fn unread_bytes(pipe: &PipeReader) -> u64 {
    rustix::io::ioctl_fionread(pipe).unwrap_or(0)
}

#[cfg(not(unix))]
fn unread_bytes(_: &PipeReader) -> u64 {
    0
}

fn keep_tail(mut pipe: &PipeReader, tail: &Mutex<Tail>) {
    let mut chunk = vec![0; 1 << 16];
    loop {
        let length = match pipe.read(&mut chunk) {
            Ok(length @ 1..) => length,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            _ => return,
        };
        let mut tail = lock(tail);
        tail.total += length as u64;
        tail.bytes.extend(&chunk[length.saturating_sub(KEPT_BYTES)..length]);
        let excess = tail.bytes.len().saturating_sub(KEPT_BYTES);
        tail.bytes.drain(..excess);
    }
}

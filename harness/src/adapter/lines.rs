//! An adapter's standard output, as lines.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};
use std::thread;
use std::time::Duration;

use serde::de::IgnoredAny;
use tokio::sync::mpsc::{Receiver, Sender, channel};

const MAX_LINE_BYTES: usize = 16 << 20;
/// Bounds what an adapter that never stops printing can make us hold.
const BATCHES_AHEAD: usize = 4;

/// With this many replies to come, they are left to gather for a while. Waking a reader for each
/// would cost the adapter more than its work does.
const MANY_DUE: isize = 64;
const GATHERING: Duration = Duration::from_micros(250);

/// Why no line came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Silence {
    Ended,
    TimedOut,
    LineTooLong,
}

pub(super) type Batch = Result<Vec<Vec<u8>>, Silence>;

pub(super) fn line_too_long() -> String {
    format!("the adapter wrote a line over {} MiB; end each reply with a newline", MAX_LINE_BYTES >> 20)
}

/// Reads on a thread of its own, and passes on as many lines at a time as have arrived.
/// It takes them off `due`, which counts the requests that have had no reply.
pub(super) fn batches(output: impl Read + Send + 'static, due: Arc<AtomicIsize>) -> Receiver<Batch> {
    let (sender, receiver) = channel(BATCHES_AHEAD);
    thread::spawn(move || read(output, &sender, &due));
    receiver
}

fn read(output: impl Read, batches: &Sender<Batch>, due: &AtomicIsize) {
    let mut reader = BufReader::with_capacity(1 << 16, output);
    let mut batch = Vec::new();
    loop {
        let silence = next_line(&mut reader).map(|line| batch.push(line)).err();
        let is_pause = silence.is_some() || !reader.buffer().contains(&b'\n');
        if is_pause && !batch.is_empty() {
            let lines = batch.len() as isize;
            if batches.blocking_send(Ok(std::mem::take(&mut batch))).is_err() {
                return;
            }
            if due.fetch_sub(lines, Ordering::Relaxed) - lines >= MANY_DUE {
                thread::sleep(GATHERING);
            }
        }
        if let Some(silence) = silence {
            let _ = batches.blocking_send(Err(silence));
            return;
        }
    }
}

fn next_line(reader: &mut impl BufRead) -> Result<Vec<u8>, Silence> {
    let mut line = Vec::new();
    let room = MAX_LINE_BYTES + "\r\n".len();
    reader.take(room as u64).read_until(b'\n', &mut line).map_err(|_| Silence::Ended)?;
    let is_ended = line.pop_if(|last| *last == b'\n').is_some();
    line.pop_if(|last| *last == b'\r');
    if line.len() > MAX_LINE_BYTES {
        return Err(Silence::LineTooLong);
    }
    // Half a reply is the mark of a crash, and no breach of the protocol.
    if is_ended || serde_json::from_slice::<IgnoredAny>(&line).is_ok() {
        Ok(line)
    } else {
        Err(Silence::Ended)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_may_have_16_mib_and_no_more() {
        for ending in ["\n", "\r\n"] {
            let length_of = |bytes: usize| {
                let input = [&vec![b'a'; bytes], ending.as_bytes()].concat();
                next_line(&mut input.as_slice()).map(|line| line.len())
            };
            assert_eq!(length_of(MAX_LINE_BYTES), Ok(MAX_LINE_BYTES));
            assert_eq!(length_of(MAX_LINE_BYTES + 1), Err(Silence::LineTooLong));
        }
    }
}

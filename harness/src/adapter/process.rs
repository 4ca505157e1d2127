//! The adapter's process: its pipes, each on a thread so that none can block another, and its end.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::Receiver;
use tokio::sync::mpsc::error::TryRecvError;

use super::lines::{self, Batch, Silence};
use super::log::Log;
use super::process_tree::ProcessTree;
use crate::run::{Stopwatch, Timeouts};

/// How long an adapter gets to exit by itself, and its last words to arrive.
const TIME_TO_EXIT: Duration = Duration::from_millis(500);
/// The same for one that says that it cleans up: at the end of its input, and after SIGTERM.
const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(10);
const TIME_TO_CLEAN_UP_IF_STUCK: Duration = Duration::from_secs(2);
const STOP_CHECK: Duration = Duration::from_millis(100);

pub(super) struct Process {
    tree: ProcessTree,
    requests: Option<mpsc::Sender<Vec<u8>>>,
    replies: Receiver<Batch>,
    unread: VecDeque<Vec<u8>>,
    pub(super) log: Log,
    /// Whether it has answered an `open`.
    pub(super) has_opened: bool,
    pub(super) cleans_up: bool,
}

impl Process {
    pub(super) fn spawn(command: &[OsString]) -> io::Result<Self> {
        let (program, arguments) =
            command.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
        let (log, errors) = Log::start()?;
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors);
        let mut tree = ProcessTree::spawn(&mut command)?;
        let mut input = tree.child.stdin.take().expect("the pipe was asked for");
        let (output, due) = (tree.child.stdout.take().expect("the pipe was asked for"), Arc::default());
        let replies = lines::batches(output, Arc::clone(&due));

        let (requests, outbox) = mpsc::channel::<Vec<u8>>();
        thread::spawn(move || {
            outbox.iter().try_for_each(|bytes| {
                due.fetch_add(
                    bytes.iter().filter(|&&byte| byte == b'\n').count() as isize,
                    Ordering::Relaxed,
                );
                input.write_all(&bytes)
            })
        });
        let (requests, unread) = (Some(requests), VecDeque::new());
        Ok(Self { tree, requests, replies, unread, log, has_opened: false, cleans_up: false })
    }

    pub(super) fn id(&self) -> u32 {
        self.tree.child.id()
    }

    /// By now it has started whatever it needs.
    pub(super) fn note_opened(&mut self) {
        if !std::mem::replace(&mut self.has_opened, true) {
            self.tree.note_descendants();
        }
    }

    /// Queues whole lines. If the adapter has gone, the wait for its reply tells.
    pub(super) fn send(&self, lines: Vec<u8>) {
        let _ = self.requests.as_ref().map(|requests| requests.send(lines));
    }

    /// The next line. `timeout` is asked again and again, since it may grow during the wait.
    /// Time in which the adapter waits for a core does not count.
    pub(super) async fn line(
        &mut self,
        timeout: impl Fn() -> Duration,
        timeouts: &Timeouts,
    ) -> Result<Vec<u8>, Silence> {
        let (mut stopwatch, mut had_died) = (None, false);
        loop {
            if let Some(line) = self.unread.pop_front() {
                return Ok(line);
            }
            let waited = stopwatch.get_or_insert_with(|| Stopwatch::start(self.id())).elapsed();
            let left = timeout().saturating_sub(waited);
            match tokio::time::timeout(left.min(STOP_CHECK), self.replies.recv()).await {
                Ok(batch) => self.unread = batch.unwrap_or(Err(Silence::Ended))?.into(),
                // A process of its own making may still hold its output open.
                Err(_) if had_died => return Err(Silence::Ended),
                Err(_) if left.is_zero() || timeouts.is_stopped() => return Err(Silence::TimedOut),
                Err(_) => had_died = self.tree.status().is_some_and(|status| !status.success()),
            }
        }
    }

    /// A line that has come already, though every request has had its reply.
    pub(super) fn unasked_line(&mut self) -> Option<Vec<u8>> {
        self.try_line().ok()
    }

    fn try_line(&mut self) -> Result<Vec<u8>, TryRecvError> {
        if self.unread.is_empty() {
            self.unread = self.replies.try_recv()?.map_err(|_| TryRecvError::Disconnected)?.into();
        }
        self.unread.pop_front().ok_or(TryRecvError::Empty)
    }

    /// Ends its input, and gives the first line that it then still writes of which `is_wanted` holds.
    pub(super) fn last_line_that(&mut self, is_wanted: impl Fn(&[u8]) -> bool) -> Option<Vec<u8>> {
        self.end_input();
        let began = Instant::now();
        while began.elapsed() < TIME_TO_EXIT {
            match self.try_line() {
                Ok(line) if is_wanted(&line) => return Some(line),
                Ok(_) => {}
                Err(TryRecvError::Empty) => thread::sleep(Duration::from_millis(1)),
                Err(TryRecvError::Disconnected) => break,
            }
        }
        None
    }

    fn end_input(&mut self) {
        self.tree.note_descendants();
        self.requests = None;
    }

    /// Ends a process that went wrong. Says how it exited, if it did so itself, and gives its log.
    pub(super) fn terminate(mut self, silence: Option<Silence>) -> (String, String) {
        if silence == Some(Silence::Ended) {
            self.wait_for_exit(TIME_TO_EXIT);
        }
        let end = match self.tree.status() {
            Some(status) => format!("exited ({status})"),
            None => "closed its standard output".into(),
        };
        if self.cleans_up && self.tree.status().is_none() {
            self.tree.ask_to_end();
            self.wait_for_exit(TIME_TO_CLEAN_UP_IF_STUCK);
        }
        self.tree.kill();
        wait_for(TIME_TO_EXIT, || self.log.is_complete());
        (end, self.log.text())
    }

    /// Replies that are still on their way are dropped, or a full pipe would keep it from getting there.
    fn wait_for_exit(&mut self, most: Duration) {
        wait_for(most, || {
            let _ = self.replies.try_recv();
            self.tree.status().is_some()
        });
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end_input();
        self.wait_for_exit(if self.cleans_up { TIME_TO_CLEAN_UP } else { TIME_TO_EXIT });
    }
}

fn wait_for(most: Duration, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() && start.elapsed() < most {
        thread::sleep(Duration::from_millis(1));
    }
}

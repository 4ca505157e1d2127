//! The adapter's process: its requests, its replies and its end.

use std::ffi::OsString;
use std::io;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use super::lines::{Lines, Silence};
use super::pipes::{Input, Output};
use crate::run::{Log, ProcessTree, Stopwatch, Timeouts};

/// How long an adapter gets to exit by itself, and its last words to arrive.
const TIME_TO_EXIT: Duration = Duration::from_millis(500);
/// The same for one that says that it cleans up: at the end of its input, and after SIGTERM.
const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(10);
const TIME_TO_CLEAN_UP_IF_STUCK: Duration = Duration::from_secs(2);
const STOP_CHECK: Duration = Duration::from_millis(100);
/// With this many replies to come, they are left to gather for a while between reads. Waking for each
/// would cost the adapter more than its work does.
const MANY_DUE: usize = 64;
const GATHERING: Duration = Duration::from_micros(250);

pub(super) struct Process {
    tree: ProcessTree,
    input: Option<Input>,
    output: Output,
    lines: Lines,
    /// How many requests have a reply that has not been waited for.
    due: usize,
    read_at: Instant,
    pub(super) log: Log,
    /// Whether it has answered an `open`.
    pub(super) has_opened: bool,
    pub(super) cleans_up: bool,
}

impl Process {
    /// It must be called, and its lines awaited, on one runtime.
    pub(super) fn spawn(command: &[OsString]) -> io::Result<Self> {
        let (program, arguments) =
            command.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
        let (log, errors) = Log::start()?;
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors);
        let mut tree = ProcessTree::spawn(&mut command, None)?;
        let input = Some(Input::new(tree.child.stdin.take().expect("the pipe was asked for"))?);
        let output = Output::new(tree.child.stdout.take().expect("the pipe was asked for"))?;
        let (lines, read_at) = (Lines::default(), Instant::now());
        Ok(Self { tree, input, output, lines, due: 0, read_at, log, has_opened: false, cleans_up: false })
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
    pub(super) fn send(&mut self, lines: Vec<u8>) {
        self.due += lines.iter().filter(|&&byte| byte == b'\n').count();
        if let Some(input) = &mut self.input {
            input.send(lines);
        }
    }

    /// The next line. `timeout` is asked again and again, since it may grow during the wait.
    /// Time in which the adapter waits for a core does not count.
    pub(super) async fn line(
        &mut self,
        timeout: impl Fn() -> Duration,
        timeouts: &Timeouts,
    ) -> Result<Vec<u8>, Silence> {
        self.due = self.due.saturating_sub(1);
        if let Some(line) = self.lines.take() {
            return line;
        }
        let (mut stopwatch, mut had_died) = (Stopwatch::start(self.id()), false);
        loop {
            let left = timeout().saturating_sub(stopwatch.elapsed());
            match tokio::time::timeout(left.min(STOP_CHECK), self.read_line()).await {
                Ok(line) => return line,
                // A process of its own making may still hold its output open.
                Err(_) if had_died => return Err(Silence::Ended),
                Err(_) if left.is_zero() || timeouts.is_stopped() => return Err(Silence::TimedOut),
                Err(_) => had_died = self.tree.status().is_some_and(|status| !status.success()),
            }
        }
    }

    /// Reads up to the end of a line, and meanwhile writes the requests for which there was no room.
    async fn read_line(&mut self) -> Result<Vec<u8>, Silence> {
        let writing = async {
            if let Some(input) = &mut self.input {
                input.flush().await;
            }
            std::future::pending().await
        };
        let reading = async {
            if self.due >= MANY_DUE {
                thread::sleep(GATHERING.saturating_sub(self.read_at.elapsed()));
            }
            loop {
                self.lines.has_ended = self.output.read(self.lines.room()).await == 0;
                if let Some(line) = self.lines.take() {
                    self.read_at = Instant::now();
                    return line;
                }
            }
        };
        tokio::select! { biased; never = writing => never, line = reading => line }
    }

    /// A line that has come already, though every request has had its reply.
    pub(super) fn unasked_line(&mut self) -> Option<Vec<u8>> {
        self.try_line()?.ok()
    }

    fn try_line(&mut self) -> Option<Result<Vec<u8>, Silence>> {
        loop {
            if let Some(line) = self.lines.take() {
                return Some(line);
            }
            self.lines.has_ended = self.output.try_read(self.lines.room())? == 0;
        }
    }

    /// Ends its input, and gives the first line that it then still writes of which `is_wanted` holds.
    pub(super) fn last_line_that(&mut self, is_wanted: impl Fn(&[u8]) -> bool) -> Option<Vec<u8>> {
        self.end_input();
        let began = Instant::now();
        while began.elapsed() < TIME_TO_EXIT {
            match self.try_line() {
                Some(Ok(line)) if is_wanted(&line) => return Some(line),
                Some(Ok(_)) => {}
                Some(Err(_)) => break,
                None => thread::sleep(Duration::from_millis(1)),
            }
        }
        None
    }

    fn end_input(&mut self) {
        self.tree.note_descendants();
        self.input = None;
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
            self.output.try_read(self.lines.room());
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

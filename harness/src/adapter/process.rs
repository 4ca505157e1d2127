//! The adapter's process: its pipes, each on a thread so that none can block another, and its end.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{Receiver, Sender, channel};

use crate::lock;
use crate::run::Patience;

pub(super) const MAX_LINE_BYTES: usize = 16 << 20;
const LOG_BYTES: usize = 4_096;
const LOG_LINES: usize = 15;
/// Bounds what an adapter that never stops printing can make us hold.
const BATCHES_AHEAD: usize = 4;
/// How long an adapter gets to exit by itself, and its last words to arrive.
const FAREWELL: Duration = Duration::from_millis(500);
const STOP_CHECK: Duration = Duration::from_millis(100);

/// Why no line came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Silence {
    Ended,
    TimedOut,
    LineTooLong,
}

type Lines = Result<Vec<Vec<u8>>, Silence>;

pub(super) struct Process {
    child: Child,
    guard: Option<Child>,
    requests: Option<mpsc::Sender<Vec<u8>>>,
    replies: Receiver<Lines>,
    unread: VecDeque<Vec<u8>>,
    log: Arc<Mutex<VecDeque<u8>>>,
    logger: JoinHandle<()>,
}

impl Process {
    pub(super) fn spawn(command: &[OsString]) -> io::Result<Self> {
        let (program, arguments) =
            command.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = group::spawn_apart(&mut command)?;
        let guard = group::guard(&child);
        let piped = "the pipe was asked for";
        let (mut input, output, errors) = (
            child.stdin.take().expect(piped),
            child.stdout.take().expect(piped),
            child.stderr.take().expect(piped),
        );

        let (requests, outbox) = mpsc::channel::<Vec<u8>>();
        thread::spawn(move || outbox.iter().try_for_each(|bytes| input.write_all(&bytes)));
        let (lines, replies) = channel(BATCHES_AHEAD);
        thread::spawn(move || read_lines(output, &lines));
        let log = Arc::new(Mutex::default());
        let tail = Arc::clone(&log);
        let logger = thread::spawn(move || keep_tail(errors, &tail));
        Ok(Self { child, guard, requests: Some(requests), replies, unread: VecDeque::new(), log, logger })
    }

    /// Queues whole lines. If the adapter has gone, the wait for its reply tells.
    pub(super) fn send(&self, lines: Vec<u8>) {
        let _ = self.requests.as_ref().map(|requests| requests.send(lines));
    }

    pub(super) async fn line(&mut self, timeout: Duration, patience: &Patience) -> Result<Vec<u8>, Silence> {
        let mut deadline = None;
        loop {
            if let Some(line) = self.unread.pop_front() {
                return Ok(line);
            }
            let left = deadline
                .get_or_insert_with(|| Instant::now() + timeout)
                .saturating_duration_since(Instant::now());
            match tokio::time::timeout(left.min(STOP_CHECK), self.replies.recv()).await {
                Ok(lines) => self.unread = lines.unwrap_or(Err(Silence::Ended))?.into(),
                // A process of its own making may still hold its output open.
                Err(_) if self.exited_badly() => return Err(Silence::Ended),
                Err(_) if left.is_zero() || patience.is_stopped() => return Err(Silence::TimedOut),
                Err(_) => {}
            }
        }
    }

    fn exited_badly(&mut self) -> bool {
        self.child.try_wait().is_ok_and(|status| status.is_some_and(|status| !status.success()))
    }

    pub(super) fn clear_log(&self) {
        lock(&self.log).clear();
    }

    /// The last lines of its standard error.
    pub(super) fn log(&self) -> String {
        let text = String::from_utf8_lossy(lock(&self.log).make_contiguous()).into_owned();
        let lines: Vec<&str> = text.lines().collect();
        lines[lines.len().saturating_sub(LOG_LINES)..].join("\n")
    }

    /// Ends a process that went wrong. Says how it exited, if it did so itself, and gives its log.
    pub(super) fn bury(mut self, silence: Option<Silence>) -> (String, String) {
        if silence == Some(Silence::Ended) {
            wait_for(|| !matches!(self.child.try_wait(), Ok(None)));
        }
        let status = self.child.try_wait().ok().flatten();
        group::kill(&mut self.child);
        wait_for(|| self.logger.is_finished());
        (
            status.map_or_else(|| "closed its standard output".into(), |status| format!("exited ({status})")),
            self.log(),
        )
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.requests = None;
        wait_for(|| !matches!(self.child.try_wait(), Ok(None)));
        group::kill(&mut self.child);
        let _ = self.child.wait();
        if let Some(guard) = &mut self.guard {
            let _ = (guard.kill(), guard.wait());
        }
    }
}

fn wait_for(mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() && start.elapsed() < FAREWELL {
        thread::sleep(Duration::from_millis(2));
    }
}

/// Passes on lines, as many at a time as have arrived.
fn read_lines(output: impl Read, lines: &Sender<Lines>) {
    let mut reader = BufReader::with_capacity(1 << 16, output);
    let mut batch = Vec::new();
    loop {
        let mut line = Vec::new();
        let room = MAX_LINE_BYTES as u64 + "\r\n".len() as u64;
        let ended = !matches!((&mut reader).take(room).read_until(b'\n', &mut line), Ok(1..));
        line.pop_if(|last| *last == b'\n');
        line.pop_if(|last| *last == b'\r');
        let too_long = line.len() > MAX_LINE_BYTES;
        if !ended && !too_long {
            batch.push(line);
        }
        let pause = ended || too_long || !reader.buffer().contains(&b'\n');
        if pause && !batch.is_empty() && lines.blocking_send(Ok(std::mem::take(&mut batch))).is_err() {
            return;
        }
        if ended || too_long {
            let _ = lines.blocking_send(Err(if too_long { Silence::LineTooLong } else { Silence::Ended }));
            return;
        }
    }
}

fn keep_tail(mut errors: impl Read, tail: &Mutex<VecDeque<u8>>) {
    let mut chunk = vec![0; 1 << 16];
    while let Ok(length @ 1..) = errors.read(&mut chunk) {
        let mut tail = lock(tail);
        tail.extend(&chunk[length.saturating_sub(LOG_BYTES)..length]);
        let excess = tail.len().saturating_sub(LOG_BYTES);
        tail.drain(..excess);
    }
}

/// An adapter runs in a process group of its own, so that whatever it starts ends with it.
#[cfg(unix)]
mod group {
    use std::io;
    use std::os::unix::process::CommandExt;
    use std::process::{Child, Command, Stdio};

    use rustix::process::{Pid, Signal, kill_process_group};

    pub(super) fn spawn_apart(command: &mut Command) -> io::Result<Child> {
        command.process_group(0).spawn()
    }

    /// A shell that kills the group when its input closes, as it does however this process dies.
    pub(super) fn guard(child: &Child) -> Option<Child> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"read -r _; kill -s KILL -- "-$0""#, &child.id().to_string()]);
        spawn_apart(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null())).ok()
    }

    pub(super) fn kill(child: &mut Child) {
        let _ = kill_process_group(Pid::from_child(child), Signal::KILL);
        let _ = child.kill();
    }
}

#[cfg(not(unix))]
mod group {
    use std::io;
    use std::process::{Child, Command};

    pub(super) fn spawn_apart(command: &mut Command) -> io::Result<Child> {
        command.spawn()
    }

    pub(super) fn guard(_: &Child) -> Option<Child> {
        None
    }

    pub(super) fn kill(child: &mut Child) {
        let _ = child.kill();
    }
}

//! A blocking connection to the server.

use std::io::{self, BufReader, ErrorKind, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use super::command::encode;
use super::reply::{Reply, Value};

/// Only an endless script or a stopped server takes this long.
const PATIENCE: Duration = Duration::from_secs(20);

pub(super) struct Link {
    stream: BufReader<TcpStream>,
    unsent: Vec<u8>,
    pushes: Vec<Vec<Value>>,
    /// How many deferred commands have had no reply, and the replies of the others.
    deferred: usize,
    set_aside: Vec<u8>,
}

impl Link {
    pub(super) fn connect(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect_timeout(&address, PATIENCE)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        let (unsent, pushes, set_aside) = Default::default();
        Ok(Self { stream: BufReader::new(stream), unsent, pushes, deferred: 0, set_aside })
    }

    /// Adds a command to those that go out before the next reply is read.
    pub(super) fn queue(&mut self, words: &[impl AsRef<[u8]>]) {
        encode(words, &mut self.unsent);
    }

    /// Queues a command, where only deferred ones are queued. Its reply is kept for [`Self::take_deferred`].
    pub(super) fn defer(&mut self, words: &[impl AsRef<[u8]>]) {
        self.queue(words);
        self.deferred += 1;
    }

    /// One reply for each deferred command, on the wire. Any that are still unsent go out first.
    pub(super) fn take_deferred(&mut self) -> Vec<u8> {
        if !self.unsent.is_empty() {
            let _ = self.send();
        }
        for _ in 0..std::mem::take(&mut self.deferred) {
            self.set_aside.extend(Reply::error("ERR redis-server failed").wire);
        }
        std::mem::take(&mut self.set_aside)
    }

    /// The next reply. Pushed messages that come before it are kept for [`Self::take_pushes`].
    pub(super) fn reply(&mut self) -> io::Result<Reply> {
        self.send()?;
        loop {
            match self.read()? {
                Reply { value: Value::Push(message), .. } => self.pushes.push(message),
                reply => return Ok(reply),
            }
        }
    }

    /// Waits for a pushed message of which `is_wanted` holds, and keeps those before it.
    pub(super) fn await_push(&mut self, is_wanted: impl Fn(&[Value]) -> bool) -> io::Result<()> {
        loop {
            match self.read()?.value {
                Value::Push(message) if is_wanted(&message) => return Ok(()),
                Value::Push(message) => self.pushes.push(message),
                _ => return Err(io::Error::other("it answered what was not asked")),
            }
        }
    }

    fn send(&mut self) -> io::Result<()> {
        self.stream.get_mut().write_all(&self.unsent).map_err(explain_timeout)?;
        self.unsent.clear();
        while self.deferred > 0 {
            let reply = self.read()?;
            self.set_aside.extend(reply.wire);
            self.deferred -= 1;
        }
        Ok(())
    }

    fn read(&mut self) -> io::Result<Reply> {
        Reply::read(&mut self.stream).map_err(explain_timeout)
    }

    /// The next reply, to a command of our own that has no reason to fail.
    pub(super) fn answer(&mut self) -> io::Result<Value> {
        match self.reply()?.value {
            Value::Error(why) => Err(io::Error::other(format!("it answered {}", why.escape_ascii()))),
            value => Ok(value),
        }
    }

    pub(super) fn ask(&mut self, words: &[&[u8]]) -> io::Result<Value> {
        self.queue(words);
        self.answer()
    }

    pub(super) fn take_pushes(&mut self) -> Vec<Vec<Value>> {
        std::mem::take(&mut self.pushes)
    }
}

fn explain_timeout(error: io::Error) -> io::Error {
    if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) {
        return error;
    }
    let why = format!("it was silent for {} s, perhaps in a script that never ends", PATIENCE.as_secs());
    io::Error::new(ErrorKind::TimedOut, why)
}

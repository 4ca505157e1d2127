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
}

impl Link {
    pub(super) fn connect(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect_timeout(&address, PATIENCE)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { stream: BufReader::new(stream), unsent: Vec::new(), pushes: Vec::new() })
    }

    /// Adds a command to those that go out before the next reply is read.
    pub(super) fn queue(&mut self, words: &[impl AsRef<[u8]>]) {
        encode(words, &mut self.unsent);
    }

    /// The next reply. Pushed messages that come before it are kept for [`Self::take_pushes`].
    pub(super) fn reply(&mut self) -> io::Result<Reply> {
        self.stream.get_mut().write_all(&self.unsent).map_err(explain_timeout)?;
        self.unsent.clear();
        loop {
            match Reply::read(&mut self.stream).map_err(explain_timeout)? {
                Reply { value: Value::Push(message), .. } => self.pushes.push(message),
                reply => return Ok(reply),
            }
        }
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

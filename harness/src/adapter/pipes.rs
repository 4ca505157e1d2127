//! An adapter's standard input and output. Neither ever blocks, so neither can hold up the other.

pub(super) use imp::{Input, Output};

const READ_BYTES: usize = 1 << 16;

/// The thread that runs the case reads and writes. Handing each line to another would add two wake-ups a call.
#[cfg(unix)]
mod imp {
    use std::collections::VecDeque;
    use std::io::{self, ErrorKind};
    use std::process::{ChildStdin, ChildStdout};

    use tokio::net::unix::pipe::{Receiver, Sender};

    pub(crate) struct Input {
        pipe: Sender,
        unsent: VecDeque<u8>,
    }

    impl Input {
        pub(crate) fn new(pipe: ChildStdin) -> io::Result<Self> {
            Ok(Self { pipe: Sender::from_owned_fd(pipe.into())?, unsent: VecDeque::new() })
        }

        /// Writes as much as there is room for. The rest waits for [`Self::flush`].
        pub(crate) fn send(&mut self, bytes: Vec<u8>) {
            self.unsent.extend(bytes);
            let _ = write(&self.pipe, &mut self.unsent);
        }

        /// Gives up on an adapter that has gone.
        pub(crate) async fn flush(&mut self) {
            while !self.unsent.is_empty() && self.pipe.writable().await.is_ok() {
                let written = self.pipe.try_io(|| write(&self.pipe, &mut self.unsent));
                if written.is_err_and(|error| error.kind() != ErrorKind::WouldBlock) {
                    self.unsent.clear();
                }
            }
        }
    }

    pub(crate) struct Output {
        pipe: Receiver,
        chunk: Vec<u8>,
    }

    impl Output {
        pub(crate) fn new(pipe: ChildStdout) -> io::Result<Self> {
            Ok(Self { pipe: Receiver::from_owned_fd(pipe.into())?, chunk: vec![0; super::READ_BYTES] })
        }

        /// Adds what has come to `bytes`, and says how much, which at the end is 0. `None` if nothing has.
        pub(crate) fn try_read(&mut self, bytes: &mut Vec<u8>) -> Option<usize> {
            // Not through tokio, which learns that the pipe is ready only while its runtime runs.
            let read = rustix::io::read(&self.pipe, &mut self.chunk[..]);
            self.keep(read.map_err(io::Error::from), bytes)
        }

        pub(crate) async fn read(&mut self, bytes: &mut Vec<u8>) -> usize {
            while self.pipe.readable().await.is_ok() {
                let read = self.pipe.try_read(&mut self.chunk);
                if let Some(length) = self.keep(read, bytes) {
                    return length;
                }
            }
            0
        }

        fn keep(&self, read: io::Result<usize>, bytes: &mut Vec<u8>) -> Option<usize> {
            let length = match read {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
                read => read.unwrap_or(0),
            };
            bytes.extend_from_slice(&self.chunk[..length]);
            Some(length)
        }
    }

    fn write(pipe: &Sender, unsent: &mut VecDeque<u8>) -> io::Result<()> {
        while !unsent.is_empty() {
            let written = rustix::io::write(pipe, unsent.as_slices().0)?;
            unsent.drain(..written);
        }
        Ok(())
    }
}

/// The same with a thread for each pipe, where pipes cannot be polled.
#[cfg(not(unix))]
mod imp {
    use std::io::{self, Read, Write};
    use std::process::{ChildStdin, ChildStdout};
    use std::thread;

    use tokio::sync::mpsc::error::TryRecvError;
    use tokio::sync::mpsc::{Receiver, channel};

    pub(crate) struct Input(std::sync::mpsc::Sender<Vec<u8>>);

    impl Input {
        pub(crate) fn new(mut pipe: ChildStdin) -> io::Result<Self> {
            let (sender, unsent) = std::sync::mpsc::channel::<Vec<u8>>();
            thread::Builder::new()
                .spawn(move || unsent.iter().try_for_each(|bytes| pipe.write_all(&bytes)))?;
            Ok(Self(sender))
        }

        pub(crate) fn send(&mut self, bytes: Vec<u8>) {
            let _ = self.0.send(bytes);
        }

        pub(crate) async fn flush(&mut self) {}
    }

    pub(crate) struct Output(Receiver<Vec<u8>>);

    impl Output {
        pub(crate) fn new(mut pipe: ChildStdout) -> io::Result<Self> {
            let (sender, chunks) = channel(1);
            thread::Builder::new().spawn(move || {
                let mut chunk = vec![0; super::READ_BYTES];
                while let Ok(length @ 1..) = pipe.read(&mut chunk)
                    && sender.blocking_send(chunk[..length].to_vec()).is_ok()
                {}
            })?;
            Ok(Self(chunks))
        }

        pub(crate) fn try_read(&mut self, bytes: &mut Vec<u8>) -> Option<usize> {
            match self.0.try_recv() {
                Err(TryRecvError::Empty) => None,
                chunk => bytes.write(&chunk.unwrap_or_default()).ok(),
            }
        }

        pub(crate) async fn read(&mut self, bytes: &mut Vec<u8>) -> usize {
            bytes.write(&self.0.recv().await.unwrap_or_default()).unwrap_or(0)
        }
    }
}

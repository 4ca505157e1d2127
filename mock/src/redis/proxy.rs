//! The loopback listener that clients take for Redis.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::OwnedReadHalf;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::catalog::Catalog;
use super::command::{self, MAX_BYTES, Unparsed, Words};
use super::engine::RedisEngine;
use super::reply::Reply;
use super::session::Session;
use crate::backend::Backend;

const READ_BYTES: usize = 16 << 10;

/// Serves on a thread of its own until it is dropped.
pub(super) struct Proxy {
    address: SocketAddr,
    /// Each open connection holds a clone.
    open: Arc<()>,
    runtime: Handle,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Proxy {
    pub(super) fn start(
        listener: std::net::TcpListener,
        backend: Backend<RedisEngine>,
        catalog: Catalog,
    ) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let open = Arc::new(());
        let (counter, catalog) = (Arc::downgrade(&open), Arc::new(catalog));
        let (stop, stopped) = oneshot::channel();
        let (report, started) = std::sync::mpsc::channel();
        let accept = async move {
            let listener = TcpListener::from_std(listener)?;
            tokio::spawn(async move {
                loop {
                    let Ok((stream, _)) = listener.accept().await else {
                        // Out of file descriptors, most likely, until some connection closes.
                        tokio::time::sleep(Duration::from_millis(10)).await;
                        continue;
                    };
                    let session = Session::new(backend.clone(), Arc::clone(&catalog));
                    tokio::spawn(serve(stream, session, counter.upgrade()));
                }
            });
            io::Result::Ok(Handle::current())
        };
        // The runtime begins and ends on its thread, since the caller may be inside another.
        let thread = thread::Builder::new().name("ratetwin-redis".into()).spawn(move || {
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime.block_on(async {
                    let _ = report.send(accept.await);
                    let _ = stopped.await;
                }),
                Err(error) => drop(report.send(Err(error))),
            }
        })?;
        let runtime = started.recv().map_err(io::Error::other)??;
        Ok(Self { address, open, runtime, running: Some((stop, thread)) })
    }

    /// Returns once each connection has gone as far as it can with what its client has sent.
    pub(super) fn catch_up(&self) {
        let (done, is_done) = std::sync::mpsc::channel();
        self.runtime.spawn(async move {
            // Sockets are polled at each yield: to accept, to read, and once more for the reader to have run.
            for _ in 0..3 {
                tokio::task::yield_now().await;
            }
            done.send(())
        });
        let _ = is_done.recv();
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.address
    }

    pub(super) fn connections(&self) -> usize {
        Arc::strong_count(&self.open) - 1
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// Answers one client's commands in order. As in Redis, those that it sent before it left still run.
async fn serve(stream: TcpStream, mut session: Session, open: Option<Arc<()>>) {
    let _ = stream.set_nodelay(true);
    let (reader, mut writer) = stream.into_split();
    let mut inbox = Inbox { open, reader, bytes: Vec::new(), taken: 0 };
    loop {
        let (reply, last) = match inbox.next_command().await {
            Ok(words) if inbox.has_command() && session.defer(&words) => continue,
            Ok(words) => {
                let quits = words[0].eq_ignore_ascii_case(b"QUIT");
                let reply = inbox.fill_during(session.run(words)).await;
                reply.map_or((Vec::new(), true), |reply| (reply.wire, quits))
            }
            Err(Unparsed::Invalid(why)) => (Reply::error(&format!("ERR Protocol error: {why}")).wire, true),
            Err(Unparsed::Incomplete) => break,
        };
        let mut replies = session.deferred_replies();
        replies.extend(reply);
        let _ = inbox.fill_during(writer.write_all(&replies)).await;
        if last {
            break;
        }
    }
    // The count falls before the client can see the connection close.
    inbox.open = None;
}

/// What a client has sent and is still to be run.
struct Inbox {
    /// `None` once the client has closed its end.
    open: Option<Arc<()>>,
    reader: OwnedReadHalf,
    bytes: Vec<u8>,
    taken: usize,
}

impl Inbox {
    /// Whether the client has sent the whole of another command, and so waits for no reply before that.
    fn has_command(&self) -> bool {
        command::parse(&self.bytes[self.taken..]).is_ok_and(|(words, _)| !words.is_empty())
    }

    async fn next_command(&mut self) -> Result<Words, Unparsed> {
        loop {
            match command::parse(&self.bytes[self.taken..]) {
                Ok((words, length)) => {
                    self.taken += length;
                    if !words.is_empty() {
                        return Ok(words);
                    }
                }
                Err(Unparsed::Incomplete) if self.open.is_some() => self.fill().await,
                Err(unparsed) => return Err(unparsed),
            }
        }
    }

    async fn fill(&mut self) {
        if self.taken >= self.bytes.len() / 2 {
            self.bytes.drain(..std::mem::take(&mut self.taken));
        }
        self.bytes.reserve(READ_BYTES);
        if !matches!(self.reader.read_buf(&mut self.bytes).await, Ok(1..)) {
            self.open = None;
        }
    }

    /// Reads on meanwhile, to see the client leave, and because it may write a whole pipeline before
    /// it reads a reply.
    async fn fill_during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            let has_room = self.open.is_some() && self.bytes.len() - self.taken < MAX_BYTES;
            tokio::select! {
                biased;
                output = &mut work => return output,
                () = self.fill(), if has_room => {}
            }
        }
    }
}

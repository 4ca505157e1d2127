//! The loopback listener that clients take for the server, and the thread that serves them.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio::net::TcpListener;
use tokio::runtime::{Builder, Handle};
use tokio::sync::{oneshot, watch};
use tokio::time::sleep;

use super::engine::Forwarder;
use super::link;
use super::upstream::Upstream;
use crate::backend::Backend;

const TICK: Duration = Duration::from_millis(10);

/// What every connection has in common.
pub(super) struct Shared {
    pub(super) backend: Backend<Forwarder>,
    pub(super) upstream: Upstream,
    /// Rises whenever calls begin or end.
    pub(super) period: watch::Sender<u64>,
}

/// Serves until it is dropped.
pub(super) struct Proxy {
    pub(super) address: SocketAddr,
    runtime: Handle,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Proxy {
    pub(super) fn start(shared: Arc<Shared>) -> io::Result<Self> {
        let ((stop, stopped), (report, started)) = (oneshot::channel::<()>(), mpsc::channel());
        // The runtime begins and ends on its thread, since the caller may be inside another.
        let thread = thread::Builder::new().name("ratetwin-tcp".into()).spawn(move || {
            let serve = async {
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
                let _ = report.send(Ok((listener.local_addr()?, Handle::current())));
                tokio::spawn(break_stalls(Arc::clone(&shared)));
                tokio::spawn(accept(listener, shared));
                let _ = stopped.await;
                Ok(())
            };
            let served = Builder::new_current_thread().enable_all().build().and_then(|it| it.block_on(serve));
            let _ = served.map_err(|error| report.send(Err(error)));
        })?;
        let (address, runtime) = started.recv().map_err(io::Error::other)??;
        Ok(Self { address, runtime, running: Some((stop, thread)) })
    }

    /// Returns once each connection has acted on what it has been sent or told so far.
    pub(super) fn catch_up(&self) {
        let (done, is_done) = mpsc::channel();
        self.runtime.spawn(async move {
            // Sockets are polled at each yield: to accept, to connect, to read, and for the reader to have run.
            for _ in 0..4 {
                tokio::task::yield_now().await;
            }
            done.send(())
        });
        let _ = is_done.recv();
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

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    for id in 0.. {
        match listener.accept().await {
            Ok((client, _)) => drop(tokio::spawn(link::serve(id, client, Arc::clone(&shared)))),
            // Out of file descriptors, most likely, until some connection closes.
            Err(_) => sleep(TICK).await,
        }
    }
}

/// A `COMMIT` that is to land late keeps its locks, and a call that waits for them keeps virtual time still.
/// So when the server stalls, whatever was to land late lands at once.
async fn break_stalls(shared: Arc<Shared>) {
    loop {
        let last_look = Instant::now();
        sleep(TICK).await;
        if shared.upstream.note_stall(last_look.elapsed()) {
            shared.backend.hasten_landings();
        }
    }
}

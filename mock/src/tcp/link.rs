//! One client's connection, and the connection to the server that belongs to it.
//!
//! A request is all that the client sends until the server next speaks, or the calls in flight end. So it
//! does not matter how either side's bytes are split, who speaks first, or whether a reply comes at all.

use std::future::pending;
use std::pin::Pin;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, sink};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::engine::Request;
use super::proxy::Shared;
use super::upstream::Debt;
use crate::backend::Broken;

/// The most that is held in each direction. Past it the sender waits, as it would for a slow peer.
const BUFFER_BYTES: usize = 64 << 10;

/// Whether the client may hear the reply to its request, once the gate has decided.
type Ruling = Pin<Box<dyn Future<Output = Result<(), Broken>> + Send>>;

struct Link {
    id: u64,
    shared: Arc<Shared>,
    to_server: Vec<u8>,
    to_client: Vec<u8>,
    /// While the request is at the gate or on its way, the word to forward it.
    forward: Option<UnboundedReceiver<()>>,
    ruling: Option<Ruling>,
    /// The period in which the request began, until the server speaks.
    unanswered: Option<u64>,
    /// The reply is to be lost. The cut waits for it, so that the server gets the whole request.
    is_doomed: bool,
    has_client_ended: bool,
}

pub(super) async fn serve(id: u64, mut client: TcpStream, shared: Arc<Shared>) {
    let Some(mut server) = shared.upstream.connect().await else { return };
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    let mut link = Link {
        id,
        shared,
        to_server: Vec::with_capacity(BUFFER_BYTES),
        to_client: Vec::with_capacity(BUFFER_BYTES),
        forward: None,
        ruling: None,
        unanswered: None,
        is_doomed: false,
        has_client_ended: false,
    };
    let is_server_open = link.relay(&mut client, &mut server).await;
    drop(client);
    if is_server_open {
        link.wind_up(&mut server).await;
    }
    link.shared.upstream.has_paid(id);
}

/// Waits for ever if there is nothing to wait for.
async fn maybe<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}

enum Moved {
    In,
    Out,
    SourceEnded,
    SinkEnded,
}

/// Fills the buffer if it is empty, and otherwise writes some of it. Nothing is lost if this is dropped.
async fn pump(source: &mut ReadHalf<'_>, buffer: &mut Vec<u8>, sink: &mut WriteHalf<'_>) -> Moved {
    if buffer.is_empty() {
        return if matches!(source.read_buf(buffer).await, Ok(1..)) { Moved::In } else { Moved::SourceEnded };
    }
    let written = sink.write(buffer).await.ok();
    buffer.drain(..written.unwrap_or(buffer.len()));
    written.map_or(Moved::SinkEnded, |_| Moved::Out)
}

impl Link {
    /// Passes bytes both ways until the connection is cut or ends. False if the server has closed it.
    async fn relay(&mut self, client: &mut TcpStream, server: &mut TcpStream) -> bool {
        let ((mut from_client, mut client), (mut from_server, mut server)) = (client.split(), server.split());
        let mut periods = self.shared.period.subscribe();
        loop {
            let (is_at_gate, has_reply) = (self.forward.is_some(), !self.to_client.is_empty());
            if self.is_doomed && (is_at_gate || has_reply) {
                return true;
            }
            let is_held = has_reply && self.ruling.is_some() && !is_at_gate;
            let moves_up = !is_at_gate && !self.has_client_ended && (!is_held || !self.to_server.is_empty());
            let began = self.unanswered;
            let calls_end = async { drop(periods.wait_for(|&period| Some(period) != began).await) };
            tokio::select! {
                biased;
                word = maybe(self.forward.as_mut().map(UnboundedReceiver::recv)) => match word {
                    Some(()) => self.note_forwarded(),
                    None => return true,
                },
                ruling = maybe(self.ruling.as_mut()) => {
                    (self.ruling, self.is_doomed) = (None, ruling.is_err());
                    // The gate's thread may have sent both since the branch above was polled.
                    if self.forward.as_mut().is_some_and(|forward| forward.try_recv().is_ok()) {
                        self.note_forwarded();
                    }
                }
                moved = pump(&mut from_client, &mut self.to_server, &mut server), if moves_up => match moved {
                    Moved::In => self.note_sent(),
                    // It may have closed only its own half, and still be listening.
                    Moved::SourceEnded => {
                        self.has_client_ended = true;
                        self.shared.upstream.owes(self.id, self.closing_debt());
                        let _ = server.shutdown().await;
                    }
                    // If the server has gone, its last words are still to be read.
                    Moved::Out | Moved::SinkEnded => {}
                },
                moved = pump(&mut from_server, &mut self.to_client, &mut client), if !is_held => match moved {
                    Moved::In => self.note_answered(),
                    Moved::Out => {}
                    Moved::SourceEnded => {
                        self.shared.upstream.state().lapses.hang_ups += u64::from(!self.has_client_ended);
                        return false;
                    }
                    Moved::SinkEnded => return true,
                },
                () = calls_end, if self.is_doomed => return true,
            }
        }
    }

    /// Takes the client's new bytes to the gate, unless they go on with a request that has been there.
    fn note_sent(&mut self) {
        let period = *self.shared.period.borrow();
        if self.unanswered == Some(period) || self.ruling.is_some() || self.is_doomed {
            return self.shared.upstream.owes(self.id, Debt::Reply);
        }
        let (forward, word) = unbounded_channel();
        let ruling = self.shared.backend.send(Request { bytes: self.to_server.len(), forward });
        self.forward = Some(word);
        self.ruling = Some(Box::pin(ruling));
    }

    fn note_forwarded(&mut self) {
        (self.forward, self.unanswered) = (None, Some(*self.shared.period.borrow()));
        self.shared.upstream.owes(self.id, Debt::Reply);
    }

    fn note_answered(&mut self) {
        self.unanswered = None;
        if !self.has_client_ended {
            self.shared.upstream.has_paid(self.id);
        }
    }

    fn closing_debt(&self) -> Debt {
        if self.unanswered.is_some() { Debt::RunAndClose } else { Debt::Close }
    }

    /// With the client gone, lands a request that is still on its way, and lets the server finish.
    async fn wind_up(&mut self, server: &mut TcpStream) {
        if let Some(forward) = &mut self.forward {
            match forward.recv().await {
                Some(()) => self.note_forwarded(),
                None => self.to_server.clear(),
            }
        }
        let (debt, (mut from_server, mut server), mut nowhere) =
            (self.closing_debt(), server.split(), sink());
        self.shared.upstream.owes(self.id, debt);
        let send = async {
            server.write_all(&self.to_server).await?;
            server.shutdown().await
        };
        // Closing with a reply unread would reset the connection, and the server might then drop the request.
        let finish = async { tokio::join!(send, copy(&mut from_server, &mut nowhere)) };
        let _ = tokio::time::timeout(debt.patience(), finish).await;
    }
}

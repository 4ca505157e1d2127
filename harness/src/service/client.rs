//! One HTTP/1.1 request and its reply. There is no pool, no proxy and no following of redirects.

use std::cell::Cell;
use std::error::Error as _;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::AbortHandle;
use tokio::time::timeout;

use super::target::Outgoing;

const MOST_BODY_BYTES: usize = 16 << 20;
const MOST_HEADERS: usize = 500;
const MOST_HEAD_BYTES: usize = 256 << 10;
/// On loopback a connection is made at once or dropped by a full backlog, and the kernel would wait a second.
const TIME_TO_CONNECT: Duration = Duration::from_millis(20);

pub(super) struct Connection {
    sender: SendRequest<Full<Bytes>>,
    driver: AbortHandle,
    /// The same socket that the driver has.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    socket: std::net::TcpStream,
}

/// Why there is no reply to judge.
pub(super) enum Trouble {
    Unreachable(io::Error),
    Closed,
    /// What is wrong with what came.
    Malformed(String),
}

pub(super) struct Reply {
    pub(super) status: u16,
    pub(super) headers: HeaderMap,
    pub(super) connection: Connection,
}

pub(super) async fn connect(address: SocketAddr, source: Option<SocketAddr>) -> io::Result<TcpStream> {
    let mut patience = TIME_TO_CONNECT;
    loop {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        source.map_or(Ok(()), |source| socket.bind(source))?;
        match timeout(patience, socket.connect(address)).await {
            Ok(stream) => return stream.and_then(|stream| stream.set_nodelay(true).map(|()| stream)),
            Err(_) => patience += patience / 4,
        }
    }
}

impl Connection {
    pub(super) async fn open(address: SocketAddr, outgoing: &Outgoing) -> Result<Self, Trouble> {
        let source = outgoing.source.map(|source| (source, 0).into());
        let connected = async {
            let socket = connect(address, source).await?.into_std()?;
            Ok((TokioIo::new(TcpStream::from_std(socket.try_clone()?)?), socket))
        };
        let (stream, socket) = connected.await.map_err(Trouble::Unreachable)?;
        let mut builder = Builder::new();
        builder.title_case_headers(true).max_headers(MOST_HEADERS).max_buf_size(MOST_HEAD_BYTES);
        let (sender, driver) = builder.handshake(stream).await.map_err(|_| Trouble::Closed)?;
        Ok(Self { sender, driver: tokio::spawn(driver).abort_handle(), socket })
    }

    /// `status` is told as soon as the reply's head has come.
    pub(super) async fn send(
        mut self,
        outgoing: &Outgoing,
        status: &Cell<Option<u16>>,
    ) -> Result<Reply, Trouble> {
        self.sender.ready().await.map_err(|_| Trouble::Closed)?;
        let response = self.sender.send_request(outgoing.request.clone()).await.map_err(|error| {
            let is_bad = error.is_parse() || error.is_parse_too_large();
            if is_bad {
                Trouble::Malformed(format!("the reply is not HTTP/1: {error}"))
            } else {
                Trouble::Closed
            }
        })?;
        let ((head, mut body), mut length) = (response.into_parts(), 0);
        status.set(Some(head.status.as_u16()));
        // A server that writes its head and its body apart would wait 40 ms for a delayed acknowledgement.
        #[cfg(target_os = "linux")]
        let _ = std::os::linux::net::TcpStreamExt::set_quickack(&self.socket, true);
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| {
                let cause = error.source().map_or(error.to_string(), ToString::to_string);
                Trouble::Malformed(format!("the reply's body is cut short or malformed: {cause}"))
            })?;
            length += frame.data_ref().map_or(0, Bytes::len);
            if length > MOST_BODY_BYTES {
                let most = MOST_BODY_BYTES >> 20;
                return Err(Trouble::Malformed(format!(
                    "the reply's body is endless, or over the limit of {most} MiB"
                )));
            }
        }
        Ok(Reply { status: head.status.as_u16(), headers: head.headers, connection: self })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

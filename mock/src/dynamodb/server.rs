//! The mock over HTTP on loopback.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;

use super::DynamoDb;
use super::wire::{MAX_BODY_BYTES, Reply, Request, TARGET_HEADER};

/// A mock that is being served. Dropping this stops the server and closes its connections.
#[derive(Debug)]
pub struct Server {
    address: SocketAddr,
    running: Option<(oneshot::Sender<()>, JoinHandle<io::Result<()>>)>,
}

impl Server {
    /// The endpoint to give an SDK, such as `http://127.0.0.1:8000`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

impl DynamoDb {
    /// Serves the mock on 127.0.0.1, from a thread of its own. Port 0 picks a free one.
    pub fn serve(&self, port: u16) -> io::Result<Server> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let (stop, stopped) = oneshot::channel();
        let (report, started) = std::sync::mpsc::channel();
        let mock = self.clone();
        // The runtime lives wholly on that thread, since the caller may be inside another.
        let run = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
            runtime.block_on(async {
                tokio::spawn(accept(TcpListener::from_std(listener)?, mock));
                let _ = report.send(());
                let _ = stopped.await;
                io::Result::Ok(())
            })
        };
        let thread = thread::Builder::new().name("dynamodb-mock".into()).spawn(run)?;
        if started.recv().is_err() {
            thread.join().map_err(|_| io::Error::other("the server's thread panicked"))??;
            return Err(io::Error::other("the server stopped at once"));
        }
        Ok(Server { address, running: Some((stop, thread)) })
    }
}

async fn accept(listener: TcpListener, mock: DynamoDb) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(converse(stream, mock.clone()))),
            // Out of descriptors, most likely: wait for some to close.
            Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    }
}

async fn converse(stream: TcpStream, mock: DynamoDb) {
    let _ = stream.set_nodelay(true);
    // An error from the service closes the connection, which is how a broken transport shows.
    let service = service_fn(|request| respond(&mock, request));
    // Without `half_close`, a request that is followed at once by a hang-up would never be looked at.
    let mut http = http1::Builder::new();
    let _ =
        http.auto_date_header(false).half_close(true).serve_connection(TokioIo::new(stream), service).await;
}

async fn respond(
    mock: &DynamoDb,
    request: hyper::Request<Incoming>,
) -> io::Result<hyper::Response<Full<Bytes>>> {
    let reply = reply_to(mock, request).await?;
    let mut response = hyper::Response::builder().status(reply.status);
    for (name, value) in reply.headers() {
        response = response.header(name, value);
    }
    response.body(Full::new(reply.body)).map_err(io::Error::other)
}

async fn reply_to(mock: &DynamoDb, request: hyper::Request<Incoming>) -> io::Result<Reply> {
    let (head, body) = request.into_parts();
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Ok(Reply::too_large());
    }
    let body = match Limited::new(body, MAX_BODY_BYTES).collect().await {
        Ok(body) => body.to_bytes(),
        Err(error) if error.is::<LengthLimitError>() => return Ok(Reply::too_large()),
        Err(error) => return Err(io::Error::other(error)),
    };
    let target = head.headers.get(TARGET_HEADER).and_then(|target| target.to_str().ok());
    let request = Request::new(target.unwrap_or_default(), body);
    mock.send(request).await.map_err(|_| io::ErrorKind::ConnectionAborted.into())
}

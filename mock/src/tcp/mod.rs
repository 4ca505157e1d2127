//! Any server on loopback, behind the gate of a proxy that knows no protocol.

mod address;
mod engine;
mod gate;
mod link;
mod proxy;
mod upstream;

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use self::engine::Forwarder;
use self::gate::Gate;
use self::proxy::{Proxy, Shared};
use self::upstream::Upstream;
use crate::Control;
use crate::backend::Backend;

/// A loopback proxy before a server that is already running, such as Postgres or Memcached.
///
/// From [`Control::begin_calls`] to [`Control::end_calls`], each request waits at the gate to meet its fault.
/// At other times it passes unlogged. The server's data and its clock are out of reach.
pub struct Tcp(Arc<Gate>);

/// Why a server cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct TcpError(String);

/// What the server has done that a failing one would. A healthy one may do either.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lapses {
    /// How many connections it closed before the client did.
    pub hang_ups: u64,
    /// About how long it has had some request overdue, by tens of milliseconds or more.
    pub stalled: Duration,
}

impl Tcp {
    /// Starts a proxy before `server`, which is like `127.0.0.1:5432`, `[::1]:5432` or `localhost:5432`.
    ///
    /// Any other host is refused, with no lookup and no connection. So is a server that does not listen.
    pub fn gated(server: &str) -> Result<Self, TcpError> {
        let upstream = Upstream::default();
        upstream.state().addresses = address::on_loopback(server)?;
        upstream.probe()?;
        let backend = Backend::new(Forwarder::default());
        let shared = Arc::new(Shared { backend, upstream, period: Default::default() });
        let proxy = Proxy::start(Arc::clone(&shared))
            .map_err(|error| TcpError(format!("cannot start the proxy: {error}")))?;
        Ok(Self(Arc::new(Gate { proxy, shared })))
    }

    /// Sends new connections to another server, under the same conditions.
    pub fn redirect(&self, server: &str) -> Result<(), TcpError> {
        self.0.shared.upstream.state().addresses = address::on_loopback(server)?;
        self.probe()
    }

    /// The gate, the clock and the log. The proxy serves for as long as this or the `Tcp` is kept.
    pub fn control(&self) -> Arc<dyn Control> {
        self.0.clone()
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.0.proxy.address
    }

    /// Checks that the server still listens.
    pub fn probe(&self) -> Result<(), TcpError> {
        self.0.shared.upstream.probe()
    }

    /// Why a client could not be put through to the server, if one could not since the last restart.
    pub fn failure(&self) -> Option<TcpError> {
        self.0.shared.upstream.state().failure.clone()
    }

    /// The server's lapses since the proxy started.
    pub fn lapses(&self) -> Lapses {
        self.0.shared.upstream.state().lapses
    }
}

impl fmt::Debug for Tcp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tcp").field("address", &self.address()).finish_non_exhaustive()
    }
}

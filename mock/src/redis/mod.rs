//! A real `redis-server`: plain, or behind the gate and under a virtual clock.

mod builder;
mod catalog;
mod clock;
mod cluster;
mod command;
mod engine;
mod error;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod guard;
mod key;
mod keyspace;
mod link;
mod look;
mod monitor;
mod proxy;
mod reply;
mod server;
mod session;
mod snapshot;
mod upstream;

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

pub use self::builder::RedisBuilder;
use self::engine::RedisEngine;
pub use self::error::RedisError;
use self::proxy::Proxy;
pub use self::server::RedisServer;
use crate::Control;
use crate::backend::Backend;

/// A real Redis behind a loopback proxy, where each command waits at a gate to meet its fault.
///
/// Dropping it closes every connection and kills the server.
pub struct Redis {
    // Dropped in this order, so that no client sees the server die.
    proxy: Proxy,
    backend: Backend<RedisEngine>,
    _server: RedisServer,
    has_virtual_clock: bool,
    clock_problem: Option<String>,
}

impl Redis {
    /// Starts `redis-server` from `PATH`, under a virtual clock where that can be done.
    pub fn gated() -> Result<Self, RedisError> {
        Self::builder().gated()
    }

    /// The same on the real clock, as on a system where the clock cannot be controlled.
    pub fn gated_on_real_clock() -> Result<Self, RedisError> {
        Self::builder().real_clock(true).gated()
    }

    /// Chooses the clock, and whether it is a cluster.
    pub fn builder() -> RedisBuilder {
        RedisBuilder::default()
    }

    /// The gate, the clock and the log.
    pub fn control(&self) -> Arc<dyn Control> {
        Arc::new(self.backend.clone())
    }

    /// Runs the commands that clients have sent and not waited for, so that none lands after a restart.
    ///
    /// It gives up on a client that has over 10,000 of them.
    pub fn drain(&self) {
        for _ in 0..10_000 {
            self.proxy.catch_up();
            let arrival = self.backend.poll_arrival(&mut Context::from_waker(Waker::noop()));
            let Poll::Ready((request, _)) = arrival else { return };
            self.backend.admit(request, None);
        }
    }

    /// Where clients connect: `redis://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("redis://{}", self.proxy.address())
    }

    /// Whether Redis follows the time that [`Control`] sets.
    ///
    /// If not, keys expire by the real clock, and a key that has an expiry is logged with
    /// [`Expiry::Unknown`](crate::Expiry::Unknown).
    pub fn has_virtual_clock(&self) -> bool {
        self.has_virtual_clock
    }

    /// Why the virtual clock could not be set, and what to do about it.
    ///
    /// `None` if it was set, or if the real clock was asked for.
    pub fn clock_problem(&self) -> Option<&str> {
        self.clock_problem.as_deref()
    }

    /// How many client connections are open.
    pub fn connections(&self) -> usize {
        self.proxy.connections()
    }

    /// Why the server is of no more use, once a command or a restart has found it so.
    ///
    /// Every command then gets an error reply, which is no fault of the client's.
    pub fn failure(&self) -> Option<String> {
        self.backend.with_engine(|engine, _| engine.failure())
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis")
            .field("url", &self.url())
            .field("has_virtual_clock", &self.has_virtual_clock)
            .finish_non_exhaustive()
    }
}

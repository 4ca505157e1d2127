//! Starts a gated Redis.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use super::catalog::Catalog;
use super::clock::VirtualClock;
use super::engine::RedisEngine;
use super::guard::Guard;
use super::link::Link;
use super::proxy::Proxy;
use super::{Redis, RedisError, RedisServer, cluster};
use crate::backend::Backend;
use crate::clock::ProcessClock;

/// How a [`Redis`] is to be started: by default under the virtual clock, and not as a cluster.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RedisBuilder {
    real_clock: bool,
    cluster: bool,
}

struct Running {
    server: RedisServer,
    link: Link,
    clock: Option<VirtualClock>,
}

impl RedisBuilder {
    /// Whether keys expire by the real clock, and not by the time that [`Control`](crate::Control) sets.
    pub fn real_clock(self, real_clock: bool) -> Self {
        Self { real_clock, ..self }
    }

    /// Whether it is a Redis Cluster, where the keys of a command, a transaction or a script must share a slot.
    ///
    /// Plain clients and cluster clients both connect to [`Redis::url`].
    pub fn cluster(self, cluster: bool) -> Self {
        Self { cluster, ..self }
    }

    /// Starts `redis-server` from `PATH`, behind the gate.
    pub fn gated(self) -> Result<Redis, RedisError> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let (running, clock_problem) = self.launch_on_best_clock(listener.local_addr()?)?;
        let Running { server, mut link, mut clock } = running;
        if let Some(clock) = clock.take_if(|_| self.real_clock) {
            clock.release()?;
        }
        let has_virtual_clock = clock.is_some();
        let catalog = Catalog::new(&link.ask(&[b"COMMAND"])?);
        let guard = self.cluster.then(Guard::default);
        let backend = Backend::new(RedisEngine::new(server.address(), link, clock, guard)?);
        let proxy = Proxy::start(listener, backend.clone(), catalog)?;
        let clock_problem = clock_problem.filter(|_| !self.real_clock);
        Ok(Redis { proxy, backend, _server: server, has_virtual_clock, clock_problem })
    }

    /// Under a verified virtual clock where one is of use, or else with the reason why not.
    fn launch_on_best_clock(&self, proxy: SocketAddr) -> Result<(Running, Option<String>), RedisError> {
        let mut problem = ProcessClock::unavailable().map(String::from);
        // A cluster that will run on the real clock still starts sooner under the virtual one.
        let mut running = self.launch(proxy, problem.is_none() && (self.cluster || !self.real_clock))?;
        if let Some(clock) = &mut running.clock {
            problem = clock.verify(&mut running.link)?;
            if problem.is_some() {
                // A server that follows the clock only in part is worse than one that ignores it.
                running = self.launch(proxy, false)?;
            }
        }
        Ok((running, problem))
    }

    fn launch(&self, proxy: SocketAddr, with_clock: bool) -> Result<Running, RedisError> {
        let announced = self.cluster.then_some(proxy);
        let (server, mut clock) =
            RedisServer::launch(&["--enable-debug-command", "local"], with_clock, announced)?;
        let mut link = Link::connect(server.address())?;
        if self.cluster {
            cluster::await_up(&mut link, clock.as_mut())?;
        }
        Ok(Running { server, link, clock })
    }
}

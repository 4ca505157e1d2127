//! One shared connection, made on first use and again after a break. It never sends a command twice.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::task::Poll;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, Value};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::failure::Failure;
use crate::{Error, ErrorKind};

/// A connection that was idle for this long has to answer a `PING` before it carries a command.
const IDLE_MS: u64 = 1_000;

/// When a call gives up, if it ever does.
#[derive(Clone, Copy)]
pub(super) struct Deadline(Option<Instant>);

impl Deadline {
    async fn bound<T>(self, work: impl Future<Output = T>) -> Option<T> {
        match self.0 {
            Some(deadline) => tokio::time::timeout_at(deadline, work).await.ok(),
            None => Some(work.await),
        }
    }
}

enum State {
    Unconnected,
    Connected(Arc<Link>),
    Closed,
}

pub(super) struct Connection {
    client: Client,
    timeout: Duration,
    state: Mutex<State>,
}

impl Connection {
    pub(super) fn new(client: &Client, timeout: Duration) -> Result<Self, Error> {
        let info = client.get_connection_info();
        // Calls share the connection, and none should wait for another's acknowledgement.
        let info = info.clone().set_tcp_settings(info.tcp_settings().clone().set_nodelay(true));
        let client = Client::open(info).map_err(|cause| {
            Error::not_counted(ErrorKind::InvalidConfig, "the Redis client is not usable").with_source(cause)
        })?;
        Ok(Self { client, timeout, state: Mutex::new(State::Unconnected) })
    }

    pub(super) fn deadline(&self) -> Deadline {
        Deadline(Instant::now().checked_add(self.timeout))
    }

    pub(super) async fn send(&self, command: &Cmd, deadline: Deadline) -> Result<Value, Failure> {
        let link = self.live_link(deadline).await?;
        let failure = match deadline.bound(link.pipe.clone().send_packed_command(command)).await {
            Some(Ok(Value::ServerError(error))) => Failure::Answered(error),
            Some(Ok(value)) => return Ok(value),
            Some(Err(error)) => Failure::Broken(error),
            None => Failure::TimedOut { sent: true },
        };
        // After a failover, the same name leads a new connection to the new primary.
        if !matches!(failure, Failure::Answered(_)) || failure.is_from_replica() {
            self.retire(&link);
        }
        Err(failure)
    }

    pub(super) async fn close(&self) {
        *self.state.lock().await = State::Closed;
    }

    /// A command that fails on a dead connection cannot be told from one that was lost on its way, and
    /// so cannot be sent again. The connection is therefore tried first.
    async fn live_link(&self, deadline: Deadline) -> Result<Arc<Link>, Failure> {
        let unsent = || Failure::TimedOut { sent: false };
        let link = deadline.bound(self.link()).await.ok_or_else(unsent)??;
        let alive = deadline.bound(link.is_alive()).await;
        if alive == Some(true) {
            return Ok(link);
        }
        self.retire(&link);
        alive.ok_or_else(unsent)?;
        deadline.bound(self.link()).await.ok_or_else(unsent)?
    }

    async fn link(&self) -> Result<Arc<Link>, Failure> {
        let mut state = self.state.lock().await;
        match &*state {
            State::Closed => return Err(Failure::Closed),
            State::Connected(link) if !link.retired.load(Ordering::Relaxed) => return Ok(Arc::clone(link)),
            _ => *state = State::Unconnected,
        }
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        // Boxed, so that every hit's future need not have room for it.
        let pipe = Box::pin(self.client.get_multiplexed_async_connection_with_config(&config)).await;
        let link = Arc::new(Link::new(pipe.map_err(Failure::Unreachable)?));
        *state = State::Connected(Arc::clone(&link));
        Ok(link)
    }

    /// Gives a link no more commands. Those on their way over it keep it open until they end.
    fn retire(&self, link: &Arc<Link>) {
        link.retired.store(true, Ordering::Relaxed);
        if let Ok(mut state) = self.state.try_lock()
            && matches!(&*state, State::Connected(current) if Arc::ptr_eq(current, link))
        {
            *state = State::Unconnected;
        }
    }
}

struct Link {
    pipe: MultiplexedConnection,
    retired: AtomicBool,
    opened: std::time::Instant,
    /// When it was last used, counted from `opened`.
    used_ms: AtomicU64,
}

impl Link {
    fn new(pipe: MultiplexedConnection) -> Self {
        Self { pipe, retired: false.into(), opened: std::time::Instant::now(), used_ms: 0.into() }
    }

    /// The client has no way to ask whether its connection has ended, but on one that has, a command
    /// fails at its first poll. On a busy connection the `PING` is dropped then, mostly before it is sent.
    async fn is_alive(&self) -> bool {
        let now_ms = u64::try_from(self.opened.elapsed().as_millis()).unwrap_or(u64::MAX);
        let was_idle = now_ms.saturating_sub(self.used_ms.load(Ordering::Relaxed)) >= IDLE_MS;
        let (mut pipe, ping) = (self.pipe.clone(), redis::cmd("PING"));
        let mut pong = std::pin::pin!(pipe.send_packed_command(&ping));
        let alive = std::future::poll_fn(|context| match pong.as_mut().poll(context) {
            Poll::Pending if !was_idle => Poll::Ready(true),
            poll => poll.map(|reply| reply.is_ok()),
        })
        .await;
        if alive {
            self.used_ms.store(now_ms, Ordering::Relaxed);
        }
        alive
    }
}

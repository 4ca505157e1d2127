//! The user's server: where it is, what it still owes, and how it has behaved.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::net::TcpStream;

use super::{Lapses, TcpError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A server that has owed something for this long is taken to be waiting for a lock.
const STALL: Duration = Duration::from_millis(40);

/// What the server has yet to do on one connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Debt {
    /// Answer a request, though not every request has an answer.
    Reply,
    /// Close its end, having rolled back what the client left open.
    Close,
    /// Run a request whose client has gone, and then close.
    RunAndClose,
}

impl Debt {
    /// How long it is waited for. A longer wait would only make runs more alike, and no verdict rests on it.
    pub(super) fn patience(self) -> Duration {
        Duration::from_millis(match self {
            Self::Reply => 5,
            Self::Close => 100,
            Self::RunAndClose => 1_000,
        })
    }
}

#[derive(Default)]
pub(super) struct State {
    pub(super) addresses: Vec<SocketAddr>,
    pub(super) failure: Option<TcpError>,
    pub(super) lapses: Lapses,
    /// By connection, each with the time that it began.
    debts: HashMap<u64, (Debt, Instant)>,
}

#[derive(Default)]
pub(super) struct Upstream {
    state: Mutex<State>,
    paid: Condvar,
}

fn unreachable(addresses: &[SocketAddr], error: &io::Error) -> TcpError {
    let place = Vec::from_iter(addresses.iter().map(SocketAddr::to_string)).join(" or ");
    TcpError(format!("cannot connect to the server at {place}: {error}"))
}

impl Upstream {
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Connects, and hangs up having sent nothing.
    pub(super) fn probe(&self) -> Result<(), TcpError> {
        let (addresses, mut error) = (self.state().addresses.clone(), io::ErrorKind::NotFound.into());
        for address in addresses.iter().rev() {
            match std::net::TcpStream::connect_timeout(address, CONNECT_TIMEOUT) {
                Ok(_) => return Ok(()),
                Err(refusal) => error = refusal,
            }
        }
        Err(unreachable(&addresses, &error))
    }

    /// A failure is noted, since the client will take it for its own.
    pub(super) async fn connect(&self) -> Option<TcpStream> {
        let addresses = self.state().addresses.clone();
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(&addresses[..])).await;
        let connected = connected.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
        connected.map_err(|error| self.state().failure = Some(unreachable(&addresses, &error))).ok()
    }

    pub(super) fn owes(&self, connection: u64, debt: Debt) {
        self.state().debts.insert(connection, (debt, Instant::now()));
    }

    pub(super) fn has_paid(&self, connection: u64) {
        self.state().debts.remove(&connection);
        self.paid.notify_all();
    }

    /// Waits until each such debt is paid or past patience, and says how many are left.
    pub(super) fn wait_for(&self, is_such: impl Fn(Debt) -> bool) -> usize {
        let mut state = self.state();
        loop {
            let debts = || state.debts.values().filter(|(debt, _)| is_such(*debt));
            let left = debts().map(|(debt, since)| debt.patience().saturating_sub(since.elapsed())).max();
            let Some(left) = left.filter(|left| !left.is_zero()) else { return debts().count() };
            state = self.paid.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Waits for every debt, and then writes off the rest.
    pub(super) fn settle(&self) {
        self.wait_for(|_| true);
        self.state().debts.clear();
    }

    /// Whether the server has stalled on any connection. If so, the time since the last look is counted.
    pub(super) fn note_stall(&self, since_last: Duration) -> bool {
        let mut state = self.state();
        let is_stalled =
            state.debts.values().any(|&(debt, since)| debt != Debt::Close && since.elapsed() >= STALL);
        state.lapses.stalled += since_last * u32::from(is_stalled);
        is_stalled
    }
}

//! Making calls on a service, and reading its replies as answers.

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::sleep;

use super::client::{Connection, Reply, Trouble};
use super::fields;
use super::server::Server;
use super::target::{Identity, Outgoing, Target};
use crate::info::SubjectInfo;
use crate::message::{Ending, Message};
use crate::reply::{Answer, Outcome};
use crate::run::{Stopwatch, Timeouts};
use crate::text::excerpt;

/// The status by which nginx closes a connection with no reply.
const CLOSED: u16 = 444;
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);
/// A service that is idle for this long with a request in hand may be waiting for its clock. So may a busy one, later.
const IDLE_STALL: Duration = Duration::from_millis(150);
const BUSY_STALL: Duration = Duration::from_secs(1);
/// No server closes a connection that has been idle for less than this.
const KEPT_FOR_MS: u64 = 500;
const MOST_STEPS_OF_A_WALK: u64 = 200;

/// How a service went about answering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Manner {
    Prompt,
    /// It answered nothing until its clock was left to run.
    Stalled,
    /// Nor then, until its clock had jumped far ahead.
    Held,
}

/// How long to wait for a reply.
#[derive(Clone, Copy)]
pub(super) struct Patience<'a> {
    pub(super) timeouts: &'a Timeouts,
    pub(super) timeout: Duration,
    /// After that, the clock jumps by this much and the wait begins again.
    pub(super) jump_ms: Option<u64>,
}

pub(super) struct Exchange {
    pub(super) outcome: Outcome,
    pub(super) message: Message,
    pub(super) has_only_other_policies: bool,
}

/// It keeps one connection at most, since a server with one thread serves no other while any is open.
pub(super) struct Caller {
    pub(super) server: Server,
    kept: Option<Kept>,
}

struct Kept {
    connection: Connection,
    /// The caller's number, and which of its clients made it.
    owner: (u32, u8),
    used_ms: u64,
}

/// Also says whether the request went on the connection that was kept.
async fn attempt(
    address: SocketAddr,
    outgoing: &Outgoing,
    kept: Option<Connection>,
    status: &Cell<Option<u16>>,
) -> (Result<Reply, Trouble>, bool) {
    if let Some(connection) = kept {
        match connection.send(outgoing, status).await {
            // A server may close a connection between requests, and every client then makes another.
            Err(Trouble::Closed) => {}
            result => return (result, true),
        }
    }
    (async { Connection::open(address, outgoing).await?.send(outgoing, status).await }.await, false)
}

impl Caller {
    pub(super) fn new(server: Server) -> Self {
        Self { server, kept: None }
    }

    pub(super) fn hang_up(&mut self) {
        self.kept = None;
    }

    /// Moves the service's clock at once.
    pub(super) async fn jump_to(&mut self, at_ms: u64) {
        let is_far = at_ms >= self.server.clock.now_ms() + KEPT_FOR_MS;
        self.server.clock.jump_to(at_ms);
        if is_far {
            self.hang_up();
            self.server.settle(false).await;
        }
    }

    /// Moves it by half a token at a time, as far as a key's rest, so that no tick of a timer is lost.
    pub(super) async fn walk_to(&mut self, at_ms: u64, info: &SubjectInfo) {
        let (rest_ms, half_token_ms) =
            (info.rest_ms(), info.profile.window_min_ms / info.profile.limit_min / 2);
        let (step_ms, now_ms) =
            (half_token_ms.max(rest_ms.div_ceil(MOST_STEPS_OF_A_WALK)), self.server.clock.now_ms());
        self.hang_up();
        for next_ms in (now_ms..at_ms.min(now_ms + rest_ms)).step_by(step_ms as usize).skip(1).chain([at_ms])
        {
            self.server.clock.jump_to(next_ms);
            self.server.settle(true).await;
        }
    }

    /// Sends `count` requests of one caller together. An error is no fault of the service's.
    pub(super) async fn call(
        &mut self,
        target: &Target,
        (who, client): (&Identity, u8),
        count: usize,
        patience: Patience<'_>,
    ) -> Result<(Vec<Exchange>, Manner), String> {
        let (address, owner, now_ms) =
            (self.server.address, (who.number, client), self.server.clock.now_ms());
        let is_of_use =
            |kept: &Kept| count == 1 && kept.owner == owner && now_ms < kept.used_ms + KEPT_FOR_MS;
        let mut kept = self.kept.take().filter(is_of_use).map(|kept| kept.connection);
        let (outgoing, statuses) = (&target.outgoing(address.port(), who)?, vec![Cell::new(None); count]);
        let mut pending = FuturesUnordered::from_iter(statuses.iter().enumerate().map(|(nth, status)| {
            let kept = kept.take();
            async move { (nth, attempt(address, outgoing, kept, status).await) }
        }));
        let mut results = Vec::from_iter((0..count).map(|_| None));
        let (mut wait, mut manner) = (Wait::new(&self.server, patience), Manner::Prompt);
        while !pending.is_empty() {
            let Some((nth, (result, is_kept))) = self.next(&mut pending, &mut wait, &mut manner).await else {
                break;
            };
            let used_ms = self.server.clock.now_ms();
            let result = result.map(|Reply { status, headers, connection }| {
                self.kept = (count == 1).then_some(Kept { connection, owner, used_ms });
                (status, headers, used_ms)
            });
            results[nth] = Some((result, is_kept));
            wait = Wait::new(&self.server, patience);
        }
        drop(pending);
        let mut exchanges = Vec::new();
        for (result, status) in results.into_iter().zip(&statuses) {
            let (request, is_kept) =
                (outgoing.words.clone(), result.as_ref().is_some_and(|(_, is_kept)| *is_kept));
            let ending = status
                .get()
                .map_or(Ending::Nothing, if result.is_some() { Ending::Status } else { Ending::Endless });
            let message = Message { request, is_kept, ending, fields: Vec::new(), defects: Vec::new() };
            let mut exchange = Exchange { outcome: Outcome::Hung, message, has_only_other_policies: false };
            match result.map(|(result, _)| result) {
                Some(Ok((status, headers, now_ms))) => exchange.read(target, status, &headers, now_ms),
                Some(Err(trouble)) => self.explain(target, trouble, &mut exchange).await?,
                None => {}
            }
            exchanges.push(exchange);
        }
        Ok((exchanges, manner))
    }

    /// The next request to end, unless patience runs out.
    async fn next<T>(
        &mut self,
        pending: &mut (impl StreamExt<Item = T> + Unpin),
        wait: &mut Wait<'_>,
        manner: &mut Manner,
    ) -> Option<T> {
        loop {
            tokio::select! { biased; ended = pending.next() => return ended, () = sleep(BETWEEN_LOOKS) => {} }
            let elapsed = wait.stopwatch.elapsed();
            if self.server.clock.is_stopped() && self.server.is_working() {
                wait.idle_since = Instant::now();
            }
            if (wait.idle_since.elapsed() >= IDLE_STALL || elapsed >= BUSY_STALL) && self.server.clock.run() {
                *manner = Manner::Stalled;
            }
            if wait.patience.timeouts.is_stopped() {
                return None;
            }
            if elapsed >= wait.patience.timeout {
                let jump_ms = wait.patience.jump_ms?;
                self.server.clock.jump_to(self.server.clock.now_ms() + jump_ms);
                self.server.settle(false).await;
                *wait = Wait::new(
                    &self.server,
                    Patience { jump_ms: None, timeout: BUSY_STALL / 2, ..wait.patience },
                );
                *manner = Manner::Held;
            }
        }
    }

    async fn explain(
        &mut self,
        target: &Target,
        trouble: Trouble,
        exchange: &mut Exchange,
    ) -> Result<(), String> {
        let failed = |message: &str| Outcome::Failed { message: message.into(), may_have_applied: true };
        exchange.outcome = match trouble {
            Trouble::Closed if target.refused.contains(&CLOSED) => {
                exchange.message.ending = Ending::Closed;
                Outcome::Answered(Answer { allowed: Some(false), ..Answer::default() })
            }
            Trouble::Unreachable(error)
                if error.kind() != std::io::ErrorKind::ConnectionRefused
                    && error.kind() != std::io::ErrorKind::ConnectionReset =>
            {
                let remedy = if cfg!(target_os = "linux") {
                    ""
                } else {
                    "; --key address needs all of 127.0.0.0/8, as on Linux"
                };
                return Err(format!("cannot connect to {}: {error}{remedy}", self.server.address));
            }
            _ if let Some(death) = self.server.death().await => Outcome::Crashed(death.into()),
            Trouble::Unreachable(error) => failed(&error.to_string()),
            Trouble::Malformed(what) => failed(&what),
            Trouble::Closed => {
                exchange.message.ending = Ending::Closed;
                failed("the connection was closed with no reply")
            }
        };
        Ok(())
    }
}

struct Wait<'a> {
    patience: Patience<'a>,
    stopwatch: Stopwatch,
    idle_since: Instant,
}

impl<'a> Wait<'a> {
    fn new(server: &Server, patience: Patience<'a>) -> Self {
        Self { patience, stopwatch: Stopwatch::start(server.process_id()), idle_since: Instant::now() }
    }
}

impl Exchange {
    fn read(&mut self, target: &Target, status: u16, headers: &http::HeaderMap, now_ms: u64) {
        let is_refusal = target.refused.contains(&status);
        if !is_refusal && !(200..400).contains(&status) && !target.admitted.contains(&status) {
            self.outcome =
                Outcome::Failed { message: format!("status {status}").into(), may_have_applied: true };
            return;
        }
        let said = fields::read(headers, &target.settings, is_refusal, now_ms);
        let shown = |(name, value): (_, String)| (name, excerpt(&target.secrets.hidden(&value), 160));
        (self.message.fields, self.message.defects) =
            (said.fields.into_iter().map(shown).collect(), said.defects);
        self.has_only_other_policies = said.has_only_other_policies;
        let [remaining, retry_after_ms] =
            [said.remaining, said.wait_ms].map(|it| it.map(|it| (it as f64).into()));
        self.outcome = Outcome::Answered(Answer {
            allowed: Some(!is_refusal),
            remaining,
            retry_after_ms,
            ..Answer::default()
        });
    }

    /// Its verdict, if it has one.
    pub(super) fn allowed(&self) -> Option<bool> {
        self.outcome.answer()?.allowed
    }
}

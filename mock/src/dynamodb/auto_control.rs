//! Stands in for `Control` in a mock that runs by itself: it keeps the time and applies the rules.
//!
//! There is no background task. The clocks catch up whenever the mock is used or looked at, and what fell
//! due meanwhile runs then, at its own time.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use tokio::time::{Instant, timeout};

use super::engine::WireEngine;
use super::rule::Script;
use super::wire::{Reply, Request};
use super::{DynamoDb, Rule};
use crate::backend::{Backend, Broken};
use crate::{Control, Moment, Settings};

pub(super) struct AutoControl {
    backend: Backend<WireEngine>,
    started: Instant,
    state: Mutex<State>,
}

struct State {
    now: Moment,
    script: Script,
}

fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

impl AutoControl {
    pub(super) fn start(backend: Backend<WireEngine>, settings: Settings, seed: u64) -> Self {
        let now = Moment { elapsed_ms: 0, wall_ms: SystemTime::UNIX_EPOCH.elapsed().map_or(0, millis) };
        backend.restart(settings, now);
        Self { backend, started: Instant::now(), state: Mutex::new(State { now, script: Script::new(seed) }) }
    }

    /// Moves the clocks on to the present, and at least to `elapsed_ms`.
    fn reach(&self, elapsed_ms: u64) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let passed = millis(self.started.elapsed()).max(elapsed_ms).saturating_sub(state.now.elapsed_ms);
        state.now.elapsed_ms += passed;
        state.now.wall_ms = state.now.wall_ms.saturating_add(passed);
        self.backend.set_time(state.now);
        state
    }

    pub(super) fn catch_up(&self) -> Moment {
        self.reach(0).now
    }

    pub(super) fn set_wall_clock(&self, wall_ms: u64) {
        let mut state = self.reach(0);
        state.now.wall_ms = wall_ms;
        self.backend.set_time(state.now);
    }

    pub(super) fn add_rule(&self, rule: Rule) {
        self.reach(0).script.add(rule);
    }

    pub(super) fn clear_rules(&self) {
        self.reach(0).script.clear();
    }

    pub(super) async fn send(&self, request: Request) -> Result<Reply, Broken> {
        let scope = self.backend.with_engine(|engine, _| engine.scope(&request));
        let mut reply = {
            let script = &mut self.reach(0).script;
            self.backend.with_log(|log| log.trim(DynamoDb::LOG_LIMIT));
            self.backend
                .send_and_admit(request, |exchange, can_meet| script.fault_for(exchange, &scope, can_meet))
        };
        if let Ok(delivery) = reply.try_recv() {
            return delivery;
        }
        // While this reply is outstanding it is on the agenda, so the next due time is no later than its own.
        while let Some(due_ms) = self.backend.next_due_ms() {
            let wait = Duration::from_millis(due_ms.saturating_sub(self.catch_up().elapsed_ms));
            match timeout(wait, &mut reply).await {
                Ok(delivery) => return delivery.unwrap_or(Err(Broken::Dropped)),
                Err(_) => drop(self.reach(due_ms)),
            }
        }
        reply.await.unwrap_or(Err(Broken::Dropped))
    }
}

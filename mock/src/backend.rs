//! The layer above every engine: requests wait at a gate, meet their faults, and are logged.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use tokio::sync::oneshot;

use crate::engine::Engine;
use crate::log::Log;
use crate::partitions::Budgets;
use crate::{Access, Applied, Exception, Exchange, Fault, Moment, Outcome, Settings};

/// A request's place in the log.
pub type RequestId = usize;

/// Drives a backend by hand. Every request waits at a gate until it is admitted, and time moves only
/// when it is set, so whoever holds this decides the whole interleaving.
pub trait Control: Send + Sync {
    /// Drops all data, waiting requests and the log, and starts again at `now`.
    fn restart(&self, settings: Settings, now: Moment);

    /// The next request to have reached the gate, each given once, in order of arrival.
    fn poll_arrival(&self, context: &mut Context<'_>) -> Poll<(RequestId, Access)>;

    /// Lets a waiting request through, to meet `fault`. One that is not waiting is left alone.
    fn admit(&self, request: RequestId, fault: Option<&Fault>);

    /// Loses a waiting request. Its caller, if still there, sees a dropped connection.
    fn discard(&self, request: RequestId);

    /// When the next delayed request or reply is due, as an elapsed time.
    fn next_due_ms(&self) -> Option<u64>;

    /// Moves the clocks, and runs what is due by then.
    fn set_time(&self, now: Moment);

    /// How many requests have run.
    fn applied_count(&self) -> u64;

    /// Takes the log. Requests that are still waiting or delayed are lost.
    fn take_log(&self) -> Vec<Exchange>;

    /// Says that calls are about to begin, where none is in flight.
    ///
    /// A backend that cannot tell housekeeping from other requests gates only those that are sent during calls.
    fn begin_calls(&self) {}

    /// Says that the last call in flight has ended.
    fn end_calls(&self) {}

    /// Gives a server that runs requests in its own time a moment to answer, and says how many it has not.
    fn wait_for_server(&self) -> usize {
        0
    }
}

/// Why a caller got no reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Broken {
    TimedOut,
    Dropped,
}

type Delivery<E> = Result<<E as Engine>::Reply, Broken>;

struct InFlight<E: Engine> {
    request: E::Request,
    access: Access,
    partition_key: Option<Arc<str>>,
    admitted: bool,
    caller: Option<oneshot::Sender<Delivery<E>>>,
}

enum Due<E: Engine> {
    Run,
    /// The caller has given up, so the request runs at the last instant before the due time.
    Land,
    Deliver(Delivery<E>),
}

struct State<E: Engine> {
    engine: E,
    now: Moment,
    budgets: Option<Budgets>,
    log: Log,
    in_flight: BTreeMap<RequestId, InFlight<E>>,
    /// By due time. A late landing runs an instant early, so it sorts before the rest.
    agenda: BTreeMap<(u64, bool, RequestId), Due<E>>,
    announced: usize,
    applied: u64,
    listener: Option<Waker>,
}

/// An engine behind the gate. Clones share it.
pub(crate) struct Backend<E: Engine>(Arc<Mutex<State<E>>>);

impl<E: Engine> Clone for Backend<E> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<E: Engine> Backend<E> {
    pub(crate) fn new(engine: E) -> Self {
        Self(Arc::new(Mutex::new(State {
            engine,
            now: Moment::default(),
            budgets: None,
            log: Log::default(),
            in_flight: BTreeMap::new(),
            agenda: BTreeMap::new(),
            announced: 0,
            applied: 0,
            listener: None,
        })))
    }

    fn state(&self) -> MutexGuard<'_, State<E>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reaches the engine directly, past the gate and the log.
    pub(crate) fn with_engine<T>(&self, action: impl FnOnce(&mut E, Moment) -> T) -> T {
        let state = &mut *self.state();
        action(&mut state.engine, state.now)
    }

    /// Sends a request. Once sent it can land even if the future is dropped, as on a network.
    pub(crate) fn send(&self, request: E::Request) -> impl Future<Output = Delivery<E>> + Send + use<E> {
        let (caller, reply) = oneshot::channel();
        self.state().arrive(request, caller);
        async { reply.await.unwrap_or(Err(Broken::Dropped)) }
    }

    /// Sends a request and admits it at once. `choose` picks its fault, and is told which it can meet.
    pub(crate) fn send_and_admit(
        &self,
        request: E::Request,
        choose: impl FnOnce(&Exchange, &dyn Fn(&Fault) -> bool) -> Option<Fault>,
    ) -> oneshot::Receiver<Delivery<E>> {
        let (caller, reply) = oneshot::channel();
        let state = &mut *self.state();
        let id = state.log.next_id();
        state.arrive(request, caller);
        if let (Some(exchange), Some(flight)) = (state.log.get(id), state.in_flight.get(&id)) {
            let fault = choose(exchange, &|fault| state.engine.can_meet(&flight.request, fault));
            state.admit(id, fault.as_ref());
        }
        reply
    }

    /// Reaches the log, leaving the requests in flight alone.
    pub(crate) fn with_log<T>(&self, action: impl FnOnce(&mut Log) -> T) -> T {
        action(&mut self.state().log)
    }
}

#[cfg(feature = "tcp")]
impl<E: Engine> Backend<E> {
    /// Runs now the requests that were to land after their callers had given up.
    pub(crate) fn hasten_landings(&self) {
        self.hasten(|due| matches!(due, Due::Land));
    }

    /// Ends now every delay that has a caller waiting.
    pub(crate) fn hasten_delays(&self) {
        self.hasten(|due| !matches!(due, Due::Land));
    }

    fn hasten(&self, is_such: fn(&Due<E>) -> bool) {
        let state = &mut *self.state();
        for ((.., id), due) in Vec::from_iter(state.agenda.extract_if(.., |_, due| is_such(due))) {
            state.fall_due(id, due);
        }
    }
}

impl<E: Engine> State<E> {
    fn arrive(&mut self, request: E::Request, caller: oneshot::Sender<Delivery<E>>) {
        let Some(description) = self.engine.describe(&request) else {
            let _ = caller.send(Ok(self.engine.execute(&request, self.now, None).reply));
            return;
        };
        let (access, partition_key) = (description.access, description.partition_key);
        let flight = InFlight { request, access, partition_key, admitted: false, caller: Some(caller) };
        self.in_flight.insert(self.log.next_id(), flight);
        self.log.push(Exchange {
            operation: description.operation,
            access,
            entries: description.entries,
            sent: self.now,
            applied: None,
            answered: None,
            fault: None,
            hot_partition: false,
            outcome: Outcome::NotRun,
            met_malformed: false,
            stale: false,
            changes: Vec::new(),
        });
        if let Some(listener) = self.listener.take() {
            listener.wake();
        }
    }

    fn admit(&mut self, id: RequestId, fault: Option<&Fault>) {
        let Some(flight) = self.in_flight.get_mut(&id).filter(|flight| !flight.admitted) else { return };
        flight.admitted = true;
        let fault = fault.filter(|fault| self.engine.can_meet(&flight.request, fault));
        self.log.amend(id, |exchange| exchange.fault = fault.cloned());
        let (delivery, after_ms) = match fault {
            None => (Ok(self.run(id, None)), 0),
            Some(Fault::ConditionFails | Fault::Malformed(_) | Fault::FlushScripts) => {
                (Ok(self.run(id, fault)), 0)
            }
            Some(
                fault @ (Fault::Throttle { .. } | Fault::TransactionThrottled { .. } | Fault::MissingTable),
            ) => (Ok(self.error_reply(id, fault)), 0),
            Some(fault @ Fault::ServerError { applied, .. }) => {
                self.run_unheard(id, *applied);
                (Ok(self.error_reply(id, fault)), 0)
            }
            Some(&Fault::Dropped { applied }) => {
                self.run_unheard(id, applied);
                (Err(Broken::Dropped), 0)
            }
            Some(&Fault::Timeout { ms, applied }) => {
                self.run_unheard(id, applied);
                (Err(Broken::TimedOut), ms)
            }
            Some(&Fault::SlowReply { ms }) => (Ok(self.run(id, None)), ms),
            Some(&Fault::SlowRequest { ms: 0 }) => (Ok(self.run(id, None)), 0),
            Some(&Fault::SlowRequest { ms }) => return self.postpone(id, ms, Due::Run),
            Some(&Fault::LandsLate { ms }) => {
                self.answer(id, Err(Broken::TimedOut));
                return self.postpone(id, ms.saturating_add(1), Due::Land);
            }
        };
        if after_ms == 0 {
            self.finish(id, delivery)
        } else {
            self.postpone(id, after_ms, Due::Deliver(delivery))
        }
    }

    fn postpone(&mut self, id: RequestId, ms: u64, due: Due<E>) {
        let on_time = !matches!(due, Due::Land);
        self.agenda.insert((self.now.elapsed_ms.saturating_add(ms), on_time, id), due);
    }

    fn error_reply(&mut self, id: RequestId, fault: &Fault) -> E::Reply {
        self.engine.error_reply(&self.in_flight[&id].request, fault)
    }

    /// The partition's own throttle, if it has no room for this request.
    fn hot_partition(&mut self, id: RequestId) -> Option<Fault> {
        let budgets = self.budgets.as_mut()?;
        let &InFlight { access, ref partition_key, .. } = &self.in_flight[&id];
        if budgets.has_room(partition_key.as_ref()?, access, self.now.elapsed_ms) {
            return None;
        }
        Some(match access {
            Access::Write => Fault::key_range_throttle(access),
            // Hot reads on an on-demand table have been captured only without a reason.
            Access::Read => Fault::Throttle { exception: Exception::Throttling, reasons: Vec::new() },
        })
    }

    /// Runs a request whose reply the caller will get, unless its partition throttles it.
    fn run(&mut self, id: RequestId, fault: Option<&Fault>) -> E::Reply {
        let Some(throttle) = self.hot_partition(id) else { return self.execute(id, fault) };
        let reply = self.error_reply(id, &throttle);
        self.log.amend(id, |exchange| {
            exchange.fault = Some(throttle);
            exchange.hot_partition = true;
        });
        reply
    }

    /// Runs a request whose reply is lost.
    fn run_unheard(&mut self, id: RequestId, applied: bool) {
        if applied && self.hot_partition(id).is_none() {
            self.execute(id, None);
        }
    }

    fn execute(&mut self, id: RequestId, fault: Option<&Fault>) -> E::Reply {
        let flight = &self.in_flight[&id];
        let effect = self.engine.execute(&flight.request, self.now, fault);
        if let (Some(budgets), Some(partition_key)) = (&mut self.budgets, &flight.partition_key) {
            budgets.charge(partition_key, flight.access, effect.half_units);
        }
        self.log.amend(id, |exchange| {
            exchange.applied = Some(Applied { order: self.applied, at: self.now });
            exchange.outcome = effect.outcome;
            exchange.changes = effect.changes;
            exchange.met_malformed = effect.met_malformed;
            exchange.stale = effect.stale;
        });
        self.engine.advance(self.now);
        self.applied += 1;
        effect.reply
    }

    fn answer(&mut self, id: RequestId, delivery: Delivery<E>) {
        let caller = self.in_flight.get_mut(&id).and_then(|flight| flight.caller.take());
        if caller.is_some_and(|caller| caller.send(delivery).is_ok()) {
            self.log.amend(id, |exchange| exchange.answered = Some(self.now));
        }
    }

    fn finish(&mut self, id: RequestId, delivery: Delivery<E>) {
        self.answer(id, delivery);
        self.in_flight.remove(&id);
    }

    fn fall_due(&mut self, id: RequestId, due: Due<E>) {
        match due {
            Due::Run => {
                let reply = self.run(id, None);
                self.finish(id, Ok(reply));
            }
            Due::Land => {
                self.run_unheard(id, true);
                self.in_flight.remove(&id);
            }
            Due::Deliver(delivery) => self.finish(id, delivery),
        }
    }

    fn set_time(&mut self, target: Moment) {
        while let Some(entry) = self.agenda.first_entry().filter(|entry| entry.key().0 <= target.elapsed_ms) {
            let ((due_ms, on_time, id), due) = entry.remove_entry();
            let at_ms = due_ms - u64::from(!on_time);
            let passed = at_ms.saturating_sub(self.now.elapsed_ms);
            self.now = Moment {
                elapsed_ms: self.now.elapsed_ms + passed,
                wall_ms: self.now.wall_ms.saturating_add(passed).min(target.wall_ms),
            };
            self.engine.advance(self.now);
            self.fall_due(id, due);
        }
        self.now = Moment { elapsed_ms: target.elapsed_ms.max(self.now.elapsed_ms), ..target };
        self.engine.advance(self.now);
    }

    fn take_log(&mut self) -> Vec<Exchange> {
        self.in_flight.clear();
        self.agenda.clear();
        self.announced = 0;
        self.log.take()
    }
}

impl<E: Engine> Control for Backend<E> {
    fn restart(&self, settings: Settings, now: Moment) {
        let mut state = self.state();
        state.take_log();
        state.applied = 0;
        state.now = now;
        state.budgets = settings.partitions.map(Budgets::new);
        state.engine.restart(settings, now);
    }

    fn poll_arrival(&self, context: &mut Context<'_>) -> Poll<(RequestId, Access)> {
        let mut state = self.state();
        let id = state.announced;
        let Some(access) = state.log.get(id).map(|exchange| exchange.access) else {
            state.listener = Some(context.waker().clone());
            return Poll::Pending;
        };
        state.announced += 1;
        Poll::Ready((id, access))
    }

    fn admit(&self, request: RequestId, fault: Option<&Fault>) {
        self.state().admit(request, fault);
    }

    fn discard(&self, request: RequestId) {
        let mut state = self.state();
        if state.in_flight.get(&request).is_some_and(|flight| !flight.admitted) {
            state.finish(request, Err(Broken::Dropped));
        }
    }

    fn next_due_ms(&self) -> Option<u64> {
        self.state().agenda.keys().next().map(|&(due_ms, ..)| due_ms)
    }

    fn set_time(&self, now: Moment) {
        self.state().set_time(now);
    }

    fn applied_count(&self) -> u64 {
        self.state().applied
    }

    fn take_log(&self) -> Vec<Exchange> {
        self.state().take_log()
    }
}

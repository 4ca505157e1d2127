//! A subject's open instances, with their type hidden from the runners.

use std::sync::{Arc, mpsc};
use std::thread;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::sync::oneshot;

use super::{Async, Blocking};
use crate::reply::Outcome;
use crate::run::{BlockingClients, Call, Setup, SharedCall, catch_panic};
use crate::scenario::Step;

pub(super) const OFFERED: &str = "only a scenario that fits the subject is run";

/// The open instances of a subject whose calls wait.
pub(super) trait AsyncClients {
    fn call<'a>(&'a self, call: Call<'a>) -> LocalBoxFuture<'a, Outcome>;
}

pub(super) trait OpenBlocking: Send + Sync {
    fn open(&self, setups: &[Setup]) -> Box<dyn BlockingClients + '_>;
}

pub(super) trait OpenAsync: Send + Sync {
    fn open<'a>(&'a self, setups: &'a [Setup]) -> LocalBoxFuture<'a, Box<dyn AsyncClients + 'a>>;
}

struct Instances<'a, Closures, S> {
    closures: &'a Closures,
    stores: Vec<S>,
}

impl<S> OpenBlocking for Blocking<S> {
    fn open(&self, setups: &[Setup]) -> Box<dyn BlockingClients + '_> {
        Box::new(Instances { closures: self, stores: setups.iter().map(&self.open).collect() })
    }
}

impl<S> BlockingClients for Instances<'_, Blocking<S>, S> {
    fn call(&mut self, client: usize, call: Call<'_>) -> Outcome {
        self.closures.calls[call.op() as usize].as_ref().expect(OFFERED)(&mut self.stores[client], call)
    }

    fn lend(&self, borrow: &mut dyn FnMut(&SharedCall<'_>)) {
        self.closures.lend.expect(OFFERED)(&self.closures.shared, &self.stores, borrow);
    }
}

impl<S> OpenAsync for Async<S> {
    fn open<'a>(&'a self, setups: &'a [Setup]) -> LocalBoxFuture<'a, Box<dyn AsyncClients + 'a>> {
        Box::pin(async move {
            let mut stores = Vec::with_capacity(setups.len());
            for setup in setups {
                stores.push((self.open)(setup).await);
            }
            Box::new(Instances { closures: self, stores }) as Box<dyn AsyncClients>
        })
    }
}

impl<S> AsyncClients for Instances<'_, Async<S>, S> {
    fn call<'a>(&'a self, call: Call<'a>) -> LocalBoxFuture<'a, Outcome> {
        self.closures.calls[call.op() as usize].as_ref().expect(OFFERED)(&self.stores[call.client()], call)
    }
}

/// A synchronous subject on a backend that the harness serves. Each client has a thread, because
/// its calls block until the harness lets their requests through.
pub(super) struct OnThreads(pub(super) Arc<dyn OpenBlocking>);

struct Order {
    step: Step,
    key: String,
    now: u64,
    limit: u64,
    reply: oneshot::Sender<Outcome>,
}

struct Threads(Vec<mpsc::Sender<Order>>);

impl OpenAsync for OnThreads {
    fn open<'a>(&'a self, setups: &'a [Setup]) -> LocalBoxFuture<'a, Box<dyn AsyncClients + 'a>> {
        Box::pin(async move {
            let mut threads = Vec::with_capacity(setups.len());
            for setup in setups {
                let (orders, inbox) = mpsc::channel();
                let (report, opened) = oneshot::channel();
                let (opener, setup) = (Arc::clone(&self.0), setup.clone());
                thread::spawn(move || serve_client(&*opener, setup, report, &inbox));
                if let Ok(panic) = opened.await {
                    std::panic::resume_unwind(Box::new(String::from(panic)));
                }
                threads.push(orders);
            }
            Box::new(Threads(threads)) as Box<dyn AsyncClients>
        })
    }
}

fn serve_client(
    opener: &dyn OpenBlocking,
    setup: Setup,
    report: oneshot::Sender<Box<str>>,
    inbox: &mpsc::Receiver<Order>,
) {
    let mut client = match catch_panic(|| opener.open(&[setup])) {
        Ok(client) => client,
        Err(panic) => return drop(report.send(panic)),
    };
    drop(report);
    for Order { step, key, now, limit, reply } in inbox {
        let outcome = catch_panic(|| client.call(0, Call { step: &step, key: &key, now, limit }));
        let _ = reply.send(outcome.unwrap_or_else(Outcome::Crashed));
    }
}

impl AsyncClients for Threads {
    fn call<'a>(&'a self, call: Call<'a>) -> LocalBoxFuture<'a, Outcome> {
        let (reply, outcome) = oneshot::channel();
        let order =
            Order { step: call.step.clone(), key: call.key.into(), now: call.now, limit: call.limit, reply };
        let _ = self.0[call.client()].send(order);
        outcome
            .map(|outcome| outcome.unwrap_or_else(|_| Outcome::Crashed("its thread ended".into())))
            .boxed_local()
    }
}

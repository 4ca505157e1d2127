//! An adapter for published Rust limiters: `adapter CRATE [--with NAME]`.
//!
//! They all read tokio's clock, which is paused and moved to each call's time.

mod limiters;

use std::error::Error;
use std::io::{self, BufRead, Write};
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use crate::limiters::{Limiter, Opening, Store};

const USAGE: &str =
    "name one of: governor, ratelimit [--with any-period], leaky-bucket [--with unfair], tower, actix";
const THREADS: usize = 4;

/// One case's limiter, and the clock that it reads.
struct Case {
    limiter: Box<dyn Limiter>,
    runtime: Runtime,
    now: u64,
}

impl Case {
    fn open(store: &Store, request: &Value) -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build()?;
        let (now, limit) = (number(request, "now"), number(request, "limit"));
        let opening = Opening {
            now,
            limit,
            window: Duration::from_millis(number(request, "window_ms")),
            bucket_size: request["bucket_size"].as_u64().unwrap_or(limit),
        };
        let limiter = runtime.block_on(async { (store.open)(opening) });
        Ok(Self { limiter, runtime, now })
    }

    fn move_to(&mut self, call: &Value) {
        let now = number(call, "now");
        if now > self.now {
            self.runtime.block_on(tokio::time::advance(Duration::from_millis(now - self.now)));
            self.now = now;
        }
    }

    fn call(&self, call: &Value) -> Value {
        let _clock = self.runtime.enter();
        let key = call["key"].as_str().unwrap_or_default();
        match call["op"].as_str() {
            Some("refund") => self.limiter.refund(key),
            Some("forget") => self.limiter.forget(key),
            _ => return self.limiter.hit(key, call["cost"].as_u64().unwrap_or(1)),
        }
        json!({})
    }

    /// Deals the calls in turn to threads that start together.
    fn burst(&self, calls: &[Value]) -> Vec<Value> {
        let lanes = THREADS.min(calls.len());
        let start = Barrier::new(lanes);
        let run = |lane: usize| -> Vec<Value> {
            start.wait();
            calls.iter().skip(lane).step_by(lanes).map(|call| self.call(call)).collect()
        };
        let mut by_lane: Vec<Vec<Value>> = thread::scope(|scope| {
            let threads: Vec<_> = (0..lanes).map(|lane| scope.spawn(move || run(lane))).collect();
            threads.into_iter().map(|thread| thread.join().expect("a hit panicked")).collect()
        });
        (0..calls.len()).map(|index| by_lane[index % lanes][index / lanes].take()).collect()
    }
}

fn number(request: &Value, field: &str) -> u64 {
    request[field].as_u64().unwrap_or_else(|| panic!("`{field}` is not a whole number in {request}"))
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let store = limiters::named(&arguments.join(" ")).ok_or(USAGE)?;
    let mut case = None;
    let mut output = io::stdout().lock();
    for line in io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let reply = match (request["op"].as_str(), &mut case) {
            (Some("hello"), _) => {
                json!({ "protocol": 1, "name": store.name, "can": store.can, "profile": store.profile })
            }
            (Some("open"), _) => {
                case = Some(Case::open(&store, &request)?);
                json!({})
            }
            (Some("hit" | "refund" | "forget"), Some(case)) => {
                case.move_to(&request);
                case.call(&request)
            }
            (Some("burst"), Some(case)) => {
                let calls = request["hits"].as_array().ok_or("a burst has no `hits`")?;
                if let Some(first) = calls.first() {
                    case.move_to(first);
                }
                json!({ "replies": case.burst(calls) })
            }
            _ => json!({ "error": format!("unexpected request: {request}"), "applied": false }),
        };
        writeln!(output, "{reply}")?;
    }
    Ok(())
}

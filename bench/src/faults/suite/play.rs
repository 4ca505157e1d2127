//! Running one case on a store and on the model.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use futures_util::future::join_all;
use ratetwin::__bare::{Bare, Method, Request, Response, Store};
use ratetwin::Window;
use tokio::time::Instant;

use super::cases::{Action, Amount, Case, Step, Wait};
use super::model::Model;
use super::spec::{Design, Spec};
use super::usage::{Key, Meter};

const CALLERS: u8 = 4;
const LONGEST_RUN: u64 = 2_000;

struct Player<'a, 's> {
    store: &'a Store<'s>,
    case: &'a Case,
    model: Model<'a>,
    /// When the case began on tokio's paused clock, for an asynchronous store.
    began: Option<Instant>,
    flooded: u64,
}

pub(super) async fn play(store: &Bare, spec: &Spec, case: &Case) -> Result<(), String> {
    let mut keys = Vec::from_iter(case.keys.iter().map(String::as_str).filter(|key| spec.takes_key(key)));
    keys.truncate(spec.capacity);
    if keys.is_empty() {
        keys.push("alice");
    }
    let meter = Meter { spec, settings: case.settings };
    let model = Model {
        meter,
        keys: keys.iter().map(|&key| (key.into(), Key::default())).collect(),
        latest: case.settings.now,
        swept: BTreeMap::new(),
        untidy_until: 0,
    };
    let began = store.is_async().then(Instant::now);
    let test = async |store: &Store<'_>| {
        let mut player = Player { store, case, model, began, flooded: 0 };
        for step in &case.steps {
            player.step(step, keys[step.pick as usize % keys.len()]).await?;
        }
        Ok(())
    };
    store.open(case.settings, test).await?.map_err(|why: String| format!("{why}, under {:?}", case.settings))
}

impl Player<'_, '_> {
    async fn step(&mut self, step: &Step, key: &str) -> Result<(), String> {
        let Meter { spec, settings } = self.model.meter;
        let [_, client, policy, window] = step.pick.to_le_bytes();
        let policy = self.case.policies[usize::from(policy < 32)];
        let (attempt, length, size) = match spec.design {
            Design::Policy(_) => {
                let caps = Vec::from_iter(policy.caps());
                let (window, cap) = caps[usize::from(window) % caps.len()];
                (Method::Check(policy), window.length_ms(), cap)
            }
            _ => (Method::Hit(1), settings.window_ms, settings.bucket_size),
        };
        let token_ms = length as f64 / settings.limit as f64;
        let count = |amount| match amount {
            Amount::Exactly(count) => count,
            Amount::All(more) => size.saturating_add_signed(more).max(1),
            Amount::Part(part) => (part * size as f64) as u64 + 1,
        };

        let (now, known) = (self.model.latest, &self.model.keys[key]);
        self.move_to(match step.wait {
            Wait::Ms(ms) => now + ms,
            Wait::PartOfWindow(part) => now + (part * length as f64) as u64,
            Wait::Windows(count, nudge) => (now + count * length).saturating_add_signed(nudge),
            Wait::Tokens(count, nudge) => {
                (now + (count as f64 * token_ms).ceil() as u64).saturating_add_signed(nudge)
            }
            Wait::ToEdge(nudge) => self.model.meter.edge(known, length, now).saturating_add_signed(nudge),
            Wait::AsTold => known.promise.map_or(now, |(from, _)| from),
        })
        .await;

        let client = client % settings.clients;
        let hit = self.request(attempt, key, client);
        // Only hits come from a clock that is behind, and callers that race agree on the time.
        let client = if self.case.behind_ms == 0 { client } else { 0 };
        let prompt = self.request(attempt, key, client);
        match step.action {
            Action::Hits(amount) => {
                for _ in 0..count(amount).min(LONGEST_RUN).min(self.case.bulk) {
                    self.call(hit).await?;
                }
            }
            Action::Costly(amount) => {
                self.call(Request { method: Method::Hit(count(amount).min(spec.cost_max)), ..hit }).await?;
            }
            Action::Poll(times, gap) => {
                for _ in 0..times {
                    self.call(self.request(attempt, key, hit.client)).await?;
                    self.move_to(self.model.latest + (gap * token_ms).ceil() as u64).await;
                }
            }
            Action::Late(windows) => {
                let now = hit.now.saturating_sub((windows * length as f64).ceil() as u64);
                self.call(Request { now: now.max(*spec.times.start()), ..hit }).await?;
            }
            Action::Flood(keys) => {
                let room = spec.capacity.saturating_sub(self.model.keys.len()) as u64;
                for _ in 0..keys.min(room).min(self.case.bulk) {
                    self.flooded += 1;
                    let key = &format!("other{}", self.flooded);
                    if spec.takes_key(key) {
                        self.call(Request { key, ..hit }).await?;
                    }
                }
            }
            Action::Together(each) => self.together(prompt, each.min(self.case.bulk)).await?,
            Action::Race(method) => self.race(prompt, Request { method, ..prompt }).await?,
            Action::Call(method) => {
                // A store may tidy up only when it is hit.
                if matches!(method, Method::Size) {
                    self.call(prompt).await?;
                }
                self.call(Request { method, ..prompt }).await?;
            }
        }
        Ok(())
    }

    fn request<'k>(&self, method: Method, key: &'k str, client: u8) -> Request<'k> {
        Request { method, key, client, now: self.model.latest - u64::from(client) * self.case.behind_ms }
    }

    async fn move_to(&mut self, now: u64) {
        let Meter { spec, settings } = self.model.meter;
        let now = now.min(settings.now + spec.span_max_ms).min(*spec.times.end());
        if now <= self.model.latest {
            return;
        }
        self.let_tasks_run().await;
        self.model.latest = now;
        for client in 0..settings.clients {
            self.store.set_clock(client, now - u64::from(client) * self.case.behind_ms);
        }
        if let Some(began) = self.began {
            tokio::time::advance(began + Duration::from_millis(now - settings.now) - Instant::now()).await;
        }
        self.let_tasks_run().await;
    }

    /// An asynchronous store may have a task for each key, and tokio runs a few dozen in a turn.
    async fn let_tasks_run(&self) {
        for _ in 0..self.began.map_or(0, |_| 4 + self.flooded / 32) {
            tokio::task::yield_now().await;
        }
    }

    async fn send(&self, request: Request<'_>) -> Response {
        self.store.set_clock(request.client, request.now);
        if self.began.is_none() {
            return self.store.call(request).await;
        }
        let answer = tokio::time::timeout(Duration::from_secs(60), self.store.call(request));
        answer.await.unwrap_or_else(|_| Err("it hung".into()))
    }

    fn check(&mut self, request: Request<'_>, response: &Response) -> Result<(), String> {
        self.model.step(request, response).map_err(|why| format!("{why}: {request:?} gave {response:?}"))
    }

    async fn call(&mut self, request: Request<'_>) -> Result<(), String> {
        let response = self.send(request).await;
        self.check(request, &response)
    }

    /// Makes each request so many times, from a thread or a future of its own.
    async fn at_once(&self, requests: &[Request<'_>], times: u64) -> Vec<Response> {
        if self.began.is_some() {
            let caller = async |&request| {
                let mut responses = Vec::new();
                for _ in 0..times {
                    responses.push(self.send(request).await);
                }
                responses
            };
            return join_all(requests.iter().map(caller)).await.concat();
        }
        requests.iter().for_each(|request| self.store.set_clock(request.client, request.now));
        let (start, mut responses) = (Barrier::new(requests.len()), Vec::new());
        self.store.lend(|call| {
            let caller = |request| {
                start.wait();
                Vec::from_iter((0..times).map(|_| call(request)))
            };
            thread::scope(|scope| {
                let threads = Vec::from_iter(requests.iter().map(|&it| scope.spawn(move || caller(it))));
                responses.extend(threads.into_iter().flat_map(|it| it.join().expect("panics are caught")));
            });
        });
        responses
    }

    /// Like hits on one key at one instant must have the answers that they would have had in turn.
    async fn together(&mut self, hit: Request<'_>, each: u64) -> Result<(), String> {
        let clients = if self.case.behind_ms == 0 { self.case.settings.clients } else { 1 };
        let requests = Vec::from_iter((0..CALLERS).map(|caller| Request { client: caller % clients, ..hit }));
        let mut responses = self.at_once(&requests, each).await;
        responses.sort_by_key(|response| {
            response.as_ref().ok().map(|said| {
                let [count, remaining] = [said.count, said.remaining].map(|it| it.map(|it| it as i64));
                let window = said.refused_by.map(Window::length_ms);
                (
                    Reverse(said.allowed),
                    count,
                    Reverse((remaining, window, said.retry_after_ms.map(f64::to_bits))),
                )
            })
        });
        responses.iter().try_for_each(|response| self.check(hit, response))
    }

    /// One of the two orders must explain both answers, and that of the next hit.
    async fn race(&mut self, hit: Request<'_>, other: Request<'_>) -> Result<(), String> {
        let mut responses = self.at_once(&[hit, other], 1).await;
        responses.push(self.send(hit).await);
        let in_order = |order: [usize; 3]| {
            let mut model = self.model.clone();
            order.iter().try_for_each(|&nth| model.step([hit, other, hit][nth], &responses[nth])).ok()?;
            Some(model)
        };
        self.model = match [[0, 1, 2], [1, 0, 2]].map(in_order) {
            [None, None] => return Err(format!("no order explains a hit and {other:?}: {responses:?}")),
            [Some(model), None] | [None, Some(model)] => model,
            [Some(mut model), Some(_)] => {
                let may_differ = !matches!(other.method, Method::Peek);
                model.keys.entry(hit.key.into()).or_default().is_unknown |= may_differ;
                model
            }
        };
        Ok(())
    }
}

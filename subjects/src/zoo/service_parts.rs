//! An HTTP service in this process, which allows each caller two requests a minute, and its parts.

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::rc::Rc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;
use ratetwin::{Clock, ManualClock, Service, Subject};
use tokio::sync::oneshot;
use tokio::task::{LocalSet, spawn_local};

pub(super) const LIMIT: u64 = 2;
pub(super) const WINDOW_MS: u64 = 60_000;

/// A request as a limiter sees it.
pub(super) struct Asked<'a> {
    pub(super) peer: SocketAddr,
    pub(super) headers: &'a HeaderMap,
    pub(super) is_first_on_connection: bool,
}

/// What a limiter keeps for one key: a time and a count.
pub(super) type Entry = (u64, u64);

#[derive(Clone, Copy)]
pub(super) struct Decided {
    pub(super) is_allowed: bool,
    pub(super) remaining: i64,
    pub(super) wait_ms: u64,
    pub(super) now: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Parts {
    /// What it is meant to tell callers apart by, and what it does. With no key, a request is not limited.
    pub(super) key_kind: &'static str,
    pub(super) key: fn(&Asked<'_>) -> Option<String>,
    pub(super) most_keys: usize,
    pub(super) decide: fn(&mut Entry, u64) -> Decided,
    pub(super) refusal_status: u16,
    pub(super) retry_after: fn(Decided) -> Option<String>,
    pub(super) fields: fn(Decided) -> Vec<(&'static str, String)>,
}

pub(super) const SERVICE: Parts = Parts {
    key_kind: "address",
    key: |asked| Some(asked.peer.ip().to_string()),
    most_keys: usize::MAX,
    decide: |entry, now| in_window(entry, now, LIMIT, WINDOW_MS),
    refusal_status: 429,
    retry_after: |decided| Some(decided.wait_ms.div_ceil(1_000).to_string()),
    fields: |_| Vec::new(),
};

/// A fixed window that a key's first hit opens.
pub(super) fn in_window(entry: &mut Entry, now: u64, limit: u64, window_ms: u64) -> Decided {
    let (end, count) = if now < entry.0 { *entry } else { (now + window_ms, 0) };
    *entry = (end, count + 1);
    Decided { is_allowed: count < limit, remaining: limit as i64 - count as i64 - 1, wait_ms: end - now, now }
}

pub(super) fn header(asked: &Asked<'_>, name: &str) -> Option<String> {
    asked.headers.get(name)?.to_str().ok().map(String::from)
}

impl Parts {
    pub(super) fn subject(self, name: &str) -> Subject {
        let service = Service::new("http://127.0.0.1:{port}/login", LIMIT, Duration::from_millis(WINDOW_MS));
        let service = service.name(name).key(self.key_kind).in_process(move |listener, clock| {
            let (keep_serving, stopped) = oneshot::channel::<()>();
            std::thread::spawn(move || self.serve(listener, &clock, stopped));
            keep_serving
        });
        service.subject().expect("its settings are fixed, and sound")
    }

    fn serve(
        self,
        listener: TcpListener,
        clock: &ManualClock,
        stopped: oneshot::Receiver<()>,
    ) -> io::Result<()> {
        let entries = Rc::new(RefCell::new(HashMap::new()));
        let accept = async {
            listener.set_nonblocking(true)?;
            let listener = tokio::net::TcpListener::from_std(listener)?;
            loop {
                let (stream, peer) = listener.accept().await?;
                let (entries, clock, is_first) =
                    (Rc::clone(&entries), clock.clone(), std::cell::Cell::new(true));
                let answer = service_fn(move |request: Request<_>| {
                    let asked =
                        Asked { peer, headers: request.headers(), is_first_on_connection: is_first.take() };
                    std::future::ready(Ok::<_, Infallible>(self.answer(
                        &asked,
                        &mut entries.borrow_mut(),
                        clock.now_ms(),
                    )))
                });
                spawn_local(http1::Builder::new().serve_connection(TokioIo::new(stream), answer));
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        LocalSet::new().block_on(&runtime, async {
            tokio::select! { failed = accept => failed, _ = stopped => Ok(()) }
        })
    }

    fn answer(&self, asked: &Asked<'_>, entries: &mut HashMap<String, Entry>, now: u64) -> Response<String> {
        let Some(key) = (self.key)(asked) else { return Response::default() };
        if entries.len() >= self.most_keys {
            entries.retain(|_, &mut (end, _)| now < end);
        }
        if entries.len() >= self.most_keys && !entries.contains_key(&key) {
            entries.clear();
        }
        let decided = (self.decide)(entries.entry(key).or_default(), now);
        let status = if decided.is_allowed { 200 } else { self.refusal_status };
        let wait =
            (self.retry_after)(decided).filter(|_| !decided.is_allowed).map(|wait| ("Retry-After", wait));
        let fields = (self.fields)(decided).into_iter().chain(wait);
        let response =
            fields.fold(Response::builder().status(status), |it, (name, value)| it.header(name, value));
        response.body(String::new()).expect("every field is plain text")
    }
}

//! A running HTTP service as a subject, reached by its URL with no adapter.

mod advice;
mod caller;
mod case;
mod client;
mod clock;
mod fields;
mod location;
mod proof;
mod replay;
mod secrets;
mod server;
mod session;
mod target;

use std::ffi::OsString;
use std::fmt;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use ratetwin_limiter::ManualClock;
use target::Target;

use crate::{Error, Subject};

const DEFAULT_REFUSAL: u16 = 429;

type Serve = dyn Fn(TcpListener, ManualClock) -> Box<dyn Send> + Send + Sync;

/// Who starts a service.
#[derive(Clone)]
enum Launch {
    AlreadyRunning,
    Command(Vec<OsString>),
    InProcess(Arc<Serve>),
}

/// An HTTP service on loopback, and the limit that it is meant to enforce.
///
/// With a [`command`](Self::command) it is started on ratetwin's clock. Without one it must be running already,
/// and is checked in real time.
///
/// ```
/// use std::time::Duration;
///
/// let subject = ratetwin::Service::new("http://127.0.0.1:{port}/login", 5, Duration::from_secs(60))
///     .key("header:X-Api-Key")
///     .command(["node", "server.js"])
///     .subject()?;
/// assert_eq!(subject.name(), "GET http://127.0.0.1:{port}/login");
/// # Ok::<(), ratetwin::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Service {
    name: Option<String>,
    url: String,
    limit: u64,
    window: Duration,
    bucket_size: Option<u64>,
    block: Option<Duration>,
    key: Option<String>,
    method: Option<String>,
    headers: Vec<(String, String)>,
    body: Option<String>,
    refused: Vec<u16>,
    admitted: Vec<u16>,
    launch: Launch,
}

impl Service {
    /// The route at `url`, which is to allow each caller `limit` requests in `window`.
    pub fn new(url: impl Into<String>, limit: u64, window: Duration) -> Self {
        Self {
            name: None,
            url: url.into(),
            limit,
            window,
            bucket_size: None,
            block: None,
            key: None,
            method: None,
            headers: Vec::new(),
            body: None,
            refused: vec![DEFAULT_REFUSAL],
            admitted: Vec::new(),
            launch: Launch::AlreadyRunning,
        }
    }

    /// What reports call it, in place of its method and URL.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// What tells callers apart: `address` (the default), `forwarded-for`, `header:NAME`, `query:NAME`,
    /// `template` (each `{key}` in the URL, the headers and the body) or `none`.
    pub fn key(self, kind: impl Into<String>) -> Self {
        Self { key: Some(kind.into()), ..self }
    }

    /// How many requests a rested caller may make at once, if that is not the limit.
    pub fn bucket_size(self, size: u64) -> Self {
        Self { bucket_size: Some(size), ..self }
    }

    /// How long a refusal bars its caller.
    pub fn block(self, length: Duration) -> Self {
        Self { block: Some(length), ..self }
    }

    /// The default is GET, or POST with a body.
    pub fn method(self, method: impl Into<String>) -> Self {
        Self { method: Some(method.into()), ..self }
    }

    /// Adds a header to each request. Its value is kept out of reports, unless it is one such as `Content-Type`.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Each request's body. Without a `Content-Type`, it goes as JSON if it is JSON, and otherwise as a form.
    pub fn body(self, body: impl Into<String>) -> Self {
        Self { body: Some(body.into()), ..self }
    }

    /// The statuses that are refusals, in place of 429. As in nginx, 444 stands for closing the connection.
    pub fn refused_status(self, statuses: impl IntoIterator<Item = u16>) -> Self {
        Self { refused: statuses.into_iter().collect(), ..self }
    }

    /// The statuses besides 2xx and 3xx that show a request to have passed the limiter, such as a login's 401.
    pub fn admitted_status(self, statuses: impl IntoIterator<Item = u16>) -> Self {
        Self { admitted: statuses.into_iter().collect(), ..self }
    }

    /// The program that starts it, and its arguments. A free port is in `PORT`, and in place of each `{port}`.
    pub fn command(self, command: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { launch: Launch::Command(command.into_iter().map(Into::into).collect()), ..self }
    }

    /// Starts it in this process. `serve` must answer on the listener from another thread, by the clock that it is
    /// given, until what it returns is dropped.
    pub fn in_process<G: Send + 'static>(
        self,
        serve: impl Fn(TcpListener, ManualClock) -> G + Send + Sync + 'static,
    ) -> Self {
        Self {
            launch: Launch::InProcess(Arc::new(move |listener, clock| Box::new(serve(listener, clock)))),
            ..self
        }
    }

    /// The subject, unless a setting is wrong or the URL is not on loopback. Nothing is started or sent yet.
    ///
    /// Its profile has the `algorithm` `any`, which [`Subject::overriding`] can narrow.
    pub fn subject(self) -> Result<Subject, Error> {
        let target = Target::new(&self).map_err(Error::new)?;
        let name = self.name.clone().unwrap_or_else(|| target.name.clone());
        let arguments = replay::arguments(&self, &target.secrets);
        let shared = Arc::new(session::Shared::new(name.clone(), target, self.launch));
        Ok(Subject::external(name, arguments, move |timeouts, amend| {
            session::connect(&shared, timeouts, amend)
        }))
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Service")
            .field("limit", &self.limit)
            .field("window", &self.window)
            .finish_non_exhaustive()
    }
}

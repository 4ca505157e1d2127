//! Drives the gate by hand.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use ratetwin_mock::redis::{Redis, RedisBuilder, RedisError};
use ratetwin_mock::{Control, Exchange, Expiry, Fault, Moment, RequestId, Settings};
use redis::{Connection, Value};

pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) fn skip<T>(why: impl std::fmt::Display) -> Option<T> {
    assert!(std::env::var_os("CI").is_none(), "{why}");
    // Unlike `eprintln!`, this is not captured.
    let _ = writeln!(std::io::stderr(), "skipped: {why}");
    None
}

pub(crate) fn installed<T>(started: Result<T, RedisError>) -> Option<T> {
    match started {
        Err(error @ RedisError::NotInstalled) => skip(error),
        started => Some(started.unwrap()),
    }
}

pub(crate) fn on_path(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).map(|folder| folder.join(program)).find(|program| program.is_file())
}

pub(crate) fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_micros(50));
    }
}

pub(crate) fn at(ms: u64) -> Moment {
    Moment { elapsed_ms: ms, wall_ms: ms }
}

/// The words of a command, split at spaces. A script's text goes in [`eval`].
pub(crate) fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

pub(crate) fn eval(script: &str) -> Vec<&str> {
    vec!["EVAL", script, "0"]
}

pub(crate) struct Client(Connection);

impl Client {
    pub(crate) fn connect(url: &str) -> Self {
        let connection = redis::Client::open(url).unwrap().get_connection().unwrap();
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(connection)
    }

    pub(crate) fn send(&mut self, words: &[impl AsRef<[u8]>]) {
        let mut command = redis::Cmd::new();
        for word in words {
            command.arg(word.as_ref());
        }
        self.0.send_packed_command(&command.get_packed_command()).unwrap();
    }

    /// Sends several commands in one write.
    pub(crate) fn send_together(&mut self, lines: &[&str]) {
        let mut pipeline = redis::pipe();
        for line in lines {
            pipeline.add_command(redis::Cmd::new()).arg(words(line));
        }
        self.0.send_packed_command(&pipeline.get_packed_pipeline()).unwrap();
    }

    /// The next reply as text, or `closed`.
    pub(crate) fn reply(&mut self) -> String {
        match self.0.recv_response() {
            Ok(value) => show(&value),
            Err(error) if error.is_timeout() => panic!("no reply came"),
            Err(_) => "closed".into(),
        }
    }

    /// Runs a command that does not wait at the gate.
    pub(crate) fn ungated(&mut self, line: &str) -> String {
        self.send(&words(line));
        self.reply()
    }
}

fn show(value: &Value) -> String {
    match value {
        Value::Nil => "nil".into(),
        Value::Okay => "OK".into(),
        Value::Int(integer) => integer.to_string(),
        Value::SimpleString(text) => text.clone(),
        Value::BulkString(bytes) => String::from_utf8_lossy(bytes).into(),
        Value::Array(items) => format!("[{}]", items.iter().map(show).collect::<Vec<_>>().join(" ")),
        Value::ServerError(error) => format!("-{} {}", error.code(), error.details().unwrap_or_default()),
        other => format!("{other:?}"),
    }
}

pub(crate) struct Rig {
    pub(crate) client: Client,
    pub(crate) control: Arc<dyn Control>,
    pub(crate) redis: Redis,
}

impl Rig {
    /// A Redis whose virtual clock reads 0.
    pub(crate) fn start() -> Option<Self> {
        Self::under_clock(Redis::builder())
    }

    pub(crate) fn under_clock(builder: RedisBuilder) -> Option<Self> {
        let redis = installed(builder.gated())?;
        if let Some(problem) = redis.clock_problem() {
            return skip(problem);
        }
        Some(Self::around(redis))
    }

    pub(crate) fn around(redis: Redis) -> Self {
        Self { client: Client::connect(&redis.url()), control: redis.control(), redis }
    }

    pub(crate) fn reconnect(&mut self) {
        self.client = Client::connect(&self.redis.url());
    }

    pub(crate) fn restart(&self, ms: u64) {
        self.control.restart(Settings::default(), at(ms));
    }

    pub(crate) fn arrived(&self) -> Option<RequestId> {
        match self.control.poll_arrival(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready((request, _)) => Some(request),
            Poll::Pending => None,
        }
    }

    pub(crate) fn arrival(&self) -> RequestId {
        eventually(|| self.arrived())
    }

    /// Sends a command and admits it, without waiting for its reply.
    pub(crate) fn admit(&mut self, words: &[impl AsRef<[u8]>], fault: Option<&Fault>) {
        self.client.send(words);
        self.control.admit(self.arrival(), fault);
    }

    pub(crate) fn run(&mut self, line: &str) -> String {
        self.admit(&words(line), None);
        self.client.reply()
    }

    pub(crate) fn meet(&mut self, line: &str, fault: Fault) -> String {
        self.admit(&words(line), Some(&fault));
        self.client.reply()
    }

    pub(crate) fn last(&self) -> Exchange {
        self.control.take_log().pop().unwrap()
    }

    /// Runs a command, and returns its line of the log.
    pub(crate) fn logged(&mut self, words: &[impl AsRef<[u8]>]) -> Exchange {
        self.admit(words, None);
        self.client.reply();
        self.last()
    }

    /// Runs a command, and returns its changes as `key name:before>after ... expiry`.
    pub(crate) fn changes(&mut self, words: &[impl AsRef<[u8]>]) -> Vec<String> {
        let side = |number: Option<f64>| number.map(|it| it.to_string()).unwrap_or_default();
        let lines = self.logged(words).changes.into_iter().map(|change| {
            let numbers = change.numbers.iter();
            let numbers: String =
                numbers.map(|it| format!(" {}:{}>{}", it.name, side(it.before), side(it.after))).collect();
            match change.expiry {
                Expiry::At(ms) => format!("{}{numbers} @{ms}", change.entry),
                expiry => format!("{}{numbers} {expiry:?}", change.entry),
            }
        });
        lines.collect()
    }
}

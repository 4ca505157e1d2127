//! The service itself: starting it, finding it listening, waking it and ending it.

use std::ffi::OsString;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use ratetwin_mock::clock::ProcessClock;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{sleep, timeout};

use super::Launch;
use super::client::connect;
use super::clock::Clock;
use super::location::PORT;
use super::target::{Key, Target};
use crate::run::{
    DEFAULT_TIMEOUT, Log, ProcessTree, Stopwatch, Timeouts, is_working, new_namespace, processes,
};
use crate::text::{excerpt, with_end_of};

const BETWEEN_LOOKS: Duration = Duration::from_millis(10);
const TIME_TO_EXIT: Duration = Duration::from_millis(300);
/// A command that ends well may have left a daemon, which has this long to listen.
const TIME_FOR_A_DAEMON: Duration = Duration::from_secs(1);
/// A server that keeps a connection open for longer than this after its end is not waited for again.
const TIME_TO_WAKE: Duration = Duration::from_millis(500);
/// Below the ports that Linux gives to outgoing connections, of which a check leaves thousands closing.
const FREE_PORTS: std::ops::Range<u16> = 10_240..32_768;

struct Process {
    tree: ProcessTree,
    log: Log,
}

pub(super) struct Server {
    pub(super) address: SocketAddr,
    // The process goes before its clock.
    process: Option<Process>,
    _in_process: Option<Box<dyn Send>>,
    pub(super) clock: Clock,
    slow_wakes: u32,
}

/// A number that differs in every process and at every call, whatever the seed.
pub(super) fn random() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id())
}

fn free_port(host: IpAddr) -> Result<u16, String> {
    let mut rng = fastrand::Rng::with_seed(random());
    let mut tries = (0..100).map(|_| TcpListener::bind((host, rng.u16(FREE_PORTS)))?.local_addr());
    let found = tries.by_ref().take(99).find(Result::is_ok).or_else(|| tries.next());
    found
        .expect("there is a last try")
        .map(|it| it.port())
        .map_err(|error| format!("cannot find a free port on {host}: {error}"))
}

/// Where something accepts a connection on this port. It is sent nothing, so this spends no hit.
async fn listening(target: &Target, port: u16) -> Option<SocketAddr> {
    for &host in &target.hosts {
        if let Ok(Ok(_)) = timeout(TIME_TO_WAKE, connect((host, port).into(), None)).await {
            return Some((host, port).into());
        }
    }
    None
}

impl Process {
    fn spawn(
        words: &[OsString],
        port: u16,
        clock: Option<&ProcessClock>,
        mark: &str,
    ) -> std::io::Result<Self> {
        let with_port = |word: &OsString| {
            word.to_str().map_or(word.clone(), |it| it.replace(PORT, &port.to_string()).into())
        };
        let ((log, output), mut command) = (Log::start()?, Command::new(with_port(&words[0])));
        command.args(words[1..].iter().map(with_port)).env("PORT", port.to_string());
        command.envs(clock.into_iter().flat_map(ProcessClock::environment));
        // Some development servers exit at the end of their input.
        command.stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output);
        Ok(Self { tree: ProcessTree::spawn(&mut command, Some(mark))?, log })
    }
}

impl Drop for Process {
    /// SIGTERM first, so that a wrapper can stop what it has started out of reach, such as a container.
    fn drop(&mut self) {
        self.tree.ask_to_end();
        let began = Instant::now();
        while self.tree.status().is_none() && began.elapsed() < TIME_TO_EXIT {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // It may sleep as it shuts down.
        self.clock.run();
    }
}

impl Server {
    fn new(address: SocketAddr, clock: Clock) -> Self {
        Self { address, process: None, _in_process: None, clock, slow_wakes: 0 }
    }

    pub(super) async fn start(
        target: &Target,
        launch: &Launch,
        sets_clock: bool,
        timeouts: &Timeouts,
    ) -> Result<Self, String> {
        let server = match launch {
            Launch::AlreadyRunning => {
                let port = target.port.unwrap_or_default();
                let absent = || {
                    format!(
                        "nothing listens on port {port}; start the service, or give its command after `--`"
                    )
                };
                Self::new(listening(target, port).await.ok_or_else(absent)?, Clock::running(None))
            }
            Launch::InProcess(serve) => {
                let bound = TcpListener::bind((target.hosts[0], 0)).and_then(|it| Ok((it.local_addr()?, it)));
                let (address, listener) =
                    bound.map_err(|error| format!("cannot listen on loopback: {error}"))?;
                let (clock, shown) = Clock::manual();
                let mut server = Self::new(address, clock);
                server._in_process = Some(serve(listener, shown));
                server
            }
            Launch::Command(words) => Self::spawn(target, words, sets_clock, timeouts).await?,
        };
        if target.key == Key::Address && server.address.is_ipv6() {
            return Err(
                "the service listens only on IPv6, which has one loopback address; make it listen on \
                 127.0.0.1, or tell callers apart with another --key"
                    .into(),
            );
        }
        Ok(server)
    }

    async fn spawn(
        target: &Target,
        words: &[OsString],
        sets_clock: bool,
        timeouts: &Timeouts,
    ) -> Result<Self, String> {
        let port = target.port.map_or_else(|| free_port(target.hosts[0]), Ok)?;
        if target.port.is_some() && listening(target, port).await.is_some() {
            return Err(format!(
                "something already listens on port {port}; write {PORT} in the URL, or leave out the command \
                 to check what is there"
            ));
        }
        let mark = format!("ratetwin-{}", new_namespace());
        let clock = sets_clock.then(|| ProcessClock::for_everything(&mark)).transpose();
        let clock = clock.map_err(|error| format!("cannot make a clock for the service: {error}"))?;
        let process = Process::spawn(words, port, clock.as_ref(), &mark).map_err(|error| {
            let program = excerpt(&target.secrets.hidden(&words[0].to_string_lossy()), 200);
            format!("cannot start `{program}`: {error}; check the command after `--`")
        })?;
        let (mut stopwatch, most) =
            (Stopwatch::start(process.tree.child.id()), 2 * timeouts.timeout.max(DEFAULT_TIMEOUT));
        let (mut server, mut exited_at) =
            (Self::new((target.hosts[0], port).into(), Clock::running(clock)), None);
        server.process = Some(process);
        let cause = loop {
            if let Some(address) = listening(target, port).await {
                server.address = address;
                return Ok(server);
            }
            match server.process.as_mut().and_then(|process| process.tree.status()) {
                _ if timeouts.is_stopped() => break "it was interrupted before the service listened".into(),
                Some(status)
                    if !status.success()
                        || exited_at.get_or_insert_with(Instant::now).elapsed() > TIME_FOR_A_DAEMON =>
                {
                    break format!(
                        "the service exited ({status}) before it listened; run the command by itself to see why"
                    );
                }
                _ if stopwatch.elapsed() > most => {
                    break format!(
                        "the service did not listen on {} within {most:?}; it must take its port from PORT \
                         or from {PORT} in its command\n\
                         (if it is only slow to start, raise --timeout)",
                        server.address
                    );
                }
                _ => sleep(BETWEEN_LOOKS).await,
            }
        };
        Err(server.with_log(cause, target))
    }

    /// The process whose waits for a core do not count against a time-out.
    pub(super) fn process_id(&self) -> u32 {
        self.process.as_ref().map_or_else(std::process::id, |process| process.tree.child.id())
    }

    pub(super) fn is_working(&self) -> bool {
        is_working(&processes(self.process_id())).unwrap_or(false)
    }

    pub(super) fn begin_case(&mut self) {
        self.process.iter_mut().for_each(|process| process.log.begin_case());
    }

    pub(super) fn log(&self, target: &Target) -> String {
        self.process.as_ref().map(|process| target.secrets.hidden(&process.log.text())).unwrap_or_default()
    }

    pub(super) fn with_log(&self, message: String, target: &Target) -> String {
        with_end_of("output", message, &self.log(target))
    }

    /// After a connection has failed: how the service ended, if it no longer listens.
    pub(super) async fn death(&mut self) -> Option<String> {
        // A process that dies closes its connections one by one.
        sleep(2 * BETWEEN_LOOKS).await;
        let is_listening =
            matches!(timeout(TIME_TO_WAKE, connect(self.address, None)).await, Ok(Ok(_)) | Err(_));
        (!is_listening).then_some(())?;
        let began = Instant::now();
        while let Some(process) = self.process.as_mut().filter(|_| began.elapsed() < TIME_TO_EXIT) {
            if let Some(status) = process.tree.status() {
                return Some(format!("the service exited ({status})"));
            }
            sleep(BETWEEN_LOOKS).await;
        }
        Some("the service no longer listens".into())
    }

    /// An event loop runs the timers that are due only once something wakes it. It has done so by the time that it
    /// hangs up on a connection that ends with no request.
    async fn wake(&mut self) {
        let hang_up = async {
            let mut stream = connect(self.address, None).await?;
            stream.shutdown().await?;
            stream.read(&mut [0]).await
        };
        if self.clock.of_process().is_some() {
            let patience = if self.slow_wakes < 3 { TIME_TO_WAKE } else { BETWEEN_LOOKS / 5 };
            self.slow_wakes = if timeout(patience, hang_up).await.is_ok() { 0 } else { self.slow_wakes + 1 };
        }
    }

    /// Lets it act on a jump of its clock. With patience, that includes the threads that sleep.
    pub(super) async fn settle(&mut self, is_patient: bool) {
        let has_sleepers = is_patient && self.clock.of_process().is_some_and(ProcessClock::has_sleepers);
        self.wake().await;
        if has_sleepers {
            let began = Instant::now();
            sleep(BETWEEN_LOOKS).await;
            while self.is_working() && began.elapsed() < 10 * BETWEEN_LOOKS {
                sleep(BETWEEN_LOOKS / 10).await;
            }
        }
    }
}

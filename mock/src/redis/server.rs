//! A real `redis-server` that cannot outlive this process.

use std::io::{self, BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{self, Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, thread};

use tempfile::TempDir;

use super::clock::VirtualClock;
use super::{RedisError, cluster};

/// Runs the server until standard input ends, which it does however this process dies.
const SUPERVISOR: &str = r#"
directory=$1
shift
"$@" </dev/null 2>&1 &
server=$!
exec >/dev/null
read -r _
kill -9 "$server"
wait "$server"
unset LD_PRELOAD
rm -rf -- "$directory"
"#;

const SETTINGS: [[&str; 2]; 5] = [
    ["--bind", "127.0.0.1"],
    ["--save", ""],
    ["--appendonly", "no"],
    ["--timeout", "0"],
    ["--crash-log-enabled", "no"],
];

const START_TIMEOUT: Duration = Duration::from_secs(30);
const PORT_ATTEMPTS: u32 = 10;
const LOG_TAIL_LINES: usize = 8;

/// A plain `redis-server` from `PATH` on a free loopback port, with no persistence.
///
/// It is killed when this is dropped, and when the process dies by any signal.
#[derive(Debug)]
pub struct RedisServer {
    supervisor: Child,
    address: SocketAddr,
    _directory: TempDir,
}

impl RedisServer {
    /// Starts a server and waits until it accepts connections.
    pub fn start() -> Result<Self, RedisError> {
        Self::launch(&[], false, None).map(|(server, _)| server)
    }

    /// `redis://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Starts a server with further arguments. A clock that comes back has yet to be verified.
    ///
    /// With an address to announce, it is a cluster of one node.
    pub(super) fn launch(
        arguments: &[&str],
        with_clock: bool,
        announced: Option<SocketAddr>,
    ) -> Result<(Self, Option<VirtualClock>), RedisError> {
        let program = find_program().ok_or(RedisError::NotInstalled)?;
        let mut attempt = 1;
        loop {
            match Self::launch_once(&program, arguments, with_clock, announced) {
                // Another process can take the port between our look and the server's bind.
                Err(RedisError::DidNotStart { log })
                    if attempt < PORT_ATTEMPTS && log.contains("Failed listening") =>
                {
                    attempt += 1;
                }
                result => return result,
            }
        }
    }

    fn launch_once(
        program: &Path,
        arguments: &[&str],
        with_clock: bool,
        announced: Option<SocketAddr>,
    ) -> Result<(Self, Option<VirtualClock>), RedisError> {
        let clock = with_clock.then(VirtualClock::new).transpose()?;
        let directory = make_directory(announced.is_some())
            .map_err(|cause| RedisError::TemporaryDirectory { directory: env::temp_dir(), cause })?;
        let (address, bus) = free_addresses()?;
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", SUPERVISOR, "ratetwin-redis"])
            .arg(directory.path())
            .arg(program)
            .args(["--port", &address.port().to_string()])
            .args(SETTINGS.as_flattened())
            .args(announced.iter().flat_map(|&proxy| cluster::settings(proxy, bus.port())).flatten())
            .args(arguments)
            .current_dir(directory.path())
            // Redis refuses to start under a locale that is not installed.
            .env("LC_ALL", "C")
            .envs(clock.iter().flat_map(VirtualClock::environment))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        // A signal to our whole group, as from Ctrl-C, must leave the supervisor to clean up.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut server = Self { supervisor: command.spawn()?, address, _directory: directory };
        let log = server.supervisor.stdout.take().ok_or_else(|| io::Error::other("no pipe for the log"))?;
        await_ready(log)?;
        Ok((server, clock))
    }
}

impl Drop for RedisServer {
    fn drop(&mut self) {
        // Waiting closes the supervisor's standard input first.
        let _ = self.supervisor.wait();
    }
}

fn make_directory(is_cluster: bool) -> io::Result<TempDir> {
    let directory = tempfile::Builder::new().prefix("ratetwin-redis-").tempdir()?;
    if is_cluster {
        cluster::install(directory.path())?;
    }
    Ok(directory)
}

/// Two that differ: one for clients, and one for a cluster's bus.
fn free_addresses() -> io::Result<(SocketAddr, SocketAddr)> {
    let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let (first, second) = (bind()?, bind()?);
    Ok((first.local_addr()?, second.local_addr()?))
}

fn find_program() -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .filter_map(|folder| path::absolute(folder.join("redis-server")).ok())
        .find(|program| program.is_file())
}

/// Goes by the log, because whatever answers on the port may be someone else's.
fn await_ready(log: ChildStdout) -> Result<(), RedisError> {
    let (sender, lines) = mpsc::channel();
    // The thread reads to the end, so that the server never blocks on a full pipe.
    thread::Builder::new().name("ratetwin-redis-log".into()).spawn(move || {
        for line in BufReader::new(log).split(b'\n').map_while(Result::ok) {
            let _ = sender.send(String::from_utf8_lossy(&line).into_owned());
        }
    })?;
    let deadline = Instant::now() + START_TIMEOUT;
    let mut seen = Vec::new();
    while let Ok(line) = lines.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
        if line.contains("Ready to accept connections") {
            return Ok(());
        }
        seen.push(line);
    }
    Err(RedisError::DidNotStart { log: seen[seen.len().saturating_sub(LOG_TAIL_LINES)..].join("\n") })
}

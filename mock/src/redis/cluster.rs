//! Redis Cluster, as one real node that has every slot and gives the proxy's address as its own.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use super::clock::VirtualClock;
use super::link::Link;

/// A node that is given its slots only once it runs stays down for seconds longer.
/// Without a `shard-id`, Valkey lists no shards.
const NODES: &str = "\
0000000000000000000000000000000000000001 127.0.0.1:0@0,,shard-id=0000000000000000000000000000000000000002 \
myself,master - 0 0 1 connected 0-16383
vars currentEpoch 1 lastVoteEpoch 0
";

/// How long a new node refuses keys, by its time of day.
const START_DELAY_MS: u64 = 2_000;
const START_TIMEOUT: Duration = Duration::from_secs(30);

/// Writes the node's state in its directory.
pub(super) fn install(directory: &Path) -> io::Result<()> {
    let file = directory.join("nodes.conf");
    // The node saves a second copy as it starts, and dies without saying why if there is no room.
    fs::write(&file, [0; 16 << 10])?;
    fs::write(&file, NODES)
}

pub(super) fn settings(proxy: SocketAddr, bus_port: u16) -> [[String; 2]; 4] {
    [
        ["--cluster-enabled".into(), "yes".into()],
        ["--cluster-port".into(), bus_port.to_string()],
        ["--cluster-announce-ip".into(), proxy.ip().to_string()],
        ["--cluster-announce-port".into(), proxy.port().to_string()],
    ]
}

/// Waits until the node serves keys. A clock that it follows cuts the wait short.
pub(super) fn await_up(node: &mut Link, mut clock: Option<&mut VirtualClock>) -> io::Result<()> {
    let start = Instant::now();
    while !node.ask(&[b"CLUSTER", b"INFO"])?.text().contains("cluster_state:ok") {
        if start.elapsed() > START_TIMEOUT {
            return Err(io::Error::new(io::ErrorKind::TimedOut, "its cluster stayed down"));
        }
        if let Some(clock) = &mut clock {
            clock.set(clock.now_ms() + START_DELAY_MS)?;
        }
        thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}

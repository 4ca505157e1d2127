//! Which hash fields commands have named, inside scripts and transactions too.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::SocketAddr;

use super::command::{number, split_inline};
use super::key::Key;
use super::link::Link;

/// Hashes, each with some of its fields.
pub(super) type Named = BTreeMap<Key, BTreeSet<Vec<u8>>>;

/// What `inspect.lua` reads with. Were they counted, a field once named would be named for ever.
const READS: [&[u8]; 3] = [b"HGET", b"HGETALL", b"HPEXPIRETIME"];

pub(super) struct Monitor(Link);

impl Monitor {
    pub(super) fn start(server: SocketAddr) -> io::Result<Self> {
        let mut link = Link::connect(server)?;
        link.ask(&[b"MONITOR"])?;
        Ok(Self(link))
    }

    /// Every argument of a hash command since the last call. Those that are no fields do no harm.
    pub(super) fn take_named(&mut self) -> io::Result<Named> {
        let mut named = Named::new();
        self.0.queue(&["PING"]);
        loop {
            let words = split_inline(self.0.answer()?.bytes()).unwrap_or_default();
            match &words[..] {
                [pong] if pong == b"PONG" => return Ok(named),
                // `TIME [DATABASE CLIENT] "COMMAND" "KEY" ...`
                [_, database, _, command, key, arguments @ ..] if may_write_hash(command) => {
                    let database = database.get(1..).and_then(number).unwrap_or_default();
                    named
                        .entry(Key { database, name: key.clone() })
                        .or_default()
                        .extend(arguments.iter().cloned());
                }
                _ => {}
            }
        }
    }
}

fn may_write_hash(command: &[u8]) -> bool {
    matches!(command, [b'h' | b'H', ..]) && !READS.iter().any(|read| command.eq_ignore_ascii_case(read))
}

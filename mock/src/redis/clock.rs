//! Redis's time of day, and the proof that it follows.

use std::ffi::OsString;
use std::io;

use super::link::Link;
use crate::clock::ProcessClock;

/// `preload.c`, compiled.
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/redis.so"));

/// Redis keeps microseconds in an `i64`. This is some 280,000 years from now.
const LATEST_MS: u64 = 9_000_000_000_000_000;
const START_MS: u64 = 1_700_000_000_000;

pub(super) struct VirtualClock {
    clock: ProcessClock,
    now_ms: u64,
}

impl VirtualClock {
    pub(super) fn new() -> io::Result<Self> {
        let clock = ProcessClock::of_the_day("ratetwin-redis")?.with_library(LIBRARY)?;
        clock.stop_at(START_MS * 1_000).map(|()| Self { clock, now_ms: START_MS })
    }

    pub(super) fn environment(&self) -> [(&'static str, OsString); 2] {
        self.clock.environment()
    }

    pub(super) fn now_ms(&self) -> u64 {
        self.now_ms
    }

    pub(super) fn set(&mut self, now_ms: u64) -> io::Result<()> {
        let now_ms = now_ms.min(LATEST_MS);
        if now_ms != self.now_ms {
            self.clock.stop_at(now_ms * 1_000)?;
            self.now_ms = now_ms;
        }
        Ok(())
    }

    /// Leaves the server on the real clock.
    pub(super) fn release(self) -> io::Result<()> {
        self.clock.run(0)
    }

    /// How the server fails to follow, if it does. The moves come quickly, to catch one that caches the time.
    pub(super) fn verify(&mut self, server: &mut Link) -> io::Result<Option<String>> {
        for probe_ms in [253_402_300_000_999, START_MS, 0] {
            self.set(probe_ms)?;
            server.ask(&[b"SET", b"probe", b"1", b"PX", b"1000"])?;
            for (now_ms, exists) in [(probe_ms + 1000, 1), (probe_ms + 1001, 0)] {
                self.set(now_ms)?;
                let expires = server.ask(&[b"EXISTS", b"probe"])?.integer() == Some(exists);
                let time = server.ask(&[b"TIME"])?;
                let time: Vec<u64> =
                    time.items().iter().filter_map(|part| part.text().parse().ok()).collect();
                if time != [now_ms / 1000, now_ms % 1000 * 1000] {
                    return Ok(Some(not_followed("its TIME does not follow the clock that ratetwin sets")));
                } else if !expires {
                    return Ok(Some(not_followed("its keys do not expire by the clock that ratetwin sets")));
                }
            }
        }
        Ok(None)
    }
}

fn not_followed(symptom: &str) -> String {
    format!(
        "the redis-server on PATH keeps its own time: {symptom} through LD_PRELOAD. Put a dynamically linked \
         Redis or Valkey first on PATH, with no wrapper that drops LD_PRELOAD"
    )
}

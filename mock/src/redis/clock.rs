//! The virtual clock: a file that a preloaded library shows to Redis as the time of day.

use std::env;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::Path;

use super::link::Link;

/// `clock.c`, compiled. Empty where it cannot be.
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/clock.so"));

/// The library, from the server's directory: `LD_PRELOAD` cannot take a path with a space or a colon.
pub(super) const PRELOAD: &str = "./clock.so";

/// Redis keeps microseconds in an `i64`. This is some 280,000 years from now.
const LATEST_MS: u64 = 9_000_000_000_000_000;
const START_MS: u64 = 1_700_000_000_000;
/// As in `clock.c`.
const REAL_TIME: u64 = u64::MAX;

pub(super) struct VirtualClock {
    file: File,
    now_ms: u64,
}

impl VirtualClock {
    /// Why this build can set no server's clock, if it cannot.
    pub(super) fn unavailable() -> Option<&'static str> {
        LIBRARY.is_empty().then_some(if cfg!(target_os = "linux") {
            "ratetwin was built with no working C compiler, which it needs to set Redis's clock; \
             install one, run `cargo clean -p ratetwin-mock` and build again"
        } else {
            "Redis's clock can be set only on Linux; run ratetwin there, for instance in a container"
        })
    }

    /// Puts the library and the clock's file in the server's directory.
    pub(super) fn install(directory: &Path) -> io::Result<Self> {
        fs::write(directory.join(PRELOAD), LIBRARY)?;
        let mut clock = Self { file: File::create(directory.join("clock"))?, now_ms: 0 };
        clock.set(START_MS)?;
        Ok(clock)
    }

    pub(super) fn now_ms(&self) -> u64 {
        self.now_ms
    }

    pub(super) fn set(&mut self, now_ms: u64) -> io::Result<()> {
        let now_ms = now_ms.min(LATEST_MS);
        if now_ms != self.now_ms {
            self.write(now_ms)?;
            self.now_ms = now_ms;
        }
        Ok(())
    }

    /// Leaves the server on the real clock.
    pub(super) fn release(mut self) -> io::Result<()> {
        self.write(REAL_TIME)
    }

    fn write(&mut self, ms: u64) -> io::Result<()> {
        self.file.rewind()?;
        self.file.write_all(&ms.to_ne_bytes())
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
         Redis or Valkey first on PATH, with no wrapper that drops LD_PRELOAD; and if {} is mounted noexec, \
         set TMPDIR to a directory that is not",
        env::temp_dir().display()
    )
}

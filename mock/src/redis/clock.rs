//! The virtual clock: a file that a preloaded library shows to Redis as the time of day.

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

pub(super) struct VirtualClock {
    file: File,
    now_ms: u64,
}

impl VirtualClock {
    /// Puts the library and the clock's file in the server's directory, if this build has the library.
    pub(super) fn install(directory: &Path) -> io::Result<Option<Self>> {
        if LIBRARY.is_empty() {
            return Ok(None);
        }
        fs::write(directory.join(PRELOAD), LIBRARY)?;
        let mut clock = Self { file: File::create(directory.join("clock"))?, now_ms: 0 };
        clock.set(1_700_000_000_000)?;
        Ok(Some(clock))
    }

    pub(super) fn now_ms(&self) -> u64 {
        self.now_ms
    }

    pub(super) fn set(&mut self, now_ms: u64) -> io::Result<()> {
        let now_ms = now_ms.min(LATEST_MS);
        if now_ms != self.now_ms {
            self.file.rewind()?;
            self.file.write_all(&now_ms.to_ne_bytes())?;
            self.now_ms = now_ms;
        }
        Ok(())
    }

    /// Whether the server follows. A static binary does not, nor one whose directory is mounted `noexec`.
    pub(super) fn drives(&mut self, server: &mut Link) -> io::Result<bool> {
        for probe_ms in [253_402_300_799_999, 0] {
            self.set(probe_ms)?;
            let time = server.ask(&[b"TIME"])?;
            let parts: Vec<u64> = time.items().iter().filter_map(|part| part.text().parse().ok()).collect();
            if parts != [probe_ms / 1000, probe_ms % 1000 * 1000] {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

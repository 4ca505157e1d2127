//! Another process's clock: a shared page, which a preloaded library shows to it as the time.
//!
//! The page and the library are files in this process's memory. So they leave nothing behind, and a temporary
//! folder that is `noexec` or has a space in its name is no obstacle. This is for the harness, and no public API.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::time::SystemTime;

/// `preload.c`, compiled. Empty where it cannot be.
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/clock.so"));

/// The page's fields, as in `preload.c`.
#[derive(Clone, Copy)]
enum Field {
    Setting,
    Boot,
    Processes,
    Sleepers,
}

/// The clock of the processes that are started with its [`environment`](Self::environment). At first it is real.
#[derive(Debug)]
pub struct ProcessClock {
    page: File,
    libraries: Vec<File>,
}

/// Microseconds since the Unix epoch, by the real clock.
pub fn real_us() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as u64)
}

impl ProcessClock {
    /// Why this build can set no process's clock, if it cannot.
    pub fn unavailable() -> Option<&'static str> {
        LIBRARY.is_empty().then_some(if cfg!(target_os = "linux") {
            "ratetwin was built with no working C compiler, which it needs to set another process's clock; \
             install one, run `cargo clean -p ratetwin-mock` and build again"
        } else {
            "another process's clock can be set only on Linux; run ratetwin there, for instance in a container"
        })
    }

    /// One that sets the time of day alone, and so may go back. `name` shows in the processes' memory maps.
    pub fn of_the_day(name: &str) -> io::Result<Self> {
        let clock = Self { page: system::memory_file(name, &[0; 32])?, libraries: Vec::new() };
        clock.run(0)?;
        clock.with_library(LIBRARY)
    }

    /// One that monotonic clocks, sleeps and timed waits follow too. It must never go back.
    pub fn for_everything(name: &str) -> io::Result<Self> {
        let clock = Self::of_the_day(name)?;
        // In whole seconds, so that both clocks turn a millisecond together.
        let boot_us = (real_us() - system::monotonic_us()) / 1_000_000 * 1_000_000;
        clock.write(Field::Boot, boot_us.cast_signed()).map(|()| clock)
    }

    /// Preloads another library after the clock's.
    pub(crate) fn with_library(mut self, library: &[u8]) -> io::Result<Self> {
        self.libraries.push(system::memory_file("ratetwin.so", library)?);
        Ok(self)
    }

    /// The variables that put a process on this clock, for as long as this lives.
    pub fn environment(&self) -> [(&'static str, OsString); 2] {
        let mut preload = OsString::from(Vec::from_iter(self.libraries.iter().map(system::path)).join(" "));
        preload.extend(std::env::var_os("LD_PRELOAD").into_iter().flat_map(|own| [" ".into(), own]));
        [("LD_PRELOAD", preload), ("RATETWIN_CLOCK", system::path(&self.page).into())]
    }

    /// Stops it at so many microseconds since the Unix epoch.
    pub fn stop_at(&self, us: u64) -> io::Result<()> {
        self.write(Field::Setting, us.cast_signed())
    }

    /// Lets it run, so far ahead of the real clock.
    pub fn run(&self, ahead_us: u64) -> io::Result<()> {
        self.write(Field::Setting, !ahead_us.cast_signed())
    }

    /// Whether any process has loaded the library.
    pub fn is_loaded(&self) -> bool {
        self.read(Field::Processes).is_ok_and(|count| count > 0)
    }

    /// Whether any thread sleeps until a time on this clock. It looks every few milliseconds.
    pub fn has_sleepers(&self) -> bool {
        self.read(Field::Sleepers).is_ok_and(|count| count > 0)
    }

    fn at(&self, field: Field) -> io::Result<&File> {
        (&self.page).seek(SeekFrom::Start(8 * field as u64)).map(|_| &self.page)
    }

    fn write(&self, field: Field, value: i64) -> io::Result<()> {
        self.at(field)?.write_all(&value.to_ne_bytes())
    }

    fn read(&self, field: Field) -> io::Result<i64> {
        let mut bytes = [0; 8];
        self.at(field)?.read_exact(&mut bytes).map(|()| i64::from_ne_bytes(bytes))
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs::File;
    use std::io::{self, Write};
    use std::os::fd::AsRawFd;

    use rustix::fs::{MemfdFlags, memfd_create};
    use rustix::time::{ClockId, clock_gettime};

    pub(super) fn memory_file(name: &str, contents: &[u8]) -> io::Result<File> {
        let mut file = File::from(memfd_create(name, MemfdFlags::CLOEXEC)?);
        file.write_all(contents).map(|()| file)
    }

    pub(super) fn path(file: &File) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
    }

    pub(super) fn monotonic_us() -> u64 {
        let now = clock_gettime(ClockId::Monotonic);
        (now.tv_sec * 1_000_000 + now.tv_nsec / 1_000).cast_unsigned()
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::fs::File;
    use std::io;

    pub(super) fn memory_file(_: &str, _: &[u8]) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn path(_: &File) -> String {
        String::new()
    }

    pub(super) fn monotonic_us() -> u64 {
        0
    }
}

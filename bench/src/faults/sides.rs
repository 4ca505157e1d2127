//! The processor time that each way of testing takes to its first failure. None of them shrinks it.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use ratetwin::{Campaign, Progress, Subject};
use rustix::time::{ClockId, clock_gettime};

use super::suite::Suite;

/// One search for one store's fault. A side gives `None` once it has spent `cap`.
#[derive(Clone, Copy)]
pub(super) struct Trial<'a> {
    pub(super) store: &'a Subject,
    pub(super) seed: u64,
    pub(super) cap: Duration,
}

/// Of all this process's threads.
fn processor_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().expect("the time is not negative")
}

/// The kernel adds up another thread's time only when it stops, or at a tick. This lets it stop.
fn settled_time() -> Duration {
    thread::sleep(Duration::from_micros(500));
    processor_time()
}

impl Trial<'_> {
    /// A campaign with its default settings, whose start-up counts.
    pub(super) fn by_campaign(self) -> Option<Duration> {
        let (stop, found) = (Arc::new(AtomicBool::new(false)), Arc::new(OnceLock::new()));
        let (campaign, cap) = (Campaign::new().seed(self.seed).cases(u64::MAX), self.cap);
        let (campaign, noted) = (campaign.hints(false).stop_on(Arc::clone(&stop)), Arc::clone(&found));
        let began = settled_time();
        let listener = move |progress: Progress<'_>| {
            if let Progress::Found { .. } = progress {
                noted.get_or_init(|| settled_time() - began);
            }
            stop.fetch_or(noted.get().is_some() || processor_time() - began > cap, Ordering::Relaxed);
        };
        let report = campaign.on_progress(listener).check(self.store);
        let found = found.get().copied();
        assert!(found.is_some() || processor_time() - began > cap, "the campaign gave up\n{report}");
        found
    }

    /// The hand-written suite, whose start-up counts too.
    pub(super) fn by_suite(self) -> Option<Duration> {
        let store = self.store.__bare().expect("the store is in memory");
        let began = settled_time();
        let mut suite = Suite::new(store, self.seed).expect("the suite can drive the store");
        while processor_time() - began <= self.cap {
            if suite.run(16).is_err() {
                return Some(settled_time() - began);
            }
        }
        None
    }

    /// The fuzz target `canary_timed`, which times itself from its first input.
    pub(super) fn by_fuzzer(self, target: &Path) -> Option<Duration> {
        // It has no corpus, and leaves any artifact in its working folder.
        let folder = tempfile::tempdir().expect("a temporary folder can be made");
        let output = Command::new(target)
            .args([
                &format!("-seed={}", self.seed),
                "-len_control=0",
                "-timeout=60",
                "-print_funcs=0",
                "-verbosity=0",
            ])
            .env("RATETWIN_CANARY", self.store.name())
            .env("RATETWIN_CAP_MS", self.cap.as_millis().to_string())
            .current_dir(&folder)
            .output()
            .unwrap_or_else(|error| panic!("cannot run {}: {error}", target.display()));
        let said = String::from_utf8_lossy(&output.stdout);
        (said.trim() != "missed").then(|| {
            let micros = said.trim().parse().unwrap_or_else(|_| {
                panic!("{} gave no time:\n{}", self.store.name(), String::from_utf8_lossy(&output.stderr))
            });
            Duration::from_micros(micros)
        })
    }
}

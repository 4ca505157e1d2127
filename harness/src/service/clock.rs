//! A service's clock, which only goes forward.

use ratetwin_limiter::ManualClock;
use ratetwin_mock::clock::{ProcessClock, real_us};

use crate::scenario::PRESENT_MS;

/// A time that stands still is a little past its millisecond, or a float would often read the one before. Each
/// move adds a microsecond more, so that as in real life, no span that is measured finely is exactly a window.
const FIRST_FRACTION_US: u64 = 100;
const LAST_FRACTION_US: u64 = 900;

enum Source {
    Real,
    Process(ProcessClock),
    Manual(ManualClock),
}

enum Setting {
    StoppedAt { us: u64 },
    Running { ahead_us: u64 },
}

pub(super) struct Clock {
    source: Source,
    setting: Setting,
    started_ms: u64,
    fraction_us: u64,
}

impl Clock {
    /// That of a process, or with none the real one. It runs until it is stopped.
    pub(super) fn running(clock: Option<ProcessClock>) -> Self {
        let (source, setting) =
            (clock.map_or(Source::Real, Source::Process), Setting::Running { ahead_us: 0 });
        Self { source, setting, started_ms: real_us() / 1_000, fraction_us: FIRST_FRACTION_US }
    }

    pub(super) fn manual() -> (Self, ManualClock) {
        let (clock, setting) = (ManualClock::new(PRESENT_MS), Setting::StoppedAt { us: PRESENT_MS * 1_000 });
        (
            Self {
                source: Source::Manual(clock.clone()),
                setting,
                started_ms: PRESENT_MS,
                ..Self::running(None)
            },
            clock,
        )
    }

    pub(super) fn of_process(&self) -> Option<&ProcessClock> {
        if let Source::Process(clock) = &self.source { Some(clock) } else { None }
    }

    fn now_us(&self) -> u64 {
        match self.setting {
            Setting::StoppedAt { us } => us,
            Setting::Running { ahead_us } => real_us() + ahead_us,
        }
    }

    pub(super) fn now_ms(&self) -> u64 {
        self.now_us() / 1_000
    }

    pub(super) fn elapsed_ms(&self) -> u64 {
        self.now_ms().saturating_sub(self.started_ms)
    }

    pub(super) fn is_stopped(&self) -> bool {
        matches!(self.setting, Setting::StoppedAt { .. })
    }

    /// Moves it to a later time, where it stands still if it did before.
    pub(super) fn jump_to(&mut self, ms: u64) {
        self.fraction_us = (self.fraction_us + 1).min(LAST_FRACTION_US);
        self.set(match self.setting {
            Setting::StoppedAt { .. } => Setting::StoppedAt { us: ms * 1_000 + self.fraction_us },
            Setting::Running { ahead_us } => {
                Setting::Running { ahead_us: ahead_us.max((ms * 1_000).saturating_sub(real_us())) }
            }
        });
    }

    /// Stops it a little later, at a time that no process can have seen yet.
    pub(super) fn stop_after(&mut self, ms: u64) {
        self.fraction_us = FIRST_FRACTION_US;
        self.set(Setting::StoppedAt { us: (self.now_ms() + ms) * 1_000 + self.fraction_us });
    }

    /// Lets a process's clock run on from where it stands. False if it was running, or cannot.
    pub(super) fn run(&mut self) -> bool {
        let can_run = self.is_stopped() && self.of_process().is_some();
        if can_run {
            self.set(Setting::Running { ahead_us: self.now_us().saturating_sub(real_us()) });
        }
        can_run
    }

    fn set(&mut self, setting: Setting) {
        const WRITABLE: &str = "the page is in memory, and has been written before";
        match (&self.source, &setting) {
            (Source::Process(clock), &Setting::StoppedAt { us }) => clock.stop_at(us).expect(WRITABLE),
            (Source::Process(clock), &Setting::Running { ahead_us }) => clock.run(ahead_us).expect(WRITABLE),
            (Source::Manual(clock), &Setting::StoppedAt { us }) => clock.set(us / 1_000),
            _ => unreachable!("the real clock is never set, and a manual one never runs"),
        }
        self.setting = setting;
    }
}

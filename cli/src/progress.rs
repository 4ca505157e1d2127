//! Telling how a campaign is getting on, on standard error: a bar on a terminal, and plain lines elsewhere.

use std::io::{IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use ratetwin::Progress;

/// A log gets its first line soon, so that it shows life, and then few.
const FIRST_LINE_AFTER: Duration = Duration::from_secs(2);
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const WAIT_WORTH_A_LINE: Duration = Duration::from_secs(10);
const BAR_STEPS: u64 = 1_000;
const NAME_CHARS: usize = 40;

pub(crate) struct Meter {
    is_terminal: bool,
    state: Mutex<State>,
}

struct State {
    bar: Option<ProgressBar>,
    last_line: Instant,
    silence: Duration,
}

impl State {
    fn new() -> Self {
        Self { bar: None, last_line: Instant::now(), silence: FIRST_LINE_AFTER }
    }
}

impl Meter {
    pub(crate) fn new() -> Self {
        let is_dumb = std::env::var_os("TERM").map_or(cfg!(unix), |term| term == "dumb");
        Self { is_terminal: std::io::stderr().is_terminal() && !is_dumb, state: Mutex::new(State::new()) }
    }

    pub(crate) fn tell(&self, progress: Progress<'_>) {
        match progress {
            Progress::Searching { subject, cases, elapsed, spent, .. } => {
                self.update(subject, &searching(cases, elapsed, spent), Some(spent));
            }
            Progress::Waiting { subject, time, .. } if time >= WAIT_WORTH_A_LINE => {
                line(
                    subject,
                    &format!("its clock is real, so its windows take about {} s to wait out", time.as_secs()),
                );
            }
            Progress::Found { subject, rule, cases, calls, .. } => {
                self.clear();
                let (cases, calls) = (HumanCount(cases), counted(calls, "call", "calls"));
                line(subject, &format!("case {cases} broke \"{rule}\"; shrinking its {calls}"));
            }
            Progress::Shrinking { subject, calls, tries, .. } => {
                let (calls, tries) = (counted(calls, "call", "calls"), counted(tries, "try", "tries"));
                self.update(subject, &format!("shrinking, {calls} after {tries}"), None);
            }
            _ => {}
        }
    }

    /// Takes the bar off the screen, as must be done before anything else is printed.
    pub(crate) fn clear(&self) {
        if let Some(bar) = std::mem::replace(&mut *self.state(), State::new()).bar {
            bar.finish_and_clear();
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `spent` is `None` for work whose end is not known.
    fn update(&self, subject: &str, message: &str, spent: Option<f64>) {
        let mut state = self.state();
        if self.is_terminal {
            let bar = state.bar.get_or_insert_with(|| ProgressBar::new(BAR_STEPS));
            bar.set_style(style(spent.is_some()));
            bar.update(|drawn| drawn.set_pos((spent.unwrap_or(0.0) * BAR_STEPS as f64) as u64));
            bar.set_prefix(name(subject));
            bar.set_message(message.to_owned());
        } else if state.last_line.elapsed() >= state.silence {
            line(subject, message);
            (state.last_line, state.silence) = (Instant::now(), (state.silence * 2).min(LONGEST_SILENCE));
        }
    }
}

fn style(has_end: bool) -> ProgressStyle {
    let has_colour = anstream::AutoStream::choice(&std::io::stderr()) != anstream::ColorChoice::Never;
    let template = match (has_end, has_colour) {
        (true, true) => "{prefix:.bold} {bar:20.cyan/dim} {wide_msg}",
        (true, false) => "{prefix} {bar:20} {wide_msg}",
        (false, true) => "{prefix:.bold} {spinner:.cyan} {wide_msg}",
        (false, false) => "{prefix} {spinner} {wide_msg}",
    };
    ProgressStyle::with_template(template).expect("the templates are valid")
}

fn line(subject: &str, message: &str) {
    let _ = writeln!(std::io::stderr(), "{}: {message}", name(subject));
}

/// An adapter chooses its own name, which must not get to steer the terminal.
fn name(subject: &str) -> String {
    subject.chars().take(NAME_CHARS).collect::<String>().escape_debug().to_string()
}

fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{} {}", HumanCount(count), if count == 1 { one } else { many })
}

fn searching(cases: u64, elapsed: Duration, spent: f64) -> String {
    let seconds = elapsed.as_secs_f64().max(0.001);
    let rate = HumanCount((cases as f64 / seconds).round() as u64);
    let progress = format!("{}, {rate} a second", counted(cases, "case", "cases"));
    match Duration::try_from_secs_f64((seconds * (1.0 - spent) / spent).ceil()).map(|left| left.as_secs()) {
        Ok(left @ ..120) => format!("{progress}, {left} s left"),
        Ok(left @ ..7_200) => format!("{progress}, {} min left", left / 60),
        Ok(left @ ..8_640_000) => format!("{progress}, {} h left", left / 3_600),
        _ => progress,
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::searching;

    #[test]
    fn the_time_left_follows_from_the_share_spent() {
        let after_4_s = |spent| searching(10_000, Duration::from_secs(4), spent);
        assert_eq!(after_4_s(0.25), "10,000 cases, 2,500 a second, 12 s left");
        assert_eq!(after_4_s(0.01), "10,000 cases, 2,500 a second, 6 min left");
        assert_eq!(after_4_s(0.0), "10,000 cases, 2,500 a second");
    }
}

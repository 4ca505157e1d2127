//! Whole cases for a subject that takes one limit, where a wrong count shows only once a key has spent it.

use fastrand::Rng;
use ratetwin_reference::model::Settings;

use super::time::PERIODS;
use crate::info::SubjectInfo;
use crate::scenario::{END_OF_TIME_MS, Flood, Op, Scenario, Step};
use crate::twin::Limit;

/// More requests at once than this would only test the server's backlog.
const MOST_RACERS: u64 = 16;
const MOST_POLLS: u64 = 1_200;
const LONGEST_GAP_MS: u64 = 1 << 32;
const MOST_GAP_CALLS: u64 = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Script {
    /// One key far past its limit, on one connection.
    Opening,
    /// The same, on a new connection for each hit.
    Connections,
    /// A key that has spent its limit, and others like it that have not.
    Neighbours,
    /// A burst that is spaced by more than the slack, so that its last hit is no tie.
    Spaced,
    /// Hits that race for what a key has left.
    Race,
    /// A burst on each of many new keys, one after another. In real time, a window's end could explain any one.
    NewKeys,
    /// The same with the end of each burst racing.
    NewKeysRacing,
    /// So many other keys between two bursts on one.
    Flood(u32),
    /// Bursts with a rest between them.
    Rest,
    /// A client that comes back each time that it is told to.
    Obey,
    /// Several bursts within a window.
    Bursts,
    /// Hits at twice the rate, for as long as it takes to tell the rate.
    Poll,
    /// A burst, and then hits that are few, but never a window apart.
    Trickle,
    /// One hit, a rest, and a burst far past the limit.
    Idle,
    /// A burst after each of the silences that calendars, timers and narrow numbers get wrong.
    Gaps,
}

struct Writer<'a> {
    info: &'a SubjectInfo,
    scenario: Scenario,
    settings: Settings,
    now: u64,
    /// One more hit than any key may make at once.
    over: u64,
}

impl Script {
    /// Its last call is `span_ms` after its first at most.
    pub(super) fn write(self, info: &SubjectInfo, span_ms: u64, rng: &mut Rng) -> Scenario {
        let scenario = Scenario { steps: Vec::new(), ..info.ordinary_scenario() };
        let settings = *Limit::of(info, &scenario, None).twin.settings();
        let (over, now) = (settings.limit.max(settings.bucket_size) + 1, rng.u64(..settings.window_ms));
        let now = if self == Self::Opening { 0 } else { now };
        let mut writer = Writer { info, scenario, settings, now, over };
        writer.write(self, span_ms, rng);
        let (mut scenario, mut narrowed) = (writer.scenario, info.clone());
        narrowed.profile = narrowed.profile.span_max_ms(span_ms).time_max_ms(END_OF_TIME_MS);
        narrowed.conform(&mut scenario);
        scenario
    }
}

impl Writer<'_> {
    fn write(&mut self, script: Script, span_ms: u64, rng: &mut Rng) {
        let (Settings { window_ms, limit, .. }, over) = (self.settings, self.over);
        let most = self.info.largest_case.map_or(u64::MAX, u64::from);
        match script {
            Script::Opening => _ = self.hits("a", 2 * over),
            Script::Connections => (0..2 * over.min(64)).for_each(|nth| {
                let times = over.div_ceil(over.min(64));
                self.hits("a", times).client = (nth % 2) as u8;
            }),
            Script::Neighbours => {
                let long = "0123456789abcdefghijklmnopqrstu";
                for pair in [["a", "b"], ["k1", "k10"], [&format!("{long}a"), &format!("{long}b")]] {
                    self.hits(pair[0], over);
                    self.hits(pair[1], 1);
                    self.hits(pair[0], 1);
                }
            }
            Script::Spaced => self.spaced("a"),
            Script::Race => ["a", "b", "c"].into_iter().for_each(|key| self.race(key, rng)),
            Script::NewKeys | Script::NewKeysRacing => {
                for key in (0..(600 / over).clamp(10, 24)).map(|nth| format!("k{nth}")) {
                    if script == Script::NewKeys { _ = self.hits(&key, over) } else { self.race(&key, rng) }
                }
            }
            Script::Flood(keys) => {
                self.hits("a", over);
                let keys = u64::from(keys).clamp(1, most.max(1)) as u32;
                self.hits("k", 1).flood = Some(Flood { keys, from: 0, scatter: false });
                self.hits("a", over);
            }
            Script::Rest => {
                let rest_ms = self.info.rest_ms() + window_ms / 16;
                self.hits("a", over);
                self.now += rest_ms;
                self.spaced("a");
                self.hits("a", over);
                self.now += rest_ms;
                self.hits("a", over);
            }
            Script::Obey => {
                for _ in 0..(span_ms / self.info.rest_ms()).clamp(1, 3) {
                    self.hits("a", over);
                    self.now += [0, rng.u64(..=window_ms / limit), rng.u64(..=window_ms / 2)][rng.usize(..3)];
                    self.hits("a", 1);
                    self.hits("a", 1).obeys_wait = true;
                }
            }
            Script::Bursts => {
                let gap_ms = (window_ms - window_ms / 16) / rng.u64(2..=4);
                for _ in 0..rng.u32(3..=6) {
                    self.hits("a", over);
                    self.now += gap_ms;
                }
            }
            Script::Trickle => {
                let every_ms =
                    ((self.info.rest_ms() + window_ms / 8) / 3).min(window_ms - window_ms / 8).max(1);
                self.hits("a", over);
                self.now += every_ms;
                self.hits("a", (span_ms / every_ms).clamp(1, 40)).every_ms = every_ms;
            }
            Script::Idle => {
                self.hits("a", 1);
                self.now += (self.info.rest_ms() + window_ms / 4).max(span_ms / 2);
                self.hits("a", 2 * over);
            }
            Script::Gaps => {
                for gap_ms in PERIODS
                    .iter()
                    .filter(|&&ms| ms <= LONGEST_GAP_MS)
                    .take((MOST_GAP_CALLS / over).max(2) as usize)
                {
                    self.hits("a", over);
                    self.now += gap_ms;
                }
                self.hits("a", over);
            }
            Script::Poll => {
                let every_ms = (window_ms / limit / 2).max(1);
                let polls = (2 * limit * (over + 2)).min(MOST_POLLS).min(most).min(span_ms / every_ms);
                self.hits("a", over);
                self.hits("a", polls.max(1)).every_ms = every_ms;
            }
        }
    }

    fn hits(&mut self, key: &str, times: u64) -> &mut Step {
        self.scenario
            .steps
            .push_mut(Step { times: times as u32, ..Step::new(Op::Hit, &key.into(), self.now) })
    }

    fn spacing_ms(&self) -> u64 {
        u64::from(self.settings.clock_slack_ms) + 1
    }

    /// Only the hits about the smaller of the limit and the bucket's size need the spacing.
    fn spaced(&mut self, key: &str) {
        let at_once = self.settings.limit.min(self.settings.bucket_size).saturating_sub(2);
        if at_once > 0 {
            self.hits(key, at_once);
        }
        let every_ms = self.spacing_ms();
        self.now += every_ms;
        self.hits(key, 4).every_ms = every_ms;
        self.now += 3 * every_ms;
    }

    fn race(&mut self, key: &str, rng: &mut Rng) {
        let spent = (self.over - 1).saturating_sub(rng.u64(1..=MOST_RACERS / 2));
        if spent > 0 {
            self.hits(key, spent);
        }
        for racer in 0..(2 * self.over).min(MOST_RACERS) {
            self.hits(key, 1).overlap = racer > 0;
        }
    }
}

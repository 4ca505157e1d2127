//! The motif that goes through what can befall one key on DynamoDB, and what can come next.
//!
//! An episode has a key of its own: a [`Standing`], then a [`Trouble`], then a [`Sequel`]. Each round
//! takes up the list of all such triples where the last one left off.

use std::sync::Arc;

use ratetwin_limiter::Window;
use ratetwin_mock::{Access, Exception, Fault, Malformation, Reason, Shortage, Status};

use super::dice::Dice;
use super::draft::Draft;
use crate::Ability;
use crate::info::{Backend, SubjectInfo};
use crate::scenario::{Caps, Injection, Step};

/// How long a flood-aware subject remembers what it reads.
const MEMORY_MS: u64 = 5_000;
/// Leaves time for the reads within the usual deadline.
const SLOW_MS: u64 = 1_500;
const CALLS_AN_EPISODE: u32 = 4;

/// Where the key stands when the trouble comes.
#[derive(Clone, Copy)]
struct Standing {
    /// The caps of a shorter and a longer window. 0 is none.
    caps: [u32; 2],
    /// Whether the key has made an attempt.
    is_counted: bool,
    /// How many of the troubled call's writes go through first.
    skip: u32,
}

/// A store has one window, and so only the first two.
const STANDINGS: [Standing; 6] = [
    Standing { caps: [1, 0], is_counted: true, skip: 0 },
    Standing { caps: [1, 0], is_counted: false, skip: 0 },
    Standing { caps: [9, 1], is_counted: true, skip: 0 },
    Standing { caps: [2, 9], is_counted: true, skip: 1 },
    Standing { caps: [9, 1], is_counted: true, skip: 1 },
    Standing { caps: [1, 1], is_counted: true, skip: 0 },
];

#[derive(Clone, Copy)]
enum Trouble {
    Nothing,
    /// A key-range throttle of the write, and what the reads after it meet.
    Hot(Read),
    /// The same for two calls at once.
    HotRace(Read, Read),
    OtherThrottle,
    ForcedFailure,
    Malformed,
}

#[derive(Clone, Copy)]
enum Read {
    Answered,
    /// The first reply takes so many milliseconds.
    Slow(u64),
    Hot,
    OtherThrottle,
    Failed,
}

#[derive(Clone, Copy, PartialEq)]
enum Sequel {
    Same,
    OtherKey,
    HigherCaps,
    /// The clock steps back, and then runs on for longer than a memory lasts.
    StepBack,
    NextWindow,
    /// A key-range throttle: at once, as a memory is about to end, and just after.
    Hot,
    HotInTime,
    HotTooLate,
    OtherClient,
}

fn troubles(info: &SubjectInfo) -> Vec<Trouble> {
    let (reads, late_ms) = (info.profile.flood_aware, info.late_ms().min(MEMORY_MS + 1));
    // An SDK on real timers backs off from throttles for real seconds.
    let throttles = reads || info.has_virtual_timers();
    let races = reads && info.can(Ability::Burst);
    fitting([
        (Trouble::Hot(Read::Answered), throttles),
        (Trouble::HotRace(Read::Answered, Read::OtherThrottle), races),
        (Trouble::OtherThrottle, throttles),
        (Trouble::Malformed, true),
        (Trouble::ForcedFailure, info.takes_forced_failures()),
        (Trouble::Hot(Read::Hot), reads),
        (Trouble::Hot(Read::OtherThrottle), reads),
        (Trouble::Hot(Read::Slow(SLOW_MS.min(late_ms))), reads && late_ms > 0),
        (Trouble::Hot(Read::Slow(late_ms)), reads && late_ms > SLOW_MS),
        (Trouble::Hot(Read::Failed), reads),
        (Trouble::HotRace(Read::Hot, Read::Answered), races),
        (Trouble::Nothing, true),
    ])
}

fn sequels(info: &SubjectInfo) -> Vec<Sequel> {
    let (moves, remembers) = (!info.profile.real_clock, info.profile.flood_aware);
    fitting([
        (Sequel::Same, true),
        (Sequel::OtherKey, true),
        (Sequel::HigherCaps, info.can(Ability::Policy)),
        (Sequel::StepBack, moves && remembers && info.profile.backward),
        (Sequel::NextWindow, moves),
        (Sequel::Hot, remembers),
        (Sequel::HotInTime, moves && remembers),
        (Sequel::HotTooLate, moves && remembers),
        (Sequel::OtherClient, info.can(Ability::Clients)),
    ])
}

fn fitting<T>(choices: impl IntoIterator<Item = (T, bool)>) -> Vec<T> {
    choices.into_iter().filter_map(|(choice, fits)| fits.then_some(choice)).collect()
}

fn throttle(dice: &mut Dice<'_>, access: Access, on_key_range: bool) -> Fault {
    let (hot, other) = (Shortage::KeyRange, dice.pick(&Shortage::ALL[1..]));
    let lists: [&[Shortage]; 2] = if on_key_range { [&[hot], &[other, hot]] } else { [&[], &[other]] };
    let reasons = dice.pick(&lists).iter().map(|&shortage| Reason::table(access, shortage)).collect();
    Fault::Throttle { exception: dice.pick(Exception::ALL), reasons }
}

/// It lasts, so that a retry meets it too.
fn lasting(dice: &mut Dice<'_>, access: Access, skip: u32, on_key_range: bool) -> Injection {
    Injection { on: Some(access), skip, count: None, fault: throttle(dice, access, on_key_range) }
}

fn hot_partition(dice: &mut Dice<'_>, skip: u32, read: Read) -> Vec<Injection> {
    let once = |fault| Some(Injection::once(Some(Access::Read), 0, fault));
    let on_reads = match read {
        Read::Answered => None,
        Read::Slow(ms) => once(Fault::SlowReply { ms }),
        Read::Hot => Some(lasting(dice, Access::Read, 0, true)),
        Read::OtherThrottle => Some(lasting(dice, Access::Read, 0, false)),
        Read::Failed => once(Fault::ServerError { status: Status::Internal, applied: false }),
    };
    std::iter::once(lasting(dice, Access::Write, skip, true)).chain(on_reads).collect()
}

fn raised(caps: Caps) -> Caps {
    let mut raised = caps;
    caps.written().for_each(|(window, cap)| raised.set(window, Some(cap + 1)));
    raised
}

impl Draft<'_> {
    pub(super) fn throttle_sweep(&mut self, dice: &mut Dice<'_>, calls: u32, round: u64) {
        if self.info.backend != Some(Backend::DynamoDb) {
            return;
        }
        let remembers = self.info.profile.flood_aware;
        let windows = [
            dice.pick(&[Window::PerMin, Window::PerMin, Window::Per10Min, Window::PerHour]),
            dice.pick(&[Window::PerDay, Window::PerWeek, Window::PerMonth]),
        ];
        let mut details = fastrand::Rng::with_seed(dice.up_to(u32::MAX.into()));
        let (troubles, sequels) = (troubles(self.info), sequels(self.info));
        let standings = &STANDINGS[..if self.mix.policies.is_empty() { 2 } else { STANDINGS.len() }];
        let episodes = u64::from(calls.div_ceil(CALLS_AN_EPISODE * if remembers { 1 } else { 4 }));

        self.set_limit(1);
        // Skew would spoil each aim, and cannot go with a step back.
        self.scenario.skew_ms.clear();
        let window_ms = self.mix.policies.first().map_or(self.scenario.window_ms, |_| windows[0].length_ms());
        let needed_ms = (3 * window_ms + 4 * MEMORY_MS).saturating_mul(episodes + 1);
        self.now = self.now.min(self.horizon().saturating_sub(needed_ms));

        for (nth, number) in (round * episodes..(round + 1) * episodes).enumerate() {
            // The sequels are staggered, so that every round has each trouble and each sequel.
            let (lap, trouble) = (number as usize / troubles.len(), number as usize % troubles.len());
            let sequel = sequels[(lap + trouble) % sequels.len()];
            // A key at its cap shows the most, so it meets every pair first. Then the others take turns.
            let standing = match lap / sequels.len() % standings.len() {
                0 => standings[0],
                pass => standings[1 + (pass - 1 + lap % sequels.len()) % (standings.len() - 1)],
            };
            if let Some(policy) = self.mix.policies.first_mut() {
                *policy = Caps::default();
                for (window, cap) in windows.into_iter().zip(standing.caps) {
                    policy.set(window, Some(cap).filter(|&cap| cap > 0));
                }
            }
            let bytes = [(); 16].map(|()| details.u8(..));
            let key = Arc::from(format!("k{nth}"));
            self.episode(&mut Dice::new(&bytes), &key, standing, troubles[trouble], sequel);
        }
        // With no memory to test, the rest of the case goes to a slow request on a slow clock.
        if !remembers && self.info.late_ms() > 0 {
            self.add_straddle(dice);
        }
    }

    fn episode(
        &mut self,
        dice: &mut Dice<'_>,
        key: &Arc<str>,
        standing: Standing,
        trouble: Trouble,
        sequel: Sequel,
    ) {
        self.now = self.end_of_new_window().unwrap_or(self.now);
        let end = self.end_of_new_window().unwrap_or(self.now);
        if standing.is_counted {
            self.push(self.attempt(key));
        }
        // What is remembered outlasts the window, or else the whole episode fits in it.
        let lead_ms = if sequel == Sequel::NextWindow { MEMORY_MS / 2 } else { 4 * MEMORY_MS };
        self.now = self.now.max(end.saturating_sub(lead_ms));
        let late_ms = self.add_episode_trouble(dice, key, standing.skip, trouble);

        let (plain, rounding_ms) = (self.attempt(key), self.info.profile.reset_slack_ms.min(1_000));
        let hot = Step { faults: vec![lasting(dice, Access::Write, standing.skip, true)], ..plain.clone() };
        let (in_time_ms, too_late_ms) = (MEMORY_MS - rounding_ms - 1, MEMORY_MS + rounding_ms + 1);
        let (step, wait_ms) = match sequel {
            Sequel::Same => (plain, 0),
            Sequel::OtherKey => (self.attempt(&format!("{key}n").into()), 0),
            Sequel::HigherCaps => (Step { policy: plain.policy.map(raised), ..plain }, 0),
            Sequel::OtherClient => (Step { client: 1, ..plain }, 0),
            Sequel::NextWindow => (plain, end.saturating_sub(self.now) + 1),
            Sequel::Hot => (hot, 0),
            Sequel::HotInTime => (hot, late_ms + in_time_ms),
            Sequel::HotTooLate => (hot, late_ms + too_late_ms),
            Sequel::StepBack => {
                self.push(Step { at: self.now.saturating_sub(MEMORY_MS), ..plain.clone() });
                (plain, too_late_ms)
            }
        };
        self.push(Step { at: (self.now + wait_ms).min(self.horizon()).max(self.now), ..step });
    }

    /// Gives the time that the trouble takes.
    fn add_episode_trouble(
        &mut self,
        dice: &mut Dice<'_>,
        key: &Arc<str>,
        skip: u32,
        trouble: Trouble,
    ) -> u64 {
        let once = |fault| vec![Injection::once(Some(Access::Write), skip, fault)];
        let calls = match trouble {
            Trouble::Nothing => vec![Vec::new()],
            Trouble::Hot(read) => vec![hot_partition(dice, skip, read)],
            Trouble::HotRace(first, second) => {
                vec![hot_partition(dice, skip, first), hot_partition(dice, skip, second)]
            }
            Trouble::OtherThrottle => vec![vec![lasting(dice, Access::Write, skip, false)]],
            Trouble::ForcedFailure => vec![once(Fault::ConditionFails)],
            Trouble::Malformed => {
                let kinds = [Malformation::Negative, Malformation::Fraction, Malformation::Text];
                vec![once(Fault::Malformed(dice.pick(&kinds)))]
            }
        };
        let mut late_ms = 0;
        for (nth, faults) in calls.into_iter().enumerate() {
            let step = Step { faults, overlap: nth > 0, ..self.attempt(key) };
            late_ms += self.info.lateness_ms(&step);
            self.push(step);
        }
        late_ms
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generate::Generator;
    use crate::info::Driver;

    /// How many throttles the sweep scripts for an adapter in its first round.
    fn throttles(flood_aware: bool) -> usize {
        let mut info = SubjectInfo::new("test", Driver::Adapter);
        (info.backend, info.profile.flood_aware) = (Some(Backend::DynamoDb), flood_aware);
        let steps = Generator::new(info, None).case(1, 5).steps;
        let swept = Vec::from_iter(steps.iter().filter(|step| step.key_text().starts_with('k')));
        assert!(swept.len() > 8);
        swept
            .iter()
            .flat_map(|step| &step.faults)
            .filter(|it| matches!(it.fault, Fault::Throttle { .. }))
            .count()
    }

    #[test]
    fn a_subject_on_real_timers_is_throttled_only_if_it_is_flood_aware() {
        assert_eq!(throttles(false), 0);
        assert!(throttles(true) > 8);
    }
}

//! The limits, sizes, times and keys that a subject takes: checking a scenario against them, and bringing one within them.

use std::ops::RangeInclusive;
use std::sync::Arc;

use ratetwin_limiter::Window;

use super::fit::require;
use super::{Pinned, SubjectInfo};
use crate::scenario::{
    Caps, DEFAULT_WINDOW_MS, MAX_AMOUNT, MAX_WINDOW_MS, Op, PRESENT_MS, Scenario, Step, horizon, stable_hash,
};
use crate::{Ability, KeyKind};

const PLAIN_KEY_BYTES: usize = 32;
/// A flood adds up to this much to its key.
const FLOOD_NUMBER_BYTES: usize = 16;

impl SubjectInfo {
    /// One plain attempt, under settings that any store takes.
    pub(crate) fn ordinary_scenario(&self) -> Scenario {
        let mut step = Step::new(self.attempt(), &"a".into(), PRESENT_MS);
        step.policy = (step.op == Op::Check).then(Caps::default);
        step.policy.iter_mut().for_each(|caps| caps.set(Window::PerMin, Some(5)));
        let window_ms = self.profile.nearest_window(DEFAULT_WINDOW_MS).unwrap_or(DEFAULT_WINDOW_MS);
        let mut scenario = Scenario::new(window_ms, 5, vec![step]);
        self.conform(&mut scenario);
        scenario
    }

    /// The same calls in the present day, if they are in the early days and the subject takes that.
    pub(crate) fn at_present(&self, scenario: &Scenario) -> Option<Scenario> {
        scenario.at_present().filter(|moved| self.takes_times(moved))
    }

    pub(crate) fn limits(&self) -> RangeInclusive<u64> {
        let size_max = if self.can(Ability::BucketSize) { MAX_AMOUNT } else { self.profile.bucket_size_max };
        self.profile.limit_min..=self.profile.limit_max.min(size_max).min(MAX_AMOUNT)
    }

    pub(crate) fn nearest_limit(&self, wanted: u64) -> u64 {
        wanted.max(*self.limits().start()).min(*self.limits().end())
    }

    /// Makes the scenario one that the subject takes, and changes nothing in one that already is.
    pub(crate) fn conform(&self, scenario: &mut Scenario) {
        self.conform_settings(scenario);
        if self.profile.keys != KeyKind::Any {
            scenario.steps.iter_mut().for_each(|step| conform_key(step, self.profile.keys));
        }
        let mut only = None;
        for caps in scenario.steps.iter_mut().filter_map(|step| step.policy.as_mut()) {
            if !self.profile.is_fixed_window() {
                *caps = *only.get_or_insert(*caps);
            }
            caps.enforced().for_each(|(window, cap)| caps.set(window, Some(self.nearest_limit(cap) as u32)));
        }
        if !self.takes_times(scenario) {
            self.conform_times(scenario);
        }
    }

    pub(crate) fn conform_settings(&self, scenario: &mut Scenario) {
        if self.can(Ability::Policy) {
            return;
        }
        if let Some(Pinned { bucket_size, block_ms }) = self.pinned {
            (scenario.limit, scenario.window_ms) = (self.profile.limit_min, self.profile.window_min_ms);
            return (scenario.bucket_size, scenario.block_ms) = (bucket_size, block_ms);
        }
        let (profile, has_size) = (&self.profile, self.can(Ability::BucketSize));
        let fill_max_ms = profile.fill_max_ms.unwrap_or(u64::MAX).min(MAX_WINDOW_MS);
        scenario.limit = self.nearest_limit(scenario.limit);
        let longest_ms = fill_max_ms.saturating_mul(if has_size { scenario.limit } else { 1 });
        if scenario.window_ms > longest_ms {
            let step_ms = profile.window_step_ms.max(1);
            scenario.window_ms =
                profile.nearest_window(longest_ms - longest_ms % step_ms).unwrap_or(longest_ms);
        }
        if has_size {
            scenario.limit = self.nearest_limit(scenario.limit.max(scenario.window_ms.div_ceil(fill_max_ms)));
            let fitting =
                u128::from(fill_max_ms) * u128::from(scenario.limit) / u128::from(scenario.window_ms);
            let size = scenario.bucket_size().min(profile.bucket_size_max);
            scenario.bucket_size = Some(u128::from(size).min(fitting).max(1) as u64);
        }
        if self.can(Ability::Block) {
            scenario.block_ms = profile.nearest_window(scenario.block_ms());
        }
    }

    /// The times that a scenario's steps may have, and how far apart, leaving room for its clocks to differ.
    fn times(&self, scenario: &Scenario) -> (RangeInclusive<u64>, u64) {
        let (profile, skew_ms) = (&self.profile, scenario.skew_spread_ms());
        let first = if profile.time_min_ms == 0 { 0 } else { profile.time_min_ms + skew_ms };
        (first..=profile.time_max_ms.saturating_sub(skew_ms), profile.span_max_ms.saturating_sub(skew_ms))
    }

    /// The last time for a call in this scenario, if its first is at `start`.
    pub(crate) fn last_time(&self, scenario: &Scenario, start: u64) -> u64 {
        let (times, span_ms) = self.times(scenario);
        start.saturating_add(span_ms).min(*times.end())
    }

    fn takes_times(&self, scenario: &Scenario) -> bool {
        let (times, span_ms) = self.times(scenario);
        let widen = |(first, last): (u64, u64), step: &Step| (first.min(step.at), last.max(step.last_at()));
        let (first, last) = scenario.steps.iter().fold((scenario.start(), 0), widen);
        self.profile.real_clock
            || (times.contains(&first) && times.contains(&last) && last - first <= span_ms)
    }

    /// Moves the first step into range and the rest with it, and drops those that are still outside.
    fn conform_times(&self, scenario: &mut Scenario) {
        if self.times(scenario).0.is_empty() {
            scenario.skew_ms.clear();
        }
        let ((times, span_ms), was, window_ms) = (self.times(scenario), scenario.start(), scenario.window_ms);
        let longest_ms = window_ms.max(Window::PerMonth.length_ms());
        let times = *times.start()..=horizon(longest_ms).min(*times.end());
        let moved = (times.start().next_multiple_of(window_ms) + was % window_ms).min(*times.end());
        let start = if times.contains(&was) { was } else { moved };
        let (mut first, mut last, mut is_joined) = (start, start, true);
        scenario.steps.retain_mut(|step| {
            let Some(at) = (step.at + start).checked_sub(was) else { return false };
            let fits = |end: u64| {
                times.contains(&at) && times.contains(&end) && end.max(last) - at.min(first) <= span_ms
            };
            step.at = at;
            step.every_ms = if fits(step.last_at()) { step.every_ms } else { 0 };
            let is_kept = fits(at);
            step.overlap &= is_joined;
            is_joined = is_kept || step.overlap;
            if is_kept {
                (first, last) = (first.min(at), last.max(step.last_at()));
            }
            is_kept
        });
        if scenario.has_clock_before_epoch() {
            scenario.skew_ms.clear();
        }
    }
}

fn room_for_key(step: &Step) -> usize {
    PLAIN_KEY_BYTES - if step.flood.is_some() { FLOOD_NUMBER_BYTES } else { 0 }
}

fn is_plain(byte: &u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit()
}

fn has_plain_key(step: &Step) -> bool {
    step.key.as_ref().is_none_or(|key| {
        (1..=room_for_key(step)).contains(&key.len()) && key.as_bytes().iter().all(is_plain)
    })
}

fn conform_key(step: &mut Step, kind: KeyKind) {
    if kind == KeyKind::One && step.key.is_some() {
        (step.key, step.times, step.flood) = (Some("a".into()), step.calls() as u32, None);
    } else if !has_plain_key(step) {
        // Keys that were alike stay so, and the hash keeps them apart.
        let kept = step.key_text().bytes().filter(is_plain).take(room_for_key(step) - 8).map(char::from);
        step.key = Some(Arc::from(format!(
            "{}{:08x}",
            String::from_iter(kept),
            stable_hash(step.key_text()) as u32
        )));
    }
}

impl Scenario {
    pub(super) fn keeps_to_ranges(&self, info: &SubjectInfo) -> Result<(), &'static str> {
        let (profile, steps) = (&info.profile, || self.steps.iter());
        let has_policy = info.can(Ability::Policy);
        let mut limits = steps()
            .flat_map(|step| step.caps().enforced())
            .map(|(_, cap)| cap)
            .chain((!has_policy).then_some(self.limit));
        require(
            limits.all(|limit| info.limits().contains(&limit)),
            "a limit is outside its `limit_min`, `limit_max` or `bucket_size_max`",
        )?;
        require(
            self.bucket_size() == self.limit || info.can(Ability::BucketSize),
            "it does not offer `bucket_size`",
        )?;
        require(
            has_policy || self.bucket_size() <= profile.bucket_size_max,
            "the bucket is larger than its `bucket_size_max`",
        )?;
        require(
            has_policy || profile.fill_max_ms.is_none_or(|most| self.fill_ms() <= most),
            "the bucket takes longer to fill than its `fill_max_ms`",
        )?;
        require(self.block_ms.is_none() || info.can(Ability::Block), "it does not offer `block`")?;
        require(
            info.pinned.is_some() || self.block_ms.is_none_or(|ms| profile.nearest_window(ms) == Some(ms)),
            "a block is no length that it takes for a window",
        )?;
        require(
            info.takes_times(self),
            "a time is outside its `time_min_ms`, `time_max_ms` or `span_max_ms`",
        )?;

        let mut policies = steps().filter_map(|step| step.policy);
        let first = policies.next();
        require(
            profile.is_fixed_window() || policies.all(|caps| Some(caps) == first),
            "only a fixed window's policy may change",
        )?;
        let first = steps().find_map(|step| step.key.as_ref());
        let is_first =
            |step: &Step| step.flood.is_none() && step.key.as_ref().is_none_or(|key| Some(key) == first);
        match profile.keys {
            KeyKind::Any => Ok(()),
            KeyKind::Plain => require(steps().all(has_plain_key), "it takes only plain `keys`"),
            KeyKind::One => require(steps().all(is_first), "it has no `keys`"),
        }
    }
}

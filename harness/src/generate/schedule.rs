//! The cases of a service's campaign, and those in which a subject on the real clock waits out its windows.

use fastrand::Rng;

use super::scripts::Script;
use super::{FIRST_LARGE_FLOOD, Focus, Generator};
use crate::KeyKind;
use crate::info::{ServiceClock, SubjectInfo};
use crate::scenario::{Scenario, Step};

/// A case on ratetwin's clock lasts so many of a key's rests at most.
const MOST_RESTS: u64 = 8;
/// How many calls all the keys of a case that waits make, roughly.
const CALLS_SIDE_BY_SIDE: u64 = 1_000;
/// A small cache is much quicker to find and to shrink with a small flood.
const SMALL_FLOOD: Script = Script::Flood(520);

/// A service's generator keeps to a few windows from time 0, since the clock must go through every case in turn.
pub(super) fn narrow(info: &mut SubjectInfo) {
    let span_ms = info.profile.span_max_ms.min(MOST_RESTS.saturating_mul(info.rest_ms()));
    info.profile = info
        .profile
        .span_max_ms(span_ms)
        .time_min_ms(0)
        .time_max_ms(span_ms + 2 * info.profile.window_min_ms);
}

impl Generator {
    /// The case with this number, unless it is one that bytes choose.
    pub(super) fn scripted_case(&self, index: u64, rng: &mut Rng) -> Option<Scenario> {
        use Script::*;
        let (info, span_ms) = (&self.info, self.info.profile.span_max_ms);
        let Some(service) = &info.service else {
            let is_due = index % 2_048 == 7 && matches!(self.focus, None | Some(Focus::Clocks));
            return side_by_side(is_due.then(|| info.in_short_windows()).flatten()?, rng);
        };
        // Some caches keep 5,000 keys on purpose, so only a long campaign goes past that.
        let flood = Flood([FIRST_LARGE_FLOOD, 4_900, 10_100][(index / 1_024).min(2) as usize]);
        let script = if service.clock == ServiceClock::Real {
            let with_keys =
                [Spaced, Opening, Connections, Neighbours, NewKeys, Rest, NewKeysRacing, SMALL_FLOOD, flood];
            let scripts =
                if info.profile.keys == KeyKind::One { &[Connections, Race, Rest][..] } else { &with_keys };
            match scripts[index as usize % scripts.len()] {
                Rest => return side_by_side(info.clone(), rng).or_else(|| Some(Bursts.write(info, 0, rng))),
                script => script,
            }
        } else {
            let scripts =
                [Opening, Connections, Neighbours, Spaced, Rest, Obey, Bursts, Race, Poll, Trickle, Idle];
            let again = [Obey, Rest, Obey, Bursts, Obey, Race];
            match (index, index % 1_024) {
                (0..11, _) => scripts[index as usize],
                (_, 11) => return Some(Gaps.write(info, self.declared_span_ms, rng)),
                (13, _) if service.clock == ServiceClock::Running => NewKeys,
                (14, _) if service.clock == ServiceClock::Running => NewKeysRacing,
                (_, 20) => SMALL_FLOOD,
                (_, 60) => flood,
                (_, 200) => Poll,
                _ if index.is_multiple_of(4) => again[(index / 4) as usize % again.len()],
                _ => return None,
            }
        };
        Some(script.write(info, span_ms, rng))
    }
}

/// Many short cases at once, each on a key of its own. `None` if a key's rest takes too long to wait for.
fn side_by_side(mut info: SubjectInfo, rng: &mut Rng) -> Option<Scenario> {
    if info.pinned.is_none() {
        let mut settings = Scenario { limit: rng.u64(2..=3), ..info.ordinary_scenario() };
        (settings.bucket_size, settings.block_ms) = (None, None);
        info.conform_settings(&mut settings);
        info.pin(&settings);
    }
    info.can_wait_out_a_rest().then_some(())?;
    let (mut merged, has_keys) = (info.ordinary_scenario(), info.profile.keys != KeyKind::One);
    let (window_ms, over) = (merged.window_ms, merged.limit.max(merged.bucket_size()) + 1);
    let span_ms = (info.rest_ms() + window_ms / 2).min(info.profile.span_max_ms);
    let mut scripts = vec![Script::Rest, Script::Idle, Script::Trickle, Script::Poll, Script::Bursts];
    if info.service.is_some() {
        scripts.insert(1, Script::Obey);
    }
    info.profile = info.profile.span_max_ms(span_ms).keys(KeyKind::One);
    let keys = if has_keys { (CALLS_SIDE_BY_SIDE / (4 * over + 20)).clamp(6, 24) } else { 1 };
    // This focus leaves out calls that overlap, which would have to be merged whole.
    let (generator, mut steps) = (Generator::new(info.clone(), Some(Focus::Clocks)), Vec::new());
    for (nth, key) in (0..keys as usize).zip('a'..) {
        let case = match scripts.get(nth % (2 * scripts.len())) {
            Some(script) => script.write(&info, span_ms, rng),
            None => generator.roll(rng.fork(), 8, None),
        };
        let (start, delay_ms) = (case.start(), if nth == 0 { 0 } else { rng.u64(..=window_ms / 4) });
        let key = Some(key.to_string().into());
        steps.extend(case.steps.into_iter().map(|step| Step {
            at: step.at - start + delay_ms,
            key: key.clone(),
            ..step
        }));
    }
    if let Some(last) = steps.last().filter(|_| !has_keys && info.service.is_some()) {
        let again = Step { at: last.last_at(), times: 1, every_ms: 0, ..last.clone() };
        steps.extend([again.clone(), Step { obeys_wait: true, ..again }]);
    }
    merged.steps = in_order(steps);
    Some(merged)
}

/// By time. A run that other steps fall into is spelt out, since a scenario's clock may not step back.
fn in_order(steps: Vec<Step>) -> Vec<Step> {
    let spell_out = |step: Step| {
        let (count, times) = if step.every_ms > 0 { (step.calls(), 1) } else { (1, step.times) };
        (0..count).map(move |nth| Step {
            at: step.at + nth * step.every_ms,
            times,
            every_ms: 0,
            ..step.clone()
        })
    };
    let mut steps = Vec::from_iter(steps.into_iter().flat_map(spell_out));
    steps.sort_by_key(|step| step.at);
    steps
}

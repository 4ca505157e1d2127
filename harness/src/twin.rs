//! The twin as the harness holds it: a model for each of a call's limits, and a state for each key.

use ratetwin_limiter::Window;
use ratetwin_reference::Charges;
use ratetwin_reference::model::{Call, Model, Period, Settings};
use ratetwin_reference::registry::{State, Twin};

use crate::Profile;
use crate::scenario::{KeyId, Op, Scenario, Step};

/// A store's limit, and the six of a policy.
pub(crate) const LIMITS: usize = 7;
/// On the real clock a case's own duration shifts `reset_at`, and a case lasts less than this.
const REAL_CLOCK_SLACK_MS: u64 = 60_000;

/// So many hits in so much time: a store's only limit, or one cap of a policy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Limit {
    pub(crate) window: Option<Window>,
    pub(crate) length_ms: u64,
    pub(crate) cap: u64,
    pub(crate) twin: Twin,
}

impl Limit {
    #[inline]
    pub(crate) fn new(profile: &Profile, window: Option<Window>, length_ms: u64, cap: u64) -> Self {
        let (anchor, boundary) = (profile.anchor, profile.boundary);
        // The window that refuses a check is never raised.
        let charges = if window.is_some() { Charges::Admitted } else { profile.charges };
        let reset_slack_ms =
            profile.reset_slack_ms.saturating_add(if profile.real_clock { REAL_CLOCK_SLACK_MS } else { 0 });
        let settings =
            Settings { window_ms: length_ms, limit: cap, anchor, boundary, charges, reset_slack_ms };
        Self { window, length_ms, cap, twin: Twin::new(profile.algorithm, settings) }
    }

    /// A step's limits, shortest first.
    #[inline]
    pub(crate) fn all<'a>(
        profile: &'a Profile,
        scenario: &Scenario,
        step: &Step,
    ) -> impl Iterator<Item = Self> + Clone + use<'a> {
        let only = (step.op != Op::Check).then_some((None, scenario.window_ms, scenario.limit));
        let caps = step.caps().enforced().map(|(window, cap)| (Some(window), window.length_ms(), cap));
        only.into_iter()
            .chain(caps)
            .map(|(window, length_ms, cap)| Self::new(profile, window, length_ms, cap))
    }

    /// A number below [`LIMITS`] that is the same whatever the cap, and higher for a longer window.
    #[inline]
    pub(crate) fn id(&self) -> usize {
        self.window.map_or(0, |window| window as usize + 1)
    }

    /// Names the part of a key's state that a call at `now` counts in.
    pub(crate) fn part(&self, now: u64) -> (usize, u64) {
        (self.id(), self.twin.parts(&Call::hit_at(now).at)[0])
    }

    /// The period that holds `now`, if it is the same for every key.
    #[inline]
    pub(crate) fn shared_period(&self, now: u64) -> Option<Period> {
        self.twin.period(&self.twin.start(), now)
    }

    /// The period that a key is in if its first hit is at `now`.
    #[inline]
    pub(crate) fn first_period(&self, now: u64) -> Option<Period> {
        self.shared_period(now).or_else(|| {
            let mut state = self.twin.start();
            self.twin.step(&mut state, &Call::hit_at(now), &mut drop);
            self.twin.period(&state, now)
        })
    }
}

/// One state for each limit and key, which follows the likeliest reading of each call.
#[derive(Default)]
pub(crate) struct States([Vec<State>; LIMITS]);

impl States {
    #[inline]
    pub(crate) fn of(&mut self, limit: usize, twin: &Twin, key: KeyId) -> &mut State {
        let states = &mut self.0[limit];
        while states.len() <= key as usize {
            states.push(twin.start());
        }
        &mut states[key as usize]
    }

    /// Takes in a call whose answer is not known, as far as it bears on the key's periods.
    #[inline]
    pub(crate) fn assume(&mut self, op: Op, limits: impl Iterator<Item = Limit>, key: KeyId, now: u64) {
        for limit in limits.take_while(|limit| op.is_attempt() && limit.shared_period(now).is_none()) {
            limit.twin.step(self.of(limit.id(), &limit.twin, key), &Call::hit_at(now), &mut drop);
        }
    }

    /// The period that the key is in at `now`, or was in last.
    #[inline]
    pub(crate) fn period(&self, limit: &Limit, key: KeyId, now: u64) -> Option<Period> {
        let state = self.0[limit.id()].get(key as usize);
        state.map_or_else(|| limit.shared_period(now), |state| limit.twin.period(state, now))
    }

    /// Makes one key as new, or with [`Keys::NONE`](crate::scenario::Keys::NONE) every key.
    pub(crate) fn forget(&mut self, twin: &Twin, key: KeyId) {
        for states in &mut self.0 {
            match states.get_mut(key as usize) {
                Some(state) => *state = twin.start(),
                None if key == KeyId::MAX => states.clear(),
                None => {}
            }
        }
    }
}

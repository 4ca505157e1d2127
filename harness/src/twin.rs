//! The twin as the harness holds it: a model for each of a call's limits, and a state for each key.

use ratetwin_limiter::Window;
use ratetwin_reference::model::{Call, Model, Period, Settings};
use ratetwin_reference::registry::{State, Twin};

use crate::info::SubjectInfo;
use crate::scenario::{KeyId, Keys, MAX_WINDOW_MS, Op, Scenario, Step};
use crate::{Ability, Anchor, Charges, Profile};

/// A store's limit, and the six of a policy.
pub(crate) const LIMITS: usize = 7;
/// On the real clock a case's own duration shifts `reset_at`, and a case lasts less than this.
pub(crate) const REAL_CLOCK_SLACK_MS: u64 = 60_000;

/// So many hits in so much time: a store's only limit, or one cap of a policy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Limit {
    pub(crate) window: Option<Window>,
    pub(crate) length_ms: u64,
    pub(crate) cap: u64,
    pub(crate) twin: Twin,
}

impl Limit {
    /// A policy's cap, or with none the store's limit.
    #[inline]
    pub(crate) fn of(info: &SubjectInfo, scenario: &Scenario, cap: Option<(Window, u64)>) -> Self {
        let (profile @ &Profile { algorithm, anchor, boundary, .. }, blocks) =
            (&info.profile, info.can(Ability::Block));
        let (window, window_ms, limit, bucket_size, charges) = match cap {
            // The window that refuses a check is never raised.
            Some((window, cap)) => (Some(window), window.length_ms(), cap, cap, Charges::Admitted),
            None => {
                (None, scenario.window_ms, scenario.limit, scenario.bucket_size(), profile.charges_in_force())
            }
        };
        let drift_ms = if profile.real_clock { REAL_CLOCK_SLACK_MS } else { 0 };
        let twin = Twin::new(Settings {
            algorithm,
            window_ms,
            limit,
            bucket_size,
            block_ms: if blocks { scenario.block_ms() } else { 0 },
            refill: profile.refill.unwrap_or_default(),
            starts: profile.starts.unwrap_or_default(),
            anchor,
            boundary,
            charges,
            reset_slack_ms: profile.reset_slack_ms.saturating_add(drift_ms),
            clock_slack_ms: profile.clock_slack_in_force() as u32,
            retry_slack_ms: profile.retry_slack_ms as u32,
        });
        Self { window, length_ms: window_ms, cap: limit, twin }
    }

    /// Whether all keys have the same periods, so that no key's state need be followed to know them.
    pub(crate) fn has_shared_periods(info: &SubjectInfo) -> bool {
        Self::of(info, &Scenario::new(1, 1, Vec::new()), None).shared_period(0).is_some()
    }

    /// Whether each key has periods of its own. A bucket or a log has none at all.
    pub(crate) fn has_own_periods(info: &SubjectInfo) -> bool {
        info.profile.is_fixed_window() && info.profile.anchor == Anchor::FirstHit
    }

    /// A step's limits, shortest first.
    #[inline]
    pub(crate) fn all<'a>(
        info: &'a SubjectInfo,
        scenario: &'a Scenario,
        step: &Step,
    ) -> impl Iterator<Item = Self> + Clone + use<'a> {
        let caps = (step.op != Op::Check).then_some(None).into_iter().chain(step.caps().enforced().map(Some));
        caps.map(|cap| Self::of(info, scenario, cap))
    }

    /// The longest that a key takes to be as new: a window, or a bucket's time to fill, or a block.
    pub(crate) fn rest_ms(&self) -> u64 {
        match self.twin {
            Twin::FixedWindow(_) | Twin::Own(_) => self.length_ms,
            twin => (*twin.rests_at(&Call::hit_at(0)).end()).min(MAX_WINDOW_MS),
        }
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

impl SubjectInfo {
    /// The longest that a key takes to be as new under its ordinary settings, with its clock's slack.
    pub(crate) fn rest_ms(&self) -> u64 {
        Limit::of(self, &self.ordinary_scenario(), None).rest_ms() + self.profile.clock_slack_in_force() + 1
    }

    /// Whether a search has the time to wait for that.
    pub(crate) fn can_wait_out_a_rest(&self) -> bool {
        self.rest_ms() <= self.longest_wait_ms.min(self.profile.span_max_ms)
    }
}

/// One state for each limit and key, which follows the likeliest reading of each call.
#[derive(Default)]
pub(crate) struct States([Vec<State>; LIMITS]);

impl States {
    /// With room for so many keys under a store's limit.
    pub(crate) fn with_capacity(keys: usize) -> Self {
        Self(std::array::from_fn(|limit| Vec::with_capacity(if limit == 0 { keys } else { 0 })))
    }

    #[inline]
    pub(crate) fn of(&mut self, limit: usize, twin: &Twin, key: KeyId) -> &mut State {
        let states = &mut self.0[limit];
        while states.len() <= key as usize {
            states.push(twin.start());
        }
        &mut states[key as usize]
    }

    /// Takes in an attempt whose answer is not known, on each of its limits. Other calls move no period.
    pub(crate) fn assume(&mut self, op: Op, limits: impl Iterator<Item = Limit>, key: KeyId, now: u64) {
        for limit in limits.take_while(|_| op.is_attempt()) {
            limit.twin.step(self.of(limit.id(), &limit.twin, key), &Call::hit_at(now), &mut drop);
        }
    }

    /// Takes in a hit by its likeliest reading. If none explains its answer, it is taken as unanswered.
    #[inline]
    pub(crate) fn follow(&mut self, limit: usize, twin: &Twin, key: KeyId, hit: &Call) {
        let state = self.of(limit, twin, key);
        if !twin.step(state, hit, &mut drop) {
            twin.step(state, &Call { answer: Default::default(), ..*hit }, &mut drop);
        }
    }

    /// The period that the key is in at `now`, or was in last.
    #[inline]
    pub(crate) fn period(&self, limit: &Limit, key: KeyId, now: u64) -> Option<Period> {
        let state = self.0[limit.id()].get(key as usize);
        state.map_or_else(|| limit.shared_period(now), |state| limit.twin.period(state, now))
    }

    /// Makes one key as new, or with [`Keys::NONE`] every key.
    pub(crate) fn forget(&mut self, twin: &Twin, key: KeyId) {
        for states in &mut self.0 {
            match states.get_mut(key as usize) {
                Some(state) => *state = twin.start(),
                None if key == Keys::NONE => states.clear(),
                None => {}
            }
        }
    }
}

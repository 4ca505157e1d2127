//! What one case is made of. Each case leaves some things out and weights the rest anew, because a
//! fault that needs five like steps in a row hides in an even mixture.

use std::sync::Arc;

use ratetwin_limiter::Window;

use super::dice::Dice;
use super::{Focus, keys, time};
use crate::Ability;
use crate::info::{Driver, SubjectInfo};
use crate::scenario::{Caps, DEFAULT_WINDOW_MS, MAX_AMOUNT, Op, Scenario, horizon};

const SETTINGS_BYTES: usize = 42;
const WEIGHTS_BYTES: usize = 32;
const POLICY_BYTES: usize = 10;
const PAIR_BYTES: usize = 8;
const POLICIES: usize = 3;
const PAIRS: usize = 3;
pub(super) const BYTES: usize = SETTINGS_BYTES + WEIGHTS_BYTES + POLICIES * POLICY_BYTES + PAIRS * PAIR_BYTES;

thread_local! {
    /// Each thread has its own, or every step would touch a count of references that they share.
    static PLAIN_KEYS: [Arc<str>; PAIRS] = ["a", "b", "c"].map(Arc::from);
}

/// Chances are in 256.
pub(super) struct Mix {
    pub(super) start: u64,
    pub(super) keys: Vec<Arc<str>>,
    pub(super) policies: Vec<Caps>,
    pub(super) clients: u8,
    /// The calls besides attempts, each as often as it is listed.
    pub(super) others: Vec<Op>,
    pub(super) move_chance: u8,
    /// A bit for each kind of move that is on.
    pub(super) moves: u16,
    pub(super) back_chance: u8,
    pub(super) same_key_chance: u8,
    pub(super) other_chance: u8,
    pub(super) cost_chance: u8,
    pub(super) bulk_chance: u8,
    pub(super) overlap_chance: u8,
    pub(super) fault_chance: u8,
    /// A bit for each family of faults that is on.
    pub(super) families: u8,
    pub(super) splices: bool,
    pub(super) straddles: bool,
    pub(super) has_cancellations: bool,
    pub(super) has_late_timers: bool,
}

fn amount(dice: &mut Dice<'_>) -> u64 {
    if dice.chance(32) {
        dice.pick(&[10, 20, 100, 256, 1_000, 65_536, 1 << 24, MAX_AMOUNT])
    } else {
        dice.pick(&[1, 2, 1, 2, 3, 3, 5])
    }
}

fn policy(dice: &mut Dice<'_>) -> Caps {
    let (mut caps, style, bits) = (Caps::default(), dice.below(16), usize::from(dice.byte()));
    let windows = match style {
        0..=2 => 1,
        3..=5 => 1 << (bits % 6),
        6..=10 => 1 << (bits % 2) | 4 << (bits / 2 % 4),
        11..=14 => bits % 64,
        _ => 63,
    };
    for (bit, &window) in Window::ALL.iter().enumerate() {
        let roll = dice.below(32);
        // Where all six are capped, the later ones must get their turn to refuse.
        let cap = if style == 15 && bit != bits % 6 {
            100
        } else {
            [1, 2, 3, 2, 4, 3, 1, 2, 6, 3, 2, 4, 1, 10, 3, 100][roll / 2]
        };
        caps.set(window, if windows >> bit & 1 == 1 { Some(cap) } else { (roll == 31).then_some(0) });
    }
    caps
}

impl Mix {
    /// The mix, and a scenario with its settings and no steps yet.
    pub(super) fn roll(dice: &mut Dice<'_>, info: &SubjectInfo, focus: Option<Focus>) -> (Self, Scenario) {
        let (settings, weights) = (&mut dice.split(SETTINGS_BYTES), &mut dice.split(WEIGHTS_BYTES));
        let (profile, has_policy) = (&info.profile, info.can(Ability::Policy));
        let window_ms =
            if has_policy { DEFAULT_WINDOW_MS } else { time::window(&mut settings.split(7), profile) };
        let mut scenario =
            Scenario::new(window_ms, if has_policy { 1 } else { amount(&mut settings.split(2)) }, Vec::new());
        let start = time::start(&mut settings.split(8), window_ms).min(horizon(Window::PerMonth.length_ms()));

        let mut is_on = |ability: Option<Ability>, chance: u8| {
            let is_chosen = weights.chance(chance);
            ability.is_none_or(|ability| info.can(ability))
                && focus.map_or(is_chosen, |focus| ability.is_some_and(|ability| focus.includes(ability)))
        };
        let other_calls = [(Op::Peek, 3), (Op::Refund, 3), (Op::Size, 2), (Op::Forget, 2), (Op::Reset, 1)];
        let chosen = other_calls.into_iter().filter(|(op, _)| is_on(op.ability(), 100));
        let others = chosen.flat_map(|(op, weight)| std::iter::repeat_n(op, weight)).collect();
        let (has_costs, has_overlaps) = (is_on(Some(Ability::Cost), 90), is_on(Some(Ability::Burst), 100));
        let (has_clients, has_bulk) = (is_on(Some(Ability::Clients), 140), is_on(None, 64));
        let has_faults = is_on(None, 180) && info.backend.is_some();
        let is_clock_wild = matches!(focus, None | Some(Focus::Clocks)) && !profile.real_clock;
        let (steps_back, is_skewed) =
            (weights.chance(64) && profile.backward && is_clock_wild, weights.chance(128));
        let clients =
            if has_clients { weights.pick(&[2, 2, 2, 2, 3, 3, 4, 9]) } else { 1 + weights.pick(&[0]) };
        if is_skewed && !steps_back && profile.skew_ms > 0 && !profile.real_clock {
            scenario.skew_ms =
                skews(&mut settings.split(11), clients, profile.skew_ms.min(time::LONGEST_LAG_MS));
        }
        if has_faults {
            scenario.table = super::faults::table(&mut weights.split(8), info);
        }

        let (policy_count, pairs) = (weights.pick(&[1, 2, 1, 3]), weights.pick(&[1, 1, 2, 3]));
        let policy_count = if profile.is_fixed_window() { policy_count } else { 1 };
        let policies = [(); POLICIES].map(|()| dice.split(POLICY_BYTES));
        let policies = policies
            .into_iter()
            .take(if has_policy { policy_count } else { 0 })
            .map(|mut dice| policy(&mut dice))
            .collect();
        let is_related = weights.chance(if has_faults { 50 } else { 140 }) && focus.is_none()
            || focus == Some(Focus::Keys);
        let context = keys::Context { now: start, window_ms, key_max_bytes: profile.key_max_bytes };
        let pair_dice = [(); PAIRS].map(|()| dice.split(PAIR_BYTES));
        let mut keys: Vec<Arc<str>> = if is_related {
            pair_dice
                .into_iter()
                .take(pairs)
                .flat_map(|mut dice| keys::related_pair(&mut dice, context))
                .map(Arc::from)
                .collect()
        } else {
            PLAIN_KEYS.with(|keys| keys[..pairs].to_vec())
        };
        // Past its capacity a store may forget anything, so most cases stay within it.
        if let Some(capacity) = profile.capacity.filter(|_| !settings.chance(64)) {
            keys.truncate(capacity.max(1) as usize);
        }

        let move_chance =
            weights.pick(if is_related || has_faults { &[100, 50, 20, 140] } else { &[128, 200, 70, 30] });
        let (style, bits) = (weights.below(4), u16::from_le_bytes([weights.byte(), weights.byte()]));
        let intensity = weights.pick(&[80, 40, 128, 160]);
        let mut mix = Self {
            start,
            keys,
            policies,
            clients,
            others,
            move_chance: if profile.real_clock { 0 } else { move_chance },
            // Every kind, those that stay near one boundary, or some at random.
            moves: [u16::MAX, 0b0100_0000_1111_1111, bits | 1, bits | 0b1000][style],
            back_chance: if steps_back { 60 } else { 0 },
            same_key_chance: if is_related { 40 } else { weights.pick(&[128, 200, 40]) },
            other_chance: intensity.min(110),
            cost_chance: if has_costs { 128 } else { 0 },
            bulk_chance: if has_bulk { 32 } else { 0 },
            overlap_chance: if has_overlaps { intensity } else { 0 },
            fault_chance: if has_faults { intensity } else { 0 },
            families: [
                u8::MAX,
                super::faults::KEY_RANGE_THROTTLES,
                bits as u8,
                (bits >> 8) as u8 & bits as u8,
            ][settings.below(4)],
            splices: is_related && !profile.real_clock && settings.chance(40),
            straddles: has_faults && info.late_ms() > 0 && settings.chance(40),
            has_cancellations: weights.chance(48) && info.driver == Driver::Futures && focus.is_none(),
            has_late_timers: weights.chance(100) && info.has_late_timers() && is_clock_wild,
        };
        if has_faults && profile.flood_aware && settings.chance(110) {
            mix.heat_partition(settings, &mut scenario, profile.real_clock);
        }
        (mix, scenario)
    }

    /// Crowds the case into a few seconds of a hot partition, with caps that fill at once and then change.
    /// What a flood-aware subject remembers is seldom put to the test in a wider mix.
    fn heat_partition(&mut self, dice: &mut Dice<'_>, scenario: &mut Scenario, stands_still: bool) {
        if let Some(&first) = self.policies.first() {
            let with_caps = |caps: [u32; 2]| {
                let mut policy = Caps::default();
                let windows = first.enforced().map(|(window, _)| window).chain([Window::PerMin]);
                windows.zip(caps).for_each(|(window, cap)| policy.set(window, Some(cap)));
                policy
            };
            let tight = with_caps(dice.pick(&[[1, 1], [1, 1], [9, 1], [2, 2]]));
            self.policies = vec![tight, with_caps(dice.pick(&[[9, 9], [9, 9], [9, 1], [1, 1]]))];
        }
        if dice.chance(80) {
            self.start = (self.start - self.start % Window::PerDay.length_ms()).saturating_sub(2_000);
        }
        scenario.table.partitions = None;
        self.keys.truncate(dice.pick(&[1, 1, 2]));
        self.clients = self.clients.min(dice.pick(&[1, 1, 1, 2]));
        (self.families, self.fault_chance) = (super::faults::KEY_RANGE_THROTTLES, 140);
        (self.moves, self.move_chance) =
            (time::WITHIN_SECONDS, if stands_still { 0 } else { dice.pick(&[40, 100]) });
        self.back_chance = self.back_chance.saturating_mul(2);
        (self.overlap_chance, self.straddles) = (self.overlap_chance / 4, false);
        // What one call remembers may also race with what another does.
        if self.overlap_chance > 0 && dice.chance(128) {
            (self.overlap_chance, self.fault_chance, self.clients) = (128, 190, 1);
            self.policies.truncate(1);
        }
    }
}

/// The backend's clock is among those that lie within `most_ms` of each other.
fn skews(dice: &mut Dice<'_>, clients: u8, most_ms: u64) -> Vec<i64> {
    let spread = dice.pick(&[1, most_ms, most_ms, most_ms.min(1_000), most_ms.div_ceil(2)]) as i64;
    let slowest = dice.pick(&[0, -spread, -spread / 2]);
    (0..clients).map(|_| slowest + dice.pick(&[0, spread, spread, 0, spread / 2])).collect()
}

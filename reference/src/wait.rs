//! How long a refused hit must wait, under any algorithm.

use crate::model::{Bounds, Call, Model, first_where};
use crate::registry::{State, Twin};

/// Past the year 9999 from any date.
const LONGEST_MS: i64 = 1 << 48;

fn may_spend_after(twin: &Twin, state: &State, hit: &Call, ms: i64) -> Bounds {
    twin.may_spend(state, &hit.at.moved_to(hit.at.now + ms.cast_unsigned()))
}

/// Whether `wait_ms` is an honest wait for a hit whose refusal left `state`. By then the twin can allow the hit,
/// and a millisecond earlier it could still refuse, each within the clock's slack. The wait may count from any
/// instant of its call.
#[inline]
pub(crate) fn is_honest(twin: &Twin, state: &State, hit: &Call, wait_ms: f64) -> bool {
    let (slack_ms, cost) = (twin.settings().signed().2, hit.cost.cast_signed());
    let due_ms = (wait_ms.ceil() as i64).clamp(0, LONGEST_MS) + slack_ms + hit.at.took_ms.cast_signed();
    let before_ms =
        ((wait_ms - f64::from(twin.settings().retry_slack_ms)) as i64).clamp(0, LONGEST_MS) - slack_ms - 1;
    wait_ms >= 0.0
        && may_spend_after(twin, state, hit, due_ms).most >= cost
        && (before_ms < 0 || may_spend_after(twin, state, hit, before_ms).least < cost)
}

/// How long it is until the hit may be allowed, or with `is_certain` until it must be. `None` if that never comes.
pub fn until(twin: &Twin, state: &State, hit: &Call, is_certain: bool) -> Option<u64> {
    let is_due = |ms| {
        let Bounds { least, most } = may_spend_after(twin, state, hit, ms);
        hit.cost.cast_signed() <= if is_certain { least } else { most }
    };
    let rest_ms = (twin.rests_at(hit).end() - hit.at.now).min(LONGEST_MS as u64).cast_signed();
    // A bucket that starts empty has a least of 0 again once it may be full.
    let mut lengths = std::iter::successors(Some(rest_ms), |ms| (*ms > 0).then_some(ms * 3 / 4));
    lengths.find(|&ms| is_due(ms)).map(|ms| first_where(0..=ms, is_due).cast_unsigned())
}

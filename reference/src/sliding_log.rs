//! The sliding log: a key may spend the limit less what it was charged in the last window's length.

use crate::allowance::{Allowance, Outcome};
use crate::hits::Hits;
use crate::model::{Bounds, Call, Settings, When};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SlidingLog(pub(crate) Settings);

impl Allowance for SlidingLog {
    type Past = Hits;

    const HAS_COUNT: bool = true;

    #[inline]
    fn settings(&self) -> &Settings {
        &self.0
    }

    /// A hit that is a window old, give or take the slack, may count or not.
    #[inline]
    fn bounds(&self, hits: &Hits, at: &When) -> Bounds {
        let ((window_ms, limit, slack_ms), now) = (self.0.signed(), at.stamp());
        Bounds {
            least: limit - hits.possible.since(now.earliest - slack_ms - window_ms),
            most: limit - hits.certain.since(now.latest + slack_ms - window_ms + 1),
        }
    }

    #[inline]
    fn record(&self, hits: &mut Hits, hit: &Call, outcome: Outcome) {
        if outcome.is_charged(&self.0) {
            hits.add(hit.at.stamp(), hit.cost, outcome != Outcome::Unknown);
        }
    }

    fn ignores_refusal(&self, _: &Call) -> bool {
        !Outcome::Refused.is_charged(&self.0)
    }

    fn rest_ms(&self, _: &Call) -> (i64, i64) {
        (self.0.signed().0, self.0.signed().0)
    }
}

//! A block around any other algorithm: a refusal bars its key for a time, after which the key is as new.

use std::ops::RangeInclusive;

use crate::model::{Answer, Bounds, Call, Expected, Model, Op, Period, Settings, Stamp, When};
use crate::registry::{State, Twin};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Block(pub(crate) Settings);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    inner: State,
    /// When its last block began.
    barred_at: Option<Stamp>,
}

impl Block {
    #[inline]
    fn inner(&self) -> Twin {
        Twin::new(Settings { block_ms: 0, ..self.0 })
    }

    /// Whether the key may be in a block, and whether it may be in none. A block's last instant goes either way.
    fn may_be(&self, key: &Key, at: &When) -> (bool, bool) {
        let (now, slack_ms, block_ms) = (at.stamp(), self.0.signed().2, self.0.block_ms.cast_signed());
        key.barred_at.map_or((false, true), |start| {
            (
                now.earliest - start.latest - slack_ms <= block_ms,
                now.latest - start.earliest + slack_ms >= block_ms,
            )
        })
    }

    /// A call outside any block, with this verdict. `dyn` ends the nesting of a twin's and a block's types.
    fn step_free(&self, key: &mut Key, call: &Call, allowed: bool, fork: &mut dyn FnMut(Box<Key>)) -> bool {
        let (inner, barred_at, largest) = (self.inner(), key.barred_at, self.0.largest_cost());
        let mut call = Call { answer: Answer { allowed: Some(allowed), ..call.answer }, ..*call };
        // A cost that could never be allowed starts no block.
        if allowed || call.op != Op::Hit || call.cost > *largest.end() {
            return inner.step(&mut key.inner, &call, &mut |inner| fork(Box::new(Key { inner, barred_at })));
        }
        // The refusal that starts a block may already speak of it.
        call.answer.reset_at = None;
        call.answer.remaining.take_if(|remaining| *remaining == 0.0);
        if !inner.step(&mut key.inner, &call, &mut drop) {
            return false;
        }
        let unbarred = std::mem::replace(key, Key { inner: inner.start(), barred_at: Some(call.at.stamp()) });
        if call.cost > *largest.start() {
            fork(Box::new(unbarred));
        }
        true
    }
}

impl Model for Block {
    type State = Box<Key>;

    fn start(&self) -> Box<Key> {
        Box::new(Key { inner: self.inner().start(), barred_at: None })
    }

    fn step(&self, key: &mut Box<Key>, call: &Call, fork: &mut impl FnMut(Box<Key>)) -> bool {
        let (may_be_barred, may_be_free) = self.may_be(key, &call.at);
        // A hit in a block is refused with nothing remaining, and changes nothing.
        let said = call.answer;
        let fits_block =
            may_be_barred && said.allowed != Some(true) && said.remaining.is_none_or(|left| left == 0.0);
        let count = said.count.filter(|_| said.allowed != Some(false));
        let call = Call { answer: Answer { count, ..said }, ..*call };
        match said.allowed {
            _ if !may_be_free => fits_block,
            Some(allowed) if !fits_block => self.step_free(key, &call, allowed, fork),
            _ => {
                let mut next = Vec::from_iter(fits_block.then(|| key.clone()));
                for allowed in said.verdicts() {
                    let (mut other, mut forks) = (key.clone(), Vec::new());
                    next.extend(
                        self.step_free(&mut other, &call, allowed, &mut |key| forks.push(key))
                            .then_some(other),
                    );
                    next.append(&mut forks);
                }
                let mut next = next.into_iter();
                next.next().map(|first| *key = first).inspect(|()| next.for_each(fork)).is_some()
            }
        }
    }

    fn expected(&self, key: &Box<Key>, call: &Call) -> Vec<Expected> {
        let (may_be_barred, may_be_free) = self.may_be(key, &call.at);
        let mut answers = if may_be_free { self.inner().expected(&key.inner, call) } else { Vec::new() };
        let barred = Expected { allowed: false, count: None, remaining: 0, reset_at: None, is_bound: false };
        answers.extend(may_be_barred.then_some(barred));
        answers
    }

    fn may_spend(&self, key: &Box<Key>, at: &When) -> Bounds {
        let (may_be_barred, may_be_free) = self.may_be(key, at);
        let Bounds { least, most } = self.inner().may_spend(&key.inner, at);
        Bounds {
            least: if may_be_barred { least.min(0) } else { least },
            most: if may_be_free { most } else { 0 },
        }
    }

    fn period(&self, key: &Box<Key>, now: u64) -> Option<Period> {
        self.inner().period(&key.inner, now)
    }

    fn rests_at(&self, hit: &Call) -> RangeInclusive<u64> {
        let (first, last) = self.inner().rests_at(hit).into_inner();
        let unbarred =
            hit.at.stamp().latest.cast_unsigned() + self.0.block_ms + u64::from(self.0.clock_slack_ms) + 1;
        (if hit.answer.allowed == Some(true) { first } else { 0 })..=last.max(unbarred)
    }

    fn same_time(&self, one: &When, other: &When) -> bool {
        one.stamp() == other.stamp() && self.inner().same_time(one, other)
    }
}

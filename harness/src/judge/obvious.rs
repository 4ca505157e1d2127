//! The obvious explanation: calls took effect in the order in which they began, and failed ones not
//! at all. It is the twin run beside the subject, and it spares nearly every key the search.

use std::hash::{BuildHasherDefault, Hasher};

use ratetwin_limiter::Window;
use ratetwin_reference::{Anchor, Charges, Counter, ProfileTwin};

use super::action::{agrees, verdicts_up_to};
use super::evidence::{Course, Evidence};
use crate::history::Record;
use crate::reply::Answer;
use crate::scenario::{KeyId, Op, Step};

const BLOCK_KEYS: u64 = 8;

type Twin = ProfileTwin<KeyId, BuildHasherDefault<InOrder>>;

/// Puts the keys of a flood side by side in the twin's table, which spares each a cache miss.
#[derive(Default)]
struct InOrder {
    key: u64,
    window: u64,
}

impl Hasher for InOrder {
    fn write(&mut self, _: &[u8]) {
        unreachable!("a twin hashes a key's number and a window's end")
    }

    #[inline]
    fn write_u32(&mut self, key: u32) {
        self.key = key.into();
    }

    #[inline]
    fn write_u64(&mut self, end: u64) {
        self.window = end;
    }

    /// The low bits choose the place, and the top ones tell neighbours apart.
    #[inline]
    fn finish(&self) -> u64 {
        let block =
            u128::from(self.window ^ (self.key / BLOCK_KEYS).rotate_right(20)) * 0x9e37_79b9_7f4a_7c15;
        (block as u64 ^ (block >> 64) as u64).wrapping_add(self.key % BLOCK_KEYS * (1 << 57 | 1))
    }
}

struct Twins<'a, 'run> {
    evidence: &'a Evidence<'run>,
    store: Twin,
    /// One for each policy window that has been capped.
    windows: Vec<(Window, Twin)>,
}

/// The keys whose answers it does not explain, in order of number.
pub(super) fn unexplained_keys(evidence: &Evidence<'_>) -> Vec<KeyId> {
    let (run, mut unexplained) = (evidence.run, Vec::new());
    let room = if evidence.info.attempt() == Op::Hit { run.keys.len() + run.scenario.steps.len() } else { 0 };
    let store = Twin::with_capacity_and_hasher(
        evidence.profile.counting(run.scenario.window_ms),
        room,
        Default::default(),
    );
    let mut twins = Twins { evidence, store, windows: Vec::new() };
    for (index, record) in evidence.records.iter().enumerate() {
        if let Some(answer) = record.outcome.answer()
            && !twins.explain(index, record, answer)
        {
            unexplained.push(record.key);
        }
    }
    unexplained.sort_unstable();
    unexplained.dedup();
    unexplained
}

impl Twins<'_, '_> {
    #[inline]
    fn explain(&mut self, index: usize, record: &Record, answer: &Answer) -> bool {
        let (step, key) = (self.evidence.run.step(record), record.key);
        if self.evidence.profile.flood_aware && self.evidence.course(index) != Course::Ordinary {
            return false;
        }
        match step.op {
            Op::Hit => return self.hit(record, step, answer),
            Op::Check => return self.check(record, answer),
            Op::Peek => {
                return answer.count.is_some_and(|count| count.is(self.store.peek(key, record.now).count));
            }
            Op::Refund => self.store.refund(key, record.now),
            Op::Forget => self.all().for_each(|twin| twin.forget(&key)),
            Op::Reset => self.all().for_each(ProfileTwin::reset),
            Op::Size => {}
        }
        true
    }

    fn all(&mut self) -> impl Iterator<Item = &mut Twin> {
        self.windows.iter_mut().map(|(_, twin)| twin).chain([&mut self.store])
    }

    #[inline]
    fn hit(&mut self, record: &Record, step: &Step, answer: &Answer) -> bool {
        let (profile, limit) = (self.evidence.profile, self.evidence.run.scenario.limit);
        let (counter, allowed) = self.store.hit(record.key, record.now, step.cost, limit);
        let uncounted = if allowed || profile.charges == Charges::All { 0 } else { step.cost };
        answer.shows_count()
            && (agrees(answer, counter, allowed, uncounted, limit, profile.reset_slack_ms)
                || self.is_lower_in_earlier_window(record, answer, counter))
    }

    /// Where every hit is charged, a count that the store has let go of changes nothing in the twin.
    #[cold]
    fn is_lower_in_earlier_window(&self, record: &Record, answer: &Answer, counter: Counter) -> bool {
        let (profile, cost) = (self.evidence.profile, self.evidence.run.step(record).cost);
        let Some(slot) = self.evidence.slots(record).find(|&slot| Evidence::is_earlier(record, slot)) else {
            return false;
        };
        let before = Counter { count: counter.count.saturating_sub(cost), ..counter };
        (profile.anchor, profile.charges) == (Anchor::Epoch, Charges::All)
            && verdicts_up_to(*answer, slot.counting, before, (cost, slot.cap, profile.reset_slack_ms))
                .next()
                .is_some()
    }

    fn check(&mut self, record: &Record, answer: &Answer) -> bool {
        for slot in self.evidence.slots(record) {
            let Some(window) = slot.window else { return false };
            let known = self.windows.iter().position(|(known, _)| *known == window).unwrap_or_else(|| {
                self.windows.push((
                    window,
                    Twin::with_capacity_and_hasher(
                        slot.counting,
                        self.evidence.run.keys.len(),
                        Default::default(),
                    ),
                ));
                self.windows.len() - 1
            });
            let (counter, allowed) = self.windows[known].1.hit(record.key, record.now, 1, slot.cap);
            if !allowed {
                let refusal = Answer { count: None, remaining: None, ..*answer };
                return answer.allowed == Some(false)
                    && answer.refusal.is_none_or(|named| named.window == slot.window)
                    && Evidence::is_well_formed(record, answer, slot)
                    && agrees(&refusal, counter, false, 0, slot.cap, self.evidence.profile.reset_slack_ms);
            }
        }
        answer.allowed == Some(true)
    }
}

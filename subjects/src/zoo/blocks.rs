//! A sliding log whose refusal bars the key for a while.

use ratetwin::Algorithm::SlidingLog;
use ratetwin::Rule::{HonestWait, NoFalseRefusal, NoOverAdmission};
use ratetwin::{Reply, Subject};

use super::log_parts::{LOG, Log};
use super::{broken, sound};
use crate::BuiltIn;
use crate::keyed::{Hit, keyed, sliding_log};

pub(super) const ALL: &[BuiltIn] = &[
    sound("correct:zoo-block", "the zoo's block with nothing planted")
        .by(|name| Parts { refusal: |end, _, hit| hit.refusal(|| end - hit.now), ..BLOCK }.subject(name))
        .known_as(SlidingLog),
    broken("zoo:block-never-ends", NoFalseRefusal, 3, "a block never ends")
        .by(|name| Parts { end: |_| u64::MAX, ..BLOCK }.subject(name)),
    broken(
        "zoo:block-timer-overflow",
        NoOverAdmission,
        3,
        "a block of 2^31 ms or more overflows its timer, which fires at once",
    )
    .by(|name| {
        let end = |hit: Hit| hit.now + if hit.block_ms < 1 << 31 { hit.block_ms } else { 1 };
        Parts { end, ..BLOCK }.subject(name)
    }),
    broken("zoo:block-lengthened", NoFalseRefusal, 4, "every hit in a block restarts it")
        .by(|name| Parts { during: |_, hit| (BLOCK.end)(hit), ..BLOCK }.subject(name)),
    broken(
        "zoo:block-keeps-hits",
        NoFalseRefusal,
        3,
        "the hits from before a short block still count after it",
    )
    .by(|name| Parts { after: |_| {}, ..BLOCK }.subject(name)),
    broken("zoo:block-not-in-wait", HonestWait, 2, "the wait is the log's, and leaves the block out").by(
        |name| {
            let refusal = |_, log: &Log, hit: Hit| hit.refusal(|| log.wait_ms(hit));
            Parts { refusal, ..BLOCK }.subject(name)
        },
    ),
];

#[derive(Clone, Copy)]
struct Parts {
    /// When a block that this hit starts will end.
    end: fn(Hit) -> u64,
    /// The block's end, after a hit within it.
    during: fn(u64, Hit) -> u64,
    after: fn(&mut Log),
    /// Answers from the block's end and the log.
    refusal: fn(u64, &Log, Hit) -> Reply,
}

const BLOCK: Parts = Parts {
    end: |hit| hit.now + hit.block_ms,
    during: |end, _| end,
    after: |log| *log = Log::default(),
    refusal: |_, _, _| false.into(),
};

impl Parts {
    fn subject(self, name: &str) -> Subject {
        let decide = move |(log, block): &mut (Log, Option<u64>), hit: Hit| {
            if block.take_if(|end| *end <= hit.now).is_some() {
                (self.after)(log);
            }
            (LOG.prune)(log, hit);
            *block = match *block {
                Some(end) => Some((self.during)(end, hit)),
                None => (!LOG.decide(log, hit)).then(|| (self.end)(hit)),
            };
            block.map_or(true.into(), |end| (self.refusal)(end, log, hit))
        };
        keyed(name, |_| Default::default(), decide).block().profile(sliding_log()).into()
    }
}

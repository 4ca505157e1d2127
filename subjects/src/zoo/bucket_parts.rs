//! A token bucket made of parts. Its arithmetic is exact, so all rounding is planted.

use ratetwin::Reply;

use crate::keyed::{Hit, Keyed, keyed, token_bucket};

pub(super) const MILLION: i128 = 1_000_000;

#[derive(Clone, Copy)]
pub(super) struct Bucket {
    /// In units of which [`token`] make one token.
    pub(super) level: i128,
    pub(super) at: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Parts {
    /// The most tokens that it holds.
    pub(super) capacity: fn(Hit) -> u64,
    /// How many a new key has, up to the capacity.
    pub(super) first: fn(Hit) -> u64,
    /// Brings a bucket up to the hit's time. What is over the capacity is then spilt.
    pub(super) refill: fn(Bucket, Hit) -> Bucket,
    pub(super) fits: fn(Bucket, Hit) -> bool,
    /// What a refusal leaves, from the bucket before and after its refill.
    pub(super) refuse: fn(Bucket, Bucket, Hit) -> Bucket,
    /// Answers from the verdict, and the bucket that the hit leaves.
    pub(super) answer: fn(bool, Bucket, Hit) -> Reply,
}

pub(super) const BUCKET: Parts = Parts {
    capacity: |hit| hit.size,
    first: |_| u64::MAX,
    refill: |bucket, hit| bucket.plus(earned(bucket.idle_ms(hit), hit), hit),
    fits: |bucket, hit| bucket.level >= tokens(hit.cost, hit),
    refuse: |_, refilled, _| refilled,
    answer: |is_allowed, _, _| is_allowed.into(),
};

/// So fine a unit that both a millisecond's earnings and a millionth of a token are whole.
pub(super) fn token(hit: Hit) -> i128 {
    i128::from(hit.window_ms) * MILLION
}

pub(super) fn tokens(count: u64, hit: Hit) -> i128 {
    i128::from(count) * token(hit)
}

pub(super) fn earned(elapsed_ms: u64, hit: Hit) -> i128 {
    i128::from(elapsed_ms) * i128::from(hit.limit) * MILLION
}

/// All that a bucket can tell.
pub(super) fn in_full(is_allowed: bool, bucket: Bucket, hit: Hit) -> Reply {
    hit.verdict(is_allowed, || bucket.wait_ms(hit.cost, hit)).remaining(bucket.remaining(hit))
}

impl Bucket {
    pub(super) fn idle_ms(self, hit: Hit) -> u64 {
        hit.now.saturating_sub(self.at)
    }

    pub(super) fn plus(self, earned: i128, hit: Hit) -> Self {
        Self { level: self.level + earned, at: self.at.max(hit.now) }
    }

    pub(super) fn remaining(self, hit: Hit) -> u64 {
        (self.level / token(hit)) as u64
    }

    /// How long until it holds so many tokens.
    pub(super) fn wait_ms(self, count: u64, hit: Hit) -> u64 {
        let lacking = (tokens(count, hit) - self.level).unsigned_abs();
        self.at - hit.now + lacking.div_ceil(earned(1, hit).unsigned_abs()) as u64
    }
}

impl Parts {
    pub(super) fn open(self, hit: Hit) -> Bucket {
        Bucket { level: tokens((self.first)(hit).min((self.capacity)(hit)), hit), at: hit.now }
    }

    /// Whether the hit is allowed.
    pub(super) fn decide(self, bucket: &mut Bucket, hit: Hit) -> bool {
        let mut refilled = (self.refill)(*bucket, hit);
        refilled.level = refilled.level.min(tokens((self.capacity)(hit), hit));
        let is_allowed = (self.fits)(refilled, hit);
        *bucket = if is_allowed {
            Bucket { level: refilled.level - tokens(hit.cost, hit), ..refilled }
        } else {
            (self.refuse)(*bucket, refilled, hit)
        };
        is_allowed
    }

    pub(super) fn hit(self, bucket: &mut Bucket, hit: Hit) -> Reply {
        (self.answer)(self.decide(bucket, hit), *bucket, hit)
    }

    /// A store whose buckets hold the limit.
    pub(super) fn store(self, name: &str) -> Keyed<Bucket> {
        keyed(name, move |hit| self.open(hit), move |bucket, hit| self.hit(bucket, hit))
            .profile(token_bucket())
    }

    /// A store that is told its buckets' size.
    pub(super) fn sized(self, name: &str) -> Keyed<Bucket> {
        self.store(name).bucket_size()
    }
}

//! What guards a production limiter, as subjects: `Failsafe`, its breaker, and the ceiling on memory.

use std::time::Duration;

use ratetwin::{Async, Profile, Reply, Setup, Subject, SubjectBuilder};
use ratetwin_limiter::{
    ErrorKind, Failsafe, Limiter, ManualClock, MemoryLimiter, MemoryStore, Outcome, Store, StoreLimiter,
    fold_key,
};

use crate::production::{self, OnCounters, VALID};
use crate::{BuiltIn, Kind, dynamodb};

const COOLDOWN_MS: u64 = 1_000;
const COOLDOWN: Duration = Duration::from_millis(COOLDOWN_MS);
/// So few that the faults of one case often open the breaker.
const FAILURES: u32 = 2;
/// For each window length: room for some hundred short keys, and for `LEAST_KEYS` of the longest unfolded ones.
const CEILING_BYTES: usize = 16 << 10;
const LEAST_KEYS: u64 = 8;

pub(crate) const ALL: &[BuiltIn] = &[
    BuiltIn::new("failsafe", Kind::Production, "the DynamoDB limiter's decisions, failing open", |name| {
        on_dynamodb(name, Side::Open, Failsafe::open).profile(dynamodb::limiter_profile()).into()
    }),
    BuiltIn::new("breaker", Kind::Production, "the same failing closed, behind a circuit breaker", |name| {
        on_dynamodb(name, Side::Closed, |limiter| Failsafe::closed(limiter).with_breaker(FAILURES, COOLDOWN))
            .profile(dynamodb::limiter_profile().cooldown_ms(COOLDOWN_MS))
            .into()
    }),
    BuiltIn::new(
        "redis-breaker",
        Kind::OnRequest,
        "the Redis store failing open, behind a circuit breaker",
        on_redis,
    )
    .on_redis(),
    BuiltIn::new("ceiling-store", Kind::Production, "the memory store, under a low ceiling", |name| {
        let open = |setup: &Setup| MemoryStore::new(setup.window_ms())?.with_ceiling(CEILING_BYTES);
        Subject::new(name, move |setup| open(setup).expect(VALID))
            .hit_shared(|store, call| store.hit(&fold_key(call.key()), call.now()))
            .reset(|store| store.reset())
            .size(|store| store.size())
            .profile(Profile::new().backward(true).ceiling(LEAST_KEYS))
            .default_cases(5_000)
            .into()
    }),
    BuiltIn::new("ceiling-limiter", Kind::Production, "the memory limiter, under a low ceiling", |name| {
        Subject::new(name, |setup| {
            MemoryLimiter::with_clock(setup.clock()).with_ceiling(6 * CEILING_BYTES).expect(VALID)
        })
        .check(|limiter, call| limiter.check(&fold_key(call.key()), &call.policy()))
        .reset(|limiter| limiter.reset())
        .size(|limiter| limiter.size())
        .profile(Profile::new().backward(true).ceiling(LEAST_KEYS))
        .default_cases(5_000)
        .into()
    }),
];

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Open,
    Closed,
}

impl Side {
    /// A failure on the wrong side is given as a verdict, which no count will bear out.
    fn reply<T: Into<Reply>>(self, outcome: Outcome<T>) -> Reply {
        let (allowed, error) = match outcome {
            Outcome::Answered(answer) => return answer.into(),
            Outcome::FailedOpen(error) => (true, error),
            Outcome::FailedClosed(error) => (false, error),
        };
        let must_allow = self == Self::Open && error.kind() != ErrorKind::KeyTooLong;
        if allowed == must_allow { Err::<(), _>(error).into() } else { allowed.into() }
    }
}

fn on_dynamodb(
    name: &str,
    side: Side,
    guard: fn(OnCounters) -> Failsafe<OnCounters>,
) -> SubjectBuilder<Async<Failsafe<OnCounters, ManualClock>>> {
    Subject::new_async(name, async move |setup| {
        guard(production::on_counters(setup)).with_clock(setup.clock())
    })
    .check(async move |limiter, call| side.reply(limiter.check_async(call.key(), &call.policy()).await))
    .clients()
    .on_dynamodb_counters()
    .default_cases(5_000)
}

fn on_redis(name: &str) -> Subject {
    Subject::new_async(name, async |setup| {
        let limiter =
            StoreLimiter::new(production::open_redis(setup), setup.limit()).with_clock(setup.clock());
        Failsafe::open(limiter).with_breaker(FAILURES, COOLDOWN).with_clock(setup.clock())
    })
    .hit(async |limiter, call| Side::Open.reply(limiter.check_async(call.key()).await))
    .clients()
    .on_redis()
    .profile(production::on_backend().cooldown_ms(COOLDOWN_MS))
    .into()
}

#[cfg(test)]
mod tests {
    use ratetwin::{Campaign, Verdict};

    use super::*;

    #[test]
    fn failing_on_the_wrong_side_is_caught() {
        for subject in [
            on_dynamodb("open", Side::Open, Failsafe::closed),
            on_dynamodb("closed", Side::Closed, Failsafe::open),
        ] {
            let report =
                Campaign::new().seed(1).cases(500).check(subject.profile(dynamodb::limiter_profile()));
            assert_eq!(report.verdict(), Verdict::Fail, "{report}");
        }
    }
}

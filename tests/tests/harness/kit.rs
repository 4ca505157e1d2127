//! The production stores, a bucket and a log through the conformance kit, as their author would write it.

use ratetwin::{Campaign, Profile, Subject};
use ratetwin_limiter::{Limiter, MemoryLimiter, MemoryStore, Store};

use crate::support::built_in;

fn seeded(cases: u64) -> Campaign {
    Campaign::new().seed(4).cases(cases)
}

ratetwin::conformance!(
    memory_store,
    Subject::new("memory", |setup| MemoryStore::new(setup.window_ms()).unwrap())
        .hit_shared(|store, call| store.hit(call.key(), call.now()))
        .size(|store| store.size())
        .reset(|store| store.reset())
        .profile(Profile::new().backward(true)),
    seeded(60)
);

ratetwin::conformance!(
    memory_limiter,
    Subject::new("limiter", |setup| MemoryLimiter::with_clock(setup.clock()))
        .check_shared(|limiter, call| limiter.check(call.key(), &call.policy())),
    seeded(60)
);

ratetwin::conformance!(dynamodb_store, built_in("dynamodb-store"), seeded(40));
ratetwin::conformance!(empty_bucket, built_in("correct:empty-start"), seeded(60));
ratetwin::conformance!(blocking_log, built_in("correct:blocking-log"), seeded(60));
ratetwin::conformance!(sqlite_store, built_in("sqlite-store"), seeded(14));

/// Not made by the macro, whose tests cannot be skipped for want of a server.
#[test]
fn redis_store() {
    use ratetwin::{Ability, Focus};

    let abilities = [Ability::Reset, Ability::Burst, Ability::Clients].map(Focus::Ability);
    for focus in [Focus::Clocks, Focus::Keys].into_iter().chain(abilities) {
        if crate::support::has_redis() {
            seeded(20).focus(focus).check(built_in("redis-store")).assert_passed();
        }
    }
}

//! A token bucket that clients share. It yields where a real one would wait for its database.

use std::collections::HashMap;
use std::sync::Mutex;

use ratetwin::Algorithm::TokenBucket;
use ratetwin::Rule::NoOverAdmission;
use ratetwin::{Profile, Subject};
use tokio::task::yield_now;

use super::bucket_parts::{BUCKET, Bucket, Parts, in_full};
use super::{broken, sound};
use crate::BuiltIn;
use crate::keyed::{Settings, token_bucket};

pub(super) const ALL: &[BuiltIn] = &[
    sound(
        "correct:zoo-shared-bucket",
        "the same behind clients with skewed clocks, going by the latest stamp",
    )
    .by(|name| {
        let profile = token_bucket().skew_ms(2_000).late_ms(3_000).backward(true);
        shared(name, Parts { answer: in_full, ..BUCKET }, Steps::One, profile)
    })
    .known_as(TokenBucket),
    broken("zoo:bucket-read-then-write", NoOverAdmission, 2, "it reads the bucket, then writes it")
        .by(|name| shared(name, BUCKET, Steps::Two, token_bucket())),
];

#[derive(Clone, Copy, PartialEq)]
enum Steps {
    One,
    Two,
}

fn shared(name: &str, parts: Parts, steps: Steps, profile: Profile) -> Subject {
    const UNPOISONED: &str = "nothing panics under the lock";
    type Buckets = Mutex<HashMap<String, Bucket>>;
    Subject::new_async(name, async |setup| (setup.shared(Buckets::default), Settings::new(setup)))
        .hit(async move |(buckets, settings), call| {
            let hit = settings.hit(call);
            yield_now().await;
            let held = buckets.lock().expect(UNPOISONED).get(call.key()).copied();
            let mut bucket = held.unwrap_or_else(|| parts.open(hit));
            let reply = parts.hit(&mut bucket, hit);
            if steps == Steps::Two {
                yield_now().await;
            }
            buckets.lock().expect(UNPOISONED).insert(call.key().into(), bucket);
            reply
        })
        .bucket_size()
        .clients()
        .profile(profile)
        .into()
}

//! Stores with one planted fault each. One that survives a campaign means the harness has gone blind.

use std::collections::HashMap;

use ratetwin::{Rule, Subject};

use crate::{BuiltIn, Kind, dynamodb};

pub(crate) fn all() -> impl Iterator<Item = BuiltIn> {
    [
        BuiltIn::new(
            "zoo:late-boundary",
            Kind::Broken { rule: Rule::Agreement, calls: 2 },
            "the instant at which a window ends still counts in it",
            late_boundary,
        ),
        BuiltIn::new(
            "zoo:dynamodb-sdk-retries",
            Kind::Broken { rule: Rule::AtMostOnce, calls: 1 },
            "the DynamoDB limiter with the SDK's retries on, which resend a write whose reply was lost",
            sdk_retries,
        ),
    ]
    .into_iter()
}

fn late_boundary(name: &str) -> Subject {
    Subject::new(name, |setup| (setup.window_ms(), None::<u64>, HashMap::<String, u64>::new()))
        .hit(|(window_ms, end, counts), call| {
            if end.is_none_or(|end| call.now() > end) {
                *end = Some((call.now() / *window_ms + 1) * *window_ms);
                counts.clear();
            }
            *counts.entry(call.key().into()).and_modify(|count| *count += 1).or_insert(1)
        })
        .into()
}

fn sdk_retries(name: &str) -> Subject {
    let open = |setup: &ratetwin::Setup| {
        dynamodb::on_sdk(setup).sdk_retries(true).build().expect("the settings are valid")
    };
    dynamodb::limiter_subject(name, open).on_dynamodb().into()
}
